"""The last half minute of every machine's signals, in memory of a fixed size."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from flcgrid.scenario.schema import Scenario
from flcgrid.wire.grid_pb2 import Command
from flcgrid.wire.telemetry_pb2 import AgentRow, PlantRow

WINDOW_S = 30.0
POINTS = 450  # of each curve
SIGNALS = ("speed", "angle", "storage", "charge", "true", "latency", "alone", "local", "central")
_OF_PLANT = 7  # the others are the agent's
_AHEAD_S = 2.0  # an agent's rows come before the plant's
_ESTIMATES = {"observer": "pa_observer_pu", "terminal": "pa_terminal_pu"}


class Recent:
    def __init__(self, scenario: Scenario) -> None:
        self._rate, self._names = scenario.rate, scenario.agent_names
        self._machines = {name: i for i, name in enumerate(self._names)}
        self._estimates = {
            name: _ESTIMATES.get(scenario.built_in(name), "pa_model_pu") for name in self._names
        }
        self._bin = math.ceil(WINDOW_S * self._rate / POINTS)  # frames
        rows = POINTS * self._bin + math.ceil(_AHEAD_S * self._rate)
        self._values = np.zeros((rows, len(self._names), len(SIGNALS)), np.float32)
        self._frames = np.full((rows, len(self._names), 2), -1)  # that each half of a row is of
        self._newest = -1

    def add_plant(self, rows: Iterable[PlantRow]) -> None:
        for row in rows:
            place = row.frame % len(self._values), self._machines[row.agent]
            latency_ms = row.latency_ms if row.HasField("latency_ms") else math.nan
            motion = row.omega_pu, row.delta_rad, row.storage_pu, row.charge, row.pa_true_pu
            self._values[place][:_OF_PLANT] = *motion, latency_ms, row.source == Command.LOCAL
            self._frames[place][0] = self._newest = row.frame

    def add_agent(self, name: str, rows: Iterable[AgentRow]) -> None:
        for row in rows if name in self._machines else ():
            place = row.frame % len(self._values), self._machines[name]
            central_pu = row.pa_central_pu if row.HasField("pa_central_pu") else math.nan
            local_pu = getattr(row, self._estimates[name])
            with np.errstate(over="ignore"):
                self._values[place][_OF_PLANT:] = local_pu, central_pu
            self._frames[place][1] = row.frame % 2**63

    def curves(self) -> tuple[list[float], NDArray[np.float32]]:
        """The first point's time and the step, then [signal, machine, point].

        Each point is its bin's sample of largest size, so that no peak is thinned away.
        """
        end = (self._newest + 1) // self._bin * self._bin
        frames = np.arange(max(end - POINTS * self._bin, 0), end)
        rows = frames % len(self._values)
        known = self._frames[rows] == frames[:, None, None]
        known = np.repeat(known, (_OF_PLANT, len(SIGNALS) - _OF_PLANT), axis=2)
        bins = np.where(known, self._values[rows], np.nan).reshape(-1, self._bin, *known.shape[1:])
        high, low = np.fmax.reduce(bins, axis=1), np.fmin.reduce(bins, axis=1)
        times_s = [(end - frames.size) / self._rate, self._bin / self._rate]
        return times_s, np.ascontiguousarray(np.where(high >= -low, high, low).T, np.float32)
