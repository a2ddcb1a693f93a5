"""Runs of the built-in laws on full models, with 1 mHz of noise."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.control.closed_loop import SAMPLED
from flcgrid.control.detector import lie_score_pm, window_frames
from flcgrid.control.washout import WASHOUT, Washout
from flcgrid.devices.pmu import POWER
from flcgrid.dynamics.detailed.grid import DetailedGrid
from flcgrid.dynamics.swing import SAME_S
from flcgrid.learning.choice import SHIPPED, ModelRequirements
from flcgrid.scenario.options import FAULT_START_S, Control
from flcgrid.sim.detailed_loop import DetailedLoop

MODEL = ModelRequirements("flc", "ieee39", "detailed", 60).load(SHIPPED, 0)

type Place = tuple[int, str]


class CheckedLoop(DetailedLoop):
    """Keeps what an agent's lie check is given: the centre's answer less the terminal's Pa."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.differences_pm: list[FloatArray] = []

    def _step(self, to_s: float, idle: bool) -> None:
        if "cpfl" not in self.controllers:
            super()._step(to_s, idle)
        loop, rate = self.loop, self.preset.offline_rate
        while self.t_s < to_s:  # a frame at a time
            frame_s = (math.floor(self.t_s * rate + 1e-6) + 1) / rate
            super()._step(frame_s if frame_s < to_s - SAME_S else to_s, idle)
            if loop.counts[SAMPLED] > len(self.differences_pm):
                difference_pu = loop.reading[POWER] - loop.centre_pu
                self.differences_pm.append(difference_pu / self.grid.size_pu)

    def worst_lie_score_pm(self) -> float:
        worst_pm = 0.0
        for differences_pm in np.transpose(self.differences_pm).tolist():
            window_pm = np.zeros(window_frames(self.preset.offline_rate))
            worst_pm = max(
                worst_pm, *(lie_score_pm(window_pm, *x) for x in enumerate(differences_pm))
            )
        return worst_pm


class Run(NamedTuple):
    settling_s: float
    energy_pu_s: float
    left_on: float
    instant: float  # the largest share of its rating that a unit carries at the last instant
    off_hz: float
    lie_score_pm: float


def stable_runs(
    grid: DetailedGrid,
    places: Iterable[Place],
    law: str,
    clear_after: float = 0.15,
    duration_s: float = 15,
    washout: Washout = WASHOUT,
    **options: Any,
) -> dict[Place, Run]:
    """With a clearing time of 0, the line trips without a fault."""
    runs, options = {}, {"case_file": grid.case, "controller": law, "noise_hz": 0.001} | options
    for seed, place in enumerate(places):
        control = Control(
            seed=seed,
            clear_after=clear_after or None,
            duration_s=duration_s,
            **options,
        )
        loop = CheckedLoop(
            control, place if clear_after else None, MODEL, grid=grid, washout=washout
        )
        if not clear_after:
            loop.advance(FAULT_START_S)
            loop.fault = loop.trip_line(grid.case.branch_index(place[1]))
        if loop.run(until_lost=True).verdict == "stable":
            outcome, settling_s = loop.outcome(), loop.grid_settling_s(loop.fault)
            assert outcome.storage_left_on is not None
            runs[place] = Run(
                math.inf if settling_s is None else settling_s,
                outcome.energy_pu_s,
                outcome.storage_left_on,
                max(abs(loop.state.storage_pu[grid.agents]) / loop.rating_pu[grid.agents]),
                abs(outcome.frequency_hz["final"] - grid.case.frequency_hz),
                loop.worst_lie_score_pm(),
            )
    return runs


def over(how: Callable[[tuple[float, ...]], float], runs: dict[Place, Run]) -> Run:
    """Such as the median or the most of each figure."""
    return Run._make(map(how, zip(*runs.values(), strict=True)) if runs else [math.nan] * 6)
