"""Packs rows for their way to the monitor, and rounds those of an endless run."""

import zlib
from functools import cache

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.results.record.rows import Rows
from flcgrid.scenario.schema import Scenario

MOST_BYTES = 16_000_000  # unpacked
# By how a column's name ends. They are powers of two, which leave a double's last bytes zero.
STEPS = {
    "omega_pu": 2.0**-22,
    "voltage_pu": 2.0**-13,
    "_pu": 2.0**-11,
    "_rad": 2.0**-13,
    "charge": 2.0**-16,
    "_pm": 2.0**-10,
    "_inputs": 2.0**-10,
    "_ms": 2.0**-4,
}


def is_rounded(scenario: Scenario) -> bool:
    return scenario.endless and not scenario.lockstep


@cache
def _steps(kind: np.dtype[np.void]) -> FloatArray:
    """For each double of a row. NaN for one that stays exact."""
    steps = np.zeros(1, kind)
    for name in kind.names or ():
        steps[name] = next((step for end, step in STEPS.items() if name.endswith(end)), np.nan)
    return steps.view(float)


def pack(content: bytes, kind: np.dtype[np.void], rounded: bool) -> bytes:
    """The same byte of every row comes together, so that zlib finds what they have in common."""
    if not content:
        return b""
    rows = np.frombuffer(content, kind).copy()
    with np.errstate(over="ignore"):
        if "model_inputs" in (kind.names or ()):
            rows["model_inputs"] = rows["model_inputs"].astype(np.float32)  # as the table has them
        if rounded:
            values, steps = rows.view(float).reshape(len(rows), -1), _steps(kind)
            np.copyto(values, np.round(values / steps) * steps + 0.0, where=~np.isnan(steps))
    return zlib.compress(rows.view(np.uint8).reshape(len(rows), -1).T.tobytes(), 1)


def unpack(packed: bytes, kind: np.dtype[np.void]) -> Rows | None:
    """None unless it holds whole rows, and not too many."""
    stream = zlib.decompressobj()
    try:
        content = stream.decompress(packed, MOST_BYTES)
    except zlib.error:
        return None
    if not (stream.eof and content) or len(content) % kind.itemsize:
        return None
    return np.frombuffer(
        np.frombuffer(content, np.uint8).reshape(kind.itemsize, -1).T.tobytes(), kind
    )
