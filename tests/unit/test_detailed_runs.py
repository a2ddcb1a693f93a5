"""Scenarios on full models, in one process."""

import json
import math
import shutil
import sys

import numba
import numpy as np
import pytest
from testbed import EXAMPLES, F3, NO_LEARNING, TRIANGLE, act, fault

import flcgrid
from flcgrid.central_controller.gather import Gatherer
from flcgrid.cli.attack import event_of
from flcgrid.devices.plants.read import read_detailed
from flcgrid.devices.plants.write import write_psse
from flcgrid.errors import InputError
from flcgrid.scenario.load import load_event, load_scenario
from flcgrid.sim.grids import centre_of, grid_of, plant_of
from flcgrid.sim.local_service import LocalService
from flcgrid.sim.messages import breaker_states, pmu_frames, query_of
from flcgrid.sim.sampled_plant import SampledPlant
from flcgrid.wire.central_pb2 import PaQuery

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def trip(at_s, **what):
    return {"at_s": at_s, "action": "trip", **what}


@pytest.fixture
def scenario_run(tmp_path_factory):
    def run(duration_s, *events, **keys):
        scenario = {"duration_s": duration_s, "learning": NO_LEARNING, "events": events} | keys
        return flcgrid.run(scenario, tmp_path_factory.mktemp("run") / "run", report=False)

    return run


def by_agent(run, column):
    return run.table[column].to_numpy().reshape(-1, run.table.agent.nunique())


@pytest.mark.parametrize("controller", ["cpfl", "dpfl", "observer", "terminal", "flc"])
def test_the_agents_decide_as_the_offline_loop_does(scenario_run, controller):
    run = scenario_run(3, fault(0.5, **F3), control={"controller": controller})
    offline = flcgrid.simulate(fault="F3", controller=controller, duration=3, every=1 / 60)
    np.testing.assert_allclose(by_agent(run, "delta_rad"), offline.delta_rad[:-1], atol=1e-9)
    np.testing.assert_allclose(by_agent(run, "voltage_pu"), offline.voltage_pu[:-1], atol=1e-9)
    assert (run.summary["preset"], run.summary["switches"]) == ("detailed", [])


@pytest.mark.parametrize("victim", ["central", "agent-2"])
def test_f3_is_fatal_without_control_and_survived_without_the_centre(scenario_run, victim):
    events = act(0.1, "kill", victim), fault(0.5, **F3)
    assert scenario_run(3, *events).verdict == "stable"
    assert scenario_run(3, *events, control={"fallback": "zero"}).verdict == "unstable"


@pytest.mark.parametrize("fallback", ["flc", "hold", "late"])
def test_storage_is_handed_back_also_without_the_centre(scenario_run, fallback):
    events = trip(0.5, line="26-29"), act(0.8, "kill", "central")
    run = scenario_run(61, *events, control={"fallback": fallback})
    assert run.table.storage_pu.abs().max() > 0.2
    assert run.summary["storage_left_on"] < 0.02


def test_a_generator_trips_and_its_agent_keeps_the_centre_answering(scenario_run):
    run = scenario_run(3, trip(0.5, generator="g3"))
    offline = flcgrid.simulate(trip_generator="G3", controller="cpfl", duration=3, every=1 / 60)
    np.testing.assert_allclose(by_agent(run, "omega_pu"), offline.omega_pu[:-1], atol=1e-12)
    assert run.summary["generation_lost_mw"] == pytest.approx(650)
    assert run.summary["trips"] == [
        {"at_s": 0.5, "line": None, "generator": "G3", "settling_s": None}
    ]
    assert (run.summary["events"][0]["effect"], run.summary["switches"]) == ("G3 tripped", [])
    assert not by_agent(run, "command_pu")[30:, 2].any()
    assert "650 MW of generation were lost" in repr(run)


@pytest.mark.parametrize("preset", ["detailed", "physical"])
def test_a_line_trips_without_a_fault(scenario_run, preset):
    run = scenario_run(6, trip(0.5, line="29-28"), preset=preset, control={"controller": "dpfl"})
    offline = flcgrid.simulate(trip="28-29", controller="dpfl", duration=6, preset=preset)
    assert not run.table.faulted.any()
    assert run.summary["trips"][0]["settling_s"] == pytest.approx(offline.settling_s, abs=1e-6)
    assert offline.settling_s > 0.1


