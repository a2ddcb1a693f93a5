"""The `flcgrid` command. Each subcommand imports what it needs, so that `--help` is quick."""

import sys
from typing import Annotated

import typer

import flcgrid
from flcgrid.attacks.command import commands as attacking
from flcgrid.errors import RunError
from flcgrid.experiment.command import commands as experimenting
from flcgrid.explain.command import commands as explaining
from flcgrid.launch.commands import commands as launching
from flcgrid.offline.commands import commands
from flcgrid.report.commands import commands as reporting

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"flcgrid {flcgrid.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """A testbed for federated learning control of power grids under cyber-attack."""


app.add_typer(launching)
app.add_typer(attacking)
app.add_typer(experimenting)
app.add_typer(reporting)
app.add_typer(commands)
app.add_typer(explaining)


def main() -> None:
    try:
        app(prog_name="flcgrid")
    except RunError as error:
        print(f"flcgrid: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        sys.exit(f"flcgrid: {error}")
