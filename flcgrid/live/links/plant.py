"""The ZeroMQ links of protos/grid.proto: frames and breaker states out, commands back."""

import secrets
import select
import time
from collections.abc import Iterator

import zmq
from google.protobuf.message import Message

from flcgrid import roster
from flcgrid.live.links import sockets
from flcgrid.live.links.validator import FRAME_BYTES, MessageValidator
from flcgrid.wire.grid_pb2 import Hello, ToPlant

IDLE_S = 0.05  # an agent greets the plant this often while no frame comes
MOST_AT_ONCE = 2000  # messages, so that a flood cannot keep the plant from its next frame


class PlantEnd:
    def __init__(self, address: str, validator: MessageValidator, peers: list[str]) -> None:
        # Handover lets a peer that reconnects replace a connection that has not closed.
        self._socket = sockets.bind(
            zmq.ROUTER, address, validator, router_handover=1, router_mandatory=1
        )
        self._validator, self._peers = validator, {*peers, roster.OPERATOR}
        self._descriptors = [self._socket.fileno()]
        # Each peer's latest routing id. It is chosen by the peer, so it never says who that is.
        self.routes: dict[str, bytes] = {}

    def send(self, peer: str, payload: bytes) -> bool:
        return peer in self.routes and sockets.try_send(self._socket, payload, self.routes[peer])

    def receive(self, until_s: float, enough: float) -> Iterator[tuple[str, ToPlant, float]]:
        """Wait until `until_s`, or for `enough` messages. Gives each one's sender and arrival."""
        socket, arrived = self._socket, list[tuple[float, bytes, zmq.Frame]]()
        # Only the time is noted at first, which leaves the processor to the agents still at work.
        while len(arrived) < MOST_AT_ONCE:
            if sockets.has_message(socket):
                clock_s, route, part = time.monotonic(), socket.recv(), socket.recv(copy=False)
                arrived.append((clock_s, route, part))
                while part.more:
                    part = socket.recv(copy=False)
            elif len(arrived) >= enough or (left_s := until_s - time.monotonic()) <= 0:
                break
            else:
                select.select(self._descriptors, (), (), left_s)  # finer than ZeroMQ can wait
        for clock_s, route, part in arrived:
            claimed = route.partition(b"/")[0].decode(errors="replace")
            peer = sockets.sender(part, self._validator, claimed)
            if peer != claimed or peer not in self._peers:
                self._validator.drop("unauthorised")
            elif (message := self._validator.decode(ToPlant, part.bytes)) is not None:
                self.routes[peer] = route
                yield peer, message, clock_s


class PeerEnd[M: Message]:
    """An agent's end, which receives `PmuFrame`, or the centre's, which receives `Breakers`."""

    def __init__(
        self,
        address: str,
        validator: MessageValidator,
        incoming: type[M],
        immediate: bool = True,
        most: int = FRAME_BYTES,
        context: sockets.Context | None = None,
    ) -> None:
        """Unless `immediate`, messages wait for a plant that is not there. `most` is in bytes."""
        route = f"{validator.name}/{secrets.token_hex(8)}".encode()
        self.socket = sockets.connect(
            zmq.DEALER,
            address,
            validator,
            roster.PLANT,
            context,
            routing_id=route,
            immediate=immediate,
        )
        self._validator, self._incoming, self._most = validator, incoming, most

    def hello(self, run_id: str, ready: bool = True) -> None:
        self.send(ToPlant(hello=Hello(run_id=run_id if ready else "")))

    def send(self, message: ToPlant) -> None:
        sockets.try_send(self.socket, message.SerializeToString())

    def receive(self, timeout_s: float) -> list[M]:
        """Everything queued, oldest first."""
        return self._decoded(sockets.drain(self.socket, timeout_s))

    def take(self) -> list[M]:
        """The same, once `socket` is known to have a message."""
        return self._decoded(sockets.take_all(self.socket))

    def _decoded(self, payloads: list[bytes]) -> list[M]:
        messages = (self._validator.decode(self._incoming, each, self._most) for each in payloads)
        return [each for each in messages if each is not None]

    def close(self) -> None:
        self.socket.context.destroy()
