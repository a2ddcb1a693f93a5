"""An agent's training samples, in a file of bounded size that outlives the agent."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from flcgrid.arrays import FloatArray
from flcgrid.learning.labels import Sample

SAMPLES_FILE = "samples.npy"  # in an agent's state folder

# Disturbances are rare, so they have a ring of their own, which calm cannot overwrite.
DISTURBED_ROWS = 16384
CALM_ROWS = 1024
KEEP_ASIDE_EVERY = 5


class Replay:
    """Each row is a serial number, the inputs and the target.

    Disturbed rows count up from 1, calm ones down from −1, and empty ones are 0.
    """

    def __init__(self, path: Path, inputs: int) -> None:
        if not path.exists():
            draft = path.with_suffix(".draft")
            open_memmap(draft, "w+", np.float64, (DISTURBED_ROWS + CALM_ROWS, inputs + 2))
            draft.replace(path)
        rows = np.asarray(open_memmap(path, "r+"))
        self._rings = {True: rows[:DISTURBED_ROWS], False: rows[DISTURBED_ROWS:]}
        self._added = {key: int(abs(ring[:, 0]).max()) for key, ring in self._rings.items()}

    def add(self, sample: Sample) -> None:
        ring, added = self._rings[sample.disturbed], self._added[sample.disturbed]
        serial = added + 1 if sample.disturbed else -added - 1
        ring[added % len(ring)] = np.array((serial, *sample.inputs, sample.target))
        self._added[sample.disturbed] += 1


def write_samples(path: Path, rows: FloatArray) -> None:
    """A file of any size, for training offline. Every row counts as disturbed."""
    np.save(path, np.column_stack([1 + np.arange(len(rows)), rows]).astype(np.float32))


@dataclass(frozen=True)
class Samples:
    """Each row is a sample's inputs, then its target."""

    training: NDArray[np.float32]
    kept_aside: NDArray[np.float32]  # from disturbances, and never trained on
    disturbed: int  # how many disturbed samples there have ever been


NO_SAMPLES = Samples(np.empty((0, 0), np.float32), np.empty((0, 0), np.float32), 0)


def read_samples(path: Path) -> Samples:
    rows = np.asarray(open_memmap(path, "r"))
    serial = rows[:, 0].astype(np.int64)
    aside = (serial > 0) & (serial % KEEP_ASIDE_EVERY == 0)
    training, kept_aside = (
        rows.compress(chosen, axis=0)[:, 1:].astype(np.float32)
        for chosen in ((serial != 0) & ~aside, aside)
    )
    return Samples(training, kept_aside, int(serial.max(initial=0)))
