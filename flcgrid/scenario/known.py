"""What a scenario's agents know of their machines before it begins."""

from flcgrid.control.law import ControllerParameters
from flcgrid.control.tuning import controller_parameters
from flcgrid.dynamics.detailed.network import Dispatch
from flcgrid.dynamics.reduction import ReducedGrid
from flcgrid.scenario.schema import Scenario


def machines_of(scenario: Scenario) -> dict[str, ControllerParameters]:
    """By their agents' names."""
    preset, limited = scenario.altered_preset, scenario.guards.limit
    grid = Dispatch.of(scenario.case) if preset.full_models else ReducedGrid(scenario.case)
    every = controller_parameters(grid, preset, scenario.rate, scenario.realism, limited)
    return {x: every[i] for x, i in zip(scenario.agent_names, scenario.agent_places, strict=True)}
