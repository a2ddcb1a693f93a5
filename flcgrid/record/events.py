"""Events: the lines of events.jsonl, and of each service's log."""

import json
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from flcgrid.roster import LAUNCHER

type Event = dict[str, Any]


def make_event(service: str, kind: str, message: str, t_s: float, **details: object) -> Event:
    """`t_s` is on the run's clock, and `message` is a plain sentence for people."""
    stamp = {"t_s": round(t_s, 6), "unix_s": round(time.time(), 6)}
    return stamp | {"service": service, "kind": kind, "message": message} | details


def parse_event(line: str, service: str) -> Event | None:
    """None unless it is an event, and from that service or whoever launches it."""
    with suppress(ValueError, RecursionError):
        match event := json.loads(line):
            case {"t_s": float() | int(), "unix_s": float(), "kind": str(), "message": str()}:
                return dict(event) if event.get("service") in (service, LAUNCHER) else None
    return None


def plain_line(event: Event) -> str:
    return f"{event['t_s']:8.2f} s  {event['message']}"


class EventReader:
    """Each call of `new` gives the events that were appended since the last."""

    def __init__(self, path: Path) -> None:
        self._path, self._position = path, 0

    def new(self) -> Iterator[Event]:
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            file.seek(self._position)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                self._position += len(line)
                try:
                    yield json.loads(line)
                except ValueError:
                    continue  # its writer was killed in the middle of it
