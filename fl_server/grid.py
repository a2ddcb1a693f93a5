"""Flower's `Grid` over the long-lived streams of protos/learning.proto."""

import queue
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import grpc
from flwr.app import Message

from flcgrid import roster
from flcgrid.errors import RunError
from flcgrid.learning.flower_adapter import RoundTripGrid, pack, unpack
from flcgrid.live.links.stream import JOIN, MODEL_BYTES
from flcgrid.live.service.context import Service
from flcgrid.sim.rounds import FalseUpdates
from flcgrid.wire.learning_pb2 import Envelope


@dataclass
class _Node:
    instructions: queue.SimpleQueue[bytes | None] = field(default_factory=queue.SimpleQueue)
    busy: bool = False  # it owes a reply, and is left out of rounds until that comes
    gone: bool = False
    reply: bytes | None = None


class StreamGrid(RoundTripGrid):
    """Agent n is node n. Impairments of the learning links are applied here, both ways."""

    def __init__(self, service: Service) -> None:
        self._service, self._agents = service, service.scenario.agent_names
        self._lockstep = service.scenario.lockstep
        self._nodes: dict[int, _Node] = {}
        self._round: dict[int, _Node] = {}
        self._attempts, self._t_s = 0, 0.0
        self._changed = threading.Condition()
        self._false_updates = FalseUpdates(service)

    def serve_on(self, server: grpc.Server) -> None:
        """As bytes, so that a message that does not parse is counted and the stream lives."""
        _, service, method = JOIN.split("/")
        handlers: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            method: grpc.stream_stream_rpc_method_handler(self._join)
        }
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, handlers)])

    def _join(self, replies: Iterator[bytes], context: grpc.ServicerContext) -> Iterator[bytes]:
        name = dict(context.invocation_metadata()).get("agent")
        node, validator = _Node(), self._service.validator
        certified = not validator.keys or str(name).encode() in (context.peer_identities() or ())
        if not isinstance(name, str) or name not in self._agents or not certified:
            validator.drop("unauthorised")
            context.abort(grpc.StatusCode.PERMISSION_DENIED, "not that agent of this grid")
        context.send_initial_metadata(())
        if not context.add_callback(lambda: self._drop(node)):
            return
        with self._changed:
            number = roster.number_of(name)
            if number in self._nodes:
                self._drop(self._nodes[number])
            self._nodes[number] = node
            self._changed.notify_all()
        down = self._service.shaper(roster.FL_SERVER, name, "learning")
        up = self._service.shaper(name, roster.FL_SERVER, "learning")
        meter = self._service.meters["learning"]
        timeout_s = self._service.scenario.learning.round_timeout_s
        while (instruction := node.instructions.get()) is not None:
            attempt, t_s, reply = self._attempts, self._t_s, None
            began_s = self._now_s(t_s)
            at_s = down.arrival_s(attempt, t_s, began_s, len(instruction))
            if self._wait(at_s, began_s + timeout_s):
                meter.count(len(instruction))
                yield instruction
                if (reply := next(replies, None)) is None:
                    return
                meter.count(len(reply))
                at_s = up.arrival_s(attempt, t_s, sent_s := self._now_s(at_s), len(reply))
                reply = reply if at_s == sent_s or self._wait(at_s, began_s + timeout_s) else None
            with self._changed:
                node.reply, node.busy = reply, False
                self._changed.notify_all()

    def _now_s(self, simulated_s: float) -> float:
        return simulated_s if self._lockstep else time.monotonic()

    def _wait(self, arrives_s: float, give_up_s: float) -> bool:
        """True if a message arrives within its round."""
        if not self._lockstep:
            time.sleep(max(min(arrives_s, give_up_s) - time.monotonic(), 0))
        return arrives_s <= give_up_s

    def expect(self, numbers: Iterable[int], patience_s: float) -> bool:
        """Make the next round one of exactly these agents, if all are there by `patience_s`."""
        with self._changed:
            wanted = set(numbers)
            if not self._changed.wait_for(lambda: wanted <= self._free().keys(), patience_s):
                return False
            self._round = {number: self._nodes[number] for number in wanted}
            return True

    def end_round(self) -> None:
        """For one that asked nobody, so that the next finds who is there by then."""
        with self._changed:
            self._round = {}

    def _free(self) -> dict[int, _Node]:
        return {
            number: node for number, node in self._nodes.items() if not (node.busy or node.gone)
        }

    def get_node_ids(self) -> list[int]:
        """The same until the next round trip: a strategy asks twice, and waits for any who left."""
        with self._changed:
            self._round = self._round or self._free()
            return sorted(self._round)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        asked, messages = {}, list(messages)
        with self._changed:
            self._attempts, self._t_s = self._attempts + 1, self._service.time.now_s()
            for message in messages:
                number = message.metadata.dst_node_id
                node = asked[number] = self._round[number]
                node.reply, node.busy = None, True
                node.instructions.put(pack(message).SerializeToString())
            self._round = {}
            self._changed.wait_for(
                lambda: all(node.gone or not node.busy for node in asked.values()),
                None if self._lockstep else timeout,
            )
            lost = [number for number, node in asked.items() if node.gone and node.busy]
            replies = {
                number: node.reply for number, node in asked.items() if node.reply is not None
            }
        if lost and self._lockstep and not self._service.stopping.wait(1):
            raise RunError(
                f"agent-{lost[0]} left in the middle of a round, which is not repeatable."
            )
        votes = [vote for each in sorted(replies.items()) if (vote := self._opened(*each))]
        self._false_updates.apply(messages, votes, self._t_s)
        return votes

    def _opened(self, number: int, reply: bytes) -> Message | None:
        validator = self._service.validator
        if (envelope := validator.decode(Envelope, reply, MODEL_BYTES)) is None:
            return None
        try:
            message = unpack(envelope)
        except Exception:  # the bytes are an attacker's, and Flower raises many things
            validator.drop("malformed")
            return None
        if message.metadata.src_node_id != number:
            validator.drop("unauthorised")
            return None
        return message

    def _drop(self, node: _Node) -> None:
        with self._changed:
            node.gone = True
            node.instructions.put(None)
            self._changed.notify_all()
