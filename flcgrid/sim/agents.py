"""Sets up some of a scenario's agents: one in a live service, or all of them in one process."""

import math
from collections.abc import Iterable, Sequence
from copy import deepcopy

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.control import agent
from flcgrid.control.detector import window_frames
from flcgrid.control.estimates import MEMORY, Reading
from flcgrid.control.failover import Failover
from flcgrid.control.law import LAWS
from flcgrid.control.washout import WASHOUT
from flcgrid.jit import interpreted, typed_once
from flcgrid.learning.choice import IN_A_SCENARIO, refuse_unnamed_network
from flcgrid.learning.compiled import compiled_for
from flcgrid.learning.model import Model
from flcgrid.learning.untrained import before_training
from flcgrid.plugins.callbacks import Callbacks
from flcgrid.scenario.failover import failover_rules
from flcgrid.scenario.known import machines_of
from flcgrid.sim.actor import Actor
from flcgrid.sim.neighbour_links import deliver, packed
from flcgrid.sim.own_agent import OwnParts
from flcgrid.wire.grid_pb2 import NeighbourMessage

UNREAD_FRAMES = 600  # an agent keeps this many more rows than it needs, for its journal to read

begin, conclude = typed_once(agent.begin), typed_once(agent.conclude)
take_answer = typed_once(agent.take_answer)


