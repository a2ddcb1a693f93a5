"""The user's controller, detector and network in one agent. Where one gives nothing, ours acts."""

import itertools
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from flcgrid.arrays import FloatArray
from flcgrid.control import agent
from flcgrid.control.estimates import LEARNED_PU, OBSERVER_PU, SCALE, Estimate, Reading, residual
from flcgrid.control.law import ControllerParameters
from flcgrid.control.machine import Machine, Mailbox
from flcgrid.control.own_controller import controller_for
from flcgrid.errors import InputError
from flcgrid.learning.model import Model
from flcgrid.plugins.load import load
from flcgrid.plugins.names import is_plugin
from flcgrid.plugins.seeding import seed_globals
from flcgrid.plugins.watched import Convert, Limit, Watched, as_command, as_number, as_truth
from flcgrid.sim.actor import Actor


def _shown(row: FloatArray) -> tuple[Reading, Estimate]:
    numbers = row[: SCALE + 1].tolist()
    return Reading(*numbers[:OBSERVER_PU]), Estimate(*numbers[OBSERVER_PU:])


class OwnParts:
    """Each method takes a row of `flcgrid.control.agent.Agents`, and changes it or the state."""

    def __init__(self, actor: Actor, machine: ControllerParameters, start: Model) -> None:
        self._actor, self._machine, scenario = actor, machine, actor.scenario
        self._parts = list[tuple[Watched, Callable[[], Any]]]()
        self._inputs, self._epoch = len(start.card.inputs), 0.0
        self.controller = self.detector = self.network = None
        place = scenario.number_of(actor.name) - 1
        self.mailbox = Mailbox(scenario.case, place, scenario.neighbours[place])
        if is_plugin(name := scenario.local_controller(actor.name)):
            self.controller = self._watched(name, scenario.built_in(actor.name), as_command)
            options = scenario.choice(actor.name).options
            maker = partial(controller_for, name, options, machine, self.mailbox)
            self._parts.append((self.controller, maker))
        if detector := scenario.control.detector:
            self.detector = self._watched(detector, "the built-in detector", as_truth)
            told = Machine.of(machine, Mailbox(scenario.case, place, ()))
            self._parts.append((self.detector, lambda: load(detector)(told).suspect))
        if start.runs_in_torch:
            self.network = self._watched(start.card.form, "the observer")
        if names := list(filter(is_plugin, (name, detector, scenario.learning.network))):
            for each in names:
                with suppress(InputError):  # setting it up reports that
                    load(each)  # first, since it may import PyTorch
            seed_globals(scenario.seed, actor.name)
        self._make()

    def use(self, model: Model) -> None:
        if self.network:
            from flcgrid.learning.own_network import forward_of  # loads PyTorch

            self.network.make(0, partial(forward_of, model))

    def estimate(self, row: FloatArray) -> None:
        if not self.network:
            return
        if row[SCALE] and row[agent.VERSION]:  # untrained, it is the observer
            inputs = row[agent.INPUT : agent.INPUT + self._inputs].copy()
            output = self.network([(0, (inputs,))]).get(0, 0.0).real
            row[LEARNED_PU] += residual(output, row[SCALE], self._machine)
        if self.network.given_up:
            row[agent.VERSION] = 0

    def command(self, row: FloatArray, state: FloatArray) -> None:
        if state[agent.EPOCH] != self._epoch:
            self._epoch = state[agent.EPOCH]
            self._make()
        for command in self.controller([(0, _shown(row))]).values() if self.controller else ():
            row[agent.LOCAL_PU], row[agent.LOCAL_REACTIVE] = command.real, command.imag

    def check(self, row: FloatArray, state: FloatArray) -> None:
        if self.detector:
            asked = [(0, (float(state[agent.NEWEST_PU]), *_shown(row)))]
            state[agent.SUSPECT] = bool(self.detector(asked).get(0, state[agent.SUSPECT]))

    def close(self) -> None:
        """Lets their threads end."""
        for each in filter(None, (self.controller, self.detector, self.network)):
            each.close()

    def _make(self) -> None:
        for part, maker in self._parts:
            part.make(0, maker)

    def _watched(self, name: str, instead: str, convert: Convert = as_number) -> Watched:
        def tell(_: int, cause: str) -> None:
            message = f"{name} is given up, because {cause}: falling back on {instead}"
            actor.event("fallback", message, plugin=name, cause=cause)

        def missed() -> None:
            message = f"{name} overran its deadline, so {instead} served this frame"
            actor.event("overrun", message, plugin=name, quiet=bool(next(overruns)))

        actor, overruns = self._actor, itertools.count()
        limit = Limit(actor.scenario.control.deadline_s, not actor.scenario.lockstep)
        return Watched(limit, tell, missed, convert)
