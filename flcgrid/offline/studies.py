"""One fault, all faults, and the critical clearing time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Any

from flcgrid.bar import Progress
from flcgrid.errors import InputError, RunError
from flcgrid.grid.network import fault_places
from flcgrid.learning.model import Model
from flcgrid.offline.loop import (
    ClosedLoop,
    grid_of,
    model_for,
    model_source,
    place_of,
    preset_of,
)
from flcgrid.offline.options import FAULT_START_S, Control, Study, Sweep
from flcgrid.offline.results import Result
from flcgrid.plugins.load import install, local_files
from flcgrid.plugins.names import is_plugin
from flcgrid.workers import cores, in_parallel, on_cluster

LONGEST_CLEARING_MS = 1000
LOOK_BEYOND_MS = 50
MOST_BATCHES = 200  # for a cluster. Each carries the grid
HORIZON_S = 3.0  # after the fault begins, as is usual. A lightly damped grid can be lost much later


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
    return place | {key: summary[key] for key in (*kept, "fallbacks")}


def _plugins(control: Control, model: Model) -> list[str]:
    return list(filter(is_plugin, (control.controller, model.card.form)))


def _rows(
    options: Sweep, model: Model, files: dict[str, bytes], places: Sequence[tuple[int, str]]
) -> list[dict[str, Any]]:
    if files:
        install(tuple(files.items()))
    taught = model.card.trained_on
    return [
        case_row(ClosedLoop(options, place, model).run())
        | {"unseen": None if taught is None else place[1] not in taught}
        for place in places
    ]


def sweep(options: Sweep, progress: Progress | None = None) -> list[dict[str, Any]]:
    """Fault both ends of every branch whose loss leaves the grid in one piece."""
    model, places = model_for(options), fault_places(grid_of(options).case)
    if not places:
        raise InputError("there is nothing to sweep: the loss of any branch splits this grid.")
    if options.dask and options.jobs:
        raise InputError("a Dask cluster has its own cores. Leave out jobs.")
    ClosedLoop(
        options, None, model
    ).hooks.close()  # bad input is refused here, and kernels load once
    plugins = _plugins(options, model)
    if options.dask:
        # Its workers need none of our files.
        job = partial(_rows, replace(options, case=options.read()), model, local_files(plugins))
        batches = list(batched(places, math.ceil(len(places) / MOST_BATCHES)))
        done = on_cluster(job, batches, options.dask, progress)
    else:
        job, batches = partial(_rows, options, model, {}), list(batched(places, 1))
        done = in_parallel(job, batches, options.jobs, progress, processes=bool(plugins))
    return [row for rows in done for row in rows]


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
    if place is None:
        raise InputError("the critical clearing time needs a fault. Give fault-bus and trip.")

    def survives(milliseconds: int) -> bool:
        run = ClosedLoop(replace(study, clear_after=milliseconds / 1000), place, model)
        if failed := run.run(until_lost=True).hooks.fallbacks:
            raise RunError(f"{failed[0].plugin} has no critical clearing time: {failed[0].cause}.")
        return run.verdict == "stable"

    first_loss, again = math.inf, []
    with cores(1 if _plugins(study, model) else None) as pool:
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
