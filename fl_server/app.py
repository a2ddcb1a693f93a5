"""The Flower server app: one of Flower's strategies, with a checkpoint after every round.

Its run config holds `checkpoint` (a model file, read at the start and replaced each round), `seed`,
`steps`, `learning-rate`, `half-life`, `round-timeout-s` and `strategy`. It may hold `tolerated`
(the share of agents that may be hostile), `proximal-mu` and `guard-finite`.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from flcgrid.errors import RunError
from flcgrid.files import replace_file
from flcgrid.learning.model import Model, load_model
from flcgrid.links.gate import Reason
from flcgrid.plugins.load import in_brief
from flcgrid.plugins.names import is_plugin

from .screen import Screen
from .strategies import built_in, play_round, users_own


@dataclass(frozen=True)
class Round:
    model: Model  # its version is the round's number
    clients: int
    loss: float  # of the model that the round began with, averaged over the clients
    seconds: float


def server_app(
    next_round: Callable[[Grid], bool],
    on_round: Callable[[Round], None],
    drop: Callable[[Reason], None],
    give_up: Callable[[str, str], None],
) -> ServerApp:
    """`next_round` waits until a round is due, or returns False to end the app.

    `give_up` is told the name of a user's strategy that has failed, and why. FedAvg takes over.
    """
    app = ServerApp()

    @app.main()
    def main(grid: Grid, context: Context) -> None:
        config = context.run_config
        checkpoint = Path(str(config["checkpoint"]))
        model = load_model(checkpoint)
        screen = Screen(grid, model, bool(config.get("guard-finite", True)), drop)
        recipe = {key: config[key] for key in ("seed", "steps", "learning-rate", "half-life")}
        name, own = str(config["strategy"]), cache(users_own)  # which may keep state
        while next_round(grid):
            began_s, agents = time.monotonic(), len(list(grid.get_node_ids()))
            try:
                strategy = own(name) if is_plugin(name) else built_in(name, config, agents)
                layers = play_round(
                    strategy, model, recipe, screen, float(config["round-timeout-s"])
                )
            except Exception as error:
                if not is_plugin(name) or isinstance(error, RunError):
                    raise
                give_up(name, f"it raised {in_brief(error)}")
                name, layers = "fedavg", None
            if layers and (losses := screen.losses):
                model = model.updated(layers, version=model.card.version + 1)
                replace_file(checkpoint, model.to_bytes())
                on_round(Round(model, len(losses), fmean(losses), time.monotonic() - began_s))

    return app
