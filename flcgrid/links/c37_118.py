"""The frames of IEEE C37.118.2-2011, for one stream that holds every machine's PMU."""

import binascii
import math
import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

STREAM_ID = 1  # each PMU's own ID code follows it
TIME_BASE = 1_000_000
DATA, HEADER, CONFIGURATION_1, CONFIGURATION_2, COMMAND = range(5)
STOP, START, SEND_HEADER, SEND_CONFIGURATION_1, SEND_CONFIGURATION_2 = range(1, 6)
MOST_PMUS = 700  # whose configuration fits a frame
LONGEST_COMMAND = 1024  # bytes

_HEAD = struct.Struct(">BBHHII")  # SYNC, type and version, FRAMESIZE, IDCODE, SOC, FRACSEC
_VERSION = 2
_FLOATS_AND_POLAR = 0b1111
_CHANNELS = ("E", "P", "STORAGE_ENERGY")  # one phasor, then two analog values


class Measurement(NamedTuple):
    magnitude_pu: float
    angle_rad: float
    frequency_hz: float
    rocof_hz_s: float
    power_pu: float
    storage_energy_pu_s: float


def _checksum(content: bytes) -> bytes:
    return binascii.crc_hqx(content, 0xFFFF).to_bytes(2)


def frame(kind: int, body: bytes, second: int, after_s: float = 0.0) -> bytes:
    """Stamped `after_s` after a whole UTC `second`."""
    more, fraction = divmod(round(after_s * TIME_BASE), TIME_BASE)
    size = _HEAD.size + len(body) + 2
    content = (
        _HEAD.pack(0xAA, kind << 4 | _VERSION, size, STREAM_ID, second + more, fraction) + body
    )
    return content + _checksum(content)


def configuration(stations: list[str], nominal_hz: float, rate: int) -> bytes:
    def name(text: str) -> bytes:
        return text.encode("ascii", "replace")[:16].ljust(16)

    blocks = (
        name(station)
        + struct.pack(">5H", STREAM_ID + number, _FLOATS_AND_POLAR, 1, 2, 0)
        + b"".join(map(name, _CHANNELS))
        # Units, which floating-point values do not need, then FNOM and CFGCNT.
        + struct.pack(">3I2H", 1, 1, 1, nominal_hz == 50, 0)
        for number, station in enumerate(stations, 1)
    )
    return struct.pack(">IH", TIME_BASE, len(stations)) + b"".join(blocks) + struct.pack(">h", rate)


def data(measurements: Iterable[Measurement]) -> bytes:
    return b"".join(
        struct.pack(">H6f", 0, magnitude, math.remainder(angle, 2 * math.pi), *rest)
        for magnitude, angle, *rest in measurements
    )


def commands(received: bytearray) -> Iterator[int | None]:
    """Takes each whole frame from `received`. None stands for bytes that were no command to us."""
    while len(received) >= 4:
        size = int.from_bytes(received[2:4])
        if received[0] != 0xAA or not _HEAD.size + 4 <= size <= LONGEST_COMMAND:
            next_sync = received.find(0xAA, 1)
            del received[: next_sync if next_sync > 0 else len(received)]
            yield None
        elif len(received) < size:
            return
        else:
            whole = bytes(received[:size])
            del received[:size]
            _, kind, _, stream, _, _ = _HEAD.unpack_from(whole)
            ours = (kind >> 4, stream, whole[-2:]) == (COMMAND, STREAM_ID, _checksum(whole[:-2]))
            yield int.from_bytes(whole[_HEAD.size : _HEAD.size + 2]) if ours else None
