"""Twins, the split of the branches, training in twins, and the safety trial."""

import json

import numpy as np
import pytest
from testbed import TRIANGLE, act
from validation.grids import case_named

import flcgrid
from flcgrid.devices.model import named
from flcgrid.devices.plants.read import read_detailed
from flcgrid.dynamics.detailed.grid import DetailedGrid
from flcgrid.dynamics.realism import Realism
from flcgrid.learning.adoption import adopt
from flcgrid.learning.branches import of_area, split
from flcgrid.learning.evolution import CLEARINGS, cost
from flcgrid.learning.guards import Guards
from flcgrid.learning.model import load_model
from flcgrid.learning.replay import NO_SAMPLES
from flcgrid.learning.state import MODEL_FILE, NOTES_FILE
from flcgrid.learning.trial import Trial
from flcgrid.learning.twin import Contingency, Course, Twin, twin_in
from flcgrid.learning.untrained import speed_feedback, untrained_model
from flcgrid.network.builtin import TEST_LINES
from flcgrid.network.topology import fault_places
from flcgrid.scenario.options import Control
from flcgrid.sim.closed_loop import preset_of
from flcgrid.sim.twins import give_twin

CASE, G3 = read_detailed(), 2
UNTRAINED = untrained_model("flc-policy", "ieee39", "detailed", 60, 1)
POLICY = {"controller": "flc-policy"}
BRIEFLY = POLICY | {"agents_at": "G2,G3", "rounds": 1, "steps": 2}


def lines(places):
    return {line for _, line in places}


@pytest.fixture
def state(tmp_path):
    give_twin(tmp_path, Control(), preset_of(Control()), Realism(), G3)
    return tmp_path


def test_no_branch_that_anything_was_chosen_on_is_a_test_branch():
    training, validation, test = map(lines, split(CASE))
    washout = "1-2 2-25 4-5 6-7 8-9 11-12 14-15 16-21 17-27 25-26 26-29"
    assert (len(training), len(validation), len(test)) == (11, 5, 19)
    assert test >= set(TEST_LINES)
    assert test.isdisjoint(washout.split())
    assert training >= {"17-18", "4-14", "26-27", "6-7", "2-3", "15-16"}


@pytest.mark.parametrize("name", ["kundur", "ACTIVSg200"])
def test_another_grid_is_split_in_the_same_shares(cases, name):
    case = case_named(cases, name)
    parts, places = split(case), fault_places(case)
    assert sorted(each for part in parts for each in part) == sorted(places)
    assert 0 < len(parts.training) <= len(places) / 3
    assert len(parts.test) >= len(places) / 2


def test_every_training_fault_is_some_agents_and_each_has_those_near_it():
    training = split(CASE).training
    own = [of_area(CASE, training, range(10), place) for place in range(10)]
    assert {each for faults in own for each in faults} == set(training)
    assert min(map(len, own)) == 4
    assert own[8][0] == (29, "26-29")


def test_a_twin_is_wrong_by_up_to_a_fifth_and_knows_only_training_faults(state):
    twin = twin_in(state)
    pairs = [
        (named(wrong)[name], x)
        for ours, true in zip(twin.case.units, CASE.units, strict=True)
        for wrong, device in zip(ours.devices, true.devices, strict=True)
        for name, x in named(device).items()
        if x and name in ("H", "XD", "XD1", "TD01", "KA", "TE", "R")
    ]
    for name in map(CASE.branch_name, range(46)):
        pairs.append([x.branches.impedance_pu[x.branch_index(name)] for x in (twin.case, CASE)])
    errors = np.array([abs(wrong / true - 1) for wrong, true in pairs])
    assert 1e-6 < errors.min() < 0.19 < errors.max() <= 0.2
    assert set(twin.card.faults) < set(split(CASE).training)


def test_a_twin_without_errors_runs_as_the_closed_loop_does(state):
    random, twin = np.random.default_rng(1), Twin(DetailedGrid(CASE), twin_in(state).card)
    layers = UNTRAINED.coefficients.items()
    model = UNTRAINED.updated({k: x + random.normal(0, 0.05, x.shape) for k, x in layers})
    twin.roll_out(model, Contingency((22, "21-22"), 0.5, 0, 1), 1.0)  # must leave nothing behind
    course = twin.roll_out(model, Contingency((17, "17-18"), 0.15, 2, 1), 2.0)
    plant = flcgrid.simulate(model=model, delay=2 / 60, noise=0, duration=2.5, every=1 / 60)
    bands, given_pu = abs(plant.omega_pu).max(axis=1) * 60 / 0.02, abs(plant.storage_pu).sum(axis=1)
    np.testing.assert_allclose(course.speed_bands, bands[30:-1], atol=0.01)
    np.testing.assert_allclose(
        course.storage_share * twin.rating_pu.sum(), given_pu[30:-1], atol=0.01
    )


def test_the_cost_is_about_the_time_of_the_last_exit_from_the_band():
    def of(speed_bands, share=0.0, lost_s=0.0):
        return cost(Course(np.array(speed_bands), np.full(len(speed_bands), share), 0.1, lost_s))

    late = [3.0] * 5 + [0.0] * 14 + [3.0] + [0.0] * 20
    assert of(late) == pytest.approx(2.0, rel=0.15)
    assert of(late[:5] + [0.0] * 35) == pytest.approx(0.5, rel=0.15)
    assert of(late) < of(late, share=0.1) < of(late[:5], lost_s=3.5)


