"""Which attacks are in force when. Every service keeps one, and carries out its own part."""

import math
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.scenario.events import (
    Cut,
    End,
    Event,
    FalseBreakers,
    Impair,
    Lasting,
    LastingEvent,
    LoadStep,
    target_of,
)
from flcgrid.scenario.schema import Scenario
from flcgrid.scenario.targets import Direction, agents_in, items, links_in

EARLY_S = 1e-9  # so that an attack at 2.35 s includes the frame at 141 / 60


@dataclass(frozen=True)
class Attack[E: LastingEvent]:
    id: int  # the scenario's events count from 1, and those ordered by hand follow them
    event: E
    to_s: float
    _agents: list[str]

    @cached_property
    def agents(self) -> frozenset[str]:
        return agents_in(target_of(self.event), self._agents)

    @cached_property
    def links(self) -> frozenset[Direction]:
        return links_in(target_of(self.event), self._agents)

    def covers(self, ends: Direction) -> bool:
        """An agent that is named alone loses its links to its neighbours too."""
        return ends in self.links or not self._named_alone.isdisjoint(ends)

    @cached_property
    def _named_alone(self) -> frozenset[str]:
        names = items(target_of(self.event))
        return frozenset(self._agents if "*" in names else names)

    @cached_property
    def victims(self) -> frozenset[str]:
        """The services that it names."""
        if isinstance(self.event, Cut | Impair):
            return frozenset(end for link in self.links for end in link)
        return frozenset() if isinstance(self.event, LoadStep | FalseBreakers) else self.agents

    def age_s(self, t_s: float) -> float:
        return t_s - self.event.at_s


def ends(end: End, event: LastingEvent) -> bool:
    same = end.target.replace(" ", "") in ("*", target_of(event).replace(" ", ""))
    return same and event.at_s < end.at_s


class _All(NamedTuple):
    attacks: list[Attack[LastingEvent]]
    spans_s: FloatArray
    changes_s: list[float]


class Timeline:
    """Any thread may use it."""

    def __init__(self, scenario: Scenario, event: Callable[..., None]) -> None:
        self._planned, self._agents = dict(enumerate(scenario.events, 1)), scenario.agent_names
        self._event, self._confirmed, self.seed = event, set[int](), scenario.seed
        self._by_kind: dict[type, tuple[object, list[Attack[Any]]]] = {}
        self.ordered({})

    def ordered(self, by_hand: dict[int, Event]) -> None:
        """All the events that are not the scenario's."""
        events = self._planned | by_hand
        endings = [each for each in events.values() if isinstance(each, End)]
        endings.sort(key=lambda each: each.at_s)
        by_target = defaultdict(list)
        for each in endings:
            by_target[each.target.replace(" ", "")].append(each.at_s)
        attacks: list[Attack[LastingEvent]] = []
        for number, event in events.items():
            if isinstance(event, Lasting):
                ends_s = (by_target.get(x, []) for x in ("*", target_of(event).replace(" ", "")))
                first_s = (x[i] for x in ends_s if (i := bisect(x, event.at_s)) < len(x))
                to_s = min([event.at_s + (event.for_s or math.inf), *first_s])
                attacks.append(Attack(number, event, to_s, self._agents))
        spans_s = np.array([(each.event.at_s, each.to_s) for each in attacks]).reshape(-1, 2)
        self.attacks = attacks
        self._all = _All(attacks, spans_s, [-math.inf, *sorted(spans_s.ravel().tolist()), math.inf])
        self._known = self._all, math.inf, math.inf, attacks

    def in_force(self, t_s: float) -> list[Attack[LastingEvent]]:
        (of, from_s, to_s, found), now, t_s = self._known, self._all, t_s + EARLY_S
        if of is not now or not from_s <= t_s < to_s:
            after = bisect(now.changes_s, t_s)
            begun, over = (now.spans_s <= t_s).T
            found = [now.attacks[i] for i in np.flatnonzero(begun & ~over)]
            self._known = now, now.changes_s[after - 1], now.changes_s[after], found
        return found

    def of_kind[E: LastingEvent](self, kind: type[E], t_s: float) -> list[Attack[E]]:
        """The same list for as long as nothing changes."""
        found = self.in_force(t_s)
        if (known := self._by_kind.get(kind)) is None or known[0] is not found:
            known = self._by_kind[kind] = found, [x for x in found if isinstance(x.event, kind)]
        return known[1]

    def is_confirmed(self, attack: int) -> bool:
        return attack in self._confirmed

    def confirm(self, attack: int, effect: str, t_s: float | None = None) -> None:
        """Record the first effect of an attack that this service sees."""
        if attack not in self._confirmed:
            self._confirmed.add(attack)
            self._event("effect", effect, t_s, id=attack)
