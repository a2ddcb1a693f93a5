"""What a learned policy sees and gives, alike in an environment and in a live agent."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flcgrid.arrays import FloatArray, IntArray
from flcgrid.control.closed_loop import MACHINE
from flcgrid.control.estimates import Estimate, Reading, estimate_of, reading_of
from flcgrid.control.law import ControllerParameters, parameters_of
from flcgrid.jit import interpreted, kernel

type Observation = NDArray[np.float32]

FEATURES, LARGEST_FEATURE = 5, 100.0


@kernel
def _observe(
    reading: Reading, estimate: Estimate, machine: ControllerParameters, out: Observation
) -> None:
    features = (
        reading.speed_pu * machine.angle_rate,
        reading.angle_rad - machine.rest_angle_rad,
        estimate.observer_pu / machine.size_pu,
        estimate.terminal_pu / machine.size_pu,
        estimate.learned_pu / machine.size_pu,
    )
    for j in range(FEATURES):
        out[j] = min(max(features[j], -LARGEST_FEATURE), LARGEST_FEATURE)


@kernel
def observe_all(table: FloatArray, machines: IntArray, out: Observation) -> None:
    """A row of `out` for each of these machines, from the closed loop's table."""
    for i in range(len(out)):
        row = table[machines[i]]
        _observe(reading_of(row), estimate_of(row), parameters_of(row[MACHINE:]), out[i])


def power_of(actions: ArrayLike, size_pu: FloatArray | float) -> FloatArray:
    """An action is a share of the machine's size, from -1 to 1. A NaN stays one."""
    share: FloatArray = np.minimum(np.maximum(np.ravel(actions), -1.0, dtype=float), 1.0)
    return share * size_pu


class PolicyController:
    """The base of a controller plug-in that runs a policy. A subclass supplies `act`."""

    def __init__(self, machine: ControllerParameters) -> None:
        self.machine = machine

    def act(self, observation: Observation) -> ArrayLike:
        raise NotImplementedError("a PolicyController needs a method act(observation)")

    def command(self, reading: Reading, estimate: Estimate) -> float:
        observation = np.empty(FEATURES, np.float32)
        interpreted(_observe)(reading, estimate, self.machine, observation)
        return float(power_of(self.act(observation), self.machine.size_pu).item())
