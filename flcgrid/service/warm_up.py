"""Loads the kernels before a frame needs them. Run as a module, it fills their cache."""

from flcgrid.control.estimator import Estimator
from flcgrid.grid.fleet import machine_constants
from flcgrid.grid.reduction import ReducedGrid
from flcgrid.grid.simulator import Simulator
from flcgrid.kernels.control import Machine, storage_command
from flcgrid.learning.model import Model
from flcgrid.presets import PRESETS, STEP_S, Preset
from flcgrid.scenario.load import find_scenario, load_scenario


def warm_plant(grid: ReducedGrid, preset: Preset) -> None:
    Simulator(grid, preset).advance_to(STEP_S)


def warm_controller(machine: Machine, model: Model) -> None:
    Estimator(machine, model).step(0.0, 0.0, 0.0, 0.0)
    storage_command(0.0, 0.0, 0.0, machine)


def preload() -> None:
    for name, preset in PRESETS.items():
        scenario = load_scenario(find_scenario("demo"), preset=name)
        grid = ReducedGrid(scenario.case)
        warm_plant(grid, preset)
        warm_controller(machine_constants(grid, preset, 0), scenario.untrained_model())


if __name__ == "__main__":
    preload()
