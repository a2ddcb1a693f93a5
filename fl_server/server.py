"""Hosts the server app: it listens for agents, paces the rounds and reports them."""

import os
from concurrent.futures import ThreadPoolExecutor

import grpc

from flcgrid.files import replace_file
from flcgrid.learning.flower_adapter import SERVER_NODE, Config, app_context
from flcgrid.learning.model import Model, load_model
from flcgrid.links.stream import SERVER_OPTIONS, listen
from flcgrid.scenario.schema import Scenario
from flcgrid.service.context import Service
from flcgrid.service.pacer import between_frames

from .app import Round, server_app
from .grid import StreamGrid
from .schedule import by_the_clock, in_lockstep

TELL_EVERY = 10  # rounds; the others are recorded without a line on the console


def _first_model(scenario: Scenario) -> Model:
    """The starting model, with a card that allows for this run's training."""
    start, realism = scenario.start_model(), scenario.realism

    def widened(earlier: tuple[float, float], value: float) -> tuple[float, float]:
        values = (*earlier, value) if start.card.version else (value,)
        return min(values), max(values)

    return start.updated(
        trained_on=None,
        noise_hz=widened(start.card.noise_hz, realism.noise_hz),
        delay_s=widened(start.card.delay_s, realism.delay_s),
    )


def serve(service: Service) -> None:
    scenario, learning, state = service.scenario, service.scenario.learning, service.join_run()
    if not state:
        return
    os.nice(0 if scenario.lockstep else 10)  # behind the control path
    checkpoint = state / "checkpoint.safetensors"
    if not checkpoint.exists():
        replace_file(checkpoint, _first_model(scenario).to_bytes())

    grid = StreamGrid(service)
    # A thread for each stream, and as many again for streams that have not yet been seen to break.
    server = grpc.server(ThreadPoolExecutor(2 * len(scenario.agent_names)), options=SERVER_OPTIONS)
    grid.serve_on(server)
    listen(server, service.settings.addresses.fl_server, service.gate)
    server.start()
    version = load_model(checkpoint).card.version
    service.ready(f"ready: resuming after round {version}" if version else "ready")
    rounds, clients = (in_lockstep if scenario.lockstep else by_the_clock)(service, grid), 0

    def on_round(done: Round) -> None:
        nonlocal clients
        if service.stopping.is_set():
            return  # the agents left in the middle of it
        number = done.model.card.version
        service.models.append((number, done.model.to_bytes()))
        service.event(
            "round",
            f"round {number}: combined {done.clients} of {len(scenario.agent_names)} models, "
            f"loss {done.loss:.3g}",
            round=number,
            clients=done.clients,
            loss=done.loss,
            seconds=round(done.seconds, 6),
            quiet=done.clients == clients and number % TELL_EVERY != 0,
        )
        clients = done.clients

    config: Config = {
        "checkpoint": str(checkpoint),
        "seed": scenario.seed,
        "steps": learning.steps,
        "learning-rate": learning.learning_rate,
        "half-life": learning.half_life_rounds,
        "strategy": learning.strategy,
        "tolerated": learning.tolerated,
        "proximal-mu": learning.proximal_mu,
        "guard-finite": scenario.guards.finite,
        "round-timeout-s": learning.round_timeout_s,
    }
    with between_frames(service.time, scenario.rate):
        app = server_app(lambda _: next(rounds, False), on_round, service.gate.drop)
        app(grid, app_context(SERVER_NODE, run_config=config))
