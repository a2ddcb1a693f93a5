"""Splits a grid's branches three ways, and gives each agent the training faults of its area."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from flcgrid.errors import InputError
from flcgrid.network.areas import distances_pu, nearest_machine_bus
from flcgrid.network.builtin import is_ieee39
from flcgrid.network.case import Case
from flcgrid.network.topology import fault_places

type Place = tuple[int, str]  # the faulted bus, and the line that trips

# Between them these hold every branch on which the baselines' washout was chosen, and those of the
# demo's first six faults. That leaves 19 of the 35 for the test, with those of F2 to F5.
IEEE39_TRAINING = (
    *("1-2", "2-3", "4-14", "6-7", "8-9", "11-12"),
    *("15-16", "16-21", "17-18", "26-27", "26-29"),
)
IEEE39_VALIDATION = ("2-25", "4-5", "14-15", "17-27", "25-26")
MOST_VALIDATION = 5  # branches
LEAST_FAULTS = 4  # for an agent


class Split(NamedTuple):
    """The faults at both ends of each branch whose loss leaves the grid in one piece."""

    training: list[Place]
    validation: list[Place]  # to choose recipes on, and to score a model while it trains
    test: list[Place]  # no twin ever draws one


def split(case: Case) -> Split:
    """A third of the branches to train on, and at least half to test on. No seed changes it."""
    places = fault_places(case)
    lines = list(dict.fromkeys(line for _, line in places))
    if len(lines) < 3:
        raise InputError(
            "flc-policy needs a grid with at least three branches that can be lost without "
            f"splitting it, and {case.name} has {len(lines)}."
        )
    training: Collection[str] = IEEE39_TRAINING
    validation: Collection[str] = IEEE39_VALIDATION
    if not is_ieee39(case):
        drawn = [lines[i] for i in np.random.default_rng(0).permutation(len(lines))]
        third, half = len(lines) // 3, len(lines) // 2
        training, validation = set(drawn[:third]), drawn[third:half][:MOST_VALIDATION]
    return Split(
        [each for each in places if each[1] in training],
        [each for each in places if each[1] in validation],
        [each for each in places if each[1] not in training and each[1] not in validation],
    )


def of_area(case: Case, places: Sequence[Place], agents: Sequence[int], own: int) -> list[Place]:
    """The faults in the area of the machine `own`, and the nearest others if those are few."""
    at = [case.bus_index(bus) for bus, _ in places]
    inside = nearest_machine_bus(case, agents)[at] == case.machines.at[own]
    order = np.lexsort((distances_pu(case, own)[at], ~inside))
    return [places[i] for i in order[: max(inside.sum(), LEAST_FAULTS)]]
