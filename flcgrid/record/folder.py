"""The files of one run."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flcgrid.errors import InputError
from flcgrid.files import refuse_if_taken, replace_file, write_files
from flcgrid.record.events import Event, EventReader, append_line, plain_line
from flcgrid.scenario.inputs import SCENARIO_FILE, START_FILE


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def scenario(self) -> Path:
        return self.path / SCENARIO_FILE

    @property
    def by_hand(self) -> Path:
        return self.path / "by-hand.toml"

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
    def start_model(self) -> Path:
        return self.path / START_FILE

    def round_model(self, version: int) -> Path:
        return self.path / "models" / f"{version:06}.safetensors"

    @property
    def summary(self) -> Path:
        return self.path / "summary.json"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    def joining(self, agent: str) -> Path:
        return self.path / f"{agent}.json"

    def log(self, service: str) -> Path:
        return self.path / "logs" / f"{service}.log"

    def create(self, inputs: dict[str, bytes]) -> None:
        """Claim the folder. Of two runs that race for it, one is refused."""
        try:
            (self.path / "logs").mkdir(parents=True)
        except OSError as error:
            refuse_if_taken(self.path)
            raise InputError(f"cannot make the folder {self.path}: {error.strerror}.") from None
        self.frames.mkdir()
        self.round_model(0).parent.mkdir()
        # The scenario goes last, because it marks the folder as whole.
        rest = {name: content for name, content in inputs.items() if name != SCENARIO_FILE}
        write_files(self.path, rest | {self.model.name: inputs[START_FILE]})
        replace_file(self.scenario, inputs[SCENARIO_FILE])

    def add_event(self, event: Event) -> None:
        append_line(self.events, event)
        self.add_log_line(event["service"], plain_line(event))

    def add_log_line(self, service: str, line: str) -> None:
        with self.log(service).open("a", encoding="utf-8") as file:
            file.write(line + "\n")

    def read_usage(self) -> dict[str, Any]:
        """For each life of each service: its CPU time, and [messages, bytes] for each link."""
        return dict(json.loads(self.usage.read_bytes())) if self.usage.exists() else {}

    def read_events(self) -> list[Event]:
        return sorted(EventReader(self.events).new(), key=lambda event: event["t_s"])
