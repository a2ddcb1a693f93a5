"""Leads the services through simulated time. Each frame waits for everyone who is running."""

import math
import time
from collections.abc import Callable, Collection

from flcgrid import roster
from flcgrid.live.links.telemetry import PERIOD_S
from flcgrid.live.links.turns import joined, parts_of
from flcgrid.live.service.context import Service
from flcgrid.live.service.hello import action_name
from flcgrid.scenario.events import ServiceEvent
from flcgrid.wire.grid_pb2 import Hello, ToPlant, Turn
from flcgrid.wire.telemetry_pb2 import Beacon

from .loop import PlantLoop

REPORT_S = 3 * PERIOD_S  # allowed for the services' reports, if no monitor can confirm them
MONITOR_S = 120.0  # a monitor that confirms nothing for this long was stopped from outside


class LockstepPlant(PlantLoop):
    def __init__(self, service: Service) -> None:
        super().__init__(service)
        self._down: dict[str, Turn.Centre.ValueType] = {}
        self._announced_s = 0.0

    def _frame(self, frame: int, end_s: float) -> None:
        t_s = frame / self._scenario.rate
        if self._orders.next_s <= t_s + 1e-9:  # an action must cost no rows and no events
            self._announce_now()  # each service answers a beacon with a report
            self._await_monitor(lambda hello: hello.recorded_s >= t_s)
        for action in self._orders.due(t_s):
            self._act(action)
        agents = [name for name in self._machines if name not in self._down]
        numbers = list(map(roster.number_of, agents))
        victims = self._orders.targets_by((frame + 1) / self._scenario.rate)
        train = self._scenario.has_round_at(frame) and roster.FL_SERVER not in self._down

        centre = self._down.get(roster.CENTRAL, Turn.RUNNING)
        parts = {x: self._part(x, frame, y) for x, y in self._sample(frame) if x not in self._down}
        hosts = [name for name in agents if name in self._sharing]
        for peer in [roster.CENTRAL] * (roster.CENTRAL in parts) + hosts:
            turn = joined(frame, [parts[name] for name in self._sharing[peer]])
            turn.centre, turn.round_follows, turn.action_follows = centre, train, peer in victims
            if peer == roster.CENTRAL:
                turn.agents.extend(numbers)
            self._link.send(peer, turn.SerializeToString())

        self._serve_pmus()
        turns = {
            agent: own
            for host, turn in self._turns(frame, hosts).items()
            for agent, own in zip(self._sharing[host], parts_of(turn), strict=False)
        }
        for agent in agents:
            if agent in turns and turns[agent].HasField("message"):
                command = self._service.validator.decode(ToPlant, turns[agent].message)
                if command is not None:
                    self._commanded(agent, command, turns[agent].at_s)
        self._apply_commands(end_s, end_s)
        if train and agents:
            self._link.send(roster.FL_SERVER, Turn(frame=frame, agents=numbers).SerializeToString())
            self._turns(frame, [roster.FL_SERVER])

    def _part(self, peer: str, frame: int, payload: bytes) -> Turn:
        (shaper, meter), t_s = self._outward[peer], frame / self._scenario.rate
        if (arrives_s := shaper.arrival_s(frame, t_s, t_s, len(payload))) == math.inf:
            return Turn()
        meter.count(len(payload))
        return Turn(message=self._with_messages(peer, payload, arrives_s), at_s=arrives_s)

    def _act(self, event: ServiceEvent) -> None:
        """The launcher carries it out. From this frame on, the run goes by its result."""
        target, old = event.target, self._link.routes.get(event.target)
        self._announce_now()
        if event.action == "resume":
            self._down.pop(target, None)
        elif event.action == "restart":
            self._wait(
                lambda peer, message: (
                    (peer, message.hello.run_id) == (target, self._run_id)
                    and self._link.routes[target] != old
                )
            )
            self._down.pop(target, None)
        else:
            self._down[target] = Turn.DEAD if event.action == "kill" else Turn.FROZEN
        name = action_name(event.action, target, event.at_s)
        self._await_monitor(lambda hello: hello.acted == name)

    def _await_monitor(self, confirms: Callable[[Hello], bool]) -> None:
        def done(peer: str, message: ToPlant) -> bool:
            return peer == roster.MONITOR and confirms(message.hello)

        if roster.MONITOR in self._down:
            self._wait(lambda *_: False, REPORT_S)
        elif not self._wait(done, MONITOR_S):
            self._down[roster.MONITOR] = Turn.DEAD

    def _turns(self, frame: int, peers: Collection[str]) -> dict[str, Turn]:
        turns: dict[str, Turn] = {}

        def complete(peer: str, message: ToPlant) -> bool:
            if peer in peers and message.HasField("turn") and message.turn.frame == frame:
                turns[peer] = message.turn
            return len(turns) == len(peers)

        if peers:
            self._wait(complete)
        self._keep_announcing()
        return turns

    def _wait(self, done: Callable[[str, ToPlant], bool], most_s: float = math.inf) -> bool:
        give_up_s = time.monotonic() + most_s
        while not self._service.stopping.is_set() and time.monotonic() < give_up_s:
            arrivals = self._receive(time.monotonic() + PERIOD_S / 2, enough=1)
            if sum(done(peer, message) for peer, message, _ in arrivals):
                return True
            self._keep_announcing()
        return False

    def _keep_announcing(self) -> None:
        if time.monotonic() >= self._announced_s + PERIOD_S:
            self._announce_now()

    def _announce_now(self) -> None:
        self._announce(Beacon.RUNNING, self._t_s or 0.0)
        self._announced_s = time.monotonic()
