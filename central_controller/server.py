"""The gRPC service of protos/central.proto."""

import time
from abc import ABC, abstractmethod

from flcgrid.errors import in_words
from flcgrid.live.links.grpc_core import ServerCall, StreamServer
from flcgrid.live.links.plant import PeerEnd
from flcgrid.live.links.stream import ASK, SERVER_OPTIONS, listen
from flcgrid.live.links.validator import BREAKERS_BYTES
from flcgrid.live.service.context import Service
from flcgrid.sim.false_answers import FalseAnswers
from flcgrid.sim.grids import Grid, centre_of
from flcgrid.sim.messages import QUERIED
from flcgrid.wire.central_pb2 import PaAnswer, PaQuery
from flcgrid.wire.grid_pb2 import Breakers, Turn

from .gather import Gatherer

WINDOW_S = 2.0  # how long a frame waits for its last query
OVERDUE_S = 0.5  # a query this late is worth a line in the log
TEND_EVERY_S = 0.1


class Central[M: (Breakers, Turn)](ABC):
    """What the centre does in real time and in lockstep alike."""

    def __init__(self, service: Service, grid: Grid, from_plant: type[M]) -> None:
        self._service, self._names = service, service.scenario.agent_names
        self._model = centre_of(service.scenario, grid)
        self._machines = {name: i for i, name in enumerate(self._names)}
        self._gatherer = Gatherer(
            service.scenario,
            self._model,
            round(WINDOW_S * service.scenario.rate),
            FalseAnswers(service, grid.size_pu).apply,
        )
        self._plant: PeerEnd[M] = PeerEnd(
            service.settings.addresses.plant, service.validator, from_plant, most=BREAKERS_BYTES
        )
        self._server = StreamServer(ASK, self._names, SERVER_OPTIONS, service.validator)
        self._calls: dict[int, ServerCall] = {}
        self._absent: list[int] = []
        self._rehearse()

    def _rehearse(self) -> None:
        """The first pass through any code is slow, and would cost the run's first frames."""
        for kind in (Breakers, PaQuery):
            self._service.validator.decode(kind, b"")
        scenario = self._service.scenario
        gatherer = Gatherer(scenario, self._model, window=1)
        gatherer.breakers(Breakers(phasors=bytes(8 * len(QUERIED) * len(scenario.read_by_centre))))
        for machine in self._machines.values():
            gatherer.query(machine, PaQuery())

    @abstractmethod
    def _on_query(self, machine: int, payload: bytes) -> None: ...

    @abstractmethod
    def _read_plant(self, timeout_s: float) -> None: ...

    def run(self) -> None:
        listen(self._server, self._service.settings.addresses.central, self._service.validator)
        self._server.start()
        try:
            self._answer_until_stopped()
        finally:
            self._server.stop()

    def _answer_until_stopped(self) -> None:
        service = self._service
        service.ready("ready: answering the agents' queries")
        quiet_until_s = service.time.now_s() + 3 * OVERDUE_S  # while the agents reconnect
        while not service.stopping.is_set():
            if self._gatherer.newest is None:
                self._plant.hello(service.run_id)
            self._read_plant(timeout_s=0)
            if service.time.now_s() > quiet_until_s:
                self._name_the_absent()
            service.healthy()
            tend_s = time.monotonic() + (TEND_EVERY_S if self._gatherer.newest else 0.02)
            while (left_s := tend_s - time.monotonic()) > 0:
                if arrival := self._server.receive(left_s):
                    machine = self._machines[arrival[0].agent]
                    self._calls[machine] = arrival[0]
                    self._on_query(machine, arrival[1])

    def _breakers(self, message: Breakers) -> list[PaAnswer]:
        if self._gatherer.understands(message):
            return self._gatherer.breakers(message)
        self._service.validator.drop("malformed")
        return []

    def _query(self, machine: int, payload: bytes) -> PaQuery | None:
        """None for one that is dropped."""
        query = self._service.validator.decode(PaQuery, payload)
        if query is None or self._gatherer.is_whole(machine, query):
            return query
        self._service.validator.drop("malformed")
        return None

    def _name_the_absent(self) -> None:
        frame = (self._gatherer.newest or 0) - round(OVERDUE_S * self._service.scenario.rate)
        # Two frames running, because one skipped frame is no outage.
        absent = [i for i in self._gatherer.absent(frame) if i in self._gatherer.absent(frame + 1)]
        if absent != self._absent:
            self._absent, names = absent, [self._names[machine] for machine in absent]
            message = "every query is arriving again"
            if names:
                message = f"no query from {in_words(names)}, so nobody can be answered"
            self._service.event("angles", message, absent=names)
