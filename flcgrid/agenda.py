"""Things that wait for their time, and then come out in order."""

import heapq
import itertools
import math


class Agenda[T]:
    def __init__(self) -> None:
        self._heap: list[tuple[float, int, T]] = []
        self._order = itertools.count()

    @property
    def next_s(self) -> float:
        return self._heap[0][0] if self._heap else math.inf

    def add(self, due_s: float, item: T) -> None:
        if due_s < math.inf:
            heapq.heappush(self._heap, (due_s, next(self._order), item))

    def take(self) -> tuple[float, T]:
        due_s, _, item = heapq.heappop(self._heap)
        return due_s, item
