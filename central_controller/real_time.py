"""Answers each frame as soon as its last query is in."""

import time

from flcgrid.live.service.context import Service
from flcgrid.sim.grids import Grid
from flcgrid.wire.central_pb2 import PaAnswer
from flcgrid.wire.grid_pb2 import Breakers

from .server import Central


class RealTimeCentral(Central[Breakers]):
    def __init__(self, service: Service, grid: Grid) -> None:
        super().__init__(service, grid, Breakers)

    def _on_query(self, machine: int, payload: bytes) -> None:
        arrived_s = time.monotonic()
        if (query := self._query(machine, payload)) is None:
            return
        if query.frame > (self._gatherer.newest or -1):
            self._read_plant(timeout_s=0)
        self._send(self._gatherer.query(machine, query, arrived_s))
        # The plant sends the breaker states first, but a query can overtake them.
        if self._gatherer.lacks_only_breakers(query.frame):
            self._read_plant(timeout_s=self._service.scenario.control.deadline_s)

    def _read_plant(self, timeout_s: float) -> None:
        for message in self._plant.receive(timeout_s):
            self._send(self._breakers(message))

    def _send(self, answers: list[PaAnswer]) -> None:
        for machine, answer in enumerate(answers):
            answer.held_ms = 1000 * (time.monotonic() - self._gatherer.asked_s[machine])
            self._calls[machine].send(answer.SerializeToString())
