"""The textbook plant and the controllers in closed loop, on simulated time and without sockets."""

import itertools
import math

import numpy as np
import pytest

from flcgrid.central_controller.gather import Gatherer
from flcgrid.control import agent
from flcgrid.control.centre import NetworkModel
from flcgrid.control.constants import LOCAL
from flcgrid.control.estimates import OBSERVER_PU, Reading
from flcgrid.learning.guards import Guards
from flcgrid.scenario.load import find_scenario, load_scenario
from flcgrid.sim.agents import AgentGroup
from flcgrid.sim.local_service import LocalService
from flcgrid.sim.recurring import RecurringFaults
from flcgrid.sim.sampled_plant import SampledPlant
from flcgrid.wire.central_pb2 import PaQuery
from flcgrid.wire.grid_pb2 import Breakers

CALM = 'preset = "physical"\nduration_s = 6\n'
F3 = CALM + '[[events]]\nat_s = 0.5\naction = "fault"\nbus = 22\ntrip = "21-22"\n'
ANGLE, SPEED, ENERGY = range(3)  # the rows of a sample's readings


class Bench:
    def __init__(self, scenario, grid):
        self.events = []
        self.plant = SampledPlant(LocalService("plant", scenario, self.events), grid)

    def of_kind(self, kind):
        return [event for event in self.events if event["kind"] == kind]

    def command(self, machine, frame, power_pu, t_s):
        self.plant.command(np.array([[machine, frame, power_pu, LOCAL, t_s, t_s, 0]], float))


def closed_loop(scenario, grid, law, skipped=()):
    """Every agent believes each answer at once, and sees none of the `skipped` frames."""
    control = scenario.control.model_copy(update={"controller": law})
    scenario = scenario.model_copy(update={"control": control, "guards": Guards(lies=False)})
    bench, centre = Bench(scenario, grid), NetworkModel(grid, scenario.realism.centre_error)
    group = AgentGroup([LocalService(name, scenario) for name in scenario.agent_names])
    arrays, observed, answered = group.arrays, {}, {}
    for k in range(360):
        sample, t_s = bench.plant.sample(k, k / 60), k / 60
        answers = centre.accelerating_pu(sample.readings, sample.topology)
        for i in range(10 if k not in skipped else 0):
            reading = Reading(t_s, *sample.readings[:, i], sample.delay_s[i])
            agent.begin(arrays, group.models, i, agent.Stamp(k, 0), reading, t_s)
            agent.take_answer(arrays, i, agent.Answer(float(k), answers[i], 0.0, t_s, 0.0))
            observed[k, i] = arrays.rows[i, agent.newest(arrays, i), OBSERVER_PU]
            answered[k, i] = answers[i]
            bench.command(i, k, agent.conclude(arrays, i, True, t_s)[0].real, t_s)
    frames = enumerate(bench.plant.finish(6.0))
    rows = {(k, i): row for k, each in frames for i, row in enumerate(each.view(np.recarray))}
    return bench, rows, observed, answered


@pytest.mark.parametrize("law", ["cpfl", "dpfl", "observer", "terminal", "flc"])
def test_each_controller_holds_f3(scenario_from, grid, law):
    bench, *_ = closed_loop(scenario_from(F3), grid, law)
    assert bench.plant.verdict == "stable"
    assert 0.5 < bench.of_kind("settled")[0]["settling_s"] < 3


@pytest.mark.parametrize("law", ["none", "zero", "hold"])
def test_f3_is_lost_without_a_working_fallback(scenario_from, grid, law):
    bench, *_ = closed_loop(scenario_from(F3), grid, law)
    assert bench.plant.verdict == "unstable"
    assert bench.of_kind("settled")[0]["settling_s"] is None


def test_the_centre_answers_with_the_true_accelerating_power(scenario_from, grid):
    _, rows, _, answered = closed_loop(scenario_from(F3), grid, "cpfl")
    assert answered == {key: row.pa_true_pu for key, row in rows.items()}


def test_the_observer_gives_the_mean_since_the_last_frame_that_it_saw(scenario_from, grid):
    _, rows, observed, _ = closed_loop(scenario_from(F3), grid, "observer", skipped={50})
    for k, i in observed:
        switched = {30: 30, 31: 30, 32: 30, 39: 39, 40: 39, 41: 39}.get(k)
        if switched and abs(rows[switched, i].pa_true_pu - rows[switched - 1, i].pa_true_pu) > 2.6:
            # For 50 ms it takes the terminal power, which is off by at most 1%.
            assert observed[k, i] == pytest.approx(rows[k, i].pa_true_pu, abs=0.15)
        elif k and not switched:
            before = 49 if k == 51 else k - 1
            assert observed[k, i] == pytest.approx(rows[before, i].pa_in_force_pu, abs=1e-3)


