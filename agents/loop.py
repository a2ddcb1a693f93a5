"""The control loop: one command for every frame, whether or not the centre answers."""

import math
import threading
from pathlib import Path
from typing import NamedTuple

from flcgrid.control import agent
from flcgrid.control.constants import LOCAL
from flcgrid.control.estimates import Reading
from flcgrid.live.links.telemetry import frames_per_beacon
from flcgrid.live.service.context import Service
from flcgrid.sim.agents import AgentGroup, begin, conclude, take_answer
from flcgrid.sim.journal import Journal
from flcgrid.sim.messages import query_of
from flcgrid.wire.central_pb2 import PaAnswer
from flcgrid.wire.grid_pb2 import Command, PmuFrame, Turn

from .learning import Learning
from .links import Links


class _Begun(NamedTuple):
    asked_s: float
    commanded_s: float | None  # None if the command waits for the centre's answer


class AgentLoop:
    """It moves messages. `flcgrid.control.agent` makes the decisions.

    A frame has two halves, so that the agents of one process all ask before any of them waits.
    """

    def __init__(self, service: Service, state: Path, links: Links) -> None:
        group = AgentGroup([service], service.dispatch)
        group.warm_up()
        self._service, self._group, scenario = service, group, service.scenario
        self._rate, self._deadline_s = scenario.rate, scenario.control.deadline_s
        if service.running.is_set():
            group.join_late(0)
        self._journal, self._journal_lock = Journal(scenario, group.arrays, 0), threading.Lock()
        self._learning = Learning(service, state, group) if scenario.learning.enabled else None
        self._links = links
        if not scenario.lockstep:
            service.chores.insert(0, self._write_up)
        self.frame = -1
        self._begun: _Begun | None = None
        for kind in (PmuFrame, PaAnswer):  # the first pass through any code is slow
            service.validator.decode(kind, b"")

    def announce(self) -> None:
        self._service.ready(self._group.readiness(0))

    @property
    def loading(self) -> bool:
        """The first frame should wait for its trainer."""
        return bool(self._learning and self._learning.trainer.loading)

    def close(self) -> None:
        self._write_up(math.inf)
        if self._learning:
            self._learning.stop()

    def _write_up(self, as_of_frame: float = 0) -> None:
        with self._journal_lock:
            self._service.rows.append(self._journal.rows(as_of_frame).tobytes())
            if self._learning:
                for item in self._journal.feed():
                    self._learning.add(item)

    def between(self, turn: Turn) -> None:
        """In lockstep, what otherwise happens in the background happens at fixed frames."""
        if turn.action_follows:
            self._write_up(math.inf)
        elif turn.round_follows or not turn.frame % frames_per_beacon(self._rate):
            self._write_up(turn.frame)
        if turn.round_follows and self._learning:
            self._learning.before_round()

    def begin_frame(self, frame: PmuFrame | None) -> None:
        """Ask the centre, and work out the local command."""
        links, group, self._begun = self._links, self._group, None
        if frame is None:
            return None
        if not self.frame < frame.frame < 2**53:
            return self._service.drop("malformed")
        self.frame = frame.frame
        asked_s = links.now_s()
        links.ask(query_of(frame))
        if self._learning:
            self._learning.after_round()
        if frame.messages:
            group.receive(0, frame.messages)
        reading = Reading(
            self.frame / self._rate,
            frame.angle_rad,
            frame.speed_pu,
            frame.storage_energy_pu_s,
            frame.terminal_power_pu,
            frame.actuation_delay_s,
            frame.voltage_pu if frame.HasField("voltage_pu") else 1.0,
            frame.reactive_power_pu,
        )
        stamp = agent.Stamp(self.frame, frame.epoch, frame.tripped)
        local_pu, waits = begin(group.arrays, group.models, 0, stamp, reading, asked_s)
        self._begun = _Begun(asked_s, None if waits else links.now_s())
        return None if waits else self._command(local_pu, LOCAL)

    @property
    def commanded(self) -> bool:
        """This frame's command does not wait for the centre's answer."""
        return self._begun is None or self._begun.commanded_s is not None

    def end_frame(self, until_s: float = math.inf) -> bool:
        """False if neither the answer nor its deadline has come by `until_s`."""
        if self._begun:
            deadline_s = self._begun.asked_s + self._deadline_s
            arrived_s = self._await_answer(min(until_s, deadline_s))
            if arrived_s == math.inf and until_s < deadline_s and self._links.centre_reachable:
                return False
            self._conclude(*self._begun, answered=arrived_s <= deadline_s)
        return True

    def _conclude(self, asked_s: float, commanded_s: float | None, answered: bool) -> None:
        links, group = self._links, self._group
        now_s = links.now_s()
        power_pu, source, switched = conclude(
            group.arrays, 0, answered, now_s if commanded_s is None else commanded_s
        )
        if commanded_s is None:
            self._command(power_pu, source)
        if switched:
            t_s = self.frame / self._rate + now_s - asked_s
            group.tell_switch(0, t_s, links.centre_reachable)
        group.callbacks.check()

    def _command(self, power_pu: complex, source: int) -> None:
        kind = Command.Source.ValueType(source)
        command = Command(
            frame=self.frame, power_pu=power_pu.real, reactive_pu=power_pu.imag, source=kind
        )
        if messages := self._group.sent(0, self.frame):
            command.messages.extend(messages)
        self._links.command(command)

    def _await_answer(self, until_s: float) -> float:
        """When this frame's came, or infinity. Any older ones are taken in on the way."""
        links = self._links
        while arrival := links.answer(until_s if links.centre_reachable else -math.inf):
            told, arrived_s = arrival
            answer = agent.Answer(
                told.frame, told.accelerating_pu, told.switchings, arrived_s, told.held_ms
            )
            if take_answer(self._group.arrays, 0, answer) and told.frame == self.frame:
                return arrived_s
        return math.inf
