"""Serves the Flower server's instructions to this agent's client app."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import NoReturn

import numpy as np

from flcgrid.learning import flower_adapter
from flcgrid.learning.model import INPUTS, untrained_coefficients
from flcgrid.learning.training import train
from flcgrid.links.clock import RealTime
from flcgrid.links.stream import JOIN, ClientStream
from flcgrid.links.traffic import Meter
from flcgrid.service.settings import Settings
from flcgrid.wire.learning_pb2 import Envelope

from .client_app import app
from .state import READY_FILE


def preload() -> None:
    """PyTorch loads much of itself on first use, which should not be in a timed round."""
    samples = np.zeros((1, len(INPUTS["flc"]) + 1), np.float32)
    train("flc", untrained_coefficients("flc", 0), samples, 1, 0.0, np.random.default_rng(0))


def serve(
    name: str, state: Path, settings: Settings, paced: Callable[[], AbstractContextManager[None]]
) -> NoReturn:
    number, clock = settings.scenario.agent_names.index(name) + 1, RealTime()
    config: flower_adapter.Config = {"state": str(state), "number": number}
    config |= {f"guard-{name}": on for name, on in asdict(settings.scenario.guards).items()}
    context = flower_adapter.app_context(number, config)
    server = ClientStream(settings.addresses.fl_server, JOIN, name, Envelope, clock, Meter())
    (state / READY_FILE).touch()
    while True:
        if arrival := server.receive(clock.now_s() + 60):
            with paced():
                server.send(flower_adapter.pack(app(flower_adapter.unpack(arrival[0]), context)))
