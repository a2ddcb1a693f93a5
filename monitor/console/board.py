"""The testbed's present state, as the console shows it."""

import base64
import math
import threading
from collections import Counter, deque
from collections.abc import Iterable
from typing import Any

from flcgrid.live.service.context import Service
from flcgrid.results.record.events import Event
from flcgrid.results.record.outages import Outage
from flcgrid.results.record.reactions import Reactions, outage_in_words
from flcgrid.scenario.events import Cut, Impair, target_of
from flcgrid.scenario.events import Event as Planned
from flcgrid.wire.telemetry_pb2 import Telemetry

from .recent import SIGNALS, WINDOW_S, Recent

STORY_LINES = 40
MOST_MARKS = 100
SHOWN_OUTAGES = 2
FLASH_S = 2.0  # a fault is shown for longer than it lasts
RATE_OVER_S = 2.0
_MARKED = ("fault", "trip", "disconnected", "action", "effect", "exit", "lost")


class Board:
    """The monitor's loop writes to it, and the web server reads."""

    def __init__(self, service: Service) -> None:
        self._service, self._lock = service, threading.Lock()
        self.recent = Recent(service.scenario)
        self._story: deque[Event] = deque(maxlen=STORY_LINES)
        self._marks: deque[Event] = deque(maxlen=MOST_MARKS)
        self._rounds: deque[Event] = deque(maxlen=MOST_MARKS)
        self._open_lines: set[str] = set()
        self._tripped: set[str] = set()
        self._lost: str | None = None
        self._counted: dict[str, tuple[str, float, dict[str, int]]] = {}  # life, time, bytes
        self._rates: dict[str, dict[str, float]] = {}
        self.down: dict[str, Outage] = {}
        self._switches: deque[Event] = deque(maxlen=MOST_MARKS * len(service.scenario.agent_names))
        self._outages: list[Outage] = []
        self._ordered: list[Planned] = []

    def outages(self, outages: list[Outage], ordered: Iterable[Planned]) -> None:
        self.down = {each.service: each for each in outages if math.isinf(each.to_s)}
        with self._lock:
            self._outages, self._ordered = outages[-SHOWN_OUTAGES:], list(ordered)

    def _latest_outages(self) -> list[str]:
        """In words, with their failover and recovery times. The newest is first."""
        if not self._outages:
            return []
        planned = (*self._service.scenario.events, *self._ordered)
        reactions = Reactions(list(self._switches), planned, self._outages)
        return [outage_in_words(reactions.row_of(each)) for each in reversed(self._outages)]

    def report(self, report: Telemetry) -> None:
        name, counts = report.service, {link: x.bytes for link, x in report.links.items()}
        with self._lock:
            life, since_s, before = self._counted.get(name, ("", 0.0, {}))
            if life == report.life and report.t_s - since_s < RATE_OVER_S:
                return
            self._counted[name] = report.life, report.t_s, counts
            self._rates[name] = {
                link: (count - before.get(link, 0)) / (report.t_s - since_s)
                for link, count in counts.items()
                if life == report.life
            }

    def event(self, event: Event) -> None:
        with self._lock:
            match event:
                case {"kind": "clear" | "trip", "trip": str(line)}:
                    self._open_lines.add(line)
                case {"kind": "trip", "generator": str(name)}:
                    self._tripped.add(name)
                case {"kind": "disconnected", "generators": list(names)}:
                    self._tripped.update(map(str, names))
                case {"kind": "reclose", "trip": str(line)}:
                    self._open_lines.discard(line)
                case {"kind": "lost"}:
                    self._lost = event["verdict"]
                case {"kind": "reset"}:
                    self._lost, self._open_lines, self._tripped = None, set(), set()
                case {"kind": "switch"}:
                    self._switches.append(event)
                case {"kind": "round"}:
                    self._rounds.append(event)
            if event["kind"] in _MARKED:
                self._marks.append(event | {"message": self._label(event)})
            if event["t_s"] and not event.get("quiet"):
                self._story.append(event)

    def _label(self, event: Event) -> str:
        """An attack's effect is marked with the attack's name."""
        attacks = self._service.timeline.in_force(event["t_s"]) if "id" in event else ()
        names = (f"{x.event.action} {target_of(x.event)}" for x in attacks if x.id == event["id"])
        return next(names, str(event["message"]))

    def state(self) -> dict[str, Any]:
        service, t_s, down = self._service, self._service.time.now_s(), self.down
        attacks = service.timeline.in_force(t_s)
        times_s, curves = self.recent.curves()
        with self._lock:
            marks = [each for each in self._marks if each["t_s"] > t_s - 2 * WINDOW_S]
            traffic = Counter[str]()
            for name in self._rates.keys() - down.keys():
                traffic.update(self._rates[name])
            return {
                "run": service.run_id,
                "t_s": t_s,
                "lost": self._lost,
                "open_lines": sorted(self._open_lines),
                "tripped": sorted(self._tripped),
                "faults": [
                    {"bus": each["bus"], "trip": each["trip"]}
                    for each in marks
                    if each["kind"] == "fault" and each["t_s"] > t_s - FLASH_S
                ],
                "down": {name: outage.cause for name, outage in down.items()},
                "outages": self._latest_outages(),
                "bytes_per_s": traffic,
                "links": [
                    [*ends, each.event.action]
                    for each in attacks
                    if isinstance(each.event, Cut | Impair)
                    for ends in sorted(each.links)
                ],
                "attacks": [
                    {
                        "action": each.event.action,
                        "target": target_of(each.event),
                        "agents": [] if isinstance(each.event, Cut | Impair) else [*each.victims],
                    }
                    for each in attacks
                ],
                "marks": [[each["t_s"], each["kind"], each["message"]] for each in marks],
                "story": [[each["t_s"], each["service"], each["message"]] for each in self._story],
                "rounds": [
                    [each["t_s"], each["loss"], each["round"]]
                    for each in self._rounds
                    if each["loss"] is not None and math.isfinite(each["loss"])
                ],
                "signals": SIGNALS,
                "times_s": times_s,
                "curves": base64.b64encode(curves).decode(),
            }
