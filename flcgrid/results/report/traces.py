"""A run's curves, thinned for drawing so that every peak survives."""

import pandas as pd

BINS = 1200
CURVES = ["omega_pu", "delta_rad", "storage_pu", "voltage_pu", "latency_ms", "lie_score_pm"]
# What commanded a storage unit. In a bin that holds several, the highest shows.
SOURCES = {"central": 0, "local": 1, "none": 2}


class Traces:
    def __init__(self, frames: int) -> None:
        self.frames_per_bin = max(1, -(-frames // BINS))
        self._pieces: list[pd.DataFrame] = []

    def add(self, part: pd.DataFrame) -> None:
        values = part[CURVES].assign(source=part["source"].map(SOURCES))
        bins = values.groupby([part["frame"] // self.frames_per_bin, part["agent"]])
        self._pieces.append(pd.concat({"min": bins.min(), "max": bins.max()}, axis="columns"))

    def bound(self, which: str, column: str, agents: list[str]) -> pd.DataFrame:
        """A column's `min` or `max`, by bin and agent. A gap in the record gives empty rows."""
        joined = pd.concat(piece[which][column] for piece in self._pieces)
        table = joined.groupby(level=[0, 1]).agg(which).unstack()
        return pd.DataFrame(table.reindex(index=range(table.index.max() + 1), columns=agents))
