"""A run's folder, opened for reading."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from flcgrid.errors import InputError
from flcgrid.record.events import Event
from flcgrid.record.folder import RunFolder
from flcgrid.record.outages import Outage, Outages
from flcgrid.record.table import SCHEMA
from flcgrid.scenario.load import load_scenario
from flcgrid.scenario.schema import Scenario

_SUMMED = [name for name in SCHEMA.names if name not in ("model_inputs", "attack")]  # slow to load


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    scenario: Scenario
    events: list[Event]
    outages: list[Outage]

    @classmethod
    def open(cls, folder: RunFolder) -> Self:
        if not (folder.scenario.exists() and folder.frames.is_dir()):
            raise InputError(
                f"{folder.path} is not a run's folder, which holds "
                f"{folder.scenario.name} and {folder.frames.name}."
            )
        events = folder.read_events()
        return cls(folder, load_scenario(folder.scenario), events, Outages(events).all())

    def of_kind(self, kind: str) -> list[Event]:
        return [event for event in self.events if event["kind"] == kind]

    def parts(self) -> Iterator[pd.DataFrame]:
        """The table in order, a piece at a time, so that a long run need not fit in memory."""
        return (pd.read_parquet(path, columns=_SUMMED) for path in self.part_files())

    def last_frame(self) -> int:
        files = self.part_files()
        return int(pd.read_parquet(files[-1], columns=["frame"])["frame"].max()) if files else 0

    def part_files(self) -> list[Path]:
        return sorted(self.folder.frames.glob("[0-9]*.parquet"))

    def between(self, from_s: float, to_s: float = math.inf) -> pd.DataFrame:
        window = [("t_s", ">=", from_s), ("t_s", "<", to_s)]
        return pd.read_parquet(self.folder.frames, filters=window, schema=SCHEMA)