def test_the_run_goes_on_after_a_split_and_its_relays_are_told(scenario_run):
    events = trip(0.5, line="29-38"), trip(1, generator="G1")
    run = scenario_run(20, *events, relays=True, control={"controller": "none"})
    assert (run.verdict, run.summary["duration_s"]) == ("islanded", 20)
    told = run.events[run.events.kind == "disconnected"]
    assert ["G9"] in list(told.generators)
    assert told.shed_mw.sum() == pytest.approx(run.summary["load_lost_mw"])
    assert run.summary["load_lost_mw"] > 100


def test_agents_may_sit_at_some_machines_alone(scenario_run):
    keys = {"agents_at": "G9,G6", "learning": {"steps": 1}}
    run = scenario_run(3, fault(0.5, **F3), act(2.5, "kill", "agent-9"), **keys)
    assert list(run.table.agent.unique()) == ["agent-6", "agent-9"]
    assert [x["clients"] for x in run.summary["learning"]["rounds"]] == [2, 2]
    assert [(x["agent"], x["to"]) for x in run.summary["switches"]] == [("agent-6", "flc")]
    offline = flcgrid.simulate(fault="F3", controller="cpfl", agents_at="G6,G9", every=1 / 60)
    np.testing.assert_allclose(by_agent(run, "delta_rad")[:150], offline.delta_rad[:150, [5, 8]])
    assert list(flcgrid.split_commands(1, run.folder).index) == ["agent-6", "agent-9"]
    assert flcgrid.envs.parallel_env(agents_at="G6,G9").possible_agents == ["agent-6", "agent-9"]
    run.plot()


class Holding:
    def __init__(self, machine):
        self.rating_pu = machine.rating_pu

    def command(self, reading, estimate):
        return 0.0, self.rating_pu * (1.1 - reading.voltage_pu)


@numba.njit(nogil=True)
def holding(reading, estimate, machine, memory):
    return 0.0, machine.rating_pu * (1.1 - reading.voltage_pu)


@pytest.mark.parametrize("controller", [Holding, holding])
def test_a_plug_in_reads_the_voltage_and_commands_reactive_power(scenario_run, controller):
    run = scenario_run(1, control={"controller": controller})
    offline = flcgrid.simulate(fault="none", controller=controller, duration=1, every=1 / 60)
    given_pu, wanted_pu = (by_agent(run, f"{x}_reactive_pu") for x in ("storage", "command"))
    np.testing.assert_allclose(given_pu, offline.storage_reactive_pu[:-1], atol=1e-9)
    np.testing.assert_allclose(given_pu[-1], wanted_pu[-1], rtol=0.01)
    assert wanted_pu[0, 5] == pytest.approx(0.25 * 6.5 * (1.1 - by_agent(run, "voltage_pu")[0, 5]))
    assert (offline.voltage_pu[10] > offline.voltage_pu[0]).all()


def test_the_parts_of_a_command_add_up_with_the_washout(scenario_run):
    run = scenario_run(2, fault(0.5, **F3), control={"controller": "flc"})
    recorded, simulated = (
        flcgrid.split_commands(1.5, run.folder),
        flcgrid.split_commands(1.5, fault="F3"),
    )
    for split in (recorded, simulated):
        np.testing.assert_allclose(split.command_pu, by_agent(run, "command_pu")[90], atol=1e-9)
        parts = split.loc[:, "damping":"washout"]
        np.testing.assert_allclose(parts.sum(axis=1), split.command_pu, atol=1e-5)
    assert recorded.washout.abs().max() > 0.05


def test_a_droop_replaces_the_governors():
    scenario = load_scenario({"realism": {"droop": 0.1}})
    plant = plant_of(scenario, grid := grid_of(scenario))
    plant.trip_generator(9)
    plant.advance(200)
    units = plant.signals[:9]
    assert units["speed"].max() < -1e-3
    expected_pu = grid.mechanical_pu[:9] * (1 - units["speed"] / 0.1)
    np.testing.assert_allclose(units["mechanical"] * units["base_pu"], expected_pu, rtol=1e-5)


