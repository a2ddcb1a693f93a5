"""Users' controllers, networks and strategies, offline."""

import json
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from testbed import EXAMPLES, TRIANGLE, wait_for

import flcgrid
from flcgrid.errors import InputError
from flcgrid.scenario.inputs import inputs_of
from flcgrid.scenario.load import load_event

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
HERE = Path(__file__).parents[1] / "plugins"
F3 = {"fault": "F3", "duration": 3}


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
        ("Slow", "it overran its deadline of 12.5 ms"),
        ("Spins", "it overran its deadline"),
        ("Unmade", "setting it up raised"),
        ("raises", "it raised an exception"),
    ],
)
def test_a_controller_that_fails_gives_way_to_the_built_in_one(name, cause):
    threads = threading.active_count()
    run = flcgrid.simulate(controller=f"faulty:{name}", penetration=20, **F3)
    assert [(x.generator, cause in x.cause) for x in run.fallbacks] == [("G1", True), ("G2", True)]
    usual = flcgrid.simulate(penetration=20, **F3)  # each fails before the fault
    np.testing.assert_allclose(run.delta_rad, usual.delta_rad, atol=1e-9)
    wait_for(lambda: time.sleep(0.01) or threading.active_count() <= threads, 5)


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
        ("train --network faulty:Slow", "no subclass of torch.nn.Module"),
        ("train --strategy median.py", "Name your own as module:name"),
    ],
)
def test_a_plug_in_that_cannot_run_is_refused(run, line, cause):
    assert cause in run(line, 2).err


def test_a_users_network_learns_under_a_users_strategy(tmp_path):
    own = {"network": "own_learning:Net", "strategy": "own_learning:HalfWay", "noise": 0}
    flcgrid.train(rounds=30, delay=0.02, **own, **TRIANGLE).save(tmp_path / "m")
    study = {"fault_bus": 5, "delay": 0.02, "duration": 3, **TRIANGLE}
    learned, observer = flcgrid.simulate(model=tmp_path / "m", **study), flcgrid.simulate(**study)
    assert learned.pa_rmse_pu < 0.7 * observer.pa_rmse_pu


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
