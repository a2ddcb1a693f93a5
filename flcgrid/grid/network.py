"""The network in one switching state: its admittance matrix and its islands."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from flcgrid.arrays import IntArray
from flcgrid.grid.case import Case


@dataclass(frozen=True)
class Topology:
    """What the breakers and the fault recorders know."""

    faults: tuple[tuple[int, float], ...] = ()  # position in `Case.buses`, reactance in pu
    open_branches: frozenset[int] = frozenset()
    loads: tuple[tuple[int, float], ...] = ()  # switched in: position, and power at rest in pu


def _closed(case: Case, open_branches: frozenset[int]) -> IntArray:
    return np.delete(np.arange(case.branches.start.size), list(open_branches))


def admittance(
    case: Case, open_branches: frozenset[int] = frozenset()
) -> "sparse.csr_array[np.complex128]":
    """The bus admittance matrix of the branches alone."""
    branches, closed = case.branches, _closed(case, open_branches)
    start, end, tap = branches.start[closed], branches.end[closed], branches.tap[closed]
    series = 1 / branches.impedance_pu[closed]
    own = series + 0.5j * branches.charging_pu[closed]
    entries = np.r_[own / abs(tap) ** 2, own, -series / tap.conj(), -series / tap]
    rows, columns = np.r_[start, end, start, end], np.r_[start, end, end, start]
    return sparse.csr_array((entries, (rows, columns)), shape=(case.buses.size, case.buses.size))


def islands(case: Case, open_branches: frozenset[int]) -> IntArray:
    """For each bus, the number of the connected piece that it belongs to."""
    closed = _closed(case, open_branches)
    ends = case.branches.start[closed], case.branches.end[closed]
    graph = sparse.csr_array((np.ones(closed.size), ends), shape=(case.buses.size, case.buses.size))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def splits(case: Case, open_branches: frozenset[int]) -> bool:
    return bool(islands(case, open_branches).any())


def fault_places(case: Case, avoid: Iterable[str] = ()) -> list[tuple[int, str]]:
    """The bus and the trip for both ends of each branch whose loss leaves the grid in one piece."""
    avoided = set(map(case.branch_index, avoid))
    return [
        (bus, case.branch_name(branch))
        for branch in range(case.branches.start.size)
        if branch not in avoided and not splits(case, frozenset({branch}))
        for bus in case.branch_ends(branch)
    ]
