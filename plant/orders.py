"""Takes attacks that are ordered by hand, and passes them on to whoever carries them out."""

import json
import math
from collections.abc import Iterator
from itertools import takewhile

from flcgrid import roster
from flcgrid.errors import InputError, exact
from flcgrid.live.service.context import Service
from flcgrid.scenario.events import End, Event, FaultEvent, ServiceEvent, Trip, target_of
from flcgrid.scenario.load import load_event
from flcgrid.scenario.runnable import check_end, check_times, lasting_targets
from flcgrid.sim.endings import Endings
from flcgrid.sim.sampled_plant import SampledPlant
from flcgrid.wire.grid_pb2 import Receipt
from flcgrid.wire.telemetry_pb2 import Beacon

NOTICE_S = 0.5  # two beacons, so that every service hears of an attack before it begins
MAX_ORDERS = 1000  # that are yet to come or still in force
AHEAD_S = 5.0  # service actions are announced this early, and attacks for this long afterwards
MOST_STANDING_BYTES = 1_000_000  # every beacon repeats them
ACTIONS_KEPT = 64


class Orders:
    def __init__(self, service: Service, plant: SampledPlant, run_id: str) -> None:
        self._service, self._scenario, self._plant = service, service.scenario, plant
        self._run_id, self._count = run_id, len(self._scenario.events)
        self._standing: dict[int, Event] = {}
        self._texts: dict[int, str] = {}  # of those that stand
        self._targets = lasting_targets(self._scenario.events)  # and of those that are ordered
        self._until_s: list[float] = []  # of the faults and service actions that were ordered
        self._to_come = list(self._scenario.service_actions)
        self._announced: list[Beacon.Action] = []
        self._endings = Endings(self._scenario, service.timeline)

    def take(self, text: str, t_s: float | None) -> Receipt:
        """`t_s` is None before the first frame."""
        try:
            event = self._checked(text, t_s)
            if isinstance(event, FaultEvent | Trip):
                self._plant.order(event, self._count + 1)
        except InputError as error:
            return Receipt(run_id=self._run_id, error=str(error))
        number = self._count = self._count + 1
        if isinstance(event, FaultEvent):
            self._until_s.append(event.at_s + (event.reclose_after_s or event.clear_after_s))
        elif isinstance(event, Trip):
            self._until_s.append(event.at_s)
        elif isinstance(event, ServiceEvent):
            self._until_s.append(event.steps()[-1].at_s)
            self._to_come = sorted([*self._to_come, *event.steps()], key=lambda each: each.at_s)
        else:
            self._standing[number], self._texts[number] = event, event.model_dump_json()
            if isinstance(event, End):
                self._endings.add(number, event)
            else:
                target = target_of(event)
                self._targets[target] = min(event.at_s, self._targets.get(target, math.inf))
            self._service.timeline.ordered(self._standing)
        message = f"ordered by hand: {event.action} {target_of(event)} at {event.at_s:.2f} s"
        fields = event.model_dump(exclude_none=True)
        self._service.event("order", message, t_s, id=number, event=fields)
        return Receipt(run_id=self._run_id, id=number, event=json.dumps(fields))

    def _checked(self, text: str, t_s: float | None) -> Event:
        scenario = self._scenario
        if scenario.lockstep:
            raise InputError(
                "a lockstep run takes attacks from its scenario alone, to be repeatable."
            )
        if t_s is None:
            raise InputError("the testbed is still starting. Wait for its first frame.")
        earliest_s = round(math.ceil(10 * (t_s + NOTICE_S)) / 10, 6)
        event = load_event(text, scenario, earliest_s)
        if event.at_s < earliest_s:
            raise InputError(
                f"at_s is {exact(event.at_s)}, but the earliest is now {exact(earliest_s)}."
            )
        check_times(event)
        self._check_room(event, t_s)
        match event:
            case End():
                # An end spares what begins at its own instant, as an order just before it may.
                just_ordered = (x for x in self._standing.values() if not isinstance(x, End))
                if any(each.at_s == event.at_s == earliest_s for each in just_ordered):
                    event = event.model_copy(update={"at_s": round(earliest_s + 0.1, 6)})
                check_end(event, self._targets)
            case ServiceEvent(action="freeze", target=roster.PLANT, for_s=None):
                raise InputError("a frozen plant could not take the order to resume. Add for_s.")
            case ServiceEvent(target=name) if scenario.processes.get(name) != (name,):
                raise InputError(
                    f"{name} shares its process with other agents. To {event.action} it alone, "
                    "put that in the scenario, or set agents_per_process = 1."
                )
        return event

    def _check_room(self, event: Event, t_s: float) -> None:
        """An `end` has room of its own, since it is the way out."""
        self._until_s = [each for each in self._until_s if each > t_s]
        alike = [k for k, x in self._standing.items() if (type(x) is End) == (type(event) is End)]
        count = len(alike) + len(self._until_s) * (type(event) is not End)
        if count >= MAX_ORDERS:
            raise InputError(f"{MAX_ORDERS} orders are standing, which is the limit.")
        if sum(len(self._texts[number]) for number in alike) > MOST_STANDING_BYTES:
            raise InputError(f"the standing orders fill their {MOST_STANDING_BYTES:,} bytes.")

    def targets_by(self, t_s: float) -> set[str]:
        """The services on which an action is due by then."""
        return {x.target for x in takewhile(lambda x: x.at_s <= t_s + 1e-9, self._to_come)}

    @property
    def next_s(self) -> float:
        """The time of the next service action."""
        return self._to_come[0].at_s if self._to_come else math.inf

    def due(self, t_s: float) -> Iterator[ServiceEvent]:
        """Service actions, as they are announced: early, but in lockstep at their frame."""
        horizon_s = t_s + (1e-9 if self._scenario.lockstep else AHEAD_S)
        while self.next_s <= horizon_s:
            action = self._to_come.pop(0)
            if (action.action, action.target) == ("freeze", roster.PLANT):
                # A frozen plant announces nothing, so its return goes out now.
                back = next(each for each in self._to_come if each.target == roster.PLANT)
                horizon_s = max(horizon_s, back.at_s)
            number = self._announced[-1].number + 1 if self._announced else 1
            fields = action.model_dump(exclude={"for_s"})
            self._announced.append(Beacon.Action(number=number, **fields))
            self._service.event(
                "due", f"{action.action} {action.target} is due", t_s, quiet=True, **fields
            )
            yield action

    def fill(self, beacon: Beacon) -> None:
        """Every beacon repeats all that stands, for services that have been away."""
        self._endings.confirm(beacon.t_s)
        attacks = self._service.timeline.attacks if self._standing else ()
        over = {x.id for x in attacks if x.to_s < beacon.t_s - AHEAD_S}
        over |= self._spent_endings(beacon.t_s - AHEAD_S)
        if gone := over & self._standing.keys():
            for number in gone:
                del self._standing[number], self._texts[number]
            self._service.timeline.ordered(self._standing)
        beacon.orders.update(self._texts)
        recent = self._announced[-ACTIONS_KEPT:]
        self._announced = [
            each for each in self._announced[:-ACTIONS_KEPT] if each.at_s > beacon.t_s - AHEAD_S
        ] + recent
        beacon.actions.extend(self._announced)

    def _spent_endings(self, by_s: float) -> set[int]:
        """One that has ended an attack of the scenario's must stand, or that would come back."""
        past = {k: x for k, x in self._standing.items() if isinstance(x, End) and x.at_s < by_s}
        if not past:
            return set()
        planned = len(self._scenario.events)
        needed_s = {x.to_s for x in self._service.timeline.attacks if x.id <= planned}
        return {number for number, end in past.items() if end.at_s not in needed_s}
