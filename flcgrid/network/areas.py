"""Divides a grid among its machines: each bus belongs to the one that is electrically nearest."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from flcgrid.arrays import FloatArray, IntArray
from flcgrid.network.case import Case

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def _impedances(case: Case) -> "csr_array[np.float64]":
    from scipy.sparse import coo_array  # slow to load

    branches, size = case.branches, case.buses.size
    ends = np.sort([branches.start, branches.end], axis=0)
    impedances = coo_array((1 / np.abs(branches.impedance_pu), tuple(ends)), (size, size)).tocsr()
    impedances.data = 1 / impedances.data  # of parallel branches together
    return impedances


def distances_pu(case: Case, machine: int) -> FloatArray:
    """For each bus, the least impedance on a way to it from this machine."""
    from scipy.sparse import csgraph

    return np.asarray(csgraph.dijkstra(_impedances(case), False, int(case.machines.at[machine])))


def nearest_machine_bus(case: Case, machines: Sequence[int]) -> IntArray:
    """For each bus, the position of those machines' bus with the least impedance on the way."""
    from scipy.sparse import csgraph

    sources = np.unique(case.machines.at[list(machines)])
    *_, nearest = csgraph.dijkstra(
        _impedances(case), False, sources, return_predecessors=True, min_only=True
    )
    return np.asarray(nearest, np.int64)


@lru_cache(maxsize=4)
def adjacent_machines(case: Case, machines: tuple[int, ...]) -> frozenset[tuple[int, int]]:
    """The pairs that share a bus, or whose areas a branch joins. The lower number comes first."""
    area, at_bus = nearest_machine_bus(case, machines), defaultdict[int, list[int]](list)
    for machine in machines:
        at_bus[int(case.machines.at[machine])].append(machine)
    joined = zip(area[case.branches.start].tolist(), area[case.branches.end].tolist(), strict=True)
    return frozenset(
        (min(pair), max(pair))
        for one, other in {*joined, *((bus, bus) for bus in at_bus)}
        for pair in itertools.product(at_bus[one], at_bus[other])
        if pair[0] != pair[1]
    )
