"""An agent's links to the plant and to the centre, in real time and in lockstep."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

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
ASK_AGAIN_S = 0.25  # in lockstep


class Links(ABC):
    """Impairments of the link to the centre are applied here, in both directions."""

    plant: PeerEnd[Any]

    def __init__(self, service: Service) -> None:
        self._service, self._meter = service, service.meters["pa_query"]
        self._rate = service.scenario.rate
        self._up = service.shaper(service.name, roster.CENTRAL, "pa_query")
        self._down = service.shaper(roster.CENTRAL, service.name, "pa_query")
        self._answers: Agenda[PaAnswer] = Agenda()  # by when they arrive

    @abstractmethod
    def greet(self, ready: bool) -> None:
        """Tell the plant that we are here, while no frame comes."""

    @abstractmethod
    def take_frame(self) -> PmuFrame | None:
        """The newest, once `plant` has a message. `end_frame` follows, with a frame or without."""

    def can_end_frame(self) -> bool:
        """It may wait a little. If not, ask again once the process's other agents have tried."""
        return True

    @abstractmethod
    def end_frame(self) -> None: ...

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

    def greet(self, ready: bool) -> None:
        self.plant.hello(self._service.run_id, self._centre.connected and ready)

    def take_frame(self) -> PmuFrame | None:
        frames: list[PmuFrame] = self.plant.take()
        if len(frames) > 1:  # the messages that came with a skipped frame are not lost
            messages = [x for each in frames for x in each.messages]
            frames[-1].ClearField("messages")
            frames[-1].messages.extend(messages)
            # Agents that skipped different frames would otherwise leave the centre none to answer.
            for skipped in frames[-1 - MOST_SKIPPED : -1]:
                self.ask(query_of(skipped))
        return frames[-1] if frames else None

    def end_frame(self) -> None:
        pass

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

    def __init__(self, service: Service, context: Context, between: Callable[[Turn], None]) -> None:
        """`between` is called after each frame."""
        super().__init__(service)
        addresses, self._between = service.settings.addresses, between
        self.plant = PeerEnd(addresses.plant, service.validator, Turn, context=context)
        self._centre = ClientStream(addresses.central, ASK, service.validator, Turn)
        self._turn, self._reply, self._now_s = Turn(), Turn(), 0.0
        self._unanswered: Turn | None = None  # our turn to the centre
        self._sent = False

    def greet(self, ready: bool) -> None:
        self.plant.hello(self._service.run_id, ready)

    def take_frame(self) -> PmuFrame | None:
        *_, turn = self._turn, *self.plant.take()  # the plant awaits our reply to each
        self._turn, self._reply = turn, Turn(frame=turn.frame)
        self._service.time.heard(turn.frame / self._rate)
        decode = partial(self._service.validator.decode, PmuFrame)
        if turn.HasField("message") and (frame := decode(turn.message)) is not None:
            self._now_s = max(self._now_s, turn.at_s)
            return frame
        self._send(Turn(frame=turn.frame))
        return None

    def end_frame(self) -> None:
        self._between(self._turn)
        self.plant.send(ToPlant(turn=self._reply))

    @property
    def centre_reachable(self) -> bool:
        return self._turn.centre != Turn.DEAD

    def now_s(self) -> float:
        return self._now_s

    def ask(self, query: PaQuery) -> None:
        turn = Turn(frame=query.frame)
        if self.centre_reachable and (at_s := self._arrival_s(query, self._now_s)) < math.inf:
            turn.message, turn.at_s = query.SerializeToString(), at_s
        self._send(turn)

    def _send(self, turn: Turn) -> None:
        if self._turn.centre == Turn.RUNNING:
            self._unanswered, self._sent = turn, self._centre.send(turn)

    def can_end_frame(self) -> bool:
        """The centre's reply is fetched at once, and waits here for its simulated arrival."""
        if (turn := self._unanswered) is None:
            return True
        self._sent = self._sent or self._centre.send(turn)
        arrival = self._centre.receive(time.monotonic() + (ASK_AGAIN_S if self._sent else 0.01))
        if arrival is None:
            self._sent = False  # the stream may have broken, and the centre answers again if asked
        elif (reply := arrival[0]).frame == turn.frame:
            self._unanswered, decode = None, partial(self._service.validator.decode, PaAnswer)
            if reply.HasField("message") and (answer := decode(reply.message)) is not None:
                self._answers.add(self._arrival_s(answer, reply.at_s), answer)
        return self._unanswered is None

    def answer(self, until_s: float) -> tuple[PaAnswer, float] | None:
        until_s = max(until_s, self._now_s)
        self._now_s = max(self._now_s, min(self._answers.next_s, until_s))
        if self._answers.next_s > until_s:
            return None
        arrived_s, answer = self._answers.take()
        return answer, arrived_s

    def command(self, command: Command) -> None:
        self._reply.message = ToPlant(command=command).SerializeToString()
        self._reply.at_s = self._now_s
