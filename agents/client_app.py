"""An agent's Flower client. Its node config names the agent's `state` folder and its `number`."""

from pathlib import Path

import numpy as np
import torch
from flwr.app import Context, Error, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from flcgrid.files import replace_file
from flcgrid.learning.flower_adapter import from_record, to_record
from flcgrid.learning.model import Model, ModelCard
from flcgrid.learning.replay import SAMPLES_FILE, read_samples
from flcgrid.learning.training import train

from .state import MODEL_FILE

torch.set_num_threads(1)

app = ClientApp()


@app.train()
def local_round(message: Message, context: Context) -> Message:
    state, config = (
        Path(str(context.node_config["state"])),
        message.content.config_records["config"],
    )
    card = ModelCard.model_validate_json(str(config["card"]))
    model = Model(card, from_record(message.content.array_records["arrays"]))
    # The control loop runs the averaged model, never this agent's own update.
    replace_file(state / MODEL_FILE, model.to_bytes())

    samples = read_samples(state / SAMPLES_FILE)
    if not len(samples):
        return Message(Error(0, "no answers from the centre to learn from"), reply_to=message)
    samples[:, :-1] *= card.scale
    seed = (int(str(config["seed"])), int(context.node_config["number"]), card.version)
    coefficients, loss = train(
        card.kind,
        model.coefficients,
        samples,
        steps=int(str(config["steps"])),
        learning_rate=float(str(config["learning-rate"])),
        random=np.random.default_rng(seed),
    )
    # Flower's strategies want a count. The true one would tell the server about our disturbances.
    metrics = MetricRecord({"loss": loss, "num-examples": 1})
    reply = RecordDict({"arrays": to_record(coefficients), "metrics": metrics})
    return Message(reply, reply_to=message)
