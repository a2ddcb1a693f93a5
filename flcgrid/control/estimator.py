"""One generator's local estimates of its accelerating power, frame by frame."""

from typing import NamedTuple

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.kernels import control
from flcgrid.kernels.chebykan import Weights, evaluate
from flcgrid.learning.model import Model


class Estimates(NamedTuple):
    observer_pu: float
    learned_pu: float  # with the current model
    untrained_pu: float  # with the model that the run began from
    model_version: int
    inputs: FloatArray
    # The network's training target is (Pa − offset) / scale.
    offset_pu: float
    scale_pu: float


def compiled(model: Model) -> Weights:
    hidden, output = (model.coefficients[name].astype(np.float64) for name in ("hidden", "output"))
    weights = Weights(
        hidden=np.ascontiguousarray(hidden.transpose(0, 2, 1)),
        output=np.ascontiguousarray(output.transpose(1, 2, 0)),
        input_scale=np.array(model.card.scale),
        nodes=np.empty(len(output)),
        at_rest=0.0,
    )
    return weights._replace(at_rest=evaluate(weights, np.zeros(len(hidden))))


class Estimator:
    def __init__(self, machine: control.Machine, untrained: Model) -> None:
        self._machine = machine
        self._literal = untrained.card.kind == "flc-paper"
        self._period_s = 1 / untrained.card.rate
        self._scale_pu = control.residual_scale(machine, self._period_s)
        self._untrained = compiled(untrained)
        self.use(untrained)
        self.forget()

    def forget(self) -> None:
        """Drop the observer's history, which no longer leads up to the next frame."""
        self._memory = np.zeros(len(control.Observer._fields))

    def use(self, model: Model) -> None:
        """Takes effect with the next frame. Any thread may call it."""
        self._current = compiled(model), model.card.version

    def step(self, t_s: float, angle_rad: float, speed_pu: float, energy_pu_s: float) -> Estimates:
        (weights, version), reading = self._current, (t_s, angle_rad, speed_pu, energy_pu_s)
        inputs = np.empty(len(weights.input_scale))
        observed, learned = control.estimate(
            self._memory,
            weights,
            reading,
            self._machine,
            self._period_s,
            self._literal,
            True,
            inputs,
        )
        if not self._literal:
            return Estimates(observed, learned, observed, version, inputs, observed, self._scale_pu)
        untrained = evaluate(self._untrained, inputs)
        return Estimates(observed, learned, untrained, version, inputs, 0.0, 1.0)
