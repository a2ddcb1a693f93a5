"""An agent's Flower client, offered good and bad models."""

import json

import numpy as np
import pytest
from flwr.app import ConfigRecord, Message, RecordDict

import flcgrid
from flcgrid.errors import InputError
from flcgrid.learning import flower_adapter
from flcgrid.learning.choice import ModelRequirements
from flcgrid.learning.client_app import app
from flcgrid.learning.compiled import outputs
from flcgrid.learning.labels import Sample
from flcgrid.learning.model import load_model
from flcgrid.learning.replay import Replay, read_samples
from flcgrid.scenario.options import Control
from flcgrid.studies.samples import samples_of, taught

GOOD = ModelRequirements("flc", "ieee39", "physical", 60).load("shipped", 0)
HIDDEN, OUTPUT = GOOD.coefficients["hidden"], GOOD.coefficients["output"]
BAD = {
    "finite": {"hidden": HIDDEN, "output": OUTPUT * np.nan},
    "shape": {"hidden": np.tile(HIDDEN, (1, 2, 1)), "output": np.tile(OUTPUT / 2, (2, 1, 1))},
    "error": {"hidden": HIDDEN, "output": -OUTPUT},
}


def rows_of(place):
    control = Control(preset="physical", controller="cpfl", noise=0.001, delay=0.02, duration=3.5)
    return samples_of(taught(control, place, GOOD), "flc")[6]


class Agent:
    def __init__(self, state, disturbed=True, **guards):
        self.state, self.replay = state, Replay(state / "samples.npy", 9)
        (state / "model.safetensors").write_bytes(GOOD.to_bytes())
        (state / "notes.jsonl").touch()
        self.add(rows_of((22, "21-22"))[: None if disturbed else 20], disturbed)
        config = {f"guard-{name}": on for name, on in guards.items()}
        self.context = flower_adapter.app_context(7, {"state": str(state), "number": 7} | config)

    def add(self, rows, disturbed):
        for *inputs, target in rows.tolist():
            self.replay.add(Sample(tuple(inputs), target, disturbed))

    def round(self, coefficients, version=999, half_life=20.0):
        card = GOOD.updated(version=version).card.model_dump_json()
        config = {
            "card": card,
            "seed": 1,
            "steps": 2,
            "learning-rate": 1e-3,
            "half-life": half_life,
        }
        arrays = flower_adapter.to_record(coefficients)
        message = Message(
            RecordDict({"arrays": arrays, "config": ConfigRecord(config)}), 7, "train"
        )
        reply = app(flower_adapter.unpack(flower_adapter.pack(message)), self.context)
        return flower_adapter.from_record(reply.content["arrays"])

    @property
    def version(self):
        return load_model(self.state / "model.safetensors").card.version

    @property
    def refusals(self):
        lines = (self.state / "notes.jsonl").read_text().splitlines()
        return [json.loads(line)["guard"] for line in lines]


@pytest.mark.parametrize("guard", BAD)
def test_a_bad_model_is_refused_and_logged(tmp_path, guard):
    agent = Agent(tmp_path)
    update = agent.round(BAD[guard])
    assert (agent.refusals, agent.version) == ([guard], GOOD.card.version)
    assert np.isfinite(update["output"]).all()
    assert update["output"].shape == OUTPUT.shape
    agent.round(GOOD.coefficients, 1000)
    assert (agent.refusals, agent.version) == ([guard], 1000)


@pytest.mark.parametrize("guard", BAD)
def test_each_guard_can_be_switched_off(tmp_path, guard):
    agent = Agent(tmp_path, **{guard: False})
    agent.round(BAD[guard])
    assert (agent.refusals, agent.version) == ([], 999)


@pytest.mark.parametrize(
    "offered",
    [{"hidden": HIDDEN}, {"hidden": HIDDEN[:3], "output": OUTPUT}, {"a": HIDDEN, "b": OUTPUT}],
)
def test_what_is_no_network_never_runs(tmp_path, offered):
    agent = Agent(tmp_path, shape=False, error=False)
    agent.round(offered)
    assert (agent.refusals, agent.version) == (["shape"], GOOD.card.version)


def test_the_line_is_at_1_1_times_the_observers_error(tmp_path):
    agent = Agent(tmp_path)
    aside = read_samples(tmp_path / "samples.npy").kept_aside.astype(float)
    output, target = outputs(GOOD, aside[:, :-1]), aside[:, -1]
    for ratio, refusals in ((1.09, []), (1.11, ["error"])):
        # The gain on the output at which the error is `ratio` times the observer's.
        gain = np.roots([output @ output, -2 * output @ target, (1 - ratio**2) * target @ target])
        agent.round({"hidden": HIDDEN, "output": np.float32(gain.max()) * OUTPUT})
        assert agent.refusals == refusals


def test_calm_samples_prove_nothing_and_teach_nothing(tmp_path):
    agent = Agent(tmp_path, disturbed=False)
    np.testing.assert_equal(agent.round(GOOD.coefficients, 998), GOOD.coefficients)
    agent.round({"hidden": HIDDEN, "output": OUTPUT / 2})
    assert (agent.refusals, agent.version) == (["untested"], 998)


def test_samples_kept_aside_are_never_trained_on(tmp_path):
    Agent(tmp_path)
    samples = read_samples(tmp_path / "samples.npy")
    assert len(samples.kept_aside) == samples.disturbed // 5 > 30
    assert not set(samples.kept_aside[:, -1]) & set(samples.training[:, -1])


def test_endless_calm_leaves_the_model_as_it_was_and_a_fault_wakes_it(tmp_path):
    agent, calm, model = Agent(tmp_path), rows_of((4, "4-14"))[:20], GOOD.coefficients
    for version in range(120):
        agent.add(np.tile(calm, (20, 1)), disturbed=False)
        model, before = agent.round(model, version, half_life=4.0), model
    np.testing.assert_allclose(model["output"], before["output"], atol=1e-9)
    other = rows_of((11, "10-11"))
    error = np.linalg.norm(outputs(GOOD.updated(model), other[:, :-1]) - other[:, -1])
    assert error < 0.7 * np.linalg.norm(other[:, -1])
    agent.add(other, disturbed=True)
    assert np.abs(agent.round(model)["output"] - model["output"]).max() > 1e-4


def test_the_limit_bounds_a_hostile_models_harm(tmp_path):
    path = tmp_path / "hostile.safetensors"
    path.write_bytes(GOOD.updated({"hidden": HIDDEN, "output": -100 * OUTPUT}).to_bytes())
    limited, free = (flcgrid.simulate(model=path, unlimited=each) for each in (False, True))
    # G10 has a Pm of 2.5 pu, and the observer's own error is a few hundredths.
    assert limited.generators[9].pa_rmse_pu < 0.25 * 2.5 + 0.05 < free.generators[9].pa_rmse_pu


def test_a_scenario_names_its_model_from_its_own_folder(tmp_path, scenario_from):
    (tmp_path / "My Model.safetensors").write_bytes(GOOD.to_bytes())
    text = '[learning]\nModel = "My Model.safetensors"'
    assert scenario_from(text).start_model().card == GOOD.card
    with pytest.raises(InputError, match=r"\[learning\].*for 30 to 120 frames/s, not 10"):
        scenario_from(text, rate=10)
    (tmp_path / "My Model.safetensors").write_bytes(GOOD.updated(BAD["finite"]).to_bytes())
    with pytest.raises(InputError, match="not finite"):
        scenario_from(text)