def test_frames_near_a_switching_are_marked(scenario_from, grid):
    _, rows, *_ = closed_loop(scenario_from(F3), grid, "cpfl")
    # The fault begins at frame 30 and is cleared at frame 39, and 50 ms is three frames.
    assert [k for k in range(360) if rows[k, 0].near_switching] == [30, 31, 32, 39, 40, 41]


def test_untrained_flc_is_the_observer(scenario_from, grid):
    learned, observer = (closed_loop(scenario_from(F3), grid, x) for x in ("flc", "observer"))
    assert learned[2:] == observer[2:]
    assert [x.tobytes() for x in learned[1].values()] == [x.tobytes() for x in observer[1].values()]


def test_a_command_acts_from_its_arrival_until_the_watchdog(scenario_from, grid):
    bench = Bench(scenario_from(CALM), grid)
    bench.plant.sample(0, 0.0)
    bench.command(2, 0, 1.0, 0.004)
    energies = [bench.plant.sample(k, k / 60).readings[ENERGY, 2] for k in range(1, 20)]
    assert energies[0] == pytest.approx(1 / 60 - 0.004)
    assert energies[-1] == pytest.approx(7 / 60 - 0.004)
    assert [event["agent"] for event in bench.of_kind("watchdog")] == ["agent-3"]


@pytest.mark.parametrize(("frame", "power_pu"), [(9, math.nan), (9, math.inf), (0, 1.0), (99, 1.0)])
def test_a_stale_or_senseless_command_does_nothing(scenario_from, grid, frame, power_pu):
    bench = Bench(scenario_from(CALM), grid)
    for k in range(10):
        bench.plant.sample(k, k / 60)
    bench.command(0, frame, power_pu, 0.155)
    assert bench.plant.sample(10, 10 / 60).readings[ENERGY, 0] == 0


def test_an_endless_run_resets_a_lost_grid_and_goes_on(grid):
    bench = Bench(load_scenario(find_scenario("endless"), preset="physical"), grid)
    frames = [bench.plant.sample(k, k / 60) for k in range(60 * 120)]
    losses, resets = bench.of_kind("lost"), bench.of_kind("reset")
    assert len(losses) > 1
    assert [round(b["t_s"] - a["t_s"]) for a, b in zip(losses, resets, strict=False)] == [1] * len(
        resets
    )
    assert frames[-1].epoch == len(resets)
    assert len(bench.of_kind("fault")) == 12
    after = frames[round(60 * resets[0]["t_s"])]
    assert list(after.readings[[ANGLE, SPEED], 0]) == [grid.rest_angle_rad[0], 0]
    assert bench.plant.verdict == "unstable"


def test_recurring_faults_keep_the_test_faults_for_a_failover(grid):
    scenario = load_scenario(find_scenario("endless"))
    faults = RecurringFaults(grid.case, scenario.recurring, scenario.seed, list, print)

    slots_s = itertools.count(5, 10)

    def trips(count, all_local, since_s=10):
        drawn = []
        for at_s in itertools.islice(slots_s, count):
            if since_s < 10:
                faults.due(at_s - since_s, all_local=False)
            drawn.append(faults.due(at_s, all_local))
        return [grid.case.branch_name(each.branch) for each in drawn]

    taught = set(trips(200, all_local=False))
    assert len(taught) == 30
    assert not taught & {"10-11", "16-17", "21-22", "28-29", "5-8"}
    assert "16-17" not in trips(3, all_local=True, since_s=1.5)
    assert [trip == "16-17" for trip in trips(3, all_local=True)] == [True, False, False]


def test_the_centre_needs_every_query_and_the_breakers(scenario_from, grid):
    gatherer = Gatherer(scenario_from(CALM), NetworkModel(grid), window=5)
    queries = [PaQuery(frame=1, angle_rad=each) for each in grid.rest_angle_rad]
    for machine in (*range(9), 0):
        assert gatherer.query(machine, queries[machine]) == []
    assert gatherer.absent(1) == [9]
    assert gatherer.query(9, queries[9]) == []
    assert gatherer.lacks_only_breakers(1)
    answers = gatherer.breakers(Breakers(frame=1))
    np.testing.assert_array_equal([each.accelerating_pu for each in answers], np.zeros(10))
