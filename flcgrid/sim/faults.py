"""Turns a scenario's faults into the simulator's, and the simulator's happenings into sentences."""

import math

from flcgrid.dynamics.plant import Disconnected, Fault, Happening, Lost, Settled, Switched
from flcgrid.errors import some_of
from flcgrid.network.case import Case
from flcgrid.scenario.events import FaultEvent, Trip
from flcgrid.scenario.targets import machines_in

LARGEST_REACTANCE_PU = 1e9  # as good as no fault, and still a number that the centre accepts
_LOSSES = {
    "islanded": "it has split",
    "unstable": "it is out of step",
    "off-frequency": "its frequency has run away",
}


def to_fault(case: Case, event: FaultEvent | Trip) -> Fault:
    if isinstance(event, Trip):
        branch = case.branch_index(event.line) if event.line else None
        machines = machines_in(event.generator or "", case.machines.names)
        return Fault.trip(case, event.at_s, branch, machines)
    reclose_after_s = event.reclose_after_s
    # Rounded, so that 2.2 + 0.15 falls on the frame at 2.35 s and not just after it.
    return Fault(
        bus=case.bus_index(event.bus),
        branch=None if event.trip is None else case.branch_index(event.trip),
        at_s=event.at_s,
        clear_s=round(event.at_s + event.clear_after_s, 12),
        reclose_s=None if reclose_after_s is None else round(event.at_s + reclose_after_s, 12),
        reactance_pu=min(event.reactance_pu, LARGEST_REACTANCE_PU),
    )


def overlap(one: Fault, other: Fault) -> bool:
    """Both trip a line, and one begins before the other's has reclosed."""
    ends_s = (math.inf if each.reclose_s is None else each.reclose_s for each in (one, other))
    return None not in (one.branch, other.branch) and max(one.at_s, other.at_s) < min(ends_s)


def _names(case: Case, machines: frozenset[int]) -> list[str]:
    return [case.machines.names[i] for i in sorted(machines)]


def narrate(case: Case, happening: Happening) -> tuple[str, str, dict[str, object]]:
    """An event's kind, message and details."""
    if isinstance(happening, Lost):
        message = f"THE GRID IS LOST: {_LOSSES[happening.verdict]}"
        return "lost", message, {"verdict": happening.verdict}

    if isinstance(happening, Disconnected):
        names, shed_mw = _names(case, happening.machines), happening.shed_mw
        lost = [f"{some_of(names)} disconnected"] if names else []
        lost += [f"relays shed {shed_mw:,.0f} MW of load"] * bool(shed_mw)
        return "disconnected", ", and ".join(lost), {"generators": names, "shed_mw": shed_mw}

    fault = happening.fault
    bus = int(case.buses[fault.bus])
    trip = None if fault.branch is None else case.branch_name(fault.branch)
    details: dict[str, object] = {"at_s": fault.at_s, "bus": bus, "trip": trip}
    cause, unit = f"the fault at bus {bus}", ""
    if "trip" in fault.stages:
        details["generator"] = generator = next(iter(_names(case, fault.machines)), None)
        unit = generator or f"line {trip}"
        cause = f"the trip of {unit}"
    match happening:
        case Settled(settling_s=None):
            message = f"the grid did not settle after {cause}"
            return "settled", message, details | {"settling_s": None}
        case Settled(settling_s=float(settling_s)):
            message = f"the grid held: it settled {settling_s:.2f} s after {cause}"
            return "settled", message, details | {"settling_s": round(settling_s, 6)}
        case Switched(stage="fault"):
            return "fault", f"fault at bus {bus}", details
        case Switched(stage="trip"):
            return "trip", f"{unit} tripped", details
        case Switched(stage="clear"):
            return "clear", "fault cleared" + (f" by tripping line {trip}" if trip else ""), details
    return "reclose", f"line {trip} reclosed", details
