"""The links between neighbouring agents. The plant stands in for their network."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from flcgrid.agenda import Agenda
from flcgrid.control.machine import MOST_MESSAGES, Mailbox, Values, as_values
from flcgrid.roster import agent_names
from flcgrid.sim.actor import Actor
from flcgrid.sim.shaper import Shaper
from flcgrid.wire.grid_pb2 import NeighbourMessage

LINK = "neighbours"  # in a run's summary
KEPT_S = 1.0  # a message waits this long for an agent that gets no frames

type Falsify = Callable[[float, str, str, Values], Values | None]


def packed(frame: int, by_place: Mapping[int, Values]) -> list[NeighbourMessage]:
    return [
        NeighbourMessage(agent=place + 1, frame=frame, values=np.array(values, "<f8").tobytes())
        for place, values in by_place.items()
    ]


def deliver(messages: Iterable[NeighbourMessage], mailbox: Mailbox, rate: float) -> None:
    for each in messages:
        mailbox.deliver(each.agent - 1, each.frame / rate, _values_of(each))


def _values_of(message: NeighbourMessage) -> Values:
    return as_values(np.frombuffer(message.values, "<f8"))


class NeighbourLinks:
    """Agents go by their places in the grid's list of machines, and times are the run's."""

    def __init__(self, plant: Actor, falsify: Falsify) -> None:
        self._plant, self._falsify, self._names = (
            plant,
            falsify,
            agent_names(len(plant.scenario.neighbours)),
        )
        self._neighbours = list(map(set, plant.scenario.neighbours))
        self._any = any(self._neighbours)
        self._shapers: dict[tuple[int, int], Shaper] = {}
        self._on_the_way = defaultdict[int, Agenda[NeighbourMessage]](Agenda)

    def post(
        self, sender: int, frame: int, sent_s: float, messages: Iterable[NeighbourMessage]
    ) -> None:
        t_s, plant = frame / self._plant.scenario.rate, self._plant
        for message in messages:
            if (receiver := message.agent - 1) not in self._neighbours[sender]:
                plant.drop("unauthorised")
                continue
            try:
                true = _values_of(message)
            except ValueError:
                plant.drop("malformed")
                continue
            plant.meters[LINK].count(size := message.ByteSize())
            arrives_s = self._shaper(sender, receiver).arrival_s(frame, t_s, sent_s, size)
            values = self._falsify(t_s, self._names[sender], self._names[receiver], true)
            if values is None and arrives_s < math.inf:
                plant.meters[LINK].lost += 1
            elif values is not None and arrives_s < math.inf:
                self._forget(receiver, t_s)
                self._on_the_way[receiver].add(arrives_s, *packed(frame, {sender: values}))

    def arrived(self, receiver: int, by_s: float) -> list[NeighbourMessage]:
        """Those to hand over with a frame that reaches the agent at `by_s`."""
        if receiver not in self._on_the_way:
            return []
        self._forget(receiver, by_s)
        waiting, found = self._on_the_way[receiver], list[NeighbourMessage]()
        while waiting.next_s <= by_s + 1e-9 and len(found) < MOST_MESSAGES:
            found.append(waiting.take()[1])
        return found

    def __bool__(self) -> bool:
        """Whether there are any."""
        return self._any

    def clear(self) -> None:
        self._on_the_way.clear()

    def _shaper(self, sender: int, receiver: int) -> Shaper:
        if (sender, receiver) not in self._shapers:
            plant, ends = self._plant, (self._names[sender], self._names[receiver])
            shaper = Shaper(ends, plant.timeline, plant.scenario.seed, plant.meters[LINK])
            self._shapers[sender, receiver] = shaper
        return self._shapers[sender, receiver]

    def _forget(self, receiver: int, now_s: float) -> None:
        while self._on_the_way[receiver].next_s < now_s - KEPT_S:
            self._on_the_way[receiver].take()
            self._plant.meters[LINK].lost += 1
