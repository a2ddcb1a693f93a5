"""Long-lived gRPC streams, and an agent's end of one, which reconnects by itself."""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, Protocol

import grpc
from google.protobuf.message import Message

from flcgrid.errors import RunError
from flcgrid.links.addresses import listening
from flcgrid.links.clock import Clock
from flcgrid.links.traffic import Meter

RETRY_S = 0.25
BACKLOG = 8  # messages waiting for a peer that has stopped reading; more are dropped

SERVER_OPTIONS = [
    ("grpc.so_reuseport", 0),  # or two runs would silently share a port
    ("grpc.http2.max_ping_strikes", 0),
    ("grpc.http2.bdp_probe", 0),
]
_CLIENT_OPTIONS = [
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.http2.bdp_probe", 0),
    # Give up on a frozen or vanished peer after a few seconds. "Backoff" is the connect timeout.
    ("grpc.min_reconnect_backoff_ms", 2000),
    ("grpc.keepalive_time_ms", 2000),
    ("grpc.keepalive_timeout_ms", 3000),
    ("grpc.http2.ping_timeout_ms", 3000),
    ("grpc.http2.max_pings_without_data", 0),
]


class _Server(Protocol):
    def add_insecure_port(self, address: str) -> int: ...


def listen(server: _Server, address: str) -> None:
    try:
        server.add_insecure_port(listening(address))
    except RuntimeError:
        raise RunError(f"cannot listen on {listening(address)}: the port is in use.") from None


def caller(metadata: Iterable[Any] | None) -> str:
    """The name that a stream's agent gave."""
    return next((str(value) for key, value in metadata or () if key == "agent"), "")


class ClientStream[Out: Message, In: Message]:
    """`method` picks the call from a channel. Its server must send metadata on accepting it."""

    def __init__(
        self,
        address: str,
        agent: str,
        method: Callable[[grpc.Channel], "grpc.StreamStreamMultiCallable[Out, In]"],
        clock: Clock,
        meter: Meter,
    ) -> None:
        self._address, self._agent, self._method = address, agent, method
        self._clock, self._meter = clock, meter
        self._outbox: queue.SimpleQueue[Out | None] | None = None
        self._inbox: queue.SimpleQueue[tuple[In, float] | None] = queue.SimpleQueue()
        threading.Thread(target=self._keep_connected, daemon=True).start()

    @property
    def connected(self) -> bool:
        return self._outbox is not None

    def send(self, message: Out) -> None:
        """Never blocks. With nobody listening, the message is dropped."""
        outbox = self._outbox
        if outbox is not None and outbox.qsize() < BACKLOG:
            outbox.put(message)
            self._meter.count(message.ByteSize())

    def receive(self, until_s: float) -> tuple[In, float] | None:
        """The next message and its time of arrival. None at `until_s`, or if the stream breaks."""
        try:
            return self._inbox.get(timeout=max(until_s - self._clock.now_s(), 0))
        except queue.Empty:
            return None

    def _keep_connected(self) -> None:
        while True:
            # A new channel each time: an old one waits ever longer to look up a name that failed.
            with grpc.insecure_channel(self._address, _CLIENT_OPTIONS) as channel:
                self._converse(channel)
            time.sleep(RETRY_S)

    def _converse(self, channel: grpc.Channel) -> None:
        outbox: queue.SimpleQueue[Out | None] = queue.SimpleQueue()
        outgoing: Iterator[Any] = iter(outbox.get, None)
        with suppress(grpc.RpcError):
            call = self._method(channel)(outgoing, metadata=(("agent", self._agent),))
            call.initial_metadata()
            if call.is_active():
                self._outbox = outbox
            for message in call:
                self._inbox.put((message, self._clock.now_s()))
                self._meter.count(message.ByteSize())
        outbox.put(None)
        if self.connected:
            self._outbox = None
            self._inbox.put(None)
