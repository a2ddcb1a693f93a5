"""The ZeroMQ links of protos/grid.proto: frames and breaker states out, commands back."""

import select
from collections.abc import Iterator
from contextlib import suppress

import zmq
from google.protobuf.message import DecodeError, Message

from flcgrid.links import sockets
from flcgrid.links.clock import Clock
from flcgrid.links.traffic import Meter
from flcgrid.wire.grid_pb2 import Command, Hello, ToPlant

MOST_OVERDUE = 1000  # once its time is up, the plant stops reading at this many messages


class PlantEnd:
    def __init__(self, address: str, clock: Clock, commands: Meter) -> None:
        # Handover lets a restarted agent take its name back from a connection that has not closed.
        self._socket = sockets.bind(zmq.ROUTER, address, router_handover=1, router_mandatory=1)
        self._clock, self._commands = clock, commands

    def send(self, peer: str, message: Message, meter: Meter) -> None:
        payload = message.SerializeToString()
        if sockets.try_send(self._socket, payload, peer.encode()):
            meter.count(len(payload))

    def receive(self, until_s: float) -> Iterator[tuple[str, ToPlant, float]]:
        """Wait until `until_s`, then give all that came, with its sender and time of arrival."""
        socket, clock = self._socket, self._clock
        arrived: list[tuple[float, list[bytes]]] = []
        # Only the time is noted at first, which leaves the processor to the agents still at work.
        while (left_s := until_s - clock.now_s()) > 0 or len(arrived) < MOST_OVERDUE:
            if sockets.readable(socket, left_s):
                arrived.append((clock.now_s(), socket.recv_multipart()))
            elif left_s <= 0:
                break
            elif left_s < 1e-3:
                select.select([socket.fileno()], [], [], left_s)  # finer than ZeroMQ can wait
        for clock_s, (peer, payload, *_) in arrived:
            with suppress(DecodeError):
                message = ToPlant.FromString(payload)
                if message.HasField("command"):
                    self._commands.count(len(payload))
                yield peer.decode(errors="replace"), message, clock_s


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
        return [self._incoming.FromString(each) for each in sockets.drain(self._socket, timeout_s)]
