"""The Flower server app: one of Flower's strategies, with a checkpoint after every round.

Its run config holds `checkpoint` (a model file, read at the start and replaced each round), `seed`,
`steps`, `learning-rate`, `half-life`, `round-timeout-s` and `strategy`. It may hold `tolerated`
(the share of agents that may be hostile), `proximal-mu` and `guard-finite`.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

from flwr.app import ConfigRecord, Context
from flwr.serverapp import Grid, ServerApp
from flwr.serverapp import strategy as strategies

from flcgrid.files import replace_file
from flcgrid.learning.flower_adapter import Config, from_record, to_record
from flcgrid.learning.model import Model, load_model
from flcgrid.learning.strategies import PROXIMAL_MU, TOLERATED
from flcgrid.links.gate import Reason

from .screen import Screen


@dataclass(frozen=True)
class Round:
    model: Model  # its version is the round's number
    clients: int
    loss: float  # of the model that the round began with, averaged over the clients
    seconds: float


def _strategy(config: Config, agents: int) -> strategies.FedAvg:
    tolerated = float(config.get("tolerated", TOLERATED))
    hostile = int(tolerated * agents + 1e-9)
    makers: dict[object, Callable[..., strategies.FedAvg]] = {
        "fedavg": strategies.FedAvg,
        "median": strategies.FedMedian,
        "trimmed-mean": partial(strategies.FedTrimmedAvg, beta=tolerated),
        "krum": partial(strategies.Krum, num_malicious_nodes=hostile),
        "multi-krum": partial(
            strategies.MultiKrum, num_malicious_nodes=hostile, num_nodes_to_select=agents - hostile
        ),
        "fedprox": partial(
            strategies.FedProx, proximal_mu=float(config.get("proximal-mu", PROXIMAL_MU))
        ),
    }
    return makers[config["strategy"]](
        fraction_evaluate=0.0, min_train_nodes=1, min_available_nodes=1
    )


def server_app(
    next_round: Callable[[Grid], bool],
    on_round: Callable[[Round], None],
    drop: Callable[[Reason], None],
) -> ServerApp:
    """`next_round` waits until a round is due, or returns False to end the app."""
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        config = context.run_config
        checkpoint = Path(str(config["checkpoint"]))
        model = load_model(checkpoint)
        screen = Screen(grid, model, bool(config.get("guard-finite", True)), drop)
        recipe = {key: config[key] for key in ("seed", "steps", "learning-rate", "half-life")}
        while next_round(grid):
            began_s = time.monotonic()
            result = _strategy(config, len(list(grid.get_node_ids()))).start(
                screen,
                to_record(model.coefficients),
                num_rounds=1,  # the result keeps every round, and a live run has no last one
                timeout=float(config["round-timeout-s"]),
                train_config=ConfigRecord({"card": model.card.model_dump_json(), **recipe}),
            )
            if losses := screen.losses:
                model = model.updated(from_record(result.arrays), version=model.card.version + 1)
                replace_file(checkpoint, model.to_bytes())
                on_round(Round(model, len(losses), fmean(losses), time.monotonic() - began_s))

    return app
