"""The ZeroMQ links of protos/telemetry.proto: the plant's beacon, and reports to the monitor."""

from collections.abc import Iterator
from contextlib import suppress

import zmq
from google.protobuf.message import DecodeError

from flcgrid.links import sockets
from flcgrid.wire.telemetry_pb2 import Beacon, Telemetry

PERIOD_S = 0.2
BACKLOG_S = 60  # how much a service holds for a monitor that is away


def frames_per_beacon(rate: float) -> int:
    return max(1, int(rate * PERIOD_S))


class BeaconSender:
    def __init__(self, address: str) -> None:
        self._socket = sockets.bind(zmq.PUB, address)

    def send(self, beacon: Beacon) -> None:
        sockets.try_send(self._socket, beacon.SerializeToString())


class BeaconReceiver:
    def __init__(self, address: str) -> None:
        self._socket = sockets.connect(zmq.SUB, address, conflate=1, subscribe=b"")

    def newest(self, timeout_s: float) -> Beacon | None:
        arrived = sockets.drain(self._socket, timeout_s)
        return Beacon.FromString(arrived[-1]) if arrived else None


class TelemetrySender:
    def __init__(self, address: str) -> None:
        self._socket = sockets.connect(zmq.PUSH, address, sndhwm=round(BACKLOG_S / PERIOD_S))

    def send(self, report: Telemetry) -> None:
        sockets.try_send(self._socket, report.SerializeToString())

    def close(self) -> None:
        """Wait briefly for what is still queued."""
        self._socket.close(linger=500)
        self._socket.context.term()


class TelemetryReceiver:
    def __init__(self, address: str) -> None:
        self._socket = sockets.bind(zmq.PULL, address)

    def receive(self, timeout_s: float) -> Iterator[Telemetry]:
        for payload in sockets.drain(self._socket, timeout_s):
            with suppress(DecodeError):
                yield Telemetry.FromString(payload)
