"""Makes the run's Flower strategy, and plays one round of it."""

from collections.abc import Callable
from functools import partial
from inspect import signature

import numpy as np
from flwr.app import ConfigRecord
from flwr.serverapp import Grid
from flwr.serverapp import strategy as stock

from flcgrid.learning.flower_adapter import Config, from_record, to_record
from flcgrid.learning.model import Coefficients, Model
from flcgrid.learning.strategies import PROXIMAL_MU, TOLERATED
from flcgrid.plugins.load import load

_EVERYONE = {"fraction_evaluate": 0.0, "min_train_nodes": 1, "min_available_nodes": 1}


def built_in(name: str, config: Config, agents: int) -> stock.Strategy:
    tolerated = float(config.get("tolerated", TOLERATED))
    hostile = int(tolerated * agents + 1e-9)
    makers: dict[str, Callable[..., stock.Strategy]] = {
        "fedavg": stock.FedAvg,
        "median": stock.FedMedian,
        "trimmed-mean": partial(stock.FedTrimmedAvg, beta=tolerated),
        "krum": partial(stock.Krum, num_malicious_nodes=hostile),
        "multi-krum": partial(
            stock.MultiKrum, num_malicious_nodes=hostile, num_nodes_to_select=agents - hostile
        ),
        "fedprox": partial(
            stock.FedProx, proximal_mu=float(config.get("proximal-mu", PROXIMAL_MU))
        ),
    }
    return makers[name](**_EVERYONE)


def users_own(name: str) -> stock.Strategy:
    """It is given those of FedAvg's settings that it takes."""
    takes = signature(make := load(name)).parameters
    anything = any(each.kind == each.VAR_KEYWORD for each in takes.values())
    made: stock.Strategy = make(**{k: x for k, x in _EVERYONE.items() if anything or k in takes})
    return made


def play_round(
    strategy: stock.Strategy, model: Model, recipe: Config, grid: Grid, timeout_s: float
) -> Coefficients | None:
    """Not by `Strategy.start`, whose result keeps every round, while a live run has no last one."""
    number, config = (
        model.card.version + 1,
        ConfigRecord({"card": model.card.model_dump_json(), **recipe}),
    )
    asked = strategy.configure_train(number, to_record(model.coefficients), config, grid)
    arrays, _ = strategy.aggregate_train(number, grid.send_and_receive(asked, timeout=timeout_s))
    if arrays is None:
        return None
    layers = from_record(arrays)
    if {name: each.shape for name, each in layers.items()} != model.shapes:
        raise ValueError("its result has other tensors than the model")
    return {name: layers[name].astype(np.float32) for name in model.shapes}
