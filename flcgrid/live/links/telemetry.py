"""The ZeroMQ links of protos/telemetry.proto: the plant's beacon, and reports to the monitor."""

from collections.abc import Iterator

import zmq

from flcgrid import roster
from flcgrid.live.links import sockets
from flcgrid.live.links.validator import MessageValidator
from flcgrid.wire.telemetry_pb2 import Beacon, Telemetry

PERIOD_S = 0.2
BACKLOG_S = 60  # how much a service holds for a monitor that is away
# Until a monitor that takes nothing is dialled anew. A frozen one then loses what was on its way.
UNREAD_S = 15


def frames_per_beacon(rate: float) -> int:
    return max(1, int(rate * PERIOD_S))


class BeaconSender:
    def __init__(self, address: str, validator: MessageValidator) -> None:
        self._socket = sockets.bind(zmq.PUB, address, validator)

    def send(self, beacon: Beacon) -> None:
        sockets.try_send(self._socket, beacon.SerializeToString())


class BeaconReceiver:
    def __init__(self, address: str, validator: MessageValidator) -> None:
        self._socket = sockets.connect(
            zmq.SUB, address, validator, roster.PLANT, conflate=1, subscribe=b""
        )
        self._validator = validator

    def newest(self, timeout_s: float) -> Beacon | None:
        arrived = sockets.drain(self._socket, timeout_s)
        return (
            self._validator.decode(Beacon, arrived[-1], sockets.MAX_MESSAGE_BYTES)
            if arrived
            else None
        )


class TelemetrySender:
    def __init__(self, address: str, validator: MessageValidator) -> None:
        patience = {"sndhwm": round(BACKLOG_S / PERIOD_S), "tcp_maxrt": 1000 * UNREAD_S}
        self._socket = sockets.connect(
            zmq.PUSH, address, validator, roster.MONITOR, None, **patience
        )

    def send(self, report: Telemetry) -> None:
        sockets.try_send(self._socket, report.SerializeToString())

    def close(self) -> None:
        """Wait briefly for what is still queued."""
        self._socket.close(linger=2000)
        self._socket.context.term()


class TelemetryReceiver:
    def __init__(self, address: str, validator: MessageValidator) -> None:
        self._socket = sockets.bind(zmq.PULL, address, validator)
        self._validator = validator

    def receive(self, timeout_s: float) -> Iterator[Telemetry]:
        for taken in range(1000):
            if not sockets.readable(self._socket, 0 if taken else timeout_s):
                return
            part = self._socket.recv(copy=False)
            report = self._validator.decode(Telemetry, part.bytes, sockets.MAX_MESSAGE_BYTES)
            if report is None:
                continue
            if sockets.sender(part, self._validator, report.service) == report.service:
                yield report
            else:
                self._validator.drop("unauthorised")
