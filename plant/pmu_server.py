"""Serves the PMUs to phasor data concentrators, over TCP. It never waits for one."""

import selectors
import socket
import time
from contextlib import suppress
from dataclasses import dataclass, field

from flcgrid.errors import RunError
from flcgrid.grid.reduction import ReducedGrid
from flcgrid.links import c37_118
from flcgrid.links.addresses import listening
from flcgrid.service.context import Service
from flcgrid.wire.grid_pb2 import PmuFrame

MOST_CLIENTS = 16
BACKLOG_BYTES = 65_536  # for a client that has stopped reading; whole frames beyond it are dropped


@dataclass
class _Client:
    received: bytearray = field(default_factory=bytearray)
    unsent: bytearray = field(default_factory=bytearray)
    streaming: bool = False
    behind: bool = False


class PmuServer:
    def __init__(self, service: Service, grid: ReducedGrid, port: int) -> None:
        self._service, self._grid, self._rate = service, grid, service.scenario.rate
        host = listening(f":{port}").rpartition(":")[0]
        try:
            self._listener = socket.create_server((host, port))
        except OSError as error:
            raise RunError(f"cannot serve the PMUs on port {port}: {error.strerror}.") from None
        self._listener.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._clients: dict[socket.socket, _Client] = {}
        self._second = 0  # the UTC second that the run's time zero is stamped with
        self._speeds_pu = [0.0] * grid.mechanical_pu.size
        case = grid.case
        described = c37_118.configuration(
            list(case.machines.names), case.frequency_hz, int(self._rate)
        )
        self._replies = {
            c37_118.SEND_HEADER: (
                c37_118.HEADER,
                f"flcgrid: {case.name}, in pu".encode("ascii", "replace"),
            ),
            c37_118.SEND_CONFIGURATION_1: (c37_118.CONFIGURATION_1, described),
            c37_118.SEND_CONFIGURATION_2: (c37_118.CONFIGURATION_2, described),
        }

    def publish(self, frames: list[PmuFrame]) -> None:
        """What the agents are shown, attacks included."""
        self._second = self._second or round(time.time())
        before, self._speeds_pu = self._speeds_pu, [each.speed_pu for each in frames]
        if listeners := [client for client in self._clients.values() if client.streaming]:
            hertz = self._grid.case.frequency_hz
            body = c37_118.data(
                c37_118.Measurement(
                    emf,
                    each.angle_rad,
                    hertz * (1 + each.speed_pu),
                    hertz * (each.speed_pu - speed) * self._rate,
                    each.terminal_power_pu,
                    each.storage_energy_pu_s,
                )
                for emf, each, speed in zip(self._grid.emf_pu.tolist(), frames, before, strict=True)
            )
            stamped = c37_118.frame(c37_118.DATA, body, self._second, frames[0].frame / self._rate)
            for client in listeners:
                self._queue(client, stamped)
        self.tend()

    def tend(self) -> None:
        """Take connections and commands, and send what can be sent at once."""
        for key, _ in self._selector.select(0):
            if key.data:
                self._read(key.data)
            else:
                self._accept()
        for connection, client in list(self._clients.items()):
            try:
                del client.unsent[: connection.send(client.unsent) if client.unsent else 0]
            except BlockingIOError:
                pass
            except OSError:
                self._close(connection)

    def _accept(self) -> None:
        with suppress(OSError):
            connection, _ = self._listener.accept()
            if len(self._clients) >= MOST_CLIENTS:
                connection.close()
                return
            connection.setblocking(False)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BACKLOG_BYTES)
            self._clients[connection] = _Client()
            self._selector.register(connection, selectors.EVENT_READ, connection)

    def _read(self, connection: socket.socket) -> None:
        client, received = self._clients[connection], b""
        with suppress(OSError):
            received = connection.recv(c37_118.LONGEST_COMMAND)
        if not received:
            self._close(connection)
        client.received += received
        for command in c37_118.commands(client.received):
            if command in (c37_118.START, c37_118.STOP):
                client.streaming = command == c37_118.START
            elif command in self._replies:
                self._queue(client, c37_118.frame(*self._replies[command], int(time.time())))
            elif command is None:
                self._service.gate.drop("malformed")

    def _queue(self, client: _Client, frame: bytes) -> None:
        if len(client.unsent) < BACKLOG_BYTES:
            client.unsent += frame
        elif not client.behind:
            client.behind = True
            self._service.event(
                "pmu-client", "a C37.118 client reads too slowly, and misses frames"
            )

    def _close(self, connection: socket.socket) -> None:
        self._selector.unregister(connection)
        del self._clients[connection]
        connection.close()
