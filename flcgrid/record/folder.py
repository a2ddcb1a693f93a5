"""The files of one run."""

import json
import secrets
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from flcgrid.errors import InputError
from flcgrid.record.events import Event, EventReader, plain_line
from flcgrid.scenario.schema import Scenario


def new_run_id() -> str:
    return f"{datetime.now():%Y%m%d-%H%M%S}-{secrets.token_hex(2)}"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def scenario(self) -> Path:
        return self.path / "scenario.toml"

    @property
    def events(self) -> Path:
        return self.path / "events.jsonl"

    @property
    def frames(self) -> Path:
        return self.path / "frames.parquet"

    @property
    def usage(self) -> Path:
        return self.path / "usage.json"

    @property
    def model(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def summary(self) -> Path:
        return self.path / "summary.json"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    def log(self, service: str) -> Path:
        return self.path / "logs" / f"{service}.log"

    def refuse_if_taken(self) -> None:
        if self.path.is_dir() and any(self.path.iterdir()):
            raise InputError(
                f"{self.path} is not empty, and an earlier run is never overwritten. "
                "Choose another folder with --out."
            )

    def create(self, scenario: Scenario) -> None:
        """Claim the folder. Of two runs that race for it, one is refused."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with self.scenario.open("x", encoding="utf-8") as file:
                file.write(scenario.to_toml())
        except OSError as error:
            self.refuse_if_taken()
            raise InputError(f"cannot make the folder {self.path}: {error.strerror}.") from None
        (self.path / "logs").mkdir()
        self.frames.mkdir()
        self.model.write_bytes(scenario.untrained_model().to_bytes())

    def add_event(self, event: Event) -> None:
        with self.events.open("a", encoding="utf-8") as file:
            file.write(json.dumps(event) + "\n")
        self.add_log_line(event["service"], plain_line(event))

    def add_log_line(self, service: str, line: str) -> None:
        with self.log(service).open("a", encoding="utf-8") as file:
            file.write(line + "\n")

    def read_usage(self) -> dict[str, Any]:
        """For each life of each service: its CPU time, and [messages, bytes] for each link."""
        return dict(json.loads(self.usage.read_bytes())) if self.usage.exists() else {}

    def read_events(self) -> list[Event]:
        return sorted(EventReader(self.events).new(), key=lambda event: event["t_s"])
