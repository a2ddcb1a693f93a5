"""One generator's local estimates of its accelerating power, frame by frame."""

from typing import NamedTuple

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.kernels import control
from flcgrid.kernels.chebykan import evaluate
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


class _Weights(NamedTuple):
    hidden: FloatArray
    output: FloatArray
    version: int

    @classmethod
    def of(cls, model: Model) -> "_Weights":
        hidden, output = (model.coefficients[name] for name in ("hidden", "output"))
        return cls(hidden.astype(np.float64), output.astype(np.float64), model.card.version)


class Estimator:
    def __init__(self, machine: control.Machine, untrained: Model) -> None:
        self._machine = machine
        self._literal = untrained.card.kind == "flc-paper"
        self._period_s = 1 / untrained.card.rate
        self._scale_pu = control.residual_scale(machine, self._period_s)
        self._untrained = self._current = _Weights.of(untrained)
        self.forget()

    def forget(self) -> None:
        """Drop the observer's history, which no longer leads up to the next frame."""
        self._memory = np.zeros(len(control.Observer._fields))

    def use(self, model: Model) -> None:
        """Takes effect with the next frame. Any thread may call it."""
        self._current = _Weights.of(model)

    def step(self, t_s: float, angle_rad: float, speed_pu: float, energy_pu_s: float) -> Estimates:
        (hidden, output, version), reading = self._current, (t_s, angle_rad, speed_pu, energy_pu_s)
        observed, learned, inputs = control.estimate(
            self._memory, hidden, output, reading, self._machine, self._period_s, self._literal
        )
        if not self._literal:
            return Estimates(observed, learned, observed, version, inputs, observed, self._scale_pu)
        untrained = evaluate(self._untrained.hidden, self._untrained.output, inputs)
        return Estimates(observed, learned, untrained, version, inputs, 0.0, 1.0)
