"""`flcgrid run` against the services in lockstep, which move the same messages over sockets."""

import shutil
import sys
from contextlib import suppress

import drawn
import numpy as np
import pandas as pd
import pytest
import tomli_w
from hypothesis import HealthCheck, Phase, assume, given, settings
from testbed import EVERYTHING, EXAMPLES, NO_LEARNING, ROOT, TRIANGLE, Results, Up, act, fault

import flcgrid
from flcgrid.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
READY = sorted({x.stem for x in ROOT.glob("scenarios/*.toml")} - {"any-grid", "endless"})
LIE = {"plugin": "lying:Flip", "options": {"factor": -2.0}, "for_s": 1}
SCENARIOS = {
    "kills, link attacks and training": EVERYTHING,
    "agents at some machines, trips and relays": {
        "duration_s": 4,
        "agents_at": "G2,G6,G9",
        "relays": True,
        "constant_current": 0.3,
        "control": {"fallback": "flc-policy"},  # which commands reactive power too
        "learning": NO_LEARNING,
        "events": [
            {"at_s": 0.3, "action": "trip", "generator": "G1"},
            {"at_s": 0.6, "action": "trip", "generator": "G9"},
            {"at_s": 0.9, "action": "trip", "line": "4-14"},
            act(1.2, "spoof", "agent-6") | {"signal": "voltage", "bias": 0.01, "for_s": 0.2},
            act(1.5, "kill", "agent-6") | {"for_s": 0.5},
        ],
    },
    "a plug-in that changes answers": {
        "preset": "physical",
        "duration_s": 4,
        "learning": NO_LEARNING,
        "events": [fault(0.3, bus=5), act(0.6, "custom", "agent-2") | LIE],
        **TRIANGLE,
    },
    "neighbours that talk, and agents that differ": {
        "duration_s": 3,
        "learning": {"round_every_s": 1, "steps": 2},
        "plant": {"storage_power_pm": 0.4},
        "control": {"fallback": "own_neighbours:Consensus", "bandwidth_rad_s": 3},
        "agents": {
            "agent-1": {"options": {"own_gain": 4}, "noise_hz": 0.001, "steps": 4},
            "agent-3": {"storage_power_pm": 0.1, "charge": 0.8, "trains": False},
        },
        "events": [
            fault(0.3, bus=5),
            act(0.2, "kill", "central") | {"for_s": 1},
            act(0.3, "impair", "agent-1/agent-2") | {"jitter_s": 0.05, "loss": 0.2},
            act(0.6, "cut", "agent-3>agent-1") | {"for_s": 0.3},
            act(0.7, "custom", "agent-2") | {"plugin": "lying:Boast", "for_s": 0.5},
            act(1.0, "kill", "agent-3") | {"for_s": 0.4},
        ],
        **TRIANGLE,
    },
}


def switches(run):
    return sorted(
        (x["service"], round(x["t_s"], 9), x["to"], x["cause"]) for x in run.events("switch")
    )


def assert_same(alone, live):
    np.testing.assert_allclose(alone.table.delta_rad, live.table.delta_rad, atol=1e-9, rtol=0)
    one, other = (each.table.drop(columns="model_inputs") for each in (alone, live))
    pd.testing.assert_frame_equal(one, other, atol=1e-5, rtol=0)
    assert switches(alone) == switches(live)
    for key in ("verdict", "frames", "outages"):
        assert alone.summary[key] == live.summary[key]
    assert [x["confirmed"] for x in alone.summary["events"]] == [
        x["confirmed"] for x in live.summary["events"]
    ]


@pytest.mark.parametrize("name", SCENARIOS)
def test_it_agrees_with_lockstep(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    shutil.copy(ROOT / "tests/plugins/lying.py", tmp_path)
    shutil.copy(EXAMPLES / "own_neighbours.py", tmp_path)
    live = Up(tmp_path, "--lockstep", scenario=SCENARIOS[name])
    alone = Results(flcgrid.run(SCENARIOS[name], tmp_path / "alone", report=False).folder)
    assert_same(alone, live.finish())
    assert switches(alone)
    assert all(each["confirmed"] for each in alone.summary["events"])
    assert alone.summary["links"] == live.summary["links"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*READY, str(EXAMPLES / "own_everything.toml")])
def test_every_ready_scenario_agrees_with_lockstep(tmp_path, name):
    live = Up(tmp_path, name, "--lockstep")
    assert_same(Results(flcgrid.run(name, tmp_path / "alone", report=False).folder), live.finish())


def test_python_runs_a_dictionary_as_processes(tmp_path):
    scenario = {"duration_s": 1, "learning": NO_LEARNING, "events": [fault(0.3, bus=5)], **TRIANGLE}
    live = flcgrid.run(scenario, tmp_path / "live", runtime="process", lockstep=True)
    alone = flcgrid.run(scenario, tmp_path / "alone")
    assert live.summary["trajectory_sha256"] == alone.summary["trajectory_sha256"]
    assert (live.folder / "report.html").exists()


def test_objects_from_python_reach_the_services(tmp_path):
    gain = 7.0

    class Local:
        def __init__(self, machine):
            self.gain = gain * machine.inertia_s

        def command(self, reading, estimate):
            return -estimate.learned_pu - self.gain * reading.speed_pu

    model = flcgrid.train(rounds=2, steps=2, **TRIANGLE)
    scenario = {"duration_s": 1, "learning": NO_LEARNING, "events": [fault(0.3, bus=5)], **TRIANGLE}
    given = {"controller": Local, "model": model}
    live = flcgrid.run(scenario, tmp_path / "live", runtime="process", lockstep=True, **given)
    alone = flcgrid.run(scenario, tmp_path / "alone", report=False, **given)
    assert live.summary["trajectory_sha256"] == alone.summary["trajectory_sha256"]
    assert set(live.table.model_version) == {2}
    assert live.table.command_pu.min() < -0.1


@settings(
    max_examples=settings().max_examples // 10,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(drawn.scenarios())
def test_whatever_check_passes_runs_alike_in_both(scenario_from, tmp_path_factory, keys):
    scenario = None
    with suppress(InputError):
        scenario = scenario_from(tomli_w.dumps(keys), lockstep=True)
    assume(scenario)
    run = Up(tmp_path_factory.mktemp("drawn"), "--lockstep", scenario=keys).finish()
    assert (run.summary["status"], run.summary["duration_s"]) == ("finished", drawn.DURATION_S)
    assert not any("Traceback" in log.read_text() for log in run.folder.glob("logs/*"))
    alone = Results(flcgrid.run(keys, tmp_path_factory.mktemp("alone"), report=False).folder)
    if "monitor" not in [each.target for each in scenario.service_actions]:  # or rows are lost
        assert_same(alone, run)
