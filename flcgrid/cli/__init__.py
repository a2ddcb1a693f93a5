"""The `flcgrid` command. Each subcommand imports what it needs, so that `--help` is quick."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer
import typer.core

from flcgrid import release
from flcgrid.cli import attack, experiment, explain, failover, live, modes, offline, psse, report
from flcgrid.errors import RunError
from flcgrid.live.service.environment import ONE_THREAD
from flcgrid.termination import unwinding_on_termination

# Wherever Rich is installed, Typer 0.20 escapes the brackets of `[default: ...]` for it, even in
# plain help. Flower's requirements hold Typer at that release.
typer.core.HAS_RICH = False

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"flcgrid {release.VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """A testbed for federated learning control of power grids under cyber-attack."""
    if context.invoked_subcommand in ("sweep", "evidence", "experiment"):
        os.environ.update(ONE_THREAD)  # before NumPy loads, so that --jobs holds from the start


for module in (live, attack, failover, experiment, report, offline, modes, psse, explain):
    app.add_typer(module.commands)


def main() -> None:
    gc.set_threshold(100_000)  # loading the libraries would otherwise set off hundreds of searches
    atexit.register(gc.freeze)  # and ending, several of everything
    try:
        with unwinding_on_termination():
            app(prog_name="flcgrid")
    except RunError as error:
        print(f"flcgrid: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        sys.exit(f"flcgrid: {error}")
