"""Flower's `Grid` over the long-lived streams of protos/learning.proto."""

import queue
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import grpc
from flwr.app import Message

from flcgrid.learning.flower_adapter import RoundTripGrid, pack, unpack
from flcgrid.links.traffic import Meter
from flcgrid.wire.learning_pb2 import Envelope
from flcgrid.wire.learning_pb2_grpc import FederationServicer


@dataclass
class _Node:
    instructions: queue.SimpleQueue[Envelope | None] = field(default_factory=queue.SimpleQueue)
    busy: bool = False  # it owes a reply, and is left out of rounds until that comes
    gone: bool = False
    reply: Envelope | None = None


class StreamGrid(RoundTripGrid, FederationServicer):
    """Agent n is node n."""

    def __init__(self, agents: list[str], meter: Meter) -> None:
        self._agents, self._meter = agents, meter
        self._nodes: dict[int, _Node] = {}
        self._round: dict[int, _Node] = {}
        self._changed = threading.Condition()

    def Join(
        self, request_iterator: Iterator[Envelope], context: grpc.ServicerContext
    ) -> Iterator[Envelope]:
        name, node = dict(context.invocation_metadata()).get("agent"), _Node()
        if not isinstance(name, str) or name not in self._agents:
            context.abort(grpc.StatusCode.PERMISSION_DENIED, "not an agent of this grid")
        context.send_initial_metadata(())
        if not context.add_callback(lambda: self._drop(node)):
            return
        with self._changed:
            number = self._agents.index(name) + 1
            if number in self._nodes:
                self._drop(self._nodes[number])
            self._nodes[number] = node
        while (instruction := node.instructions.get()) is not None:
            self._meter.count(instruction.ByteSize())
            yield instruction
            reply = next(request_iterator, None)
            if reply is None:
                return
            self._meter.count(reply.ByteSize())
            with self._changed:
                node.reply, node.busy = reply, False
                self._changed.notify_all()

    def get_node_ids(self) -> list[int]:
        """The same until the next round trip: a strategy asks twice, and waits for any who left."""
        with self._changed:
            self._round = self._round or {
                number: node for number, node in self._nodes.items() if not (node.busy or node.gone)
            }
            return sorted(self._round)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        asked = []
        with self._changed:
            for message in messages:
                node = self._round[message.metadata.dst_node_id]
                node.reply, node.busy = None, True
                node.instructions.put(pack(message))
                asked.append(node)
            self._round = {}
            self._changed.wait_for(
                lambda: all(node.gone or not node.busy for node in asked), timeout
            )
            return [unpack(node.reply) for node in asked if node.reply is not None]

    def _drop(self, node: _Node) -> None:
        with self._changed:
            node.gone = True
            node.instructions.put(None)
            self._changed.notify_all()