class AgentGroup:
    """`arrays` and `models` are for the kernels of `flcgrid.control.agent`.

    An agent's number `i` is its place among the `actors`.
    """

    def __init__(self, actors: Sequence[Actor], dispatch: bytes = b"") -> None:
        self._actors, scenario, size = actors, actors[0].scenario, len(actors)
        self._start, control = scenario.start_model(), scenario.control
        # A service that is started by hand has had no launcher to check this.
        refuse_unnamed_network(self._start, scenario.learning.network, IN_A_SCENARIO)
        everyone = machines_of(scenario, dispatch)
        self._machines = [everyone[each.name] for each in actors]
        self._own = [
            OwnParts(*each, self._start) for each in zip(actors, self._machines, strict=True)
        ]
        self.callbacks = Callbacks()
        plugged = any(each.controller or each.detector for each in self._own)
        kept = math.ceil(agent.REMEMBERED_S * scenario.rate) + UNREAD_FRAMES
        self.arrays = agent.Agents(
            parameters=np.array(self._machines),
            memory=np.zeros((size, MEMORY)),
            state=np.zeros((size, agent.STATES)),
            counts=np.zeros((size, agent.CHECKED + 1), np.int64),
            differences_pm=np.zeros((size, window_frames(scenario.rate))),
            rows=np.zeros((size, kept, agent.COLUMNS)),
            answers=np.zeros((size, kept, 5)),
            rules=failover_rules(control, scenario.rate),
            washout=WASHOUT,
            rate=scenario.rate,
            lie_threshold_pm=control.lie_threshold_pm if scenario.guards.lies else math.inf,
            network_hook=self.callbacks.address_of(self._estimate)
            if self._start.runs_in_torch
            else 0,
            controller_hook=self.callbacks.address_of(self._command) if plugged else 0,
            detector_hook=self.callbacks.address_of(self._check) if control.detector else 0,
        )
        self._in_use = [self._start] * size
        untrained = compiled_for([before_training(self._start, scenario.seed)], self._machines)
        current = compiled_for([self._start], self._machines)
        self.models = agent.Models(
            current, untrained, np.full(size, float(self._start.card.version))
        )
        for i, own in enumerate(self._own):
            self._clear(i, on_centre=True)
            own.use(self._start)

    def warm_up(self) -> None:
        """Load the kernels before a frame needs them: on a copy, without the user's plug-ins."""
        arrays = deepcopy(self.arrays)._replace(network_hook=0, controller_hook=0, detector_hook=0)
        begin(arrays, self.models, 0, agent.Stamp(0, 0), Reading(*[0.0] * 6), 0.0)
        take_answer(arrays, 0, agent.Answer(*[0.0] * 5))
        conclude(arrays, 0, True, 0.0)

    def restart(self, i: int) -> None:
        """It forgets all but its model, and trusts the centre no sooner than the others do."""
        self._own[i].close()
        self._own[i] = OwnParts(self._actors[i], self._machines[i], self._start)
        self._own[i].use(self._in_use[i])
        self._clear(i, on_centre=False)

    def join_late(self, i: int) -> None:
        """For a new process that finds the run in progress."""
        self._clear(i, on_centre=False)

    def use(self, models: dict[int, Model]) -> None:
        """New models for some agents, from the next frame on. Any one thread may call it."""
        for i, model in models.items():
            self._own[i].use(model)
            self._in_use[i] = model
        current = compiled_for(self._in_use, self._machines)
        versions = np.array([each.card.version for each in self._in_use], float)
        self.models = self.models._replace(current=current, version=versions)

    def receive(self, i: int, messages: Iterable[NeighbourMessage]) -> None:
        """From its neighbours, before it begins a frame."""
        deliver(messages, self._own[i].mailbox, self.arrays.rate)

    def sent(self, i: int, frame: int) -> list[NeighbourMessage]:
        """What its controller has for its neighbours, once it has begun this frame."""
        mailbox = self._own[i].mailbox
        return packed(frame, mailbox.collect()) if mailbox.unsent else []

    def readiness(self, i: int) -> str:
        """The message with which an agent starts."""
        version = self._in_use[i].card.version
        return f"ready, with model {version}" if version else "ready, with an untrained model"

    def give_up_network(self, i: int, cause: str) -> None:
        """A user's network has failed in training. The observer takes its place."""
        if network := self._own[i].network:
            network.give_up(0, cause)

    def tell_switch(self, i: int, t_s: float, centre_reachable: bool) -> None:
        """Record that an agent has just changed its mode, and why."""
        actor, state = self._actors[i], self.arrays.state[i]
        if state[agent.ON_CENTRE]:
            mode, cause = "cpfl", "the centre's answers are steady"
            message = f"{cause}: handing back to CPFL"
        else:
            mode, cause = "flc", "no answers from the centre"
            if state[agent.SUSPECT]:
                cause = "the centre's answers are implausible"
            elif not centre_reachable:
                cause = "the centre is unreachable"
            elif Failover(*state[agent.ON_CENTRE :]).silent < self.arrays.rules.silent:
                cause = "too few of the centre's answers are in time"
            local = actor.scenario.local_controller(actor.name)
            message = f"{cause}: switching to local control ({local})"
        actor.event(
            "switch",
            message,
            t_s,
            to=mode,
            cause=cause,
            number=actor.scenario.number_of(actor.name),
        )

    def close(self) -> None:
        for each in self._own:
            each.close()

    def _clear(self, i: int, on_centre: bool) -> None:
        arrays, name, scenario = self.arrays, self._actors[i].name, self._actors[i].scenario
        arrays.memory[i], arrays.state[i], arrays.counts[i], arrays.differences_pm[i] = 0, 0, 0, 0
        uses_centre = scenario.choice(name).controller == "cpfl"
        chosen = LAWS[scenario.built_in(name)], uses_centre, uses_centre and on_centre
        arrays.state[i, [agent.LAW, agent.USES_CENTRE, agent.ON_CENTRE]] = chosen

    def _newest(self, i: int) -> FloatArray:
        return self.arrays.rows[i, interpreted(agent.newest)(self.arrays, i), :]

    def _estimate(self, i: int) -> None:
        self._own[i].estimate(self._newest(i))

    def _command(self, i: int) -> None:
        self._own[i].command(self._newest(i), self.arrays.state[i])

    def _check(self, i: int) -> None:
        row = self.arrays.rows[i, self.arrays.counts[i, agent.CHECKED]]
        self._own[i].check(row, self.arrays.state[i])
