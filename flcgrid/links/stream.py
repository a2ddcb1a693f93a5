"""Long-lived gRPC streams, and an agent's end of one, which reconnects by itself."""

import queue
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Protocol

import grpc
from google.protobuf.message import Message

from flcgrid import roster
from flcgrid.errors import RunError
from flcgrid.links.addresses import listening
from flcgrid.links.gate import FRAME_BYTES, Gate
from flcgrid.links.grpc_core import ClientCall, Options

ASK = "/flcgrid.Central/Ask"
JOIN = "/flcgrid.Federation/Join"
MODEL_BYTES = 2_000_000  # the most in a message of Flower's
RETRY_S = 0.25

_SERVED_BY = {ASK: roster.CENTRAL, JOIN: roster.FL_SERVER}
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
    ("grpc.min_reconnect_backoff_ms", 2000),  # which is the connect timeout
]
# Give up on a frozen or vanished peer after a few seconds.
_KEEP_ALIVE = [
    ("grpc.keepalive_time_ms", 2000),
    ("grpc.keepalive_timeout_ms", 3000),
    ("grpc.http2.ping_timeout_ms", 3000),
    ("grpc.http2.max_pings_without_data", 0),
]


class _Server(Protocol):
    def add_insecure_port(self, address: str) -> int: ...

    def add_secure_port(self, address: str, credentials: grpc.ServerCredentials, /) -> int: ...


def listen(server: _Server, address: str, gate: Gate) -> None:
    try:
        if keys := gate.keys:
            own = [(keys.private_key.encode(), keys.certificate.encode())]
            credentials = grpc.ssl_server_credentials(own, keys.authority.encode(), True)
            server.add_secure_port(listening(address), credentials)
        else:
            server.add_insecure_port(listening(address))
    except RuntimeError:
        raise RunError(f"cannot listen on {listening(address)}: the port is in use.") from None


class ClientStream[In: Message]:
    def __init__(
        self, address: str, method: str, gate: Gate, incoming: type[In], patient: bool = False
    ) -> None:
        """A `patient` stream waits for a frozen server for as long as it takes."""
        credentials = None
        if keys := gate.keys:
            pems = keys.authority, keys.private_key, keys.certificate
            credentials = grpc.ssl_channel_credentials(*(each.encode() for each in pems))
        # The certificate names the service, whatever its host is called.
        named = "grpc.ssl_target_name_override", _SERVED_BY[method]
        options: Options = [*_CLIENT_OPTIONS, *([] if patient else _KEEP_ALIVE), named]
        self._dial = partial(ClientCall, address, method, gate.name, options, credentials)
        most = MODEL_BYTES if method == JOIN else FRAME_BYTES
        self._decode = partial(gate.decode, incoming, most=most)
        self._inbox: queue.SimpleQueue[tuple[In, float] | None] = queue.SimpleQueue()
        self.on_arrival: Callable[[In], None] = self.deliver  # in the stream's own thread
        self._call = self._dial()
        threading.Thread(target=self._keep_connected, daemon=True).start()

    @property
    def connected(self) -> bool:
        return self._call.open

    def send(self, message: Message) -> bool:
        """Never blocks. With nobody listening, the message is dropped."""
        return self._call.send(message.SerializeToString())

    def deliver(self, message: In) -> None:
        self._inbox.put((message, time.monotonic()))

    def receive(self, until_s: float) -> tuple[In, float] | None:
        """The next message and its time of arrival. None at `until_s`, or if the stream breaks."""
        try:
            return self._inbox.get(timeout=max(until_s - time.monotonic(), 0))
        except queue.Empty:
            return None

    def _keep_connected(self) -> None:
        while True:
            for payload in self._call:
                if (message := self._decode(payload)) is not None:
                    self.on_arrival(message)
            if self._inbox.empty():
                self._inbox.put(None)
            time.sleep(RETRY_S)
            # A new channel each time: an old one waits ever longer to look up a name that failed.
            self._call = self._dial()
