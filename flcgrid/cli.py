"""The `flcgrid` command. Each subcommand imports what it needs, so that `--help` is quick."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import flcgrid
from flcgrid.attacks.command import commands as attacking
from flcgrid.errors import RunError
from flcgrid.experiment.command import commands as experimenting
from flcgrid.explain.command import commands as explaining
from flcgrid.offline.commands import commands
from flcgrid.report.commands import commands as reporting

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class PresetChoice(StrEnum):
    physical = "physical"
    paper = "paper"


class RuntimeChoice(StrEnum):
    process = "process"
    docker = "docker"


ScenarioName = Annotated[
    str, typer.Argument(help="A scenario file, or a built-in one, such as demo or endless.")
]
PresetOption = Annotated[
    PresetChoice | None, typer.Option(case_sensitive=False, help="Replaces the scenario's preset.")
]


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


@app.command()
def up(
    scenario: ScenarioName = "demo",
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The run's folder.  [default: a new one in runs/]"),
    ] = None,
    preset: PresetOption = None,
    duration: Annotated[
        float | None, typer.Option(help="Seconds to run, or inf. Later events are dropped.")
    ] = None,
    rate: Annotated[float | None, typer.Option(help="PMU frames per second.")] = None,
    seed: Annotated[int | None, typer.Option(help="Replaces the scenario's seed.")] = None,
    model: Annotated[
        str | None, typer.Option(metavar="FILE", help="The model to start from, or: shipped.")
    ] = None,
    runtime: Annotated[
        RuntimeChoice, typer.Option(case_sensitive=False, help="Where the services run.")
    ] = RuntimeChoice.process,
    lockstep: Annotated[
        bool | None,
        typer.Option("--lockstep/--real-time", help="Simulated time, repeatable bit for bit."),
    ] = None,
    security: Annotated[
        bool | None,
        typer.Option(
            "--security/--no-security", help="Authenticate and encrypt the links.  [default: on]"
        ),
    ] = None,
    pmu_port: Annotated[
        int | None, typer.Option(help="Serve the PMUs as IEEE C37.118.2 on this TCP port.")
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(help="The console's, and the first of six.  [default: any free ones]"),
    ] = None,
    web_console: Annotated[
        bool, typer.Option("--console/--no-console", help="Serve the live console.")
    ] = True,
) -> None:
    """Run the live testbed, and write a report."""
    from rich.console import Console

    from flcgrid.launch.up import up as run
    from flcgrid.scenario.load import find_scenario, load_scenario

    plan = load_scenario(
        find_scenario(scenario),
        model,
        preset=preset and preset.value,
        duration_s=duration,
        rate=rate,
        seed=seed,
        lockstep=lockstep,
        security=security,
        pmu_port=pmu_port,
    )
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    raise typer.Exit(run(plan, out, runtime is RuntimeChoice.docker, port, web_console, console))


@app.command()
def check(scenario: ScenarioName, preset: PresetOption = None) -> None:
    """Check a scenario, and print it with every default filled in."""
    from flcgrid.scenario.load import find_scenario, load_scenario

    print(load_scenario(find_scenario(scenario), preset=preset and preset.value).to_toml(), end="")


@app.command()
def keys(
    folder: Annotated[Path, typer.Argument(help="Gets a folder for each service.")],
    scenario: ScenarioName = "endless",
) -> None:
    """Make keys for services that you start by hand. `up` and Compose make their own."""
    from flcgrid.links.keys import provide_keys
    from flcgrid.scenario.load import find_scenario, load_scenario

    plan = load_scenario(find_scenario(scenario))
    provide_keys(folder, plan.service_names, plan.security)
    print(f"The keys are in {folder}." if plan.security else "That scenario has security off.")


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
