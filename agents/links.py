"""An agent's links to the plant and to the centre, in real time and in lockstep."""

import math
import time
from abc import ABC, abstractmethod

from flcgrid import roster
from flcgrid.agenda import Agenda
from flcgrid.live.links.delay_line import DelayLine
from flcgrid.live.links.plant import PeerEnd
from flcgrid.live.links.sockets import Context
from flcgrid.live.links.stream import ASK, ClientStream
from flcgrid.live.service.context import Service
from flcgrid.sim.messages import query_of
from flcgrid.wire.central_pb2 import PaAnswer, PaQuery
from flcgrid.wire.grid_pb2 import Command, PmuFrame, ToPlant, Turn

MOST_SKIPPED = 4  # frames whose queries still go out


class Links(ABC):
    """Impairments of the link to the centre are applied here, in both directions."""

    def __init__(self, service: Service) -> None:
        self._service, self._meter = service, service.meters["pa_query"]
        self._rate = service.scenario.rate
        self._up = service.shaper(service.name, roster.CENTRAL, "pa_query")
        self._down = service.shaper(roster.CENTRAL, service.name, "pa_query")
        self._answers: Agenda[PaAnswer] = Agenda()  # by when they arrive

    @property
    @abstractmethod
    def centre_reachable(self) -> bool: ...

    @abstractmethod
    def now_s(self) -> float: ...

    @abstractmethod
    def ask(self, query: PaQuery) -> None: ...

    @abstractmethod
    def answer(self, until_s: float) -> tuple[PaAnswer, float] | None:
        """The next answer and its time of arrival, or None at `until_s`."""

    @abstractmethod
    def command(self, command: Command) -> None: ...

    def _arrival_s(self, message: PaQuery | PaAnswer, sent_s: float) -> float:
        shaper = self._up if type(message) is PaQuery else self._down
        t_s, size = (frame := message.frame) / self._rate, message.ByteSize()
        self._meter.count(size)
        return shaper.arrival_s(frame, t_s, sent_s, size)


class RealTimeLinks(Links):
    def __init__(self, service: Service, context: Context) -> None:
        super().__init__(service)
        addresses = service.settings.addresses
        self.plant = PeerEnd(addresses.plant, service.validator, PmuFrame, context=context)
        self._centre = ClientStream(addresses.central, ASK, service.validator, PaAnswer)
        self._outward = DelayLine[PaQuery](self._centre.send)

    def greet(self) -> None:
        """Tell the plant that we are here, while no frame comes."""
        self.plant.hello(self._service.run_id, self._centre.connected)

    def take_frame(self) -> PmuFrame | None:
        """The newest, once `plant` has a message."""
        frames = self.plant.take()
        if len(frames) > 1:  # the messages that came with a skipped frame are not lost
            messages = [x for each in frames for x in each.messages]
            frames[-1].ClearField("messages")
            frames[-1].messages.extend(messages)
            # Agents that skipped different frames would otherwise leave the centre none to answer.
            for skipped in frames[-1 - MOST_SKIPPED : -1]:
                self.ask(query_of(skipped))
        return frames[-1] if frames else None

    @property
    def centre_reachable(self) -> bool:
        return self._centre.connected

    def now_s(self) -> float:
        return time.monotonic()

    def ask(self, query: PaQuery) -> None:
        if self._centre.connected:
            leaves_s = self._arrival_s(query, time.monotonic())
            self._outward.put(leaves_s, query)

    def answer(self, until_s: float) -> tuple[PaAnswer, float] | None:
        answers, centre = self._answers, self._centre
        while answers.next_s > time.monotonic():
            if arrival := centre.receive(min(until_s, answers.next_s)):
                answers.add(self._arrival_s(*arrival), arrival[0])
            elif until_s < answers.next_s or not centre.connected:
                return None
        arrived_s, answer = answers.take()
        return answer, arrived_s

    def command(self, command: Command) -> None:
        self.plant.send(ToPlant(command=command))


class LockstepLinks(Links):
    """Work takes no time here, and the clock moves only with messages and deadlines."""

    def __init__(self, service: Service) -> None:
        super().__init__(service)
        self._centre, self._now_s = Turn.RUNNING, 0.0
        self.to_centre, self.to_plant = Turn(), Turn()  # its parts of the process's turns

    def take_frame(self, turn: Turn, own: Turn) -> PmuFrame | None:
        """`own` is its part of the plant's `turn`."""
        self._centre, self.to_centre, self.to_plant = turn.centre, Turn(), Turn()
        self._service.time.heard(turn.frame / self._rate)
        decode = self._service.validator.decode
        if own.HasField("message") and (frame := decode(PmuFrame, own.message)) is not None:
            self._now_s = max(self._now_s, own.at_s)
            return frame
        return None

    def take_reply(self, own: Turn) -> None:
        """The centre's is fetched at once, and waits here for its simulated arrival."""
        decode = self._service.validator.decode
        if own.HasField("message") and (answer := decode(PaAnswer, own.message)) is not None:
            self._answers.add(self._arrival_s(answer, own.at_s), answer)

    @property
    def centre_reachable(self) -> bool:
        return self._centre != Turn.DEAD

    def now_s(self) -> float:
        return self._now_s

    def ask(self, query: PaQuery) -> None:
        if self.centre_reachable and (at_s := self._arrival_s(query, self._now_s)) < math.inf:
            self.to_centre.message, self.to_centre.at_s = query.SerializeToString(), at_s

    def answer(self, until_s: float) -> tuple[PaAnswer, float] | None:
        until_s = max(until_s, self._now_s)
        self._now_s = max(self._now_s, min(self._answers.next_s, until_s))
        if self._answers.next_s > until_s:
            return None
        arrived_s, answer = self._answers.take()
        return answer, arrived_s

    def command(self, command: Command) -> None:
        self.to_plant.message = ToPlant(command=command).SerializeToString()
        self.to_plant.at_s = self._now_s
