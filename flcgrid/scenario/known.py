"""What a scenario's agents know of their machines before it begins."""

import numpy as np

from flcgrid.control.law import ControllerParameters
from flcgrid.control.tuning import controller_parameters
from flcgrid.dynamics.detailed.network import Dispatch
from flcgrid.dynamics.parameters import GridAtRest
from flcgrid.dynamics.reduction import ReducedGrid
from flcgrid.scenario.schema import Scenario


def packed_dispatch(scenario: Scenario) -> bytes:
    """For `machines_of` in another service, which then solves no power flow and loads no SciPy."""
    grid = _solved(scenario)
    return np.array([grid.mechanical_pu, grid.size_pu, grid.rest_angle_rad], "<f8").tobytes()


def machines_of(scenario: Scenario, dispatch: bytes = b"") -> dict[str, ControllerParameters]:
    """By their agents' names."""
    preset, limited, case = scenario.altered_preset, scenario.guards.limit, scenario.case
    given = len(dispatch) == 3 * 8 * case.machines.at.size
    grid = (
        Dispatch(case, *np.frombuffer(dispatch, "<f8").reshape(3, -1))
        if given
        else _solved(scenario)
    )
    every = controller_parameters(grid, preset, scenario.rate, scenario.realism, limited)
    return {x: every[i] for x, i in zip(scenario.agent_names, scenario.agent_places, strict=True)}


def _solved(scenario: Scenario) -> GridAtRest:
    full_models = scenario.altered_preset.full_models
    return Dispatch.of(scenario.case) if full_models else ReducedGrid(scenario.case)
