"""The gRPC service of protos/central.proto."""

import time
from contextlib import suppress

from google.protobuf.message import DecodeError

from flcgrid import roster
from flcgrid.errors import in_words
from flcgrid.grid.reduction import ReducedGrid
from flcgrid.links.grpc_core import ServerCall, StreamServer
from flcgrid.links.plant import PeerEnd
from flcgrid.links.stream import ASK, SERVER_OPTIONS, listen
from flcgrid.service.context import Service
from flcgrid.wire.central_pb2 import PaAnswer, PaQuery
from flcgrid.wire.grid_pb2 import Breakers

from .gather import Gatherer

WINDOW_S = 2.0  # how long a frame waits for its last angle
OVERDUE_S = 0.5  # an angle this late is worth a line in the log
TEND_EVERY_S = 0.1


def serve(service: Service) -> None:
    grid = ReducedGrid(service.scenario.case).misjudged(service.scenario.realism.centre_error)
    if service.join_run():
        Central(service, grid).run()


class Central:
    def __init__(self, service: Service, grid: ReducedGrid) -> None:
        self._service, self._names = service, service.scenario.agent_names
        self._machines = {name: i for i, name in enumerate(self._names)}
        self._gatherer = Gatherer(grid, window=round(WINDOW_S * service.scenario.rate))
        self._plant = PeerEnd(service.settings.addresses.plant, roster.CENTRAL, Breakers)
        self._server = StreamServer(ASK, self._names, SERVER_OPTIONS)
        self._calls: dict[int, ServerCall] = {}
        self._absent: list[int] = []

    def run(self) -> None:
        listen(self._server, self._service.settings.addresses.central)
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
            self._read_breakers(timeout_s=0)
            if service.time.now_s() > quiet_until_s:
                self._name_the_absent()
            service.healthy()
            tend_s = time.monotonic() + TEND_EVERY_S
            while (left_s := tend_s - time.monotonic()) > 0:
                if arrival := self._server.receive(left_s):
                    self._on_query(*arrival)

    def _on_query(self, call: ServerCall, payload: bytes) -> None:
        with suppress(DecodeError):
            query, machine = PaQuery.FromString(payload), self._machines[call.agent]
            self._calls[machine] = call
            if query.frame > (self._gatherer.newest or -1):
                self._read_breakers(timeout_s=0)
            self._send(self._gatherer.angle(query.frame, machine, query.angle_rad))
            # The plant sends the breaker states first, but a query can overtake them.
            if self._gatherer.lacks_only_breakers(query.frame):
                self._read_breakers(timeout_s=self._service.scenario.control.deadline_s)

    def _read_breakers(self, timeout_s: float) -> None:
        for message in self._plant.receive(timeout_s):
            self._send(self._gatherer.breakers(message))

    def _send(self, answers: list[PaAnswer]) -> None:
        for machine, answer in enumerate(answers):
            self._calls[machine].send(answer.SerializeToString())

    def _name_the_absent(self) -> None:
        frame = (self._gatherer.newest or 0) - round(OVERDUE_S * self._service.scenario.rate)
        # Two frames running, because one skipped frame is no outage.
        absent = [i for i in self._gatherer.absent(frame) if i in self._gatherer.absent(frame + 1)]
        if absent != self._absent:
            self._absent, names = absent, [self._names[machine] for machine in absent]
            message = "every angle is arriving again"
            if names:
                message = f"no angle from {in_words(names)}, so nobody can be answered"
            self._service.event("angles", message, absent=names)
