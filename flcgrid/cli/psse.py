"""`flcgrid write-psse`."""

from pathlib import Path
from typing import Annotated

import typer

from flcgrid.cli.flags import with_options
from flcgrid.scenario.options import FullGrid

commands = typer.Typer()


@commands.command()
@with_options
def write_psse(
    grid: FullGrid,
    name: Annotated[Path, typer.Argument(help="Of the two new files, without .raw and .dyr.")],
) -> None:
    """Write a grid with its full models as PSS/E's .raw and .dyr files."""
    from flcgrid.claims import new_file
    from flcgrid.devices.plants import write

    stem = name.with_suffix("") if name.suffix.lower() in (".raw", ".dyr") else name
    with new_file(Path(f"{stem}.raw")), new_file(Path(f"{stem}.dyr")):
        print(*write.write_psse(grid.unloaded_case, stem), sep="\n")
