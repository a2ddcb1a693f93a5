"""`flcgrid report` and `flcgrid export`."""

from pathlib import Path
from typing import Annotated

import typer

from flcgrid.errors import InputError

commands = typer.Typer()


@commands.command()
def report(
    runs: Annotated[list[Path], typer.Argument(help="A run's folder, or several to compare.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="[default: the run's report.html, or comparison.html]"),
    ] = None,
    export: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="A new folder, for figures as SVG and PDF, tables as CSV."
        ),
    ] = None,
) -> None:
    """Write one self-contained page for a run, also one that goes on, or compare several."""
    from flcgrid.files import results_folder
    from flcgrid.record.folder import RunFolder
    from flcgrid.report import compare, finish

    compare.check_count(runs)
    page = out or (RunFolder(runs[0]).report if len(runs) == 1 else Path("comparison.html"))
    if out and (out.suffix.lower() not in (".html", ".htm") or not out.parent.is_dir()):
        raise InputError(f"cannot write {out}: name an .html file in a folder that exists.")
    readings = [finish.read(RunFolder(each)) for each in runs]
    folder = results_folder(export, "figures") if export else None
    exhibits = (
        finish.write(readings[0], page) if len(runs) == 1 else compare.compare(readings, page)
    )
    if folder:
        exhibits.save(folder)
    print(page)


@commands.command()
def export(
    run: Annotated[Path, typer.Argument(help="A run's folder.")],
    out: Annotated[Path, typer.Argument(help="A new .csv or .mat file.")],
) -> None:
    """Write a run's table as CSV, or for MATLAB."""
    from flcgrid.record.folder import RunFolder
    from flcgrid.report.export import export as write
    from flcgrid.report.run import Run

    write(Run.open(RunFolder(run)), out)
    print(out)
