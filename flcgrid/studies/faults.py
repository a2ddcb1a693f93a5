"""One fault, all faults, and the critical clearing time."""

import math
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, fields
from functools import partial
from itertools import batched
from typing import Any

from flcgrid.control.own_controller import is_kernel
from flcgrid.dynamics.outcome import IN_STEP
from flcgrid.errors import InputError, PluginError
from flcgrid.learning.model import Model
from flcgrid.network.topology import fault_places
from flcgrid.plugins.load import install, local_files, look_for_edits
from flcgrid.plugins.names import is_plugin
from flcgrid.plugins.output import printing_to_stderr
from flcgrid.plugins.seeding import seeded
from flcgrid.progress import Progress
from flcgrid.scenario.options import FAULT_START_S, Control, Study, Sweep
from flcgrid.scenario.targets import items
from flcgrid.sim.closed_loop import (
    model_for,
    model_in_words,
    place_of,
    plugins_of,
    preset_of,
    trips_alone,
)
from flcgrid.sim.loops import Loop, loop_for
from flcgrid.sim.results import Result
from flcgrid.workers import cores, in_parallel, on_cluster, one_thread_each

LONGEST_CLEARING_MS = 1000
LOOK_BEYOND_MS = 50
MOST_BATCHES = 200  # for a cluster. Each carries the grid
HORIZON_S = 3.0  # after the fault begins, as is usual. A lightly damped grid can be lost much later

_worker_lock = threading.Lock()


def simulate(study: Study, progress: Progress | None = None) -> Result:
    """Simulate one fault."""
    look_for_edits()
    place, model = place_of(study), model_for(study)
    with _running_plugins(study, model):
        run = loop_for(study)(study, place, model, study.every)
        if trips_alone(study):
            run.trip(study)
        run.run(progress)
    return Result.of(run, model_in_words(study))


def case_row(run: "Loop") -> dict[str, Any]:
    """A finished run, as a row of a sweep."""
    case, summary, branch = run.grid.case, Result.of(run).summary(), run.fault.branch
    place = {
        "fault_bus": int(case.buses[run.fault.bus]),
        "trip": None if branch is None else case.branch_name(branch),
    }
    kept = "verdict", "settling_s", "energy_pu_s", "variation_pu", "pa_rmse_pu", "pa_rmse_all_pu"
    of_outcome = (each.name for each in fields(run.outcome()))
    return place | {key: summary[key] for key in (*kept, *of_outcome, "fallbacks")}


def _plugins(control: Control, model: Model) -> list[str]:
    return list(filter(is_plugin, (*plugins_of(control), model.card.form)))


@contextmanager
def _running_plugins(control: Control, model: Model) -> Iterator[None]:
    """For one run: what they draw at random repeats, and what they print is no result."""
    with ExitStack() as stack:
        if plugins := _plugins(control, model):
            stack.enter_context(printing_to_stderr())
            if [name for name in plugins if not is_kernel(name)]:  # which loads them, and PyTorch
                stack.enter_context(seeded(control.seed))
        yield


def _rows(
    options: Sweep, model: Model, files: dict[str, bytes], places: Sequence[tuple[int, str]]
) -> list[dict[str, Any]]:
    if files:
        with _worker_lock:
            install(tuple(files.items()))
    taught, rows = model.card.trained_on, []
    # A Dask worker's threads share its random generators, and Python runs one at a time anyway.
    in_turn = options.dask and not all(map(is_kernel, _plugins(options, model)))
    for place in places:
        with _worker_lock if in_turn else nullcontext(), _running_plugins(options, model):
            run = loop_for(options)(options, place, model).run()
        rows.append(case_row(run) | {"unseen": None if taught is None else place[1] not in taught})
    return rows


@one_thread_each()
def sweep(options: Sweep, progress: Progress | None = None) -> list[dict[str, Any]]:
    """Fault both ends of every branch whose loss leaves the grid in one piece."""
    look_for_edits()
    model, places = model_for(options), fault_places(options.unloaded_case)
    if not places:
        raise InputError("there is nothing to sweep: the loss of any branch splits this grid.")
    preset = preset_of(options)
    if preset.offline_duration_s <= (cleared_s := round(FAULT_START_S + preset.clear_after_s, 12)):
        raise InputError(
            f"duration is {preset.offline_duration_s} s, but the faults are cleared only at "
            f"{cleared_s} s. Raise duration."
        )
    if options.dask and options.jobs:
        raise InputError("a Dask cluster has its own cores. Leave out jobs.")
    with _running_plugins(options, model):  # bad input is refused here, and kernels load once
        loop_for(options)(options, None, model).hooks.close()
    plugins = _plugins(options, model)
    if options.dask:
        # Its workers need none of our files, since the options carry the grid as it was read.
        job = partial(_rows, options, model, local_files([*plugins, *items(options.devices)]))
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
    if study.duration_s is None and study.preset != "paper":
        study = study.changed(duration_s=FAULT_START_S + HORIZON_S)
    horizon_s = preset_of(study).offline_duration_s - FAULT_START_S
    if horizon_s < LONGEST_CLEARING_MS / 1000:
        raise InputError("the critical clearing time needs a duration of at least 1.5 s.")
    look_for_edits()
    place, model = place_of(study), model_for(study)
    if place is None:
        raise InputError("the critical clearing time needs a fault. Give fault-bus and trip.")

    def survives(milliseconds: int) -> bool:
        with _running_plugins(study, model):
            run = loop_for(study)(study.changed(clear_after=milliseconds / 1000), place, model)
            run.run(until_lost=True)
        if failed := next(iter(run.hooks.fallbacks), None):
            raise PluginError(f"{failed.plugin} has no critical clearing time: {failed.cause}.")
        return run.verdict in IN_STEP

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
