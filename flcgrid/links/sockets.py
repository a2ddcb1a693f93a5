"""ZeroMQ sockets that never block their sender."""

import zmq

from flcgrid.errors import RunError
from flcgrid.links.addresses import listening

type Socket = zmq.Socket[bytes]

MAX_MESSAGE_BYTES = 16_000_000
# Plain numbers and pyzmq's compiled calls, because these run in every frame.
_NO_WAIT, _MORE, _READABLE = int(zmq.NOBLOCK), int(zmq.SNDMORE), int(zmq.POLLIN)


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
            f"cannot listen on {listening(address)}: {zmq.strerror(error.errno or 0)}."
        ) from None
    return socket


def connect(kind: zmq.SocketType, address: str, **options: int | bytes) -> Socket:
    socket = _socket(kind, {"connect_timeout": 1000} | options)
    socket.connect(f"tcp://{address}")
    return socket


def try_send(socket: Socket, payload: bytes, peer: bytes | None = None) -> bool:
    """False if the peer is absent or has stopped reading. A ROUTER must name it."""
    try:
        if peer is not None:
            socket.send(peer, _NO_WAIT | _MORE)
        socket.send(payload, _NO_WAIT)
    except zmq.ZMQError as error:
        if error.errno not in (zmq.EAGAIN, zmq.EHOSTUNREACH):
            raise
        return False
    return True


def readable(socket: Socket, timeout_s: float) -> bool:
    """ZeroMQ waits in whole milliseconds, so this may give up nearly one early."""
    return bool(zmq.zmq_poll([(socket, _READABLE)], max(int(timeout_s * 1000), 0)))


def drain(socket: Socket, timeout_s: float) -> list[bytes]:
    """Wait for a message, then take all that are queued."""
    payloads: list[bytes] = []
    while len(payloads) < 10_000 and readable(socket, 0 if payloads else timeout_s):
        payloads.append(socket.recv())
    return payloads
