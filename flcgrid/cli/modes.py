"""`flcgrid modes`."""

import json
from typing import Annotated

import typer

from flcgrid.cli.flags import Json, note_moved_limits, with_options
from flcgrid.errors import some_of
from flcgrid.scenario.options import Modes

commands = typer.Typer()

SWINGS = 0.1  # of a mode's participation in the rotors, from which it is listed


@commands.command()
@with_options
def modes(
    options: Modes,
    every_mode: Annotated[
        bool, typer.Option("--all", help="Also list those in which the rotors hardly take part.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List a grid's oscillations at rest, the least damped first, with or without a controller."""
    from flcgrid.studies.modes import find_modes

    found = find_modes(options)
    note_moved_limits(options)
    if as_json:
        print(json.dumps({"controller": options.controller, "modes": found}))
        return
    shown = [x for x in found if every_mode or x["rotor_share"] >= SWINGS or x["damping_ratio"] < 0]
    print("frequency (Hz)  damping (%)  rotors' share (%)  machines that take part")
    for each in shown:
        print(
            f"{each['frequency_hz']:>14.3f}{100 * each['damping_ratio']:>13.1f}"
            f"{100 * each['rotor_share']:>19.0f}  {some_of(each['machines'], 6)}"
        )
    growing = sum(each["damping_ratio"] < 0 for each in found)
    law = "without control" if options.controller == "none" else f"under {options.controller}"
    print(f"\n{len(found)} modes {law}, of which {growing or 'none'} grow{'s' * (growing < 2)}.")
    if len(shown) < len(found):
        print(f"--all adds the {len(found) - len(shown)} that lie in the controls.")
