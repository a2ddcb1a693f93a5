"""The built-in laws, the washout and the centre, on the plant with full models."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal
from validation.control import MODEL, CheckedLoop, over, stable_runs
from validation.grids import case_named
from validation.runs import faulted

from flcgrid.control.phasor_centre import PhasorModel
from flcgrid.control.washout import WASHOUT, Washout, steady_part_pu
from flcgrid.devices.plants.read import read_detailed
from flcgrid.devices.pmu import ANGLE, POWER, SPEED
from flcgrid.devices.zip_load import LoadShares
from flcgrid.dynamics.detailed.grid import DetailedGrid
from flcgrid.dynamics.detailed.plant import DetailedPlant
from flcgrid.dynamics.detailed.relays import Relays
from flcgrid.errors import InputError
from flcgrid.network.topology import fault_places
from flcgrid.scenario.options import Control
from flcgrid.sim.detailed_loop import DetailedLoop
from flcgrid.sim.detailed_modes import controlled_modes

CASE, F1, G3 = read_detailed(), (17, "17-18"), 2
LAWS = ("cpfl", "dpfl", "observer", "terminal", "flc")


@pytest.fixture(scope="module")
def full():
    return DetailedGrid(CASE)


@pytest.fixture(scope="module")
def mixed():
    return DetailedGrid(CASE, loads=LoadShares(current=(0.5, 0.3), power=(0.2, 0)))


def control_of(controller, noise=0, **options):
    return Control(preset="detailed", case_file=CASE, controller=controller, noise=noise, **options)


def loop_of(controller, place=F1, every_s=math.inf, grid=None, **options):
    control = control_of(controller, **options)
    return DetailedLoop(control, place, MODEL, every_s, grid=grid)


def centres_error_pu(plant, centre):
    plant.pmus.power_gain[:] = 1
    return abs(
        centre.electrical_pu(plant.measure(0).readings, plant.topology) - plant.electrical_pu()
    ).max()


@settings(max_examples=15)
@given(st.sampled_from(fault_places(CASE)), st.floats(0.5, 2), st.floats(-3, 3), st.booleans())
def test_a_centre_with_the_right_model_is_exact(full, mixed, place, t_s, power, zip_loads):
    plant = faulted(DetailedPlant(grid := mixed if zip_loads else full), *place)
    plant.advance(t_s, np.array([[0.2, G3, power, 0.5]]))
    assert centres_error_pu(plant, PhasorModel(grid)) < 1e-4


def test_the_centre_follows_trips_islands_and_shed_load(mixed):
    plant, centre = DetailedPlant(mixed, relays=Relays()), PhasorModel(mixed)
    plant.trip_generator(0)
    for line in ("14-15", "15-16", "16-19"):
        plant.trip_line(CASE.branch_index(line))
    plant.advance(20)
    assert plant.topology.shed
    assert centres_error_pu(plant, centre) < 1e-4


def test_the_centre_copes_with_converters_and_machines_that_share_a_bus(cases):
    grid = DetailedGrid(case_named(cases, "WECC240"), agents=[7, 3])
    plant = faulted(DetailedPlant(grid), *fault_places(grid.case)[0])
    plant.advance(1, np.array([[0.2, 7, 0.5], [0.2, 3, -0.5]]))
    assert centres_error_pu(plant, PhasorModel(grid)) < 1e-6


def test_the_centre_is_misled_by_wrong_impedances_and_by_another_machines_angle(full):
    plant = DetailedPlant(full)
    assert centres_error_pu(plant, PhasorModel(full, 0.1)) > 0.1
    readings, centre = plant.measure(0).readings, PhasorModel(full)
    assert abs(centre.accelerating_pu(readings, plant.topology)).max() < 1e-9
    readings[ANGLE, G3] += 0.1
    accelerating_pu = centre.accelerating_pu(readings, plant.topology)
    assert accelerating_pu[G3] < -0.5
    assert np.delete(accelerating_pu, G3).min() > 0
    with pytest.raises(InputError, match="8 rows, and a column for each of 10"):
        centre.accelerating_pu(readings[:, :9], plant.topology)


def test_a_law_is_its_transfer_function():
    loop, t_s = loop_of("terminal", None), np.arange(360) / 60
    machine, readings = loop.machines[G3], loop.measure(0).readings
    speed_pu, accelerating_pu = 2e-4 * np.sin(5 * t_s) + 2e-5 * t_s, 0.3 * (1 - np.cos(2 * t_s))
    commands_pu = []
    for speed, accelerating in zip(speed_pu, accelerating_pu, strict=True):
        readings[[SPEED, POWER], G3] = speed, machine.mechanical_pu - accelerating
        commands_pu.append(loop.decide(readings)[G3])
    angle_rad = signal.lsim(([math.tau * 60], [1, 1]), speed_pu, t_s)[1]
    inertia_s = 2 * 4.475 * 8
    law_pu = -accelerating_pu - inertia_s * (6 * speed_pu + 9 * angle_rad / (math.tau * 60))
    assert commands_pu == pytest.approx(signal.lsim(([2, 0], [2, 1]), law_pu, t_s)[1], abs=0.006)


@pytest.mark.parametrize("wild_pu", [1e12, -math.inf, math.nan])
def test_one_wild_command_does_not_wind_up_the_washout(wild_pu):
    assert abs(steady_part_pu(0.0, wild_pu, 1 / 60, WASHOUT, 2.0)) < 0.02


@pytest.mark.parametrize("law", LAWS)
def test_each_law_settles_a_fault_sooner_and_hands_storage_back(full, law):
    (free,), (run,) = (stable_runs(full, [F1], x, 0.15, 60.65).values() for x in ("none", law))
    assert run.settling_s < 0.7 * free.settling_s
    assert (run.left_on < 0.02, run.energy_pu_s > 10) == (True, True)
    assert run.off_hz == pytest.approx(free.off_hz, abs=0.002)


def test_without_the_washout_storage_stays_on(full):
    runs = (
        stable_runs(full, [(2, "2-3")], "cpfl", 0, 60.5, x) for x in (WASHOUT, Washout(1e6, 1e6))
    )
    washed, held = (over(max, each).left_on for each in runs)
    assert (washed < 0.02, held > 0.2) == (True, True)


def test_control_saves_a_grid_with_or_without_the_centre(full):
    saved = [law for law in ("none", *LAWS) if stable_runs(full, [(25, "2-25")], law, 0.15, 5)]
    assert saved == [*LAWS]


@pytest.mark.parametrize("errors", [{}, {"pmu_filter": True, "angle_noise_rad": 1e-3}])
def test_an_honest_centre_raises_no_alarm(full, errors):
    runs = stable_runs(full, [F1, (2, "2-25"), (39, "1-39")], "cpfl", 0.15, 3, **errors)
    assert (len(runs), 0 < over(max, runs).lie_score_pm < 0.1) == (3, True)


def test_a_centre_that_has_not_heard_of_the_fault_raises_one(full):
    assert over(max, stable_runs(full, [F1], "cpfl", 0.15, 3, centre_lag_s=9)).lie_score_pm > 0.1


def test_the_estimates_follow_the_dispatch_less_pe():
    def error_pu(name):
        squares, frames = loop_of(name, duration_s=4).run().loop.errors[1].sum(axis=1)
        return math.sqrt(squares / frames)

    observer, terminal, centre, zero = map(error_pu, ("observer", "terminal", "cpfl", "dpfl"))
    assert centre < terminal < observer < zero / 2  # the terminal's meter has a gain error


@pytest.mark.parametrize("law", ["none", "cpfl"])
def test_recording_does_not_change_a_run(law):
    runs = [
        loop_of(law, every_s=x, duration_s=2, delay_s=0.004).run() for x in (math.inf, 0.007, 0.021)
    ]
    assert runs[0].state.angle_rad.tolist() == runs[1].state.angle_rad.tolist()
    assert runs[1].loop.trace[::3] == pytest.approx(runs[2].loop.trace, abs=1e-9)
    stopped = loop_of(law, delay_s=0.004)
    stopped.advance(0.007 * 111)
    assert runs[1].loop.trace[111] == pytest.approx(stopped.measure(0).truth[[0, 1, 2, 3, 5, 6]])


def test_the_sums_of_a_run_are_those_of_its_trace():
    run = loop_of("cpfl", every_s=0.002, duration_s=3).run()
    power_pu, state = run.loop.trace[:, 2], run.state
    assert state.storage_energy_pu_s == pytest.approx(0.002 * power_pu.sum(axis=0), abs=0.01)
    assert state.throughput_pu_s == pytest.approx(0.002 * abs(power_pu).sum(axis=0), rel=0.01)
    assert state.variation_pu == pytest.approx(abs(np.diff(power_pu, axis=0)).sum(axis=0), rel=0.05)
    assert np.array(state[:4]) == pytest.approx(run.loop.trace[-1, :4])


def test_a_command_takes_effect_after_its_delay():
    loop = loop_of("terminal", delay_s=0.04)
    loop.advance(0.539)
    assert abs(loop.command_pu).max() < 0.1
    loop.advance(0.541)
    assert abs(loop.command_pu).max() > 1


def test_storage_makes_up_for_a_tripped_machine_and_never_absorbs_its_dispatch():
    loop = loop_of("cpfl", None)
    loop.advance(0.5)
    loop.trip_generator(G3)
    loop.advance(2)
    assert abs(loop.state.storage_pu[G3]) < 1e-3
    assert np.delete(loop.state.storage_pu, G3).min() > 0.1


def test_only_chosen_machines_are_commanded():
    loop = loop_of("cpfl", grid=DetailedGrid(CASE, agents=[5, G3]), duration_s=1).run()
    assert np.flatnonzero(loop.command_pu).tolist() == [G3, 5]
    assert np.flatnonzero(loop.state.throughput_pu_s).tolist() == [G3, 5]


class Constant:
    def __init__(self, machine):
        self.machine = machine

    def command(self, reading, estimate):
        Constant.energy_pu_s = reading.energy_pu_s
        return 0.1


def test_a_plug_in_is_not_washed_out_and_reads_its_storages_energy():
    loop = loop_of(Constant, None, duration_s=2, deadline_s=10).run()
    assert loop.command_pu.tolist() == [0.1] * 10
    assert Constant.energy_pu_s == pytest.approx(0.196, abs=0.005)


def test_senseless_set_ups_are_refused():
    with pytest.raises(InputError, match="need the detailed preset"):
        DetailedLoop(Control(preset="physical"), F1, MODEL)
    with pytest.raises(InputError, match="finite and above 0"):
        CheckedLoop(control_of("flc"), F1, MODEL, washout=Washout(0, 1))


def test_a_trip_is_a_switching_that_no_estimate_can_foresee():
    loop = loop_of("observer", None, duration_s=1)
    loop.advance(0.505)
    loop.trip_line(CASE.branch_index("2-3"))
    every, causal = loop.run().loop.errors[:, 1, G3]
    assert every - causal == 4  # the frame that is in force, and those of the next 50 ms


def modes_under(controller, grid=None, **options):
    return controlled_modes(control_of(controller, **options), MODEL, grid)


@pytest.mark.parametrize("zip_loads", [False, True])
def test_a_law_without_gains_leaves_the_modes_as_they_are(full, mixed, zip_loads):
    grid = mixed if zip_loads else full
    found = np.array(
        [x.eigenvalue for x in modes_under("dpfl", grid, alpha=0, beta=0, delay_s=0.02)]
    )
    swings = [each for each in modes_under("none", grid) if each.rotor_share > 0.5]
    assert len(swings) == 9
    assert max(abs(found - each.eigenvalue).min() for each in swings) < 2e-3


@pytest.mark.parametrize("law", LAWS)
def test_each_law_damps_every_swing_better_than_none(law):
    def least(name):
        found = modes_under(name, noise=0.001)
        return min(each.damping_ratio for each in found if each.frequency_hz > 0.3)

    assert least(law) > 2 * least("none")


def test_a_long_delay_gives_an_unstable_mode_that_a_run_shows():
    run = loop_of("dpfl", (17, None), 0.05, delay_s=0.3, duration_s=12, fault_reactance=1e6).run()
    # Dynamic mode decomposition fits the map from each window of speeds to the next.
    windows = sliding_window_view(run.loop.trace[40:, 1], 12, axis=0).reshape(-1, 120)
    left, sizes, right = np.linalg.svd(windows[:-1], full_matrices=False)
    fitted = left[:, :20].T @ windows[1:] @ right[:20].T / sizes[:20, None]
    seen, worst = np.log(np.linalg.eigvals(fitted)) / 0.05, modes_under("dpfl", delay_s=0.3)[0]
    assert worst.eigenvalue.real > 0.5
    assert abs(seen - worst.eigenvalue).min() < 1e-3


def test_modes_are_refused_where_the_state_is_hidden():
    with pytest.raises(InputError, match="hides its state"):
        modes_under(Constant)
    with pytest.raises(InputError, match="without pmu_filter"):
        modes_under("cpfl", pmu_filter=True)


def test_modes_are_refused_where_swings_would_alias():
    with pytest.raises(InputError, match="at least 10 frames/s"):
        modes_under("dpfl", rate=2)


def test_without_agents_a_law_changes_no_mode():
    grid = DetailedGrid(CASE, agents=())
    assert modes_under("cpfl", grid) == modes_under("none", grid)
