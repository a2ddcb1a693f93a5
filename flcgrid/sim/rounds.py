"""The Flower server's part in a scenario: its settings, its events, and attacks on its updates."""

from pathlib import Path

import numpy as np
from flwr.app import Message

from flcgrid.files import replace_file
from flcgrid.learning.flower_adapter import Config, from_record, to_record
from flcgrid.learning.model import Model, load_model
from flcgrid.learning.server_app import Round
from flcgrid.roster import agent_name
from flcgrid.scenario.own_attack import UserAttacks
from flcgrid.scenario.schema import Scenario
from flcgrid.sim.actor import Actor

TELL_EVERY = 10  # rounds; the others are recorded without a line on the console


def _first_model(scenario: Scenario) -> Model:
    """The starting model, with a card that allows for this run's training."""
    start, realism = scenario.start_model(), scenario.realism

    def widened(earlier: tuple[float, float], *now: float) -> tuple[float, float]:
        values = (*earlier, *now) if start.card.version else now
        return min(values), max(values)

    return start.updated(
        trained_on=None,
        noise_hz=widened(start.card.noise_hz, *scenario.noises_hz.tolist()),
        delay_s=widened(start.card.delay_s, realism.delay_s),
    )


def server_config(scenario: Scenario, state: Path) -> Config:
    """The server app's run config. Its checkpoint is made in `state`, unless one is there."""
    learning, checkpoint = scenario.learning, state / "checkpoint.safetensors"
    if not checkpoint.exists():
        replace_file(checkpoint, _first_model(scenario).to_bytes())
    return {
        "checkpoint": str(checkpoint),
        "seed": scenario.seed,
        "steps": learning.steps,
        "learning-rate": learning.learning_rate,
        "half-life": learning.half_life_rounds,
        "strategy": learning.strategy,
        "agents": len(scenario.agent_names),
        "tolerated": learning.tolerated,
        "proximal-mu": learning.proximal_mu,
        "guard-finite": scenario.guards.finite,
        "round-timeout-s": learning.round_timeout_s,
    }


def readiness(config: Config) -> str:
    """The message with which the server starts."""
    version = load_model(Path(str(config["checkpoint"]))).card.version
    return f"ready: resuming after round {version}" if version else "ready"


class RoundLog:
    def __init__(self, server: Actor) -> None:
        self._server, self._clients = server, 0

    def round(self, done: Round) -> None:
        number, agents = done.model.card.version, len(self._server.scenario.agent_names)
        self._server.event(
            "round",
            f"round {number}: combined {done.clients} of {agents} models, loss {done.loss:.3g}",
            round=number,
            clients=done.clients,
            loss=done.loss,
            seconds=round(done.seconds, 6),
            quiet=done.clients == self._clients and number % TELL_EVERY != 0,
        )
        self._clients = done.clients

    def give_up(self, name: str, cause: str) -> None:
        message = f"{name} is given up, because {cause}: falling back on fedavg"
        self._server.event("fallback", message, plugin=name, cause=cause)


class FalseUpdates:
    """The user's attacks on the agents' updates."""

    def __init__(self, server: Actor) -> None:
        self._timeline = server.timeline
        self._attacks = UserAttacks(server.timeline, server.event, "updates")

    def apply(self, asked: list[Message], votes: list[Message], t_s: float) -> None:
        """Changes the votes in place."""
        for attack, change in self._attacks.having("updates", t_s) if votes else ():
            named = {agent_name(x.metadata.src_node_id): x for x in votes if not x.has_error()}
            theirs = {name: vote.content for name, vote in named.items() if name in attack.agents}
            with self._attacks.guarded(attack, t_s):
                updates = {
                    name: from_record(x.array_records["arrays"]) for name, x in theirs.items()
                }
                if updates:
                    change(t_s, from_record(asked[0].content.array_records["arrays"]), updates)
                for name, content in theirs.items():
                    false = to_record(
                        {k: np.asarray(x, np.float32) for k, x in updates[name].items()}
                    )
                    if false != content.array_records["arrays"]:
                        content["arrays"], effect = false, f"{name}'s update was replaced"
                        self._timeline.confirm(attack.id, effect, t_s)
