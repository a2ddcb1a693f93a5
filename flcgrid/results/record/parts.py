"""Reads the Parquet files that make up a run's table, and refuses one that is damaged."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from flcgrid.errors import InputError
from flcgrid.results.record.table import ADDED, SCHEMA
from flcgrid.scenario.schema import Scenario


class Part(NamedTuple):
    path: Path
    first_frame: int
    last_frame: int
    rows: int


def _damaged(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} is damaged: {cause}. Restore it from a copy, or move it out of the run's folder."
    )


def read_part(path: Path, columns: list[str] | None = None) -> pa.Table:
    """All of its columns, or those that are named."""
    try:
        file = pq.ParquetFile(pa.BufferReader(path.read_bytes()), page_checksum_verification=True)
        held = {field.name: field.type for field in file.schema_arrow}
        lacking = ADDED if held.keys().isdisjoint(ADDED) else ()
        held |= dict.fromkeys(lacking, pa.float64())
        if wrong := [field.name for field in SCHEMA if held.get(field.name) != field.type]:
            raise _damaged(path, f"its column {wrong[0]} is missing or of another type")
        wanted = columns or SCHEMA.names
        table = file.read([name for name in wanted if name not in lacking])
        table.validate(full=True)
    except (OSError, ValueError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or "it is not a whole Parquet file"
        raise _damaged(path, cause) from None
    for name in lacking:
        table = table.append_column(name, pa.nulls(len(table), pa.float64()))
    return table.select(wanted)


def check_parts(folder: Path, scenario: Scenario) -> list[Part]:
    """The parts in order.

    Every file counts that `pandas.read_parquet` would take for a part of this folder.
    """
    parts: list[Part] = []
    agents = np.array(scenario.agent_names)
    for path in sorted(each for each in folder.iterdir() if not each.name.startswith((".", "_"))):
        table = read_part(path, ["frame", "t_s", "agent"])
        frames, t_s, names = (table[name].to_numpy() for name in ("frame", "t_s", "agent"))
        instants = frames[:: agents.size]
        if not np.array_equal(names, np.tile(agents, max(instants.size, 1))):
            raise _damaged(path, f"its rows are not those of the scenario's {agents.size} agents")
        if not np.array_equal(frames, instants.repeat(agents.size)) or any(np.diff(instants) <= 0):
            raise _damaged(path, "it repeats frames, or has them out of order")
        if path.name != f"{int(instants[0]):012}.parquet":
            raise _damaged(path, f"a part is named after its first frame, which is {instants[0]}")
        if parts and instants[0] <= parts[-1].last_frame:
            raise _damaged(path, f"it repeats frames of {parts[-1].path.name}")
        if not np.allclose(t_s, frames / scenario.rate):
            raise _damaged(path, "its times do not fit the rate in scenario.toml")
        parts.append(Part(path, int(instants[0]), int(instants[-1]), frames.size))
    return parts
