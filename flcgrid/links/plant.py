"""The ZeroMQ links of protos/grid.proto: frames and breaker states out, commands back."""

import time
from collections.abc import Iterator
from contextlib import suppress

import zmq
from google.protobuf.message import DecodeError, Message

from flcgrid.links import sockets
from flcgrid.links.traffic import Meter
from flcgrid.wire.grid_pb2 import Command, Hello, ToPlant


class PlantEnd:
    def __init__(self, address: str, commands: Meter) -> None:
        # Handover lets a restarted agent take its name back from a connection that has not closed.
        self._socket = sockets.bind(zmq.ROUTER, address, router_handover=1, router_mandatory=1)
        self._commands = commands

    def send(self, peer: str, message: Message, meter: Meter) -> None:
        payload = message.SerializeToString()
        if sockets.try_send(self._socket, peer.encode(), payload):
            meter.count(len(payload))

    def receive(self, timeout_s: float) -> Iterator[tuple[str, ToPlant]]:
        """What arrives first within the timeout, with its sender. It may return early."""
        if timeout_s < 1e-3:
            time.sleep(max(timeout_s, 0))
        for peer, payload, *_ in sockets.drain(self._socket, timeout_s, most=100):
            with suppress(DecodeError):
                message = ToPlant.FromString(payload)
                if message.HasField("command"):
                    self._commands.count(len(payload))
                yield peer.decode(errors="replace"), message


class PeerEnd[M: Message]:
    """An agent's end, which receives `PmuFrame`, or the centre's, which receives `Breakers`."""

    def __init__(self, address: str, name: str, incoming: type[M]) -> None:
        self._socket = sockets.connect(zmq.DEALER, address, routing_id=name.encode(), immediate=1)
        self._incoming = incoming

    def hello(self, run_id: str) -> None:
        sockets.try_send(self._socket, ToPlant(hello=Hello(run_id=run_id)).SerializeToString())

    def command(self, command: Command) -> None:
        sockets.try_send(self._socket, ToPlant(command=command).SerializeToString())

    def receive(self, timeout_s: float) -> list[M]:
        """Everything queued, oldest first."""
        return [
            self._incoming.FromString(parts[0]) for parts in sockets.drain(self._socket, timeout_s)
        ]

    def fileno(self) -> int:
        """For an event loop. It signals edges: call `receive` after each signal and each send."""
        return self._socket.fileno()
