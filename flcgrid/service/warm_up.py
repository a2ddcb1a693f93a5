"""Loads the kernels before a frame needs them. Run as a module, it fills their cache."""

import numpy as np

from flcgrid.control.estimator import Estimator, machines_of
from flcgrid.grid.fleet import pmu_constants
from flcgrid.grid.reduction import ReducedGrid
from flcgrid.grid.simulator import Simulator
from flcgrid.kernels.control import Machine
from flcgrid.kernels.estimates import Reading
from flcgrid.kernels.pmu import read_pmus
from flcgrid.learning.compiled import outputs
from flcgrid.learning.model import Model, untrained_model
from flcgrid.presets import PRESETS, STEP_S, Preset
from flcgrid.realism import IDEAL
from flcgrid.scenario.load import find_scenario, load_scenario


def warm_plant(grid: ReducedGrid, preset: Preset) -> None:
    simulator = Simulator(grid, preset)
    simulator.advance_to(STEP_S)
    reading = np.zeros((4, grid.mechanical_pu.size))
    read_pmus(pmu_constants(grid, IDEAL, 0), simulator.motion, simulator.history, 0, reading)


def warm_controller(machine: Machine, model: Model) -> None:
    Estimator(machine, model).step(Reading(0.0, 0.0, 0.0, 0.0, 0.0, 0.0))


def preload() -> None:
    for name, preset in PRESETS.items():
        scenario = load_scenario(find_scenario("demo"), preset=name)
        grid = ReducedGrid(scenario.case)
        warm_plant(grid, preset)
        warm_controller(machines_of(scenario, grid)[0], scenario.start_model())


if __name__ == "__main__":
    from flcgrid.offline.api import simulate

    preload()
    outputs(untrained_model("flc-paper", "", "", 1.0, 0), np.zeros((1, 3)))
    simulate(duration=1.0)
