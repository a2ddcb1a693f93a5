"""An agent's training samples, in a file of bounded size that outlives the agent."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.lib.format import open_memmap
from numpy.typing import NDArray

from flcgrid.learning.labels import Sample

SAMPLES_FILE = "samples.npy"  # in an agent's state folder

# Disturbances are rare, so they have a ring of their own, which calm cannot overwrite.
DISTURBED_ROWS = 16384
CALM_ROWS = 256


class Replay:
    """Each row is a serial number (0 while the row is empty), the inputs, and the target."""

    def __init__(self, path: Path, inputs: int) -> None:
        if not path.exists():
            draft = path.with_suffix(".draft")
            open_memmap(draft, "w+", np.float64, (DISTURBED_ROWS + CALM_ROWS, inputs + 2))
            draft.replace(path)
        rows = np.asarray(open_memmap(path, "r+"))
        self._rings = {True: rows[:DISTURBED_ROWS], False: rows[DISTURBED_ROWS:]}
        self._added = {key: int(ring[:, 0].max()) for key, ring in self._rings.items()}

    def add(self, sample: Sample) -> None:
        ring, added = self._rings[sample.disturbed], self._added[sample.disturbed]
        ring[added % len(ring)] = np.array((added + 1, *sample.inputs, sample.target))
        self._added[sample.disturbed] += 1


def write_samples(path: Path, samples: Iterable[Sample]) -> None:
    """A file of any size, for training offline."""
    np.save(path, [(1.0, *sample.inputs, sample.target) for sample in samples])


def read_samples(path: Path) -> NDArray[np.float32]:
    """A row for each sample: its inputs, then its target."""
    rows = open_memmap(path, "r")
    return np.asarray(rows[rows[:, 0] > 0, 1:], dtype=np.float32)
