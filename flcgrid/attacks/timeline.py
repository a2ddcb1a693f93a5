"""Which attacks are in force when. Every service keeps one, and carries out its own part."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from flcgrid.attacks.targets import Direction, agents_in, links_in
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


class Timeline:
    """Any thread may use it."""

    def __init__(self, scenario: Scenario, event: Callable[..., None]) -> None:
        self._planned, self._agents = dict(enumerate(scenario.events, 1)), scenario.agent_names
        self._event, self._confirmed = event, set[int]()
        self.ordered({})

    def ordered(self, by_hand: dict[int, Event]) -> None:
        """All the events that are not the scenario's."""
        events = self._planned | by_hand
        endings = [each for each in events.values() if isinstance(each, End)]
        attacks: list[Attack[LastingEvent]] = []
        for number, event in events.items():
            if isinstance(event, Lasting):
                ended_s = (each.at_s for each in endings if ends(each, event))
                to_s = min([event.at_s + (event.for_s or math.inf), *ended_s])
                attacks.append(Attack(number, event, to_s, self._agents))
        self.attacks = attacks
        self._known = attacks, math.inf, math.inf, attacks

    def in_force(self, t_s: float) -> list[Attack[LastingEvent]]:
        (of, from_s, to_s, found), attacks, t_s = self._known, self.attacks, t_s + EARLY_S
        if of is not attacks or not from_s <= t_s < to_s:
            changes_s = [time_s for each in attacks for time_s in (each.event.at_s, each.to_s)]
            from_s = max((each for each in changes_s if each <= t_s), default=-math.inf)
            to_s = min((each for each in changes_s if each > t_s), default=math.inf)
            found = [each for each in attacks if each.event.at_s <= t_s < each.to_s]
            self._known = attacks, from_s, to_s, found
        return found

    def of_kind[E: LastingEvent](self, kind: type[E], t_s: float) -> list[Attack[E]]:
        return [each for each in self.in_force(t_s) if isinstance(each.event, kind)]  # type: ignore[misc]

    def confirm(self, attack: int, effect: str, t_s: float | None = None) -> None:
        """Record the first effect of an attack that this service sees."""
        if attack not in self._confirmed:
            self._confirmed.add(attack)
            self._event("effect", effect, t_s, id=attack)
