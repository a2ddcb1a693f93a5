"""The plant and the centre's model that a scenario's preset asks for.

Full models are loaded only here, so that a run without them does not wait for their equations.
"""

from typing import TYPE_CHECKING

from flcgrid.control.centre import CentreModel, NetworkModel
from flcgrid.dynamics.classical import ClassicalPlant
from flcgrid.dynamics.plant import Plant
from flcgrid.dynamics.reduction import ReducedGrid
from flcgrid.scenario.schema import Scenario

if TYPE_CHECKING:
    from flcgrid.dynamics.detailed.grid import DetailedGrid

type Grid = ReducedGrid | DetailedGrid


def grid_of(scenario: Scenario) -> Grid:
    if scenario.preset != "detailed":
        return ReducedGrid(scenario.case)
    from flcgrid.scenario.full_models import detailed_grid

    return detailed_grid(scenario, scenario.altered_preset, scenario.realism)


def plant_of(scenario: Scenario, grid: Grid) -> Plant:
    settings = scenario.altered_preset, scenario.realism, scenario.seed
    if isinstance(grid, ReducedGrid):
        return ClassicalPlant(grid, *settings)
    from flcgrid.dynamics.detailed.plant import DetailedPlant
    from flcgrid.dynamics.detailed.relays import Relays

    return DetailedPlant(grid, *settings, relays=Relays() if scenario.relays else None)


def centre_of(scenario: Scenario, grid: Grid) -> CentreModel:
    if isinstance(grid, ReducedGrid):
        return NetworkModel(grid, scenario.realism.centre_error)
    from flcgrid.control.phasor_centre import PhasorModel

    return PhasorModel(grid, scenario.realism.centre_error)
