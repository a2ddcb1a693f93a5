"""Serves the PMUs to phasor data concentrators, over TCP. It never waits for one."""

import math
import selectors
import socket
import time
from contextlib import suppress
from dataclasses import dataclass, field

from flcgrid.errors import RunError
from flcgrid.live.links import c37_118
from flcgrid.live.links.addresses import listening
from flcgrid.live.service.context import Service
from flcgrid.sim.grids import Grid
from flcgrid.wire.grid_pb2 import PmuFrame

from .synchrophasors import Synchrophasors

MOST_CLIENTS = 16
MOST_MISTAKES = 16  # of clients, that are told of in one run
BACKLOG_BYTES = 65_536  # for a client that has stopped reading; whole frames beyond it are dropped


@dataclass
class _Client:
    received: bytearray = field(default_factory=bytearray)
    unsent: bytearray = field(default_factory=bytearray)
    streaming: bool = False
    behind: bool = False


class PmuServer:
    def __init__(self, service: Service, grid: Grid, port: int) -> None:
        self._service, self._rate = service, service.scenario.rate
        host = listening(f":{port}").rpartition(":")[0]
        try:
            self._listener = socket.create_server((host, port))
        except OSError as error:
            raise RunError(f"cannot serve the PMUs on port {port}: {error.strerror}.") from None
        self._listener.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._clients: dict[socket.socket, _Client] = {}
        self._mistakes: set[str] = set()
        self._locked = not service.scenario.lockstep  # simulated time has no tie to UTC
        self._first_instant = 0  # frame 0's stamp, in frame periods since 1970
        self._pmus, case = Synchrophasors(service.scenario, grid), grid.case
        names = [case.machines.names[i] for i in service.scenario.agent_places]
        header = c37_118.header(f"flcgrid: {case.name}, in pu", names)
        described = c37_118.configuration(
            names, self._pmus.channels, case.frequency_hz, int(self._rate)
        )
        self._replies = {
            c37_118.SEND_HEADER: (c37_118.HEADER, header),
            c37_118.SEND_CONFIGURATION_1: (c37_118.CONFIGURATION_1, described),
            c37_118.SEND_CONFIGURATION_2: (c37_118.CONFIGURATION_2, described),
        }

    def publish(self, frames: list[PmuFrame], origin_s: float) -> None:
        """Send what the agents are shown, attacks included.

        `origin_s` is the monotonic clock's reading at the run's time zero. A stall moves it.
        """
        stamp = self._stamp(frames[0].frame, origin_s)
        self._pmus.follow(frames)
        if listeners := [client for client in self._clients.values() if client.streaming]:
            measurements = self._pmus.measurements()
            stamped = c37_118.frame(c37_118.DATA, c37_118.data(measurements, self._locked), stamp)
            for client in listeners:
                self._queue(client, stamped)
        self.tend()

    def _stamp(self, frame: int, origin_s: float) -> c37_118.Stamp:
        """In real time, the latest reporting instant of UTC at which the frame was due.

        So a stall leaves a gap. Stamps that lagged would be too old for a concentrator for good.
        """
        rate = int(self._rate)
        if self._locked:
            origin_unix_s = time.time() - time.monotonic() + origin_s
            self._first_instant = max(self._first_instant, math.floor(origin_unix_s * rate))
        elif not self._first_instant:
            self._first_instant = round(time.time()) * rate
        second, instant = divmod(self._first_instant + frame, rate)
        return c37_118.Stamp(second * 10**6 + round(instant * 10**6 / rate), self._locked)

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
            if command is None:
                self._service.validator.drop("malformed")
            else:
                self._obey(client, command)

    def _obey(self, client: _Client, command: c37_118.Command) -> None:
        if command.stream_id != c37_118.STREAM_ID:
            self._tell_once(
                f"a C37.118 client asks for ID code {command.stream_id}, and gets no answer. "
                f"Set its ID code to {c37_118.STREAM_ID}"
            )
        elif command.code in (c37_118.START, c37_118.STOP):
            client.streaming = command.code == c37_118.START
        elif command.code in self._replies:
            now = c37_118.Stamp(time.time_ns() // 1000, self._locked)
            self._queue(client, c37_118.frame(*self._replies[command.code], now))
        else:
            self._tell_once(
                f"a C37.118 client sends command {command.code}, and gets no answer. Only commands "
                "1 to 5 are served, so set it to ask for CFG-2 and not for CFG-3"
            )

    def _tell_once(self, mistake: str) -> None:
        """The standard has no way to refuse a command, so the user is told instead."""
        if mistake not in self._mistakes and len(self._mistakes) < MOST_MISTAKES:
            self._mistakes.add(mistake)
            self._service.event("pmu-client", mistake)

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
