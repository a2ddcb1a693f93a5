"""ZeroMQ sockets that never block their sender."""

from collections.abc import Iterator

import zmq

from flcgrid.errors import RunError
from flcgrid.links.addresses import listening

type Socket = zmq.Socket[bytes]

MAX_MESSAGE_BYTES = 16_000_000


def _socket(kind: zmq.SocketType, options: dict[str, int | bytes]) -> Socket:
    # A context each: looking up a dead peer's name stalls every socket of a context.
    socket = zmq.Context().socket(kind)
    for option, value in ({"linger": 0, "maxmsgsize": MAX_MESSAGE_BYTES} | options).items():
        setattr(socket, option, value)
    return socket


def bind(kind: zmq.SocketType, address: str, **options: int | bytes) -> Socket:
    socket = _socket(kind, options)
    try:
        socket.bind(f"tcp://{listening(address)}")
    except zmq.ZMQError as error:
        raise RunError(
            f"cannot listen on {listening(address)}: {zmq.strerror(error.errno)}."
        ) from None
    return socket


def connect(kind: zmq.SocketType, address: str, **options: int | bytes) -> Socket:
    socket = _socket(kind, {"connect_timeout": 1000} | options)
    socket.connect(f"tcp://{address}")
    return socket


def try_send(socket: Socket, *parts: bytes) -> bool:
    """False if the peer is absent or has stopped reading."""
    try:
        socket.send_multipart(parts, zmq.NOBLOCK)
    except zmq.ZMQError as error:
        if error.errno not in (zmq.EAGAIN, zmq.EHOSTUNREACH):
            raise
        return False
    return True


def drain(socket: Socket, timeout_s: float, most: int = 10_000) -> Iterator[list[bytes]]:
    """Wait for a message, then take all that are queued. ZeroMQ waits in whole milliseconds."""
    if timeout_s >= 1e-3 and not socket.poll(int(timeout_s * 1000)):
        return
    for _ in range(most):
        if not int(socket.getsockopt(zmq.EVENTS)) & zmq.POLLIN.value:
            return
        yield socket.recv_multipart()
