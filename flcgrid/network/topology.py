"""The network in one switching state: its admittance matrix and its islands."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy

from flcgrid.arrays import IntArray
from flcgrid.network.case import Case


@dataclass(frozen=True)
class Topology:
    """What the breakers and the fault recorders know."""

    faults: tuple[tuple[int, float], ...] = ()  # position in `Case.buses`, reactance in pu
    open_branches: frozenset[int] = frozenset()
    loads: tuple[tuple[int, float], ...] = ()  # switched in: position, and power at rest in pu
    tripped: frozenset[int] = frozenset()  # machines
    shed: tuple[tuple[int, float], ...] = ()  # position, and the share of its load that is off


def _closed(case: Case, open_branches: frozenset[int]) -> IntArray:
    return np.delete(np.arange(case.branches.start.size), list(open_branches))


def admittance(
    case: Case, open_branches: frozenset[int] = frozenset()
) -> "scipy.sparse.csr_array[np.complex128]":
    """The bus admittance matrix without loads and machines."""
    branches, closed = case.branches, _closed(case, open_branches)
    start, end, tap = branches.start[closed], branches.end[closed], branches.tap[closed]
    series = 1 / branches.impedance_pu[closed]
    near, far = (series + each[closed] for each in (branches.start_shunt_pu, branches.end_shunt_pu))
    entries = np.r_[near / abs(tap) ** 2, far, -series / tap.conj(), -series / tap, case.shunt_pu]
    buses = np.arange(case.buses.size)
    rows, columns = np.r_[start, end, start, end, buses], np.r_[start, end, end, start, buses]
    return scipy.sparse.csr_array((entries, (rows, columns)), shape=(buses.size, buses.size))


def islands(case: Case, open_branches: frozenset[int]) -> IntArray:
    """For each bus, the number of the connected piece that it belongs to."""
    closed = _closed(case, open_branches)
    ends = case.branches.start[closed], case.branches.end[closed]
    graph = scipy.sparse.csr_array(
        (np.ones(closed.size), ends), shape=(case.buses.size, case.buses.size)
    )
    return scipy.sparse.csgraph.connected_components(graph, directed=False)[1].astype(np.int64)


@lru_cache(maxsize=8)
def splits(case: Case, open_branches: frozenset[int]) -> bool:
    return bool(islands(case, open_branches).any())


def bridges(case: Case) -> set[int]:
    """The branches whose loss splits the grid: those of a spanning tree that are in no loop."""
    start, end, size = case.branches.start.tolist(), case.branches.end.tolist(), case.buses.size
    # Searched without SciPy, since every service checks its scenario with this as it starts.
    links: list[list[tuple[int, int]]] = [[] for _ in range(size)]
    for branch, (near, far) in enumerate(zip(start, end, strict=True)):
        links[near].append((far, branch))
        links[far].append((near, branch))
    order, parent, tree = [0], {0: 0}, dict[int, int]()
    for bus in order:
        for other, branch in links[bus]:
            if other not in parent:
                parent[other], tree[other] = bus, branch
                order.append(other)
    # Each other branch sets a bit at both its ends. The two cancel where its loop closes.
    loops = [0] * size
    for bit, branch in enumerate(set(range(len(start))) - set(tree.values())):
        loops[start[branch]] ^= 1 << bit
        loops[end[branch]] ^= 1 << bit
    for bus in order[:0:-1]:
        loops[parent[bus]] ^= loops[bus]
    return {branch for bus, branch in tree.items() if not loops[bus]}


def fault_places(case: Case, avoid: Iterable[str] = ()) -> list[tuple[int, str]]:
    """The bus and the trip for both ends of each branch whose loss leaves the grid in one piece."""
    avoided = set(map(case.branch_index, avoid)) | bridges(case)
    return [
        (bus, case.branch_name(branch))
        for branch in range(case.branches.start.size)
        if branch not in avoided
        for bus in case.branch_ends(branch)
    ]
