"""When each service was dead or frozen, going by a run's events."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from flcgrid.record.events import Event


@dataclass
class Outage:
    service: str
    cause: str  # a scenario's action, "exit" for an ending unasked, or "silent"
    from_s: float
    to_s: float = math.inf

    def overlaps(self, from_s: float, to_s: float) -> bool:
        return self.from_s <= to_s and from_s <= self.to_s


class Outages:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._exact: list[Outage] = []  # the launcher saw them begin
        self._silences: list[Outage] = []  # the monitor missed their heartbeats
        for event in events:
            self.add(event)

    def add(self, event: Event) -> None:
        t_s, target = event["t_s"], str(event.get("target", event["service"]))
        match event["kind"], event.get("action"):
            case ("action", "resume") | ("ready", _):
                _close(self._exact, target, event.get("done_s") or t_s)
            case ("action" | "exit", action) if event.get("confirmed", True):
                if action != "restart" or not _open(self._exact, target):
                    _close(self._exact, target, t_s)
                    self._exact.append(Outage(target, action or "exit", t_s))
            case ("silent", _) if not _open(self._silences, target):
                self._silences.append(Outage(target, "silent", event["since_s"]))
            case ("back", _):
                _close(self._silences, target, t_s)

    def all(self) -> list[Outage]:
        unexplained = [
            silence
            for silence in self._silences
            if not any(
                known.service == silence.service and known.overlaps(silence.from_s, silence.to_s)
                for known in self._exact
            )
        ]
        return sorted(self._exact + unexplained, key=lambda outage: outage.from_s)


def _open(outages: list[Outage], service: str) -> list[Outage]:
    return [each for each in outages if each.service == service and math.isinf(each.to_s)]


def _close(outages: list[Outage], service: str, t_s: float) -> None:
    for outage in _open(outages, service):
        if t_s >= outage.from_s:
            outage.to_s = t_s
