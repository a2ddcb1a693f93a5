"""The frames of IEEE C37.118.2-2011, for one stream that holds every machine's PMU."""

import binascii
import cmath
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

STREAM_ID = 1  # each PMU's own ID code follows it
TIME_BASE = 1_000_000
DATA, HEADER, CONFIGURATION_1, CONFIGURATION_2, COMMAND = range(5)
STOP, START, SEND_HEADER, SEND_CONFIGURATION_1, SEND_CONFIGURATION_2 = range(1, 6)
LONGEST_COMMAND = 1024  # bytes

_HEAD = struct.Struct(">BBHHII")  # SYNC, type and version, FRAMESIZE, IDCODE, SOC, FRACSEC
_VERSION = 1  # version 2 marks only the frame that the 2011 edition added, CFG-3
_LONGEST_BODY = 0xFFFF - _HEAD.size - 2
_NAME_BYTES = 16
_TIME_NOT_RELIABLE = 0xF << 24  # the time quality code, in the top byte of FRACSEC
_NOT_SYNCHRONISED = 1 << 13 | 0b111 << 6  # in STAT: sync lost, and a time error of unknown size
_FLOATS_AND_POLAR = 0b1111


class Channels(NamedTuple):
    """The names of what each PMU gives. Phasors come in this order, voltages first."""

    voltages: tuple[str, ...]
    currents: tuple[str, ...]
    analogs: tuple[str, ...]


class Measurement(NamedTuple):
    phasors_pu: tuple[complex, ...]
    frequency_hz: float
    rocof_hz_s: float
    analogs: tuple[float, ...]


class Stamp(NamedTuple):
    unix_us: int
    locked: bool  # to UTC


class Command(NamedTuple):
    stream_id: int
    code: int


def _checksum(content: bytes) -> bytes:
    return binascii.crc_hqx(content, 0xFFFF).to_bytes(2)


def frame(kind: int, body: bytes, stamp: Stamp) -> bytes:
    """`body` between the head and the checksum that every kind of frame has."""
    second, fraction = divmod(stamp.unix_us, TIME_BASE)
    fraction |= 0 if stamp.locked else _TIME_NOT_RELIABLE
    size = _HEAD.size + len(body) + 2
    content = _HEAD.pack(0xAA, kind << 4 | _VERSION, size, STREAM_ID, second, fraction) + body
    return content + _checksum(content)


def station_names(names: list[str]) -> list[str]:
    """Distinct, and of at most 16 ASCII characters. Those that would collide end in ~IDCODE."""
    cut = [x.encode("ascii", "replace").decode()[:_NAME_BYTES].rstrip() for x in names]
    counts = Counter(cut)

    def distinct(name: str, suffix: str) -> str:
        clear = counts[name] == 1 and "~" not in name
        return name if clear else name[: _NAME_BYTES - len(suffix)] + suffix

    return [distinct(name, f"~{code}") for code, name in enumerate(cut, STREAM_ID + 1)]


def header(title: str, names: list[str]) -> bytes:
    """The header frame's body: a title, then a line with each PMU's ID code and whole name."""
    lines = [title, *(f"{code} {name}" for code, name in enumerate(names, STREAM_ID + 1))]
    return "\n".join(lines).encode("ascii", "replace")[:_LONGEST_BODY]


def configuration(names: list[str], channels: Channels, nominal_hz: float, rate: int) -> bytes:
    """The body of CFG-1 and of CFG-2, for `rate` frames a second."""

    def padded(text: str) -> bytes:
        return text.encode("ascii").ljust(_NAME_BYTES)

    voltages, currents, analogs = map(len, channels)
    # A unit's first byte tells a current from a voltage. Floating-point values need no scale.
    units = [1] * voltages + [1 << 24 | 1] * currents + [1] * analogs
    blocks = (
        padded(station)
        + struct.pack(">5H", code, _FLOATS_AND_POLAR, voltages + currents, analogs, 0)
        + b"".join(padded(name) for kind in channels for name in kind)
        + struct.pack(f">{len(units)}I2H", *units, nominal_hz == 50, 0)  # then FNOM and CFGCNT
        for code, station in enumerate(station_names(names), STREAM_ID + 1)
    )
    return struct.pack(">IH", TIME_BASE, len(names)) + b"".join(blocks) + struct.pack(">h", rate)


def data(measurements: Iterable[Measurement], locked: bool) -> bytes:
    """A data frame's body. A value too large for 32 bits, as a spoofed one may be, is infinite."""
    status = 0 if locked else _NOT_SYNCHRONISED
    values = np.array(
        [
            (*(part for x in phasors for part in cmath.polar(x)), hertz, rocof, *analogs)
            for phasors, hertz, rocof, analogs in measurements
        ]
    )
    with np.errstate(all="ignore"):
        return b"".join(status.to_bytes(2) + row.tobytes() for row in values.astype(">f4"))


def commands(received: bytearray) -> Iterator[Command | None]:
    """Takes each whole frame from `received`. None stands for bytes that were no command."""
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
            valid = (kind >> 4, whole[-2:]) == (COMMAND, _checksum(whole[:-2]))
            code = int.from_bytes(whole[_HEAD.size : _HEAD.size + 2])
            yield Command(stream, code) if valid else None
