"""Runs every contender on the test faults."""

import itertools
from functools import partial
from typing import Any

import pandas as pd

from flcgrid.network.topology import fault_places
from flcgrid.progress import Progress
from flcgrid.scenario.options import Comparison, Control
from flcgrid.studies.evidence.contenders import CONTENDERS, FLC, Contender
from flcgrid.studies.faults import case_row
from flcgrid.studies.samples import training_faults
from flcgrid.workers import in_parallel

TEST = {"delay_s": 0.02, "noise_hz": 0.001, "duration_s": 8}
CLEARING_S = {"physical": 0.25, "detailed": 0.15}  # the centre keeps nearly every fault so cleared
USUAL, QUIET = "test", "no noise"
# Nothing is trained or tuned for these.
STRANGE: dict[str, dict[str, Any]] = {
    "load × 0.9": {"load": 0.9},
    "load × 1.1": {"load": 1.1},
    "inertia −20%": {"inertia_error": -0.2},
    "inertia +20%": {"inertia_error": 0.2},
    "30 frames/s": {"rate": 30},
    "120 frames/s": {"rate": 120},
    "50 ms delay": {"delay": 0.05},
    "P-class filter": {"pmu_filter": True},
    "20 ms storage lag": {"storage_lag": 0.02},
}
TRIED_ON_STRANGE = ("cpfl", "observer", FLC)

type Trial = tuple[str, int]  # a contender's name, and a seed


def _trial(grid: Comparison, trial: Trial) -> tuple[list[dict[str, Any]], dict[str, Contender]]:
    name, seed = trial
    test = Control(**TEST, **grid.grid_keys, clear_after=CLEARING_S[grid.preset], seed=seed)
    controls = {USUAL: test, QUIET: test.changed(noise_hz=0.0)}
    contenders = {condition: CONTENDERS[name](each) for condition, each in controls.items()}
    if name in TRIED_ON_STRANGE:
        controls |= {condition: test.changed(**change) for condition, change in STRANGE.items()}
    taught = training_faults(test)
    rows = [
        {"controller": name, "seed": test.seed, "condition": condition}
        | case_row(contenders.get(condition, contenders[USUAL]).run(control, place))
        | {"unseen": place not in taught}
        for condition, control in controls.items()
        for place in fault_places(test.unloaded_case)
    ]
    return rows, contenders


def run_all(
    grid: Comparison, seeds: int, jobs: int | None, progress: Progress
) -> tuple[pd.DataFrame, dict[Trial, dict[str, Contender]]]:
    """A row for each contender, seed, condition and fault, and what was trained and tuned."""
    trials = list(
        itertools.product(reversed(CONTENDERS), range(grid.seed, grid.seed + seeds))
    )  # slowest first
    # Processes, because Flower keeps a run's identity in a global.
    done = in_parallel(partial(_trial, grid), trials, jobs, progress, processes=True)
    rows = [row for cases, _ in done for row in cases]
    made = {trial: contenders for trial, (_, contenders) in zip(trials, done, strict=True)}
    numbers = dict.fromkeys(("settling_s", "pa_rmse_pu", "pa_rmse_all_pu"), float)
    return pd.DataFrame(rows).drop(columns="fallbacks").astype(numbers), made
