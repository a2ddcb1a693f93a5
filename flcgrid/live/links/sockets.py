"""ZeroMQ sockets that never block their sender, and that speak CURVE unless security is off."""

from collections.abc import Iterable
from typing import Any

import zmq

from flcgrid.errors import RunError
from flcgrid.live.links.addresses import listening
from flcgrid.live.links.validator import MessageValidator

type Socket = zmq.Socket[bytes]
type Context = zmq.Context[Socket]

MAX_MESSAGE_BYTES = 16_000_000  # a larger one costs its sender the connection
# A host that vanishes closes nothing. TCP's own checks find that out, and unlike ZeroMQ's
# heartbeats they leave a frozen peer connected, since its kernel still answers.
VANISHED_S = 3
_KEEP_ALIVE = {"tcp_keepalive": 1, "tcp_keepalive_idle": 1, "tcp_keepalive_intvl": 1}
# Plain numbers and pyzmq's compiled calls, because these run in every frame.
_NO_WAIT, _MORE, _READABLE = int(zmq.NOBLOCK), int(zmq.SNDMORE), int(zmq.POLLIN)
_EVENTS, _send = int(zmq.EVENTS), zmq.backend.Socket.send


def _socket(
    kind: zmq.SocketType,
    validator: MessageValidator,
    options: dict[str, int | bytes],
    context: Context,
) -> Socket:
    socket = context.socket(kind)
    if keys := validator.keys:
        socket.curve_secretkey = keys.curve_secret.encode()
        socket.curve_publickey = keys.curve_public[validator.name].encode()
    for option, value in ({"linger": 0, "maxmsgsize": MAX_MESSAGE_BYTES} | options).items():
        setattr(socket, option, value)
    return socket


def bind(
    kind: zmq.SocketType, address: str, validator: MessageValidator, **options: int | bytes
) -> Socket:
    socket = _socket(kind, validator, options, zmq.Context())
    if validator.keys:
        from flcgrid.live.links.authenticator import (
            CurveAuthenticator,  # loads asyncio, which clients can do without
        )

        CurveAuthenticator(socket.context, validator, validator.keys).start()
        socket.curve_server = True
    try:
        socket.bind(f"tcp://{listening(address)}")
    except zmq.ZMQError as error:
        raise RunError(
            f"cannot listen on {listening(address)}: {zmq.strerror(error.errno or 0)}."
        ) from None
    return socket


def connect(
    kind: zmq.SocketType,
    address: str,
    validator: MessageValidator,
    server: str,
    context: Context | None = None,
    **options: int | bytes,
) -> Socket:
    """Share a `context` only to reach one server: looking up a dead peer's name stalls it."""
    patience = {"connect_timeout": 1000, "tcp_maxrt": 1000 * VANISHED_S}
    socket = _socket(kind, validator, _KEEP_ALIVE | patience | options, context or zmq.Context())
    if validator.keys:
        socket.curve_serverkey = validator.keys.curve_public[server].encode()
    socket.connect(f"tcp://{address}")
    return socket


def try_send(socket: Socket, payload: bytes, peer: bytes | None = None) -> bool:
    """False if the peer is absent or has stopped reading. A ROUTER must name it."""
    try:
        if peer is not None:
            _send(socket, peer, _NO_WAIT | _MORE)
        _send(socket, payload, _NO_WAIT)
    except zmq.ZMQError as error:
        if error.errno not in (zmq.EAGAIN, zmq.EHOSTUNREACH):
            raise
        return False
    return True


def has_message(socket: Socket) -> bool:
    return bool(int(socket.get(_EVENTS)) & _READABLE)


def readable(socket: Socket, timeout_s: float) -> bool:
    """ZeroMQ waits in whole milliseconds, so this may give up nearly one early."""
    return bool(with_messages([socket], timeout_s))


def with_messages(some: Iterable[Socket], timeout_s: float) -> list[Socket]:
    """Those that are `readable`, as soon as any is."""
    ready: list[tuple[Any, int]] = zmq.zmq_poll(
        [(x, _READABLE) for x in some], max(int(timeout_s * 1000), 0)
    )
    return [socket for socket, _ in ready]


def drain(socket: Socket, timeout_s: float) -> list[bytes]:
    """Wait for a message, then take all that are queued."""
    arrived = readable(socket, timeout_s) if timeout_s > 0 else has_message(socket)
    return take_all(socket) if arrived else []


def take_all(socket: Socket) -> list[bytes]:
    """From a socket that is known to have a message."""
    payloads = [socket.recv()]
    while len(payloads) < 10_000 and has_message(socket):
        payloads.append(socket.recv())
    return payloads


def sender(part: zmq.Frame, validator: MessageValidator, claimed: str) -> str:
    """Whose key a message came under. With security off, whoever it claims to be from."""
    return str(part.get("User-Id")) if validator.keys else claimed
