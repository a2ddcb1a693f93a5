"""The Flower server app: plain-mean FedAvg, with a checkpoint after every round.

Its run config holds `checkpoint` (a model file, read at the start and replaced each round), `seed`,
`steps`, `learning-rate`, `half-life` and `round-timeout-s`.
"""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp.strategy import FedAvg

from flcgrid.files import replace_file
from flcgrid.learning.flower_adapter import from_record, to_record
from flcgrid.learning.model import Model, load_model


class PlainMean(FedAvg):
    """FedAvg with equal weights, whatever number of samples a client claims."""

    def __init__(self) -> None:
        super().__init__(fraction_evaluate=0.0, min_train_nodes=1, min_available_nodes=1)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        # In a fixed order, because floating-point sums depend on it.
        updates = [reply for reply in replies if not reply.has_error()]
        updates.sort(key=lambda reply: reply.metadata.src_node_id)
        for update in updates:
            for record in update.content.metric_records.values():
                record[self.weighted_by_key] = 1
        arrays, metrics = super().aggregate_train(server_round, updates)
        if metrics is not None:
            metrics["clients"] = len(updates)
        return arrays, metrics


@dataclass(frozen=True)
class Round:
    model: Model  # its version is the round's number
    clients: int
    loss: float  # of the model that the round began with, averaged over the clients
    seconds: float


def server_app(next_round: Callable[[Grid], bool], on_round: Callable[[Round], None]) -> ServerApp:
    """`next_round` waits until a round is due, or returns False to end the app."""
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        config, strategy = context.run_config, PlainMean()
        checkpoint = Path(str(config["checkpoint"]))
        model = load_model(checkpoint)
        recipe = {key: config[key] for key in ("seed", "steps", "learning-rate", "half-life")}
        while next_round(grid):
            began_s = time.monotonic()
            result = strategy.start(
                grid,
                to_record(model.coefficients),
                num_rounds=1,  # the result keeps every round, and a live run has no last one
                timeout=float(config["round-timeout-s"]),
                train_config=ConfigRecord({"card": model.card.model_dump_json(), **recipe}),
            )
            if metrics := result.train_metrics_clientapp.get(1):
                model = model.updated(from_record(result.arrays), version=model.card.version + 1)
                replace_file(checkpoint, model.to_bytes())
                clients, loss = int(str(metrics["clients"])), float(str(metrics["loss"]))
                on_round(Round(model, clients, loss, time.monotonic() - began_s))

    return app
