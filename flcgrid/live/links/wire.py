"""Bytes on the wire, from the kernel's counters for each of this process's TCP connections."""

import os
import socket
import struct
from collections import Counter
from contextlib import suppress

# From Linux's `struct tcp_info`: bytes received, segments out and in, and bytes sent.
_TCP_INFO = struct.Struct("128xQII56xQ")
HEADER_BYTES = 52  # IPv4, and TCP with timestamps
SEARCH_EVERY = 5  # readings


class WireCounter:
    """IP bytes, with acknowledgements and retransmissions, but without Ethernet's framing."""

    def __init__(self, links: dict[str, tuple[str, str]]) -> None:
        """For the address of each server, the links that bytes in and out count towards."""
        self._links = {int(address.rpartition(":")[2]): pair for address, pair in links.items()}
        self._files: list[int] = []
        self._last: dict[object, tuple[int, int]] = {}
        self._readings = 0
        self.bytes: Counter[str] = Counter()

    def read(self, thoroughly: bool = False) -> None:
        """Add what has passed since the last reading."""
        if self._links and (thoroughly or not self._readings % SEARCH_EVERY):
            self._files = [int(name) for name in os.listdir("/proc/self/fd")]  # noqa: PTH208
        self._readings += 1
        found = {file: reading for file in self._files if (reading := self._connection(file))}
        for ends, port, counts in found.values():
            before = self._last.get(ends, (0, 0))
            for link, now, then in zip(self._links[port], counts, before, strict=True):
                self.bytes[link] += now - then
        self._files, self._last = list(found), {x[0]: x[2] for x in found.values()}

    def _connection(self, file: int) -> tuple[object, int, tuple[int, int]] | None:
        with suppress(OSError, struct.error):  # no TCP socket, or closed meanwhile
            borrowed = socket.socket(fileno=file)
            try:
                info = borrowed.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
                ends = borrowed.getsockname(), borrowed.getpeername()
            finally:
                borrowed.detach()
            received, out, in_, sent = _TCP_INFO.unpack(info)
            for port in {end[1] for end in ends} & self._links.keys():
                return ends, port, (received + HEADER_BYTES * in_, sent + HEADER_BYTES * out)
        return None
