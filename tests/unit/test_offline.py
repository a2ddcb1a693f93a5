"""The offline simulator, against outside references, theory and the live services' classes."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from test_plant import F3, closed_loop

import flcgrid
from flcgrid.devices.elementary import cos_sin, normal_pair, tanh
from flcgrid.devices.pmu import History, Pmus, read_pmus
from flcgrid.dynamics.classical import ClassicalPlant
from flcgrid.dynamics.plant import Fault
from flcgrid.dynamics.presets import PRESETS
from flcgrid.dynamics.realism import Realism
from flcgrid.dynamics.reduction import ReducedGrid
from flcgrid.errors import InputError
from flcgrid.network.case import Branches, Case, Machines, VoltageControls, no_limits
from flcgrid.network.topology import Topology
from flcgrid.scenario.options import Setting
from flcgrid.studies.samples import training_faults

TEXTBOOK = {"preset": "physical"}
UNCONTROLLED = TEXTBOOK | {"controller": "none", "damping": 0}


@given(st.floats(-1e4, 1e4))
def test_the_elementary_functions_match_libm(x):
    assert cos_sin(x) == pytest.approx((math.cos(x), math.sin(x)), abs=1e-15 * max(4, abs(x)))
    for value in (x, x / 500, x / 1e9):
        assert tanh(value) == pytest.approx(math.tanh(value), rel=1e-14, abs=1e-300)


def test_noise_is_standard_normal_and_uncorrelated():
    pairs = np.array([normal_pair(7, index) for index in range(20_000)])
    assert stats.kstest(pairs.ravel(), "norm").pvalue > 0.01
    assert abs(np.corrcoef(pairs[1:, 0], [pairs[:-1, 0], pairs[1:, 1]])[0, 1:]).max() < 0.03
    assert normal_pair(8, 0) != normal_pair(7, 0)


@pytest.mark.parametrize(
    ("fault", "expected_ms"), [("F1", 170), ("F2", 200), ("F3", 135), ("F4", 52), ("F5", 182)]
)
def test_critical_clearing_times_match_the_reference(fault, expected_ms):
    found = flcgrid.critical_clearing(fault=fault, **UNCONTROLLED)
    assert 1000 * found.critical_clearing_s == pytest.approx(expected_ms, abs=2)
    assert fault != "F1" or found.stable_again_s == (0.176, 0.177, 0.178, 0.179)


def test_one_machine_on_an_infinite_bus_obeys_the_equal_area_criterion():
    ones, inertia_s, power = np.ones(2), 5.0, 0.9
    zeros, none = np.zeros(2), np.zeros(1)
    line = Branches(np.array([0]), np.array([1]), np.array([0.3j]), none, none, np.array([1 + 0j]))
    dynamics = np.array([inertia_s, 1e12]), np.array([0.2, 1e-6]), zeros
    dispatch = power * ones, ones, no_limits(2), ones
    machines = Machines(("G", "grid"), np.arange(2), *dynamics, *dispatch)
    controls = VoltageControls.unlimited(np.arange(2), ones)
    buses = np.array([1, 2]), np.array([1]), controls, ones, zeros, np.zeros((3, 2), complex)
    grid = ReducedGrid(Case("smib", 60.0, *buses, zeros, line, machines))
    start = grid.rest_angle_rad[0] - grid.rest_angle_rad[1]
    critical_rad = math.acos((math.pi - 2 * start) * math.sin(start) - math.cos(start))
    critical_s = math.sqrt(4 * inertia_s * (critical_rad - start) / (2 * math.pi * 60 * power))
    for margin_s, verdict in ((-1e-4, "stable"), (1e-4, "unstable")):
        simulator = ClassicalPlant(grid, replace(PRESETS["physical"], damping_pu=0.0))
        simulator.schedule(Fault(0, None, 0.1, 0.1 + critical_s + margin_s, None, 1e-9))
        simulator.advance(3.0)
        assert simulator.verdict == verdict


@pytest.mark.parametrize("fault", ["F2", "F3", "F4", "F5"])
def test_the_paper_preset_matches_an_independent_prototype(reference, fault):
    rows = pd.read_csv(reference / "paper_preset.csv").query("fault == @fault")
    for (controller, penetration), expected in rows.groupby(["controller", "penetration"]):
        options = {"controller": controller, "penetration": penetration, "every": math.inf}
        ours = flcgrid.simulate(preset="paper", fault=fault, **options).by_generator()
        for column in ("injected_pu_s", "absorbed_pu_s"):
            # The reference has two decimals.
            np.testing.assert_allclose(ours[column], expected[column], rtol=0.02, atol=0.01)
        if controller == "cpfl":
            np.testing.assert_allclose(ours.settling_s, expected.settling_s, atol=1)


@pytest.mark.parametrize(
    ("controller", "realism", "options"),
    [
        ("cpfl", "", {}),
        ("terminal", "delay_s = 0.02\nstorage_lag_s = 0.02", {"delay": 0.02, "storage_lag": 0.02}),
        ("flc", "noise_hz = 0.001\npmu_filter = true", {"noise": 0.001, "pmu_filter": True}),
        ("flc", "delay_s = 0.02\ninertia_error = 0.2", {"delay": 0.02, "inertia_error": 0.2}),
        ("observer", "noise_hz = 0.002\nload = 1.1", {"noise": 0.002, "load": 1.1}),
        ("dpfl", "angle_noise_rad = 0.01\ndroop = 0.05", {"angle_noise": 0.01, "droop": 0.05}),
        (
            "cpfl",
            "centre_lag_s = 0.1\ncentre_error = 0.1",
            {"centre_lag": 0.1, "centre_error": 0.1},
        ),
    ],
)
def test_the_live_services_and_simulate_agree(scenario_from, controller, realism, options):
    scenario = scenario_from(f"{F3}[realism]\n{realism}", model="shipped")
    _, rows, *_ = closed_loop(scenario, ReducedGrid(scenario.case), controller)
    result = flcgrid.simulate(
        fault="F3", controller=controller, duration=6, every=1 / 60, **TEXTBOOK, **options
    )
    live = [[rows[k, i].delta_rad for i in range(10)] for k in range(360)]
    np.testing.assert_allclose(result.delta_rad[:360], live, atol=1e-9, rtol=0)
    scored = [
        row for (k, _), row in rows.items() if k < 358 and controller == "cpfl" and not options
    ]
    if scored:
        errors = [row.pa_true_pu - row.pa_in_force_pu for row in scored if not row.near_switching]
        assert result.pa_rmse_pu == pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=0.005)


@pytest.mark.parametrize(
    "option",
    [
        *({name: 0.01} for name in ("delay", "noise", "angle_noise", "storage_lag", "droop")),
        *({name: 0.05} for name in ("centre_lag", "centre_error", "fault_reactance")),
        {"charge": 0.99},
        {"load": 0.9},
        {"inertia_error": 0.2},
        *({name: 0.3} for name in ("storage", "storage_energy", "damping")),
        {"pmu_filter": True},
        {"rate": 30},
        {"alpha": 100, "beta": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("preset", ["detailed", "physical"])
def test_each_option_changes_the_run(option, preset):
    plain, changed = (
        flcgrid.simulate(controller="cpfl", duration=3, preset=preset, **each)
        for each in ({}, option)
    )
    assert np.abs(plain.delta_rad - changed.delta_rad).max() > 1e-5


def test_the_pmu_filter_delays_a_ramp_by_one_cycle():
    t_s, reading = np.arange(100) / 1000, np.zeros((4, 10))
    history = History(t_s, np.tile(t_s[:, None, None], (1, 4, 10)), np.array([99]), 0.0)
    read_pmus(Pmus(1, np.zeros(10), np.zeros(10), 2 / 60, np.ones(10)), history, 0, reading)
    np.testing.assert_allclose(reading, t_s[-1] - 1 / 60, atol=2e-5)


def test_storage_lags_by_its_time_constant(grid):
    simulator = ClassicalPlant(grid, PRESETS["physical"], Realism(storage_lag_s=0.05))
    simulator.command_pu[:] = 1.0
    simulator.advance(0.05)
    np.testing.assert_allclose(simulator.state.storage_pu, 1 - 1 / math.e)
    np.testing.assert_allclose(simulator.state.storage_energy_pu_s, 0.05 / math.e)


def test_governors_settle_where_their_droop_says(grid):
    simulator = ClassicalPlant(
        grid, replace(PRESETS["physical"], damping_pu=50.0), Realism(droop=0.05)
    )
    simulator.topology = Topology((), frozenset({grid.case.branch_index("21-22")}))
    simulator.advance(100.0)
    speed = simulator.state.speed_pu.mean()
    assert abs(speed) > 1e-5
    expected = grid.mechanical_pu * (1 - speed / 0.05)
    np.testing.assert_allclose(simulator.state.mechanical_pu, expected, rtol=1e-6)


def test_a_clearing_between_steps_falls_at_its_exact_time():
    def angles(clear_after):
        return flcgrid.simulate(clear_after=clear_after, duration=1, **UNCONTROLLED).delta_rad[-1]

    before, between, after = map(angles, (0.1, 0.1005, 0.101))
    assert np.abs(between - (before + after) / 2).max() < np.abs(after - before).max() / 100


def test_the_results_are_the_integrals_of_the_trajectory():
    options = TEXTBOOK | {"fault": "F3", "rate": 50, "duration": 6, "penetration": 30}
    result = flcgrid.simulate(every=0.001, **options)
    table, power = result.by_generator(), result.storage_pu
    assert list(table.controller) == ["flc"] * 3 + ["cpfl"] * 7
    np.testing.assert_allclose(table.injected_pu_s, power.clip(min=0).sum(0) / 1000, atol=1e-9)
    np.testing.assert_allclose(table.absorbed_pu_s, -power.clip(max=0).sum(0) / 1000, atol=1e-9)
    np.testing.assert_allclose(table.variation_pu, np.abs(np.diff(power, axis=0)).sum(0))
    outside = np.abs(result.omega_pu).max(axis=1) > 0.02 / 60
    assert result.settling_s == pytest.approx(result.t_s[outside][-1] - 0.5)
    unrecorded = flcgrid.simulate(every=math.inf, **options)
    assert (unrecorded.settling_s, unrecorded.t_s.size) == (result.settling_s, 0)
    assert len(result.plot().axes) == 3


def test_a_sweep_keeps_in_step_what_the_prototype_kept():
    options = TEXTBOOK | {"noise": 0.001, "delay": 0.02, "duration": 8, "clear_after": 0.25}
    table = flcgrid.sweep(controller="cpfl", **options)
    assert (len(table), set(table.verdict)) == (70, {"stable"})
    assert table.settling_s.median() == pytest.approx(1.93, rel=0.05)
    assert table.energy_pu_s.median() == pytest.approx(24.2, rel=0.05)
    pd.testing.assert_frame_equal(table, flcgrid.sweep(controller="cpfl", jobs=1, **options))


def test_training_is_repeatable_and_helps_on_an_unseen_fault(tmp_path, monkeypatch):
    monkeypatch.setattr("flcgrid.studies.samples.NOISES_HZ", (0.0,))  # one run of each fault
    one, other = (flcgrid.train(rounds=20, seed=3, noise=0, delay=0, **TEXTBOOK) for _ in range(2))
    assert one.model.to_bytes() == other.model.to_bytes()
    one.save(path := tmp_path / "flc.safetensors")
    trained, untrained = (
        flcgrid.simulate(fault="F3", model=x, **TEXTBOOK) for x in (path, "untrained")
    )
    assert trained.pa_rmse_pu < untrained.pa_rmse_pu / 2
    with pytest.raises(InputError, match="a model for the preset physical, not paper"):
        flcgrid.simulate(model=path, preset="paper")
    with pytest.raises(InputError, match="a model for the controller flc, not flc-paper"):
        flcgrid.simulate(model=path, controller="flc-paper")
    with pytest.raises(InputError, match="a model for 30 to 120 frames/s, not 240"):
        flcgrid.simulate(model=path, rate=240)


@pytest.mark.parametrize("seed", range(3))
def test_test_faults_stay_out_of_training(seed):
    trips = {trip for _, trip in training_faults(Setting(seed=seed))}
    assert len(trips) == 11
    assert not trips & {"10-11", "21-22", "28-29", "5-8"}
    assert training_faults(Setting(preset="paper", seed=seed)) == [(17, "17-18")]
