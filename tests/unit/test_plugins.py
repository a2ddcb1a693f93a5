"""Users' controllers, networks and strategies, offline."""

import json
import random
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from testbed import EXAMPLES, FLCGRID, TRIANGLE, wait_for

import flcgrid
from flcgrid.errors import InputError, PluginError, RunError
from flcgrid.learning.untrained import untrained_model
from flcgrid.scenario.inputs import inputs_of
from flcgrid.scenario.load import load_event

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
HERE = Path(__file__).parents[1] / "plugins"
F3 = {"fault": "F3", "duration": 3, "preset": "physical"}  # whose built-in laws do not wash out


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(EXAMPLES), str(HERE)])


def test_a_class_that_restates_a_built_in_law_gives_its_trajectory():
    own, built_in = (flcgrid.simulate(controller=x, **F3) for x in ("faulty:Observer", "observer"))
    np.testing.assert_allclose(own.delta_rad, built_in.delta_rad, atol=1e-12)
    assert (own.fallbacks, own.pa_rmse_pu) == ((), None)


def test_the_example_is_the_same_as_a_class_and_as_a_kernel():
    one, other = (
        flcgrid.sweep(controller=f"own_controller:{name}", penetration=70, **TRIANGLE)
        for name in ("Damper", "damper")
    )
    np.testing.assert_allclose(one.energy_pu_s, other.energy_pu_s, rtol=1e-9)
    assert set(one.verdict) == {"stable"}
    assert not one.fallbacks.any()
    assert not np.allclose(one.energy_pu_s, flcgrid.sweep(**TRIANGLE).energy_pu_s)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Raises", "it raised ZeroDivisionError at faulty.py, line"),
        ("Exits", "it raised SystemExit"),
        ("GivesNan", "it gave nan"),
        ("GivesText", "it gave '0.5' in place of a number"),
        ("GivesNothing", "it gave None in place of a number"),
        ("Slow", "it overran its deadline of 12.5 ms"),
        ("Spins", "it overran its deadline"),
        ("Unmade", "setting it up raised"),
        ("raises", "it raised an exception"),
    ],
)
def test_a_controller_that_fails_gives_way_to_the_built_in_one(name, cause):
    threads = threading.active_count()
    with pytest.raises(PluginError, match=f"faulty:{name} failed at .* on G1, because") as raised:
        flcgrid.simulate(controller=f"faulty:{name}", penetration=20, **F3)
    run = raised.value.result
    assert [(x.generator, cause in x.cause) for x in run.fallbacks] == [("G1", True), ("G2", True)]
    usual = flcgrid.simulate(penetration=20, **F3)  # each fails before the fault
    np.testing.assert_allclose(run.delta_rad, usual.delta_rad, atol=1e-9)
    wait_for(lambda: time.sleep(0.01) or threading.active_count() <= threads, 5)


def test_a_controller_that_hangs_is_given_up_on_those_machines_alone():
    with pytest.raises(PluginError) as raised:
        flcgrid.simulate(controller="faulty:HangsOnThree", model="untrained", deadline=0.2, **F3)
    assert [x.generator for x in raised.value.result.fallbacks] == ["G3", "G4", "G6"]
    # Untrained, the fallback is the observer, so no machine may have missed a frame.
    observer = flcgrid.simulate(controller="observer", **F3)
    np.testing.assert_allclose(raised.value.result.delta_rad, observer.delta_rad, atol=1e-9)


@pytest.mark.parametrize("name", ["Typo", "Unmade", "raises"])
def test_no_study_passes_the_fallbacks_figures_off_as_the_plug_ins(name, tmp_path):
    options = {"controller": f"faulty:{name}", "duration": 1.5, **TRIANGLE}
    with pytest.raises(PluginError, match=f"faulty:{name} failed") as raised:
        flcgrid.sweep(**options)
    assert set(raised.value.result.fallbacks.map(len)) == {3}
    with pytest.raises(PluginError, match="has no critical clearing time"):
        flcgrid.critical_clearing(fault_bus=5, **options)
    with pytest.raises(InputError, match=f"and not faulty:{name}"):
        flcgrid.split_commands(1.0, **options)
    with pytest.raises(InputError, match=f"and not faulty:{name}"):
        flcgrid.explain_model(out=tmp_path, **options)


def test_a_plug_in_that_ends_its_worker_ends_the_sweep():
    with pytest.raises(RunError, match="a worker process died"):
        flcgrid.sweep(controller="faulty:Dies", duration=1, **TRIANGLE)


def test_what_a_plug_in_prints_is_no_part_of_the_json():
    line = "sweep --json --controller chatty:Controller --duration 1 --rate 5 --deadline 9"
    grid = "--case", TRIANGLE["case"], "--machines", TRIANGLE["machines"]
    done = subprocess.run([FLCGRID, *line.split(), *grid], cwd=HERE, capture_output=True, text=True)
    assert not any(case["fallbacks"] for case in json.loads(done.stdout)["cases"])
    assert all(text in done.stderr for text in ("imported", "made", "forged", "descriptor"))


@pytest.mark.parametrize(
    "line",
    [
        "simulate --json --controller chatty:Controller --duration 0.1",
        "train --json --strategy chatty:Strategy --rounds 1 --preset paper --rate 10",
    ],
)
def test_nor_is_it_in_another_commands(run, line):
    printed = run(line)
    assert json.loads(printed.out)
    assert "forged" in printed.err


