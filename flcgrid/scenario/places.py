"""Where recurring faults strike."""

from collections.abc import Iterator

import numpy as np

from flcgrid.grid.case import Case
from flcgrid.grid.network import splits
from flcgrid.scenario.schema import Place, Recurring


def drawable_branches(case: Case, recurring: Recurring) -> list[int]:
    """Those whose loss leaves the grid in one piece, less the ones to avoid."""
    avoided = set(map(case.branch_index, recurring.avoid))
    branches = (branch for branch in range(case.branches.start.size) if branch not in avoided)
    return [branch for branch in branches if not splits(case, frozenset({branch}))]


def draw_places(case: Case, recurring: Recurring, seed: int) -> Iterator[Place]:
    """Both ends of every drawable branch, shuffled, over and over."""
    places = [
        Place(bus=bus, trip=case.branch_name(branch))
        for branch in drawable_branches(case, recurring)
        for bus in case.branch_ends(branch)
    ]
    random = np.random.default_rng(seed)

    def forever() -> Iterator[Place]:
        while True:
            yield from (places[index] for index in random.permutation(len(places)))

    return forever()
