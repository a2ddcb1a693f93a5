"""Finds, among a run's events, the observed effect of an event that was planned or ordered."""

from collections import defaultdict
from collections.abc import Iterable
from operator import itemgetter

from flcgrid.results.record.events import Event as Line


class Effects:
    def __init__(self, lines: Iterable[Line] = ()) -> None:
        self._first: dict[object, Line] = {}
        self._ready_s: defaultdict[str, float] = defaultdict(lambda: -1.0)  # the latest
        self.add(lines)

    def add(self, lines: Iterable[Line]) -> None:
        for line in lines:
            match line["kind"]:
                case "effect":
                    # Of several in one frame, any service's may have been recorded first.
                    rivals = self._first.get(line["id"], line), line
                    self._first[line["id"]] = min(rivals, key=itemgetter("t_s", "service"))
                case "trip":
                    self._first[line["id"]] = line
                case "fault":
                    self._first["fault", line["at_s"], line["bus"]] = line
                case "action" if line.get("confirmed", True):
                    self._first[line["action"], line["at_s"], line["target"]] = line
                case "ready":
                    self._ready_s[line["service"]] = max(
                        line["t_s"], self._ready_s[line["service"]]
                    )

    def of(self, number: int, event: dict[str, object]) -> Line | None:
        where = event.get("target", event.get("bus"))
        seen = self._first.get(number) or self._first.get((event["action"], event["at_s"], where))
        if seen and event["action"] == "restart":  # only the service's return proves it
            return seen if self._ready_s[str(where)] >= seen["t_s"] else None
        return seen
