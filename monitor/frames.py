"""Joins the plant's rows with the agents', and keeps the table on disk up to date."""

from collections import deque
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from google.protobuf.message import Message

from flcgrid.attacks.timeline import Timeline
from flcgrid.files import replace_file
from flcgrid.record.outages import Outage
from flcgrid.record.table import AGENT_COLUMNS, PLANT_COLUMNS, SCHEMA
from flcgrid.scenario.events import target_of
from flcgrid.wire.telemetry_pb2 import AgentRow, PlantRow

JOIN_AFTER_S = 1.5  # a plant's row waits this long for the agent's
ORPHAN_AFTER_S = 30.0  # an agent's row waits this long for the plant's
PART_ROWS = 18_000  # a Parquet file cannot grow, so the newest part is rewritten until this full


class FrameTable:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._plant: deque[tuple[float, list[PlantRow]]] = deque()
        self._agents: dict[tuple[str, int], tuple[float, AgentRow]] = {}
        self._part: list[pa.Table] = []

    def add(
        self, service: str, plant: Iterable[PlantRow], agent: Iterable[AgentRow], now_s: float
    ) -> None:
        if rows := list(plant):
            self._plant.append((now_s, rows))
        self._agents.update(((service, row.frame), (now_s, row)) for row in agent)

    def write(self, now_s: float, outages: list[Outage], attacks: Timeline) -> None:
        """Write the rows that have waited long enough at `now_s`."""
        rows: list[PlantRow] = []
        while self._plant and self._plant[0][0] <= now_s - JOIN_AFTER_S:
            rows += self._plant.popleft()[1]
        if not rows:
            return
        halves = [self._agents.pop((row.agent, row.frame), (0, None))[1] for row in rows]
        stale_s = now_s - ORPHAN_AFTER_S
        self._agents = {key: entry for key, entry in self._agents.items() if entry[0] > stale_s}

        columns = {name: _column(rows, PlantRow, name) for name in PLANT_COLUMNS}
        columns |= {name: _column(halves, AgentRow, name) for name in AGENT_COLUMNS}
        near = [outage for outage in outages if outage.overlaps(rows[0].t_s, rows[-1].t_s)]
        labels = {t_s: _labels(t_s, near, attacks) for t_s in dict.fromkeys(x.t_s for x in rows)}
        columns["attack"] = [labels[row.t_s][0] for row in rows]
        columns["attacked"] = [row.agent in labels[row.t_s][1] for row in rows]
        self._part.append(pa.table(columns, schema=SCHEMA))
        part, content = pa.concat_tables(self._part), pa.BufferOutputStream()
        pq.write_table(part, content, compression="zstd", use_dictionary=_WORDS)
        replace_file(self._folder / f"{part['frame'][0].as_py():012}.parquet", content.getvalue())
        if part.num_rows >= PART_ROWS:
            self._part = []


def _labels(t_s: float, outages: list[Outage], attacks: Timeline) -> tuple[str, set[str]]:
    """The attacks in force, in words, and the services that they are aimed at."""
    down, in_force = [x for x in outages if x.overlaps(t_s, t_s)], attacks.in_force(t_s)
    words = [f"{each.cause} {each.service}" for each in down]
    words += [f"{each.event.action} {target_of(each.event)}" for each in in_force]
    return ", ".join(words), {x.service for x in down}.union(*(x.victims for x in in_force))


_WORDS = [field.name for field in SCHEMA if field.type == pa.string()]


def _column[M: Message](rows: Iterable[M | None], kind: type[M], name: str) -> list[object]:
    field = kind.DESCRIPTOR.fields_by_name[name]
    if field.has_presence:
        rows = (row if row is not None and row.HasField(name) else None for row in rows)
    values = [getattr(row, name, None) for row in rows]
    if field.is_repeated:
        return [None if value is None else value[:] for value in values]
    if field.enum_type:
        words = {value.number: value.name.lower() for value in field.enum_type.values}
        return [None if value is None else words.get(value) for value in values]
    return values
