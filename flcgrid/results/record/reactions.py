"""What the agents did about an attack or an outage: when they left the centre, and came back."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Any

from flcgrid import roster
from flcgrid.results.record.events import Event as Line
from flcgrid.results.record.outages import Outage
from flcgrid.scenario.events import End, Event, FaultEvent, ServiceEvent, Trip

NO_REACTION: Mapping[str, Any] = {"switched": 0, "failover_s": None, "recovery_s": None}
LINGER_S = 0.1  # an agent may still leave this long after the cause has gone
_BYSTANDERS = (roster.MONITOR, roster.FL_SERVER)  # control does not depend on them
_CAUSES = {"kill": "killed", "restart": "restarted", "freeze": "frozen", "exit": "ended"}


def can_unsettle(event: Event) -> bool:
    if isinstance(event, ServiceEvent):
        return event.action != "resume" and event.target not in _BYSTANDERS
    return not isinstance(event, FaultEvent | Trip | End)


class _Switches:
    def __init__(self, lines: Iterable[Line], to: str) -> None:
        self._lines = sorted((x for x in lines if x["to"] == to), key=lambda x: x["t_s"])
        self._times_s = [line["t_s"] for line in self._lines]
        self._own_s = defaultdict[str, list[float]](list)
        for line in self._lines:
            self._own_s[line["service"]].append(line["t_s"])

    def last_before_s(self, t_s: float) -> dict[str, float]:
        counts = {agent: bisect_left(own_s, t_s - 1e-6) for agent, own_s in self._own_s.items()}
        return {agent: self._own_s[agent][count - 1] for agent, count in counts.items() if count}

    def _between(self, from_s: float, to_s: float) -> list[Line]:
        first, last = (bisect_left(self._times_s, t_s - 1e-6) for t_s in (from_s, to_s))
        return self._lines[first:last]

    def latest_s(self, from_s: float, to_s: float) -> dict[str, float]:
        return {line["service"]: line["t_s"] for line in self._between(from_s, to_s)}

    def delays_s(self, from_s: float, to_s: float) -> dict[str, float]:
        """Until each agent's first switch in an interval."""
        within = reversed(self._between(from_s, to_s))
        return {line["service"]: round(max(line["t_s"] - from_s, 0), 6) for line in within}


class Reactions:
    """A switch is laid to the latest attack, and a hand-back to the end of the one before it."""

    def __init__(
        self, switches: list[Line], events: Iterable[Event], outages: Iterable[Outage]
    ) -> None:
        self._left, self._returned = (_Switches(switches, to) for to in ("flc", "cpfl"))
        planned_s = (each.at_s for each in events if can_unsettle(each))
        by_hand_s = (x.from_s for x in outages if x.from_outside and x.service not in _BYSTANDERS)
        self._starts_s = sorted({*planned_s, *by_hand_s, math.inf})

    def _next_start_s(self, after_s: float) -> float:
        return self._starts_s[bisect_right(self._starts_s, after_s)]

    def to(self, at_s: float, from_s: float, to_s: float) -> dict[str, Any]:
        """To an attack that was due at `at_s`, and in force from `from_s` to `to_s`."""
        leaving = self._left.delays_s(from_s, min(to_s + LINGER_S, self._next_start_s(at_s)))
        recovery_s = math.inf
        if to_s < math.inf:
            back = self._returned.delays_s(to_s, self._next_start_s(to_s))
            gone, home = (x.latest_s(from_s, to_s + LINGER_S) for x in (self._left, self._returned))
            away = (x for x, t_s in gone.items() if t_s > home.get(x, -1) or home[x] >= to_s)
            recovery_s = max((back.get(agent, math.inf) for agent in away), default=math.inf)
        return {
            "switched": len(leaving),
            "failover_s": max(leaving.values(), default=None),
            "recovery_s": recovery_s if recovery_s < math.inf else None,
        }

    def _away_at(self, t_s: float) -> set[str]:
        gone, home = self._left.last_before_s(t_s), self._returned.last_before_s(t_s)
        return {agent for agent, left_s in gone.items() if left_s > home.get(agent, -math.inf)}

    def row_of(self, outage: Outage) -> dict[str, Any]:
        """As in the summary's `outages`."""
        row = asdict(outage) | {"to_s": outage.to_s if outage.to_s < math.inf else None}
        due_s = row.pop("due_s")
        row["already_on_flc"] = len(self._away_at(outage.from_s) - {outage.service})
        if outage.service in _BYSTANDERS:
            return {**row, **NO_REACTION}
        row |= self.to(outage.from_s if due_s is None else due_s, outage.from_s, outage.to_s)
        return row | ({} if outage.dated_by in ("action", "frames") else {"failover_s": None})


def outage_in_words(row: Mapping[str, Any]) -> str:
    text = f"{row['service']} {_CAUSES.get(row['cause'], 'silent')} at {row['from_s']:.2f} s"
    if count := row["switched"]:
        text += f"; {count} agent{'s' * (count > 1)} on FLC"
    if row["failover_s"] is not None:
        text += f" within {1000 * row['failover_s']:.0f} ms"
    if row["to_s"] is not None:
        text += f". Back at {row['to_s']:.2f} s"
    if row["recovery_s"] is not None:
        text += f"; {count} on CPFL within {row['recovery_s']:.1f} s"
    if row.get("already_on_flc") and row["service"] not in (*_BYSTANDERS, roster.PLANT):
        text += f". {row['already_on_flc']} had left the centre before it"
    return text
