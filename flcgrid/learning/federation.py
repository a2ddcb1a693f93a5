"""Runs the live services' Flower apps in this process."""

import itertools
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from flwr.app import Message

from flcgrid.arrays import FloatArray
from flcgrid.errors import PluginError, RunError
from flcgrid.learning.client_app import app as client_app
from flcgrid.learning.flower_adapter import (
    NETWORK_FAILED,
    SERVER_NODE,
    Config,
    RoundTripGrid,
    app_context,
)
from flcgrid.learning.model import Model
from flcgrid.learning.replay import SAMPLES_FILE, write_samples
from flcgrid.learning.server_app import Round, server_app
from flcgrid.progress import Progress

type Map = Callable[[Callable[[Message], Message], Iterable[Message]], Iterable[Message]]


class LocalGrid(RoundTripGrid):
    def __init__(self, folders: Mapping[int, Path], own: Mapping[int, Config], each: Map) -> None:
        self._each = each
        self._contexts = {
            number: app_context(
                number, {"state": str(folder), "number": number, **own.get(number, {})}
            )
            for number, folder in folders.items()
        }

    def get_node_ids(self) -> list[int]:
        return list(self._contexts)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        def answer(message: Message) -> Message:
            return client_app(message, self._contexts[message.metadata.dst_node_id])

        replies = list(self._each(answer, messages))
        for reply in replies:
            if reply.has_error() and reply.error.code == NETWORK_FAILED:
                raise PluginError(f"the network failed in training: {reply.error.reason}.")
        if replies and all(reply.has_error() for reply in replies):
            raise RunError(f"no agent could train: {replies[0].error.reason}.")
        return replies


def federate(
    start: Model,
    samples: FloatArray,
    rounds: int,
    recipe: Config,
    progress: Progress | None,
    own: Mapping[int, Config],
) -> tuple[Model, tuple[float, ...]]:
    """The last model, and each round's loss. `samples` has an entry for each agent.

    `own` adds to the node configs of single agents, by their numbers.
    """
    done: list[Round] = []

    def on_round(finished: Round) -> None:
        done.append(finished)
        if progress:
            progress(len(done) / rounds)

    with tempfile.TemporaryDirectory(prefix="flcgrid-") as scratch:
        folders = {number: Path(scratch, str(number)) for number in range(1, len(samples) + 1)}
        for folder, rows in zip(folders.values(), samples, strict=True):
            folder.mkdir()
            write_samples(folder / SAMPLES_FILE, rows)
        federate_folders(start, folders, rounds, recipe, on_round, own)
    return done[-1].model, tuple(each.loss for each in done)


def federate_folders(
    start: Model,
    folders: Mapping[int, Path],
    rounds: int,
    recipe: Config,
    on_round: Callable[[Round], None],
    own: Mapping[int, Config],
    each: Map = map,
) -> None:
    """With the agents whose state folders these are, by their numbers. `each` runs the clients."""
    played = 0

    def count(finished: Round) -> None:
        nonlocal played
        played += 1
        on_round(finished)

    def on_drop(_: str) -> None:
        raise RunError(f"training diverged in round {played + 1}. Lower the learning rate.")

    def give_up(name: str, cause: str) -> None:
        raise PluginError(f"the strategy {name} failed in round {played + 1}: {cause}.")

    def next_round(_: object) -> bool:
        if next(attempts) > 2 * rounds:
            raise PluginError(f"the strategy {recipe['strategy']} gives no model in most rounds.")
        return played < rounds

    attempts = itertools.count()
    with tempfile.TemporaryDirectory(prefix="flcgrid-") as scratch:
        grid = LocalGrid(folders, own, each)
        checkpoint = Path(scratch, "checkpoint.safetensors")
        checkpoint.write_bytes(start.to_bytes())
        config: Config = {**recipe, "checkpoint": str(checkpoint), "round-timeout-s": 3600.0}
        app = server_app(next_round, count, on_drop, give_up)
        app(grid, app_context(SERVER_NODE, run_config=config))