def test_a_few_rounds_beat_the_untrained_policy_on_faults_that_no_twin_has(run, tmp_path):
    printed = run("train --controller flc-policy --rounds 5 --steps 4 --out a.safetensors --json")
    scores, model = json.loads(printed.out)["scores"], load_model(tmp_path / "a.safetensors")
    before = [
        flcgrid.simulate(model=UNTRAINED, delay=1 / 60, fault_bus=bus, trip=line).settling_s
        for bus, line in split(CASE).validation
    ]
    assert [each["round"] for each in scores] == [1, 2, 3, 4, 5]
    assert printed.err.count("held-out faults") == 5
    assert scores[-1]["settling_s"] < 0.85 * np.median(before)
    assert (model.card.version, set(model.card.trained_on)) == (5, lines(split(CASE).training))


def test_federation_is_the_mean_of_what_agents_learn_alone_and_repeats(tmp_path):
    together, again = flcgrid.train(**BRIEFLY), flcgrid.train(**BRIEFLY)
    alone = flcgrid.train(**BRIEFLY, mode="alone", learning_rate=1e-3)
    one, other = (each.coefficients["direct"] for each in alone.alone.values())
    assert together.model.to_bytes() == again.model.to_bytes()
    assert abs(one - other).max() > 0.01
    np.testing.assert_allclose(together.model.coefficients["direct"], (one + other) / 2, atol=1e-6)
    alone.save(tmp_path / "a.safetensors")
    assert sorted(x.stem for x in tmp_path.iterdir()) == ["a.agent-2", "a.agent-3"]


def test_training_keeps_the_last_checkpoint_that_passes_every_trial(monkeypatch):
    monkeypatch.setattr(Trial, "failure", lambda _, model: "harm" * (model.card.version > 1))
    trained = flcgrid.train(**BRIEFLY | {"rounds": 2})
    assert [each.failed_trials for each in trained.scores] == [0, 2]
    assert trained.model.card.version == 1


def test_pooled_training_takes_the_rollouts_of_all_agents(monkeypatch):
    tried, roll_out = [], Twin.roll_out

    def counted(twin, model, contingency, duration_s):
        tried.append(len(twin.card.faults))
        return roll_out(twin, model, contingency, duration_s)

    monkeypatch.setattr(Twin, "roll_out", counted)
    (score,) = flcgrid.train(**BRIEFLY, mode="pooled").scores
    assert tried.count(22) == 2 * score.rollouts == 8
    assert score.exchanged_bytes == 0


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_trains_on_a_users_own_grid():
    trained = flcgrid.train(**POLICY, **TRIANGLE, rounds=1, steps=2)
    assert len(trained.model.card.trained_on) == 1
    assert flcgrid.simulate(**TRIANGLE, model=trained).verdict == "stable"


def test_a_trial_is_harsher_than_training_and_fails_a_policy_that_does_harm(state, monkeypatch):
    twin, tried = twin_in(state), []
    trial, roll_out = Trial(twin, UNTRAINED, np.random.default_rng(1)), twin.roll_out
    assert "loses the grid" in trial.failure(UNTRAINED.updated(speed_feedback(-1)))
    assert "times as much" in trial.failure(UNTRAINED.updated(speed_feedback(300)))
    monkeypatch.setattr(twin, "roll_out", lambda *x: tried.append(x[1]) or roll_out(*x))
    assert trial.failure(UNTRAINED) is None
    assert {each.delay_frames for each in tried} == {4}
    assert max(each.clear_after_s for each in tried) > 0.15 * CLEARINGS[1]


@pytest.mark.parametrize(("held", "offered", "kept"), [(1, 0.9, 8), (0.9, -1, 7), (-1, -1, 0)])
def test_an_agent_holds_only_what_passes_its_latest_trial(state, held, offered, kept):
    (state / MODEL_FILE).write_bytes(UNTRAINED.updated(speed_feedback(held), version=7).to_bytes())
    trial = Trial(twin_in(state), UNTRAINED, np.random.default_rng(1))
    adopt(speed_feedback(offered), 8, state, NO_SAMPLES.kept_aside, Guards(), trial.failure)
    model = load_model(state / MODEL_FILE)
    assert model.card.version == kept
    assert model.coefficients["direct"].min() <= -0.89
    assert (state / NOTES_FILE).exists() == (kept != 8)


@pytest.mark.parametrize("guarded", [True, False])
def test_in_a_run_agents_learn_and_refuse_a_poisoned_policy(tmp_path, guarded):
    scenario = {
        "duration_s": 4.5,
        "agents_at": "G2,G3",
        "control": POLICY,
        "learning": {"steps": 2, "learning_rate": 1e-4},
        "guards": {"error": guarded},
        "events": [act(2.5, "poison", "agent-2") | {"kind": "random", "scale": 100}],
    }
    run = flcgrid.run(scenario, tmp_path / "run", report=guarded)
    assert run.table.model_version.max() == (2 if guarded else 3)
    assert run.summary["learning"]["refusals"] == ({"trial": 2} if guarded else {})
