"""The gRPC service of protos/central.proto."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import grpc

from flcgrid import roster
from flcgrid.errors import in_words
from flcgrid.grid.reduction import ReducedGrid
from flcgrid.links.plant import PeerEnd
from flcgrid.links.stream import BACKLOG, SERVER_OPTIONS, caller, listen
from flcgrid.service.context import Service
from flcgrid.wire.central_pb2 import PaAnswer, PaQuery
from flcgrid.wire.central_pb2_grpc import CentralServicer, add_CentralServicer_to_server
from flcgrid.wire.grid_pb2 import Breakers

from .gather import Gatherer

WINDOW_S = 2.0  # how long a frame waits for its last angle
OVERDUE_S = 0.5  # an angle this late is worth a line in the log

type Context = grpc.aio.ServicerContext[PaQuery, PaAnswer]


def serve(service: Service) -> None:
    grid = ReducedGrid(service.scenario.case)
    if service.join_run():
        asyncio.run(Central(service, grid).run())


class Central(CentralServicer):
    def __init__(self, service: Service, grid: ReducedGrid) -> None:
        self._service, self._names = service, service.scenario.agent_names
        self._gatherer = Gatherer(grid, window=round(WINDOW_S * service.scenario.rate))
        self._plant = PeerEnd(service.settings.addresses.plant, roster.CENTRAL, Breakers)
        self._outboxes: dict[int, asyncio.Queue[PaAnswer]] = {}
        self._absent: list[int] = []

    async def run(self) -> None:
        service = self._service
        server = grpc.aio.server(options=SERVER_OPTIONS)
        add_CentralServicer_to_server(self, server)
        listen(server, service.settings.addresses.central)
        await server.start()
        asyncio.get_running_loop().add_reader(self._plant.fileno(), self._read_breakers)
        service.ready("ready: answering the agents' queries")
        quiet_until_s = service.time.now_s() + 2 * OVERDUE_S  # while the agents reconnect
        while not service.stopping.is_set():
            if self._gatherer.newest is None:
                self._plant.hello(service.run_id)
            self._read_breakers()
            if service.time.now_s() > quiet_until_s:
                self._name_the_absent()
            service.healthy()
            await asyncio.sleep(0.1)
        await server.stop(None)

    async def Ask(self, request_iterator: AsyncIterator[PaQuery], context: Context) -> None:
        name = caller(context.invocation_metadata())
        if name not in self._names:
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, "not an agent of this grid")
        machine = self._names.index(name)
        await context.send_initial_metadata(())
        # A queue and a writer each, so that a frozen agent holds up nobody else's answers.
        outbox = self._outboxes[machine] = asyncio.Queue(BACKLOG)
        writer = asyncio.create_task(_write(outbox, context))
        try:
            async for query in request_iterator:
                self._send(self._gatherer.angle(query.frame, machine, query.angle_rad))
        finally:
            writer.cancel()

    def _read_breakers(self) -> None:
        for message in self._plant.receive(0):
            self._send(self._gatherer.breakers(message))

    def _send(self, answers: list[PaAnswer]) -> None:
        for machine, answer in enumerate(answers):
            with suppress(asyncio.QueueFull):
                self._outboxes[machine].put_nowait(answer)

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


async def _write(outbox: asyncio.Queue[PaAnswer], context: Context) -> None:
    with suppress(grpc.aio.BaseError, asyncio.InvalidStateError):  # the agent has gone
        while True:
            await context.write(await outbox.get())
