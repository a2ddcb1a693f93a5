"""One fault, all faults, and the critical clearing time."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from flcgrid.errors import InputError
from flcgrid.grid.network import fault_places
from flcgrid.offline.loop import (
    ClosedLoop,
    Progress,
    model_for,
    model_source,
    place_of,
    preset_of,
    the_grid,
)
from flcgrid.offline.options import FAULT_START_S, Study, Sweep
from flcgrid.offline.results import Result

LONGEST_CLEARING_MS = 1000
LOOK_BEYOND_MS = 50
HORIZON_S = 3.0  # after the fault begins, as is usual. A lightly damped grid can be lost much later


@contextmanager
def cores(jobs: int | None = None) -> Iterator[ThreadPoolExecutor]:
    """Threads suffice, because the kernels release the interpreter's lock."""
    pool = ThreadPoolExecutor(jobs or os.cpu_count())
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def in_parallel[T, R](
    job: Callable[[T], R], items: Sequence[T], jobs: int | None, progress: Progress | None
) -> list[R]:
    results: list[R] = []
    with cores(jobs) as pool:
        for result in pool.map(job, items):
            results.append(result)
            if progress:
                progress(len(results) / len(items))
    return results


def simulate(study: Study, progress: Progress | None = None) -> Result:
    """Simulate one fault."""
    run = ClosedLoop(study, place_of(study), model_for(study), study.every)
    return Result.of(run.run(progress), model_source(study))


def case_row(run: ClosedLoop) -> dict[str, Any]:
    """A finished run, as a row of a sweep."""
    case, summary, branch = run.grid.case, Result.of(run).summary(), run.fault.branch
    place = {
        "fault_bus": int(case.buses[run.fault.bus]),
        "trip": None if branch is None else case.branch_name(branch),
    }
    kept = "verdict", "settling_s", "energy_pu_s", "variation_pu", "pa_rmse_pu", "pa_rmse_all_pu"
    return place | {key: summary[key] for key in kept}


def sweep(options: Sweep, progress: Progress | None = None) -> list[dict[str, Any]]:
    """Fault both ends of every branch whose loss leaves the grid in one piece."""
    model = model_for(options)
    taught = model.card.trained_on

    def one(place: tuple[int, str]) -> dict[str, Any]:
        unseen = None if taught is None else place[1] not in taught
        return case_row(ClosedLoop(options, place, model).run()) | {"unseen": unseen}

    return in_parallel(one, fault_places(the_grid().case), options.jobs, progress)


@dataclass(frozen=True)
class Clearing:
    """Clearing times, to 1 ms."""

    critical_clearing_s: float | None  # the last before the first loss; None if 1 s is survived
    stable_again_s: tuple[float, ...]  # those survived in the 50 ms after the first loss
    clearing_horizon_s: float  # for how long after the fault's start the grid had to stay in step


def critical_clearing(study: Study, progress: Progress | None = None) -> Clearing:
    """Try every millisecond in turn. Bisection misleads, because stability is not monotonic."""
    if study.duration is None and study.preset == "physical":
        study = replace(study, duration=FAULT_START_S + HORIZON_S)
    horizon_s = preset_of(study).offline_duration_s - FAULT_START_S
    if horizon_s < LONGEST_CLEARING_MS / 1000:
        raise InputError("the critical clearing time needs a duration of at least 1.5 s.")
    place, model = place_of(study), model_for(study)

    def survives(milliseconds: int) -> bool:
        run = ClosedLoop(replace(study, clear_after=milliseconds / 1000), place, model)
        return run.run(until_lost=True).verdict == "stable"

    first_loss, again = math.inf, []
    with cores() as pool:
        tried = range(1, LONGEST_CLEARING_MS + 1)
        for milliseconds, stable in zip(tried, pool.map(survives, tried), strict=True):
            if not stable:
                first_loss = min(first_loss, milliseconds)
            elif milliseconds > first_loss:
                again.append(milliseconds / 1000)
            if milliseconds >= first_loss + LOOK_BEYOND_MS:
                break
            if progress:
                progress(milliseconds / min(LONGEST_CLEARING_MS, first_loss + LOOK_BEYOND_MS))
    return Clearing(
        (first_loss - 1) / 1000 if first_loss < math.inf else None, tuple(again), horizon_s
    )
