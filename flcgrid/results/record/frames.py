"""Joins the plant's rows with the agents', and keeps the table on disk up to date."""

import math
from collections import deque
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from flcgrid.arrays import BoolArray, FloatArray
from flcgrid.control.constants import SOURCES
from flcgrid.files import replace_file
from flcgrid.learning.model import INPUTS
from flcgrid.results.record.outages import Outage
from flcgrid.results.record.packing import is_rounded
from flcgrid.results.record.rows import AGENT_ROW, MODES, Rows
from flcgrid.results.record.table import ADDED, AGENT_COLUMNS, PLANT_COLUMNS, SCHEMA
from flcgrid.scenario.events import target_of
from flcgrid.scenario.schema import Scenario
from flcgrid.scenario.timeline import Timeline

JOIN_AFTER_S = 1.5  # a plant's row waits this long for the agent's
ORPHAN_AFTER_S = 30.0  # an agent's row waits this long for the plant's
PART_ROWS = 9000  # a Parquet file cannot grow, so the newest part is rewritten until this full
INPUTS_EVERY = 10  # frames of a rounded table have `model_inputs`, where the centre commanded
_WORDS = {"mode": MODES, "source": SOURCES}
_OPTIONAL = ("pa_central_pu", "query_ms", "centre_ms", "lie_score_pm", *ADDED)
# For a rounded table. Stored byte by byte, its signals leave long runs of zeros to compress.
_SIGNALS = [*(x.name for x in SCHEMA if x.type == pa.float64()), "model_inputs.list.element"]
_FROM_CENTRE = SOURCES.index("central")


class FrameTable:
    """Its times are on the monotonic clock, or in lockstep on the run's."""

    def __init__(self, folder: Path, scenario: Scenario) -> None:
        self._folder, self._names = folder, scenario.agent_names
        self._inputs = len(INPUTS[scenario.model_kind])
        self._plant: deque[tuple[float, Rows]] = deque()
        self._agents: list[tuple[float, int, Rows]] = []
        self._rounded = is_rounded(scenario)
        self._part: list[pa.Table] = []
        self._orphan_after_s = math.inf if scenario.lockstep else ORPHAN_AFTER_S

    def add_plant(self, rows: Rows, now_s: float) -> None:
        """[frame, machine]."""
        self._plant.append((now_s, rows))

    def add_agent(self, machine: int, rows: Rows, now_s: float) -> None:
        self._agents.append((now_s, machine, rows))

    def write(self, now_s: float, outages: list[Outage], attacks: Timeline) -> None:
        """Write the rows that have waited long enough at `now_s`."""
        pieces = []
        while self._plant and self._plant[0][0] <= now_s - JOIN_AFTER_S:
            pieces.append(self._plant.popleft()[1])
        if not pieces:
            return
        rows = np.concatenate(pieces)
        halves, times_s = self._halves(rows["frame"][:, 0], now_s), rows["t_s"][:, 0].tolist()
        near = [outage for outage in outages if outage.overlaps(times_s[0], times_s[-1])]
        labels = [_labels(t_s, near, attacks) for t_s in times_s]
        plant, absent = rows.ravel(), np.isnan(halves["frame"])
        calm = (plant["source"] == _FROM_CENTRE) & (plant["frame"] % INPUTS_EVERY > 0)
        no_inputs = absent | (calm & self._rounded)
        columns = {
            "agent": pa.array(self._names * len(rows)),
            "attack": pa.array([words for words, _ in labels for _ in self._names]),
            "attacked": pa.array([x in victims for _, victims in labels for x in self._names]),
            "model_inputs": pa.ListArray.from_arrays(
                np.r_[0, np.cumsum(~no_inputs) * self._inputs].astype(np.int32),
                halves["model_inputs"][~no_inputs, : self._inputs].ravel().astype(np.float32),
                mask=pa.array(no_inputs),
            ),
        }
        for name in PLANT_COLUMNS.keys() - columns.keys():
            columns[name] = _column(name, plant[name], np.isnan(plant[name]))
        for name in AGENT_COLUMNS.keys() - columns.keys():
            lacking = np.isnan(halves[name]) if name in _OPTIONAL else absent
            columns[name] = _column(name, halves[name], lacking)
        self._part.append(pa.table(columns, schema=SCHEMA))
        part, content = pa.concat_tables(self._part), pa.BufferOutputStream()
        words = ["agent", "attack", *_WORDS, *["model_version"] * self._rounded]
        full = part.num_rows >= PART_ROWS
        pq.write_table(
            part,
            content,
            compression="zstd",
            compression_level=6 if full and self._rounded else None,
            use_dictionary=words,
            use_byte_stream_split=self._rounded and _SIGNALS,
            write_statistics=["t_s"],
            write_page_checksum=True,
        )
        replace_file(self._folder / f"{part['frame'][0].as_py():012}.parquet", content.getvalue())
        if full:
            self._part = []

    def _halves(self, frames: FloatArray, now_s: float) -> Rows:
        """The agents' rows for these rising frames, in the plant's order, or else NaN."""
        halves = np.empty((frames.size, len(self._names)), AGENT_ROW)
        halves.view(float)[:], waiting = np.nan, []
        for arrived_s, machine, rows in self._agents:
            if (own := rows["frame"]).min() <= frames[-1]:
                places = np.searchsorted(frames, own).clip(max=frames.size - 1)
                found = frames[places] == own
                halves[places[found], machine], rows = rows[found], rows[own > frames[-1]]
            if rows.size and now_s - arrived_s < self._orphan_after_s:
                waiting.append((arrived_s, machine, rows))
        self._agents = waiting
        return halves.ravel()


def _labels(t_s: float, outages: list[Outage], attacks: Timeline) -> tuple[str, set[str]]:
    """The attacks in force, in words, and the services that they are aimed at."""
    down, in_force = [x for x in outages if x.overlaps(t_s, t_s)], attacks.in_force(t_s)
    words = [f"{each.cause} {each.service}" for each in down]
    words += [f"{each.event.action} {target_of(each.event)}" for each in in_force]
    return ", ".join(words), {x.service for x in down}.union(*(x.victims for x in in_force))


def _column(name: str, values: FloatArray, lacking: BoolArray) -> pa.Array:
    kind = SCHEMA.field(name).type
    if kind == pa.float64():
        return pa.array(values, mask=lacking)
    whole = np.nan_to_num(values).clip(0, 2**53).astype(np.int64)
    if words := _WORDS.get(name):
        return pa.array(words).take(pa.array(whole, mask=lacking | (whole >= len(words))))
    return pa.array(whole, mask=lacking).cast(kind)
