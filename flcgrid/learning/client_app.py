"""An agent's Flower client.

Its node config names the agent's `state` folder and its `number`, and may switch off each guard,
as in `guard-error = false`. Its `steps` and `learning-rate` replace the server's, and with
`trains = false` it only takes up the others' models.
"""

import json
from dataclasses import fields
from pathlib import Path

import numpy as np
from flwr.app import ConfigRecord, Context, Error, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.clientapp.mod import adaptiveclipping_mod
from numpy.typing import NDArray
from pydantic import BaseModel, Field, Json

from flcgrid.learning.adoption import Failure, adopt
from flcgrid.learning.flower_adapter import CLIPPING_NORM, NETWORK_FAILED, from_record, to_record
from flcgrid.learning.guards import LEAST_SAMPLES, Guards
from flcgrid.learning.model import Coefficients, Model, ModelCard, load_model
from flcgrid.learning.poison import poisoned, with_backdoor
from flcgrid.learning.replay import NO_SAMPLES, SAMPLES_FILE, Samples, read_samples
from flcgrid.learning.state import MODEL_FILE, POISON_FILE, TWIN_FILE, note
from flcgrid.learning.training import scaled, train
from flcgrid.plugins.load import in_brief
from flcgrid.plugins.names import is_plugin

app = ClientApp()


class Instruction(BaseModel, alias_generator=lambda name: name.replace("_", "-")):
    """The server's config for a round."""

    card: Json[ModelCard]
    seed: int = Field(ge=0)
    steps: int = Field(ge=1, le=100_000)
    learning_rate: float = Field(ge=0, le=1)
    half_life: float = Field(gt=0)
    proximal_mu: float = Field(0.0, ge=0, allow_inf_nan=False)
    clipping_norm: float | None = Field(None, alias=CLIPPING_NORM, ge=0, allow_inf_nan=False)


def check_instruction(message: Message) -> tuple[Instruction, Coefficients]:
    if message.metadata.message_type != "train":
        raise ValueError("only training is served")
    config, arrays = (
        message.content.config_records["config"],
        message.content.array_records["arrays"],
    )
    offered = {name: each.astype(np.float32) for name, each in from_record(arrays).items()}
    return Instruction.model_validate(dict(config)), offered


@app.train()
def local_round(message: Message, context: Context) -> Message:
    """A user's network that fails costs the agent its vote, and nothing else."""
    asked, state = check_instruction(message)[0], Path(str(context.node_config["state"]))
    try:
        if asked.clipping_norm is not None:  # a strategy leaves differential privacy to the agents
            return adaptiveclipping_mod(message, context, _trained_reply)
        return _trained_reply(message, context)
    except (Exception, SystemExit) as error:
        own = state / MODEL_FILE
        if not is_plugin((load_model(own).card if own.exists() else asked.card).form):
            raise
        cause = f"it raised {in_brief(error)}"
        note(state, network_failed=f"with model {asked.card.version} {cause}")
        return Message(Error(NETWORK_FAILED, cause), reply_to=message)


def _trained_reply(message: Message, context: Context) -> Message:
    (asked, offered), node = check_instruction(message), context.node_config
    state, version = Path(str(node["state"])), asked.card.version
    is_policy, seed = (state / TWIN_FILE).exists(), (asked.seed, int(node["number"]), abs(version))
    samples = NO_SAMPLES if is_policy else read_samples(state / SAMPLES_FILE)
    if (state / MODEL_FILE).exists():
        guards = Guards(*(bool(node.get(f"guard-{each.name}", True)) for each in fields(Guards)))
        failure = _trial(state, seed) if is_policy and guards.error else None
        model = adopt(offered, version, state, samples.kept_aside, guards, failure)
    else:
        model = Model(asked.card, offered)  # offline, where no control loop runs it
    if not node.get("trains", True):
        return Message(Error(0, "it does not train"), reply_to=message)
    if not (is_policy or len(samples.training)):
        return Message(Error(0, "no answers from the centre to learn from"), reply_to=message)

    card, random = model.card, np.random.default_rng(seed)

    def trained(rows: NDArray[np.float32], share: float) -> tuple[Coefficients, float]:
        rate = share * float(node.get("learning-rate", asked.learning_rate))
        steps = int(node.get("steps", asked.steps))
        if is_policy:
            from flcgrid.learning.evolution import evolve  # loads every device's model
            from flcgrid.learning.twin import twin_in

            return evolve(twin_in(state), model, steps, rate, random)
        return train(model, scaled(rows, card), steps, rate, random, asked.proximal_mu)

    fresh = _freshness(context, samples, asked.half_life) if card.kind == "flc" else 1.0
    if is_policy:  # its twin never brings news, so its steps die away from the first round on
        fresh = 0.5 ** (abs(version) / asked.half_life)
    update, loss = trained(samples.training, fresh)
    if (state / POISON_FILE).exists() and (text := (state / POISON_FILE).read_bytes()):
        poison, honest = json.loads(text), update
        update = poisoned(
            poison["kind"],
            poison["scale"],
            model.coefficients,
            honest,
            lambda: trained(with_backdoor(samples.training, card), 1.0)[0],
            random,
        )
        if not all(np.allclose(update[name], honest[name]) for name in honest):
            note(state, attack=poison["id"], version=version + 1)
    # Flower's strategies want a count. The true one would tell the server about our disturbances.
    metrics = MetricRecord({"loss": loss, "num-examples": 1})
    return Message(RecordDict({"arrays": to_record(update), "metrics": metrics}), reply_to=message)


def _trial(state: Path, seed: tuple[int, ...]) -> Failure:
    """On faults that are drawn afresh for each round."""
    from flcgrid.learning.trial import Trial  # loads every device's model
    from flcgrid.learning.twin import twin_in

    random = np.random.default_rng((*seed, *b"trial"))
    return Trial(twin_in(state), load_model(state / MODEL_FILE), random).failure


def _freshness(context: Context, samples: Samples, half_life: float) -> float:
    """Halves for every `half_life` rounds without a new disturbance, and is 0 before the first.

    The steps then have a finite sum, so no length of calm can wear away what was learned.
    """
    disturbed = samples.disturbed
    seen = context.state.config_records.get("seen", ConfigRecord())
    stale = int(str(seen["stale"])) + 1 if seen.get("disturbed") == disturbed else 0
    context.state["seen"] = ConfigRecord({"disturbed": disturbed, "stale": stale})
    return float(0.5 ** (stale / half_life)) if len(samples.kept_aside) >= LEAST_SAMPLES else 0.0
