"""An agent's Flower client.

Its node config names the agent's `state` folder and its `number`, and may switch off each guard,
as in `guard-error = false`.
"""

from dataclasses import fields
from pathlib import Path

import numpy as np
import torch
from flwr.app import ConfigRecord, Context, Error, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from flcgrid.learning.flower_adapter import from_record, to_record
from flcgrid.learning.guards import LEAST_SAMPLES, Guards
from flcgrid.learning.model import Model, ModelCard
from flcgrid.learning.replay import SAMPLES_FILE, Samples, read_samples
from flcgrid.learning.training import scaled, train

from .adoption import adopt
from .state import MODEL_FILE

torch.set_num_threads(1)

app = ClientApp()


@app.train()
def local_round(message: Message, context: Context) -> Message:
    node, config = context.node_config, message.content.config_records["config"]
    state, card = Path(str(node["state"])), ModelCard.model_validate_json(str(config["card"]))
    offered = from_record(message.content.array_records["arrays"])
    samples = read_samples(state / SAMPLES_FILE)
    if (state / MODEL_FILE).exists():
        guards = Guards(*(bool(node.get(f"guard-{each.name}", True)) for each in fields(Guards)))
        model = adopt(offered, card.version, state, samples.kept_aside, guards)
    else:
        model = Model(card, offered)  # offline, where no control loop runs it
    if not len(samples.training):
        return Message(Error(0, "no answers from the centre to learn from"), reply_to=message)

    learning_rate = float(str(config["learning-rate"]))
    if card.kind == "flc":
        learning_rate *= _freshness(context, samples, float(str(config["half-life"])))
    coefficients, loss = train(
        card.kind,
        model.coefficients,
        scaled(samples.training, card),
        steps=int(str(config["steps"])),
        learning_rate=learning_rate,
        random=np.random.default_rng((int(str(config["seed"])), int(node["number"]), card.version)),
    )
    # Flower's strategies want a count. The true one would tell the server about our disturbances.
    metrics = MetricRecord({"loss": loss, "num-examples": 1})
    reply = RecordDict({"arrays": to_record(coefficients), "metrics": metrics})
    return Message(reply, reply_to=message)


def _freshness(context: Context, samples: Samples, half_life: float) -> float:
    """Halves for every `half_life` rounds without a new disturbance, and is 0 before the first.

    The steps then have a finite sum, so no length of calm can wear away what was learned.
    """
    disturbed = samples.disturbed
    seen = context.state.config_records.get("seen", ConfigRecord())
    stale = int(str(seen["stale"])) + 1 if seen.get("disturbed") == disturbed else 0
    context.state["seen"] = ConfigRecord({"disturbed": disturbed, "stale": stale})
    return float(0.5 ** (stale / half_life)) if len(samples.kept_aside) >= LEAST_SAMPLES else 0.0