def test_a_controller_that_draws_at_random_repeats_and_leaves_the_callers_generators():
    options = {"controller": "drawing:Dithered", "duration": 1, "deadline": 9, **TRIANGLE}
    random.seed(5)
    before = random.getstate()
    one, other = (flcgrid.sweep(jobs=jobs, **options) for jobs in (1, 2))
    alone = flcgrid.simulate(fault_bus=one.fault_bus[1], trip=one.trip[1], **options)
    assert list(one.energy_pu_s) == list(other.energy_pu_s)
    assert (
        alone.energy_pu_s == one.energy_pu_s[1] != flcgrid.sweep(seed=2, **options).energy_pu_s[1]
    )
    assert random.getstate() == before


def test_the_command_says_that_it_fell_back_and_a_longer_deadline_keeps_a_slow_one(run):
    assert (
        "faulty:Raises FELL BACK at 0.200 s on G1" in run("simulate --controller faulty:Raises").err
    )
    line = "simulate --controller faulty:Slow --penetration 10 --duration 0.3 --deadline 1 --json"
    assert json.loads(run(line).out)["fallbacks"] == []


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("simulate --controller nowhere:C", "there is no nowhere.py"),
        ("sweep --controller faulty:Absent", "faulty.py has no class or function Absent"),
        ("simulate --controller own_attack:Creep", "needs a method named command"),
        ("simulate --controller faulty:untyped", "does not compile"),
        ("simulate --controller faulty:returns_three", "must return one number"),
        ("simulate --network own_learning:Net", "needs a model of its own"),
        ("train --strategy faulty:Slow", "needs a method named configure_train"),
        ("train --network faulty:Slow", "no subclass of torch.nn.Module"),
        ("train --strategy median.py", "Name your own as module:name"),
    ],
)
def test_a_plug_in_that_cannot_run_is_refused(run, line, cause):
    assert cause in run(line, 2).err


def test_a_users_network_learns_under_a_users_strategy(tmp_path):
    own = {"network": "own_learning:Net", "strategy": "own_learning:HalfWay", "noise": 0}
    own |= {"preset": "physical"}
    flcgrid.train(rounds=30, delay=0.02, **own, **TRIANGLE).save(tmp_path / "m")
    study = {"fault_bus": 5, "delay": 0.02, "duration": 3, "preset": "physical", **TRIANGLE}
    learned = flcgrid.simulate(model=tmp_path / "m", network="own_learning:Net", **study)
    assert learned.pa_rmse_pu < 0.7 * flcgrid.simulate(**study).pa_rmse_pu


def test_a_network_that_raises_is_never_taken_for_a_model(tmp_path):
    with pytest.raises(PluginError, match="the network failed in training: it raised ValueError"):
        flcgrid.train(network="brittle:Net", rounds=3, noise=0, delay=0, **TRIANGLE)
    start = untrained_model("flc", "ieee39", "physical", 60, 1, "brittle:Net")
    changed = {name: each + 1 for name, each in start.coefficients.items()}
    (tmp_path / "m").write_bytes(start.updated(changed, version=1).to_bytes())
    with pytest.raises(PluginError, match=r"brittle:Net failed .* raised ValueError") as raised:
        flcgrid.simulate(model=tmp_path / "m", network="brittle:Net", **F3)
    observer = flcgrid.simulate(controller="observer", **F3)
    np.testing.assert_allclose(raised.value.result.delta_rad, observer.delta_rad, atol=1e-12)


def test_a_models_file_alone_imports_nothing(run, tmp_path):
    shutil.copy(EXAMPLES / "own_learning.py", tmp_path / "stranger.py")
    model = untrained_model("flc", "ieee39", "physical", 60, 1, "own_learning:Net")
    (tmp_path / "m").write_bytes(model.updated(form="stranger:Net", version=1).to_bytes())
    (tmp_path / "s.toml").write_text('[learning]\nmodel = "m"')
    for line in ("simulate --model m", "sweep --model m", "check s.toml", "up --model m"):
        assert "--network stranger:Net" in run(line, 2).err
    assert "explain reads flcgrid's own networks" in run("explain m", 2).err
    assert "--network stranger:Net" in run("simulate --model m --network own_learning:Net", 2).err
    assert "stranger" not in sys.modules
    (tmp_path / "s.toml").write_text('[learning]\nmodel = "m"\nnetwork = "stranger:Net"')
    run("check s.toml")
    assert sys.modules.pop("stranger")


def test_a_users_strategy_and_flowers_others_are_named_alike():
    options = {"rounds": 3, "preset": "paper", "rate": 10, **TRIANGLE}
    trained = flcgrid.train(strategy="own_learning:HalfWay", **options)
    adaptive = flcgrid.train(strategy="flwr.serverapp.strategy:FedAvgM", **options)
    usual = flcgrid.train(**options)
    assert trained.losses[0] == usual.losses[0] != trained.losses[1] != usual.losses[1]
    assert adaptive.losses == pytest.approx(usual.losses)  # it has no momentum by default


def test_a_scenario_carries_its_plug_ins_and_an_order_cannot_name_one(scenario_from):
    scenario = scenario_from('[control]\nFallback = "own_controller:Damper"')
    assert (
        inputs_of(scenario)["plugins/own_controller.py"]
        == (EXAMPLES / "own_controller.py").read_bytes()
    )
    order = {"action": "custom", "target": "*", "plugin": "own_attack:Stale"}
    with pytest.raises(InputError, match="only a scenario file"):
        load_event(json.dumps(order), scenario, 1.0)
