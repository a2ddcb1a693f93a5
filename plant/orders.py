"""Takes attacks that are ordered by hand, and passes them on to whoever carries them out."""

import json
import math
from collections.abc import Iterator

from flcgrid import roster
from flcgrid.attacks.timeline import ends
from flcgrid.errors import InputError
from flcgrid.scenario.events import End, Event, FaultEvent, ServiceEvent, target_of
from flcgrid.scenario.load import load_event
from flcgrid.service.context import Service
from flcgrid.wire.grid_pb2 import Receipt
from flcgrid.wire.telemetry_pb2 import Beacon

from .plant import Plant

NOTICE_S = 0.5  # two beacons, so that every service hears of an attack before it begins
MAX_ORDERS = 1000  # that are yet to come or still in force
AHEAD_S = 5.0  # service actions are announced this early, and attacks for this long afterwards
ACTIONS_KEPT = 64


class Orders:
    def __init__(self, service: Service, plant: Plant, run_id: str) -> None:
        self._service, self._scenario, self._plant = service, service.scenario, plant
        self._run_id, self._count = run_id, len(self._scenario.events)
        self._standing: dict[int, Event] = {}
        self._to_come = list(self._scenario.service_actions)
        self._announced: list[Beacon.Action] = []
        self._endings = [
            (number, event)
            for number, event in enumerate(self._scenario.events, 1)
            if isinstance(event, End)
        ]

    def take(self, text: str, t_s: float | None) -> Receipt:
        """`t_s` is None before the first frame."""
        try:
            event = self._checked(text, t_s)
        except InputError as error:
            return Receipt(run_id=self._run_id, error=str(error))
        number = self._count = self._count + 1
        if isinstance(event, FaultEvent):
            self._plant.schedule(event)
        elif isinstance(event, ServiceEvent):
            self._to_come = sorted([*self._to_come, *event.steps()], key=lambda each: each.at_s)
        else:
            self._standing[number] = event
            self._endings += [(number, event)] if isinstance(event, End) else []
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
        if len(self._standing) + len(self._to_come) - len(scenario.service_actions) >= MAX_ORDERS:
            raise InputError(f"{MAX_ORDERS} orders are standing, which is the limit.")
        earliest_s = round(math.ceil(10 * (t_s + NOTICE_S)) / 10, 6)
        event = load_event(text, scenario, earliest_s)
        if event.at_s < earliest_s:
            raise InputError(f"at_s is {event.at_s:g}, but the earliest is now {earliest_s:g}.")
        match event:
            case ServiceEvent(action="freeze", target=roster.PLANT, for_s=None):
                raise InputError("a frozen plant could not take the order to resume. Add for_s.")
        return event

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
        self._confirm_endings(beacon.t_s)
        attacks = self._service.timeline.attacks if self._standing else ()
        over = {x.id for x in attacks if x.to_s < beacon.t_s - AHEAD_S}
        if over & self._standing.keys():
            self._standing = {k: event for k, event in self._standing.items() if k not in over}
            self._service.timeline.ordered(self._standing)
        beacon.orders.update({k: event.model_dump_json() for k, event in self._standing.items()})
        recent = self._announced[-ACTIONS_KEPT:]
        self._announced = [
            each for each in self._announced[:-ACTIONS_KEPT] if each.at_s > beacon.t_s - AHEAD_S
        ] + recent
        beacon.actions.extend(self._announced)

    def _confirm_endings(self, t_s: float) -> None:
        for number, end in (each for each in self._endings if each[1].at_s <= t_s):
            in_force = self._service.timeline.in_force(end.at_s - 1e-6)
            if count := sum(ends(end, attack.event) for attack in in_force):
                effect = f"{count} attack{'s' * (count > 1)} ended"
                self._service.timeline.confirm(number, effect, end.at_s)
        self._endings = [each for each in self._endings if each[1].at_s > t_s]
