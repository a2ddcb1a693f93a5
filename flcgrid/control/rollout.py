"""A twin under `flc-policy` alone, with only the record that its trainer needs."""

import math
from typing import NamedTuple

from flcgrid.arrays import FloatArray, IntArray
from flcgrid.control.chebykan import Weights
from flcgrid.control.estimates import Reading
from flcgrid.control.law import parameters_of
from flcgrid.control.learned_policy import policy_command
from flcgrid.devices.pmu import POWER, SPEED, VOLTAGE, Pmus
from flcgrid.dynamics.detailed import stepping
from flcgrid.dynamics.detailed.stepping import Stepped
from flcgrid.dynamics.swing import SAME_S
from flcgrid.jit import kernel

_TRUE_SPEED, _TRUE_STORAGE = 1, 2  # rows of the truth


class Rollout(NamedTuple):
    rate: float  # frames/s
    parameters: FloatArray  # [machine, field of `ControllerParameters`]
    memory: FloatArray  # [machine, entry]
    on_the_way: FloatArray  # a ring of [frame, Pu or Qu, machine], one longer than the delay
    sampled: IntArray  # one entry: the frames so far
    record: FloatArray  # [the largest |ω| or the sum of |Pu|, frame]
    inputs: FloatArray  # scratch, like `measured`
    measured: tuple[FloatArray, FloatArray]


@kernel
def _frame(plant: Stepped, pmus: Pmus, weights: Weights, rollout: Rollout) -> None:
    frame, (seen, truth), ring = rollout.sampled[0], rollout.measured, rollout.on_the_way
    stepping.measure(plant.system, plant.watch, pmus, frame, rollout.measured)
    sent, arriving = ring[frame % len(ring)], ring[(frame + 1) % len(ring)]
    fastest_pu = given_pu = 0.0
    for i in range(len(rollout.parameters)):
        if plant.watch.storage[i] and plant.system.units[i].online:
            machine = parameters_of(rollout.parameters[i])
            own = Reading(0.0, 0.0, seen[SPEED, i], 0.0, seen[POWER, i], 0.0, seen[VOLTAGE, i], 0.0)
            command = policy_command(
                rollout.memory[i], own, machine, machine.period_s, weights, i, rollout.inputs
            )
        else:
            command = 0j
        sent[0, i], sent[1, i] = command.real, command.imag
        plant.commands_pu[0, i], plant.commands_pu[1, i] = arriving[0, i], arriving[1, i]
        if plant.watch.machines[stepping.INERTIA, i]:
            fastest_pu = max(fastest_pu, abs(truth[_TRUE_SPEED, i]))
        given_pu += abs(truth[_TRUE_STORAGE, i])
    rollout.record[0, frame], rollout.record[1, frame] = fastest_pu, given_pu
    rollout.sampled[0] += 1


@kernel
def run(
    plant: Stepped, pmus: Pmus, weights: Weights, rollout: Rollout, span_s: tuple[float, float]
) -> None:
    """Cover a span (from, to) without switchings. It stops once the grid is lost."""
    (t_s, to_s), grid = span_s, plant.watch.grid
    while t_s < to_s and math.isfinite(grid[stepping.MEAN]) and grid[stepping.OUT_OF_STEP_S] > t_s:
        sample_s = rollout.sampled[0] / rollout.rate
        if sample_s <= t_s + SAME_S:
            _frame(plant, pmus, weights, rollout)
        else:
            next_s = sample_s if sample_s < to_s - SAME_S else to_s
            stepping.advance(plant, t_s, next_s, False)
            t_s = next_s
