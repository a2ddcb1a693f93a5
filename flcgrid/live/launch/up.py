"""One live run, from its scenario to its report."""

import resource
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

from rich.console import Console

from flcgrid.errors import InputError
from flcgrid.files import new_run_id
from flcgrid.live.launch import ports
from flcgrid.live.launch.processes import process_runtime
from flcgrid.live.launch.progress import show_progress
from flcgrid.live.launch.runtime import Runtime
from flcgrid.live.launch.supervisor import Supervisor
from flcgrid.results.record.folder import RunFolder
from flcgrid.scenario.inputs import inputs_of
from flcgrid.scenario.schema import Scenario
from flcgrid.termination import catching_signals


def up(
    scenario: Scenario,
    out: Path | str | None,
    containers: bool,
    port: int | None,
    web_console: bool,
    console: Console,
    launched_unix_s: float,
) -> RunFolder:
    """Whether the testbed failed is in the summary that it leaves."""
    run_id = new_run_id()
    folder = RunFolder.for_new_run(out or Path("runs", run_id), scenario.keep_free_mb)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]  # each service takes several
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    inputs = inputs_of(scenario)
    if containers and scenario.outside:
        raise InputError("no outside agent could reach these containers. Use `flcgrid compose`.")
    with ExitStack() as stack:
        runtime: Callable[[], AbstractContextManager[Runtime]]
        addresses = stack.enter_context(ports.reserved(port))
        if not web_console:
            addresses = replace(addresses, console="")
        if containers:
            # Imported here, so that a run of processes does not wait for the Docker SDK to load.
            from flcgrid.live.launch.containers import container_runtime
            from flcgrid.live.launch.image import engine, ensure_image

            client = engine()
            if ensure_image(client, console.print):
                launched_unix_s = time.time()
            runtime = partial(
                container_runtime, client, folder, run_id, scenario, addresses.console
            )
        else:
            runtime = partial(process_runtime, folder, run_id, addresses, scenario, console.print)

        interrupted = stack.enter_context(catching_signals())
        folder.create(inputs)
        length = "until Ctrl-C" if scenario.endless else f"for {scenario.duration_s:g} s"
        count, kind = len(scenario.launched), "containers" if containers else "processes"
        where = kind if len(scenario.processes) == count else f"{len(scenario.processes)} {kind}"
        console.print(f"Running {count} services as {where} {length}, recording to {folder.path}")
        with show_progress(scenario, console) as progress, runtime() as running:
            if not containers:  # slow to load, so now, while the fork server loads on another core
                import_module("flcgrid.results.report.finish")
            Supervisor(scenario, folder, running, progress).run(launched_unix_s, kind, interrupted)

        from flcgrid.results.report.finish import finish

        finish(folder)
    return folder
