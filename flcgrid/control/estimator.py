"""One generator's local estimates of its accelerating power, frame by frame."""

from functools import partial
from typing import NamedTuple

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.grid.fleet import machine_constants
from flcgrid.grid.reduction import ReducedGrid
from flcgrid.kernels.chebykan import evaluate
from flcgrid.kernels.control import Machine
from flcgrid.kernels.estimates import MEMORY, Reading, estimate, residual
from flcgrid.kernels.jit import for_types_of
from flcgrid.learning.compiled import compiled
from flcgrid.learning.model import Model
from flcgrid.plugins.watched import Watched
from flcgrid.presets import PRESETS
from flcgrid.scenario.schema import Scenario


def machines_of(scenario: Scenario, grid: ReducedGrid) -> list[Machine]:
    preset, limited = PRESETS[scenario.preset], scenario.guards.limit
    return machine_constants(grid, preset, scenario.rate, scenario.realism, limited)


class Estimates(NamedTuple):
    observer_pu: float
    terminal_pu: float
    learned_pu: float  # with the current model
    untrained_pu: float  # with the model that the run began from, or for `flc` without one
    model_version: int
    inputs: FloatArray
    # The network's training target is (Pa − offset) / scale.
    offset_pu: float
    scale_pu: float


class Estimator:
    def __init__(self, machine: Machine, start: Model, network: Watched | None = None) -> None:
        """`network` runs a model that is a PyTorch module."""
        self._machine, self._network = machine, network
        self.use(start)
        self._start = self._current[0]
        self.forget()
        examples = self._memory, Reading(*[0.0] * 6), machine, self._start, 0, True, self._memory
        self._estimate = for_types_of(estimate, *examples)

    def forget(self) -> None:
        """Drop the observer's history, which no longer leads up to the next frame."""
        self._memory = np.zeros(MEMORY)

    def use(self, model: Model) -> None:
        """Takes effect with the next frame. Any thread may call it."""
        if self._network:
            from flcgrid.plugins.network import forward_of  # loads PyTorch

            forward_of(model)(np.zeros(len(model.card.inputs)))  # its first call is slow
            if model.card.version:  # untrained, it is the observer
                self._network.make(0, partial(forward_of, model))
        self._current = compiled([model], [self._machine.noise_input]), model.card.version

    def step(self, reading: Reading) -> Estimates:
        weights, version = self._current
        inputs = np.empty(weights.squashed.size)
        observed, terminal, learned, scale = self._estimate(
            self._memory, reading, self._machine, weights, 0, True, inputs
        )
        if self._network and scale:
            learned += residual(self._network([(0, (inputs,))]).get(0, 0.0), scale, self._machine)
        if weights.literal:
            untrained, offset = evaluate(self._start, 0, inputs), 0.0
        else:
            untrained = offset = observed
        return Estimates(observed, terminal, learned, untrained, version, inputs, offset, scale)
