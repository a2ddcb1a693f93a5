"""Long-lived gRPC streams, and an agent's end of one, which reconnects by itself."""

import queue
import threading
import time
from functools import partial
from typing import Protocol

from google.protobuf.message import Message

from flcgrid.errors import RunError
from flcgrid.links.addresses import listening
from flcgrid.links.clock import Clock
from flcgrid.links.grpc_core import ClientCall
from flcgrid.links.traffic import Meter

ASK = "/flcgrid.Central/Ask"
JOIN = "/flcgrid.Federation/Join"
RETRY_S = 0.25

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


class ClientStream[In: Message]:
    def __init__(
        self, address: str, method: str, agent: str, incoming: type[In], clock: Clock, meter: Meter
    ) -> None:
        self._dial = partial(ClientCall, address, method, agent, _CLIENT_OPTIONS)
        self._incoming, self._clock, self._meter = incoming, clock, meter
        self._inbox: queue.SimpleQueue[tuple[bytes, float] | None] = queue.SimpleQueue()
        self._call = self._dial()
        threading.Thread(target=self._keep_connected, daemon=True).start()

    @property
    def connected(self) -> bool:
        return self._call.open

    def send(self, message: Message) -> None:
        """Never blocks. With nobody listening, the message is dropped."""
        payload = message.SerializeToString()
        if self._call.send(payload):
            self._meter.count(len(payload))

    def receive(self, until_s: float) -> tuple[In, float] | None:
        """The next message and its time of arrival. None at `until_s`, or if the stream breaks."""
        try:
            arrival = self._inbox.get(timeout=max(until_s - self._clock.now_s(), 0))
        except queue.Empty:
            return None
        if arrival is None:
            return None
        self._meter.count(len(arrival[0]))
        return self._incoming.FromString(arrival[0]), arrival[1]

    def _keep_connected(self) -> None:
        while True:
            for payload in self._call:
                self._inbox.put((payload, self._clock.now_s()))
            if self._inbox.empty():
                self._inbox.put(None)
            time.sleep(RETRY_S)
            # A new channel each time: an old one waits ever longer to look up a name that failed.
            self._call = self._dial()