def test_a_damping_replaces_that_of_each_machine(tmp_path):
    """The machines of a table are classical, so the textbook plant is a reference."""
    options = TRIANGLE | {"fault_bus": 5, "controller": "none", "duration": 3, "damping": 7}
    options |= {"agents": {"agent-2": {"damping_pu": 30}}, "storage": 0}
    full, textbook = (flcgrid.simulate(preset=x, **options) for x in ("detailed", "physical"))
    np.testing.assert_allclose(full.omega_pu, textbook.omega_pu, atol=3e-4)
    usual = flcgrid.simulate(**options | {"agents": {}})
    assert abs(usual.omega_pu - full.omega_pu).max() > 1e-3


def test_a_run_with_a_device_of_your_own_is_read_without_loading_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    shutil.copy(EXAMPLES / "own_device.py", "my_device.py")
    write_psse(read_detailed(), "grid")
    with (tmp_path / "grid.dyr").open("a") as file:
        file.write("30 'PIEXC' 1 20 5 0.05 -5 5 /\n")
    keys = {"case": "grid.raw", "machines": "grid.dyr", "leave_out": "IEEET1"}
    keys |= {"devices": "my_device:PIEXC", "duration_s": 1, "learning": NO_LEARNING}
    run = flcgrid.run(keys, "run")
    (copy := run.folder / "plugins/my_device.py").write_text(
        f"raise SystemExit\n{copy.read_text()}"
    )
    assert flcgrid.load_run(run.folder).summary == run.summary
    assert "IEEET1" in run.summary["notes"][0]


def test_the_centre_reads_the_pmu_of_an_outside_agent_that_sends_only_an_angle():
    keys = {"agents": {"agent-2": {"outside": True}}, "events": [fault(0.01, **F3)]}
    scenario = load_scenario(keys | {"agents_at": "G2,G6"})
    plant = SampledPlant(LocalService("plant", scenario), grid := grid_of(scenario))
    sample = [plant.sample(frame, 0.0) for frame in range(20)][-1]
    gatherer = Gatherer(scenario, centre := centre_of(scenario, grid), window=5)
    outside, ours = pmu_frames(sample)
    bare = PaQuery(frame=outside.frame, angle_rad=outside.angle_rad)
    assert (gatherer.is_whole(0, bare), gatherer.is_whole(1, bare)) == (True, False)
    assert gatherer.understands(breakers := breaker_states(sample, scenario.read_by_centre))
    assert not gatherer.understands(breaker_states(sample, []))
    assert gatherer.breakers(breakers) == gatherer.query(0, bare) == []
    answers = [each.accelerating_pu for each in gatherer.query(1, query_of(ours))]
    assert answers == list(centre.accelerating_pu(sample.of_grid, sample.topology)[[1, 5]])


@pytest.mark.parametrize(
    ("target", "key"), [("G3", "generator"), ("21-22", "line"), ("agent-3", "generator")]
)
def test_a_trip_can_be_ordered_by_hand(target, key):
    order = json.dumps(event_of("trip", [target]))
    assert getattr(load_event(order, load_scenario({"seed": 1}), 1.0), key) == target.lower()


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"events": [trip(1)]}, "either a line"),
        ({"events": [trip(1, line="21-22", generator="G3")]}, "either a line"),
        ({"events": [trip(1, generator="G11")]}, "there is no generator 'g11'"),
        ({"events": [trip(1, generator="*")]}, "takes one generator"),
        ({"events": [trip(1, generator="G3"), trip(2, generator="G3")]}, "G3 has tripped already"),
        ({"events": [trip(1, line="21-22"), fault(2, **F3)]}, "21-22 is still out"),
        ({"preset": "physical", "events": [trip(1, generator="G3")]}, "only in the detailed"),
        ({"preset": "paper", "relays": True}, "relays needs the detailed preset"),
        ({"agents_at": "G1", "events": [act(1, "kill", "agent-2")]}, "no service 'agent-2'"),
        ({"agents_at": "G1", "agents": {"agent-2": {"charge": 1}}}, "there is no 'agent-2'"),
        ({"agents_at": "G1,G2", "control": {"neighbours": "G3"}}, "G3 has no agent"),
        ({"agents_at": ""}, "names no machine"),
        ({"plant": {"storage_power_pm": math.inf}}, "at most 10 times"),
        ({"realism": {"storage_lag_s": 1e-9}}, "at least 0.001 s"),
        ({"constant_power": 0.6, "constant_current": 0.6}, "at most 1"),
    ],
)
def test_what_cannot_run_is_refused_before_it_starts(keys, cause):
    with pytest.raises(InputError, match=cause):
        load_scenario(keys)
