"""Loads the kernels before a frame needs them."""

import numpy as np

from flcgrid.scenario.load import find_scenario, load_scenario
from flcgrid.scenario.schema import Scenario
from flcgrid.sim.agents import AgentGroup
from flcgrid.sim.grids import Grid, centre_of, grid_of
from flcgrid.sim.ledger import COMMAND_COLUMNS
from flcgrid.sim.local_service import LocalService
from flcgrid.sim.messages import Sample
from flcgrid.sim.sampled_plant import SampledPlant


def warm_plant(scenario: Scenario, grid: Grid) -> Sample:
    """On a plant of its own, without the scenario's events. Returns its last sample."""
    calm = scenario.model_copy(update={"events": []})
    plant = SampledPlant(LocalService("", calm), grid)
    for frame in range(2):
        sample = plant.sample(frame, 0.0)
        plant.command(np.zeros((1, COMMAND_COLUMNS)))
    plant.finish(2 / scenario.rate)
    return sample


def preload(preset: str | None = None) -> None:
    scenario = load_scenario(find_scenario("demo"), preset=preset)
    sample = warm_plant(scenario, grid := grid_of(scenario))
    centre_of(scenario, grid).accelerating_pu(sample.of_grid, sample.topology)
    AgentGroup([LocalService(scenario.agent_names[0], scenario)]).warm_up()
