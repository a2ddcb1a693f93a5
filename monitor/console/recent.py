"""The last half minute of every machine's signals, in memory of a fixed size."""

import math
import threading

import numpy as np
from numpy.typing import NDArray

from flcgrid.arrays import FloatArray
from flcgrid.results.record.rows import Rows
from flcgrid.scenario.schema import Scenario

WINDOW_S = 30.0
POINTS = 450  # of each curve
_OF_PLANT = {
    "speed": "omega_pu",
    "angle": "delta_rad",
    "storage": "storage_pu",
    "voltage": "voltage_pu",
    "charge": "charge",
    "true": "pa_true_pu",
    "latency": "latency_ms",
    "source": "source",
}
SIGNALS = (*_OF_PLANT, "local", "central")
_ESTIMATES = {"observer": "pa_observer_pu", "terminal": "pa_terminal_pu"}
_AHEAD = 60  # points. An agent's rows come before the plant's


class Recent:
    """Each point keeps the sample of largest size in its bin, so that no peak is thinned away."""

    def __init__(self, scenario: Scenario) -> None:
        self._estimates = [
            _ESTIMATES.get(scenario.built_in(name), "pa_model_pu") for name in scenario.agent_names
        ]
        self._rate, self._bin = scenario.rate, math.ceil(WINDOW_S * scenario.rate / POINTS)
        shape = POINTS + _AHEAD, len(self._estimates), len(SIGNALS)
        self._ring = np.full(shape, np.nan, np.float32)
        self._end = 0  # the point after the plant's newest whole one
        self._lock = threading.Lock()

    def add_plant(self, rows: Rows) -> None:
        """[frame, machine]."""
        with self._lock:
            end = (int(rows["frame"][-1, 0]) + 1) // self._bin
            stale = np.arange(max(self._end, end - len(self._ring)), end) + _AHEAD
            self._ring[stale % len(self._ring)], self._end = np.nan, end
            values = np.stack([rows[name] for name in _OF_PLANT.values()], axis=-1)
            values[..., SIGNALS.index("voltage")] -= 1  # so that a sag is the peak that is kept
            self._merge(self._ring[:, :, : len(_OF_PLANT)], rows["frame"][:, 0], values)

    def add_agent(self, machine: int, rows: Rows) -> None:
        values = np.column_stack([rows[self._estimates[machine]], rows["pa_central_pu"]])
        with self._lock:
            self._merge(self._ring[:, machine, len(_OF_PLANT) :], rows["frame"], values)

    def _merge(self, ring: NDArray[np.float32], frames: FloatArray, values: FloatArray) -> None:
        points = frames.astype(np.int64) // self._bin
        kept = (self._end - POINTS <= points) & (points < self._end + _AHEAD)
        if kept.any():
            points, values = points[kept], values[kept].clip(-1e30, 1e30)
            starts = np.flatnonzero(np.diff(points, prepend=-1))
            places = points[starts] % len(ring)
            high = np.fmax(np.fmax.reduceat(values, starts), ring[places])
            low = np.fmin(np.fmin.reduceat(values, starts), ring[places])
            ring[places] = np.where(high >= -low, high, low)

    def curves(self) -> tuple[list[float], NDArray[np.float32]]:
        """The first point's time and the step, then [signal, machine, point]."""
        with self._lock:
            first, step_s = max(self._end - POINTS, 0), self._bin / self._rate
            points = self._ring[np.arange(first, self._end) % len(self._ring)]
        return [first * step_s, step_s], np.ascontiguousarray(points.T)
