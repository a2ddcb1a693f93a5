"""Turns a scenario's faults into the simulator's, and the simulator's happenings into sentences."""

import itertools

import numpy as np

from flcgrid.grid.case import Case
from flcgrid.grid.network import fault_places
from flcgrid.grid.simulator import Fault, Happening, Lost, Settled, Switched
from flcgrid.scenario.events import FaultEvent, Place
from flcgrid.scenario.schema import Recurring

FAILOVER_S = 2.0  # off the centre for this long is an outage, and not a hiccup of the host


def to_fault(case: Case, event: FaultEvent) -> Fault:
    reclose_after_s = event.reclose_after_s
    # Rounded, so that 2.2 + 0.15 falls on the frame at 2.35 s and not just after it.
    return Fault(
        bus=case.bus_index(event.bus),
        branch=None if event.trip is None else case.branch_index(event.trip),
        at_s=event.at_s,
        clear_s=round(event.at_s + event.clear_after_s, 12),
        reclose_s=None if reclose_after_s is None else round(event.at_s + reclose_after_s, 12),
        reactance_pu=event.reactance_pu,
    )


class RecurringFaults:
    def __init__(self, case: Case, recurring: Recurring, seed: int) -> None:
        self._case, self._recurring = case, recurring
        places = [Place(bus=bus, trip=trip) for bus, trip in fault_places(case, recurring.avoid)]
        random = np.random.default_rng(seed)
        self._places = (
            places[i] for _ in itertools.count() for i in random.permutation(len(places))
        )
        self._count = 0
        self._on_centre_s: float | None = None  # when last, if since the last failover fault

    def due(self, by_s: float, all_local: bool) -> Fault | None:
        """The next fault, if it starts by `by_s`. `all_local`: every agent is off the centre."""
        recurring = self._recurring
        if not all_local:
            self._on_centre_s = by_s
        at_s = (self._count + 0.5) * recurring.every_s
        if at_s > by_s:
            return None
        self._count += 1
        # Drawn even if unused, so that a seed gives each slot the same fault in every run.
        place = next(self._places)
        away_s = 0.0 if self._on_centre_s is None else by_s - self._on_centre_s
        if recurring.on_failover and away_s >= FAILOVER_S:
            place, self._on_centre_s = recurring.on_failover, None
        event = FaultEvent(
            action="fault",
            at_s=at_s,
            bus=place.bus,
            trip=place.trip,
            clear_after_s=recurring.clear_after_s,
            reclose_after_s=recurring.reclose_after_s if place.trip else None,
        )
        return to_fault(self._case, event)


def narrate(case: Case, happening: Happening) -> tuple[str, str, dict[str, object]]:
    """An event's kind, message and details."""
    if isinstance(happening, Lost):
        how = "has split" if happening.verdict == "islanded" else "is out of step"
        return "lost", f"THE GRID IS LOST: it {how}", {"verdict": happening.verdict}

    fault = happening.fault
    bus = int(case.buses[fault.bus])
    trip = None if fault.branch is None else case.branch_name(fault.branch)
    details: dict[str, object] = {"at_s": fault.at_s, "bus": bus, "trip": trip}
    match happening:
        case Settled(settling_s=None):
            message = f"the grid did not settle after the fault at bus {bus}"
            return "settled", message, details | {"settling_s": None}
        case Settled(settling_s=float(settling_s)):
            message = f"the grid held: it settled {settling_s:.2f} s after the fault at bus {bus}"
            return "settled", message, details | {"settling_s": round(settling_s, 6)}
        case Switched(stage="fault"):
            return "fault", f"fault at bus {bus}", details
        case Switched(stage="clear"):
            return "clear", "fault cleared" + (f" by tripping line {trip}" if trip else ""), details
    return "reclose", f"line {trip} reclosed", details
