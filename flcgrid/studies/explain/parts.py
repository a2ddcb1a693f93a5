"""Splits a model's output among its inputs, and a command among its causes."""

import math
from dataclasses import dataclass

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.control.law import ControllerParameters, storage_command
from flcgrid.learning.compiled import at_rest, outputs
from flcgrid.learning.model import Model


def shapley_values(model: Model, inputs: FloatArray) -> FloatArray:
    """[row, input]: exact, over all coalitions. A row's sum is the output's change from rest."""
    count = inputs.shape[1]
    present = (np.arange(2**count)[:, None] >> np.arange(count)) & 1 == 1
    mixed = np.where(present, inputs[:, None], at_rest(model, inputs)[:, None])
    values = outputs(model, mixed.reshape(-1, count)).reshape(len(inputs), -1)
    # Joining a coalition of k others has the weight k!·(n − k − 1)! / n!.
    weights = np.array([1 / (count * math.comb(count - 1, k)) for k in range(count)])
    parts = np.empty_like(inputs)
    for i in range(count):
        without = np.flatnonzero(~present[:, i])
        gains = values[:, without + 2**i] - values[:, without]
        parts[:, i] = gains @ weights[present[without].sum(axis=1)]
    return parts


def moving_inputs(model: Model) -> list[str]:
    """Those that can have a part. The PMU's noise only shapes the others' effect."""
    return [name for name in model.card.inputs if name != "noise"]


@dataclass(frozen=True)
class Moment:
    """What one agent had at one frame."""

    name: str
    t_s: float
    machine: ControllerParameters
    model: Model
    angle_rad: float
    speed_pu: float
    observer_pu: float
    learned_pu: float
    scale_pu: float
    inputs: FloatArray
    washout_pu: float | None  # what the washout takes off, if storage is at the bus
    source: str  # of the command that it sent: "local", "central" or "none"


def split(moment: Moment) -> dict[str, float]:
    """The parts, in pu, of the command that the model gives. They add up to it."""
    machine, model, inputs = moment.machine, moment.model, moment.inputs[None]
    parts = {
        "damping": storage_command(0.0, moment.speed_pu, machine.rest_angle_rad, machine),
        "angle": storage_command(0.0, 0.0, moment.angle_rad, machine),
    }
    if model.card.kind == "flc":
        parts["observer"] = -moment.observer_pu
    else:
        parts["at_rest"] = -float(outputs(model, 0 * inputs)[0])
    shares = -moment.scale_pu * shapley_values(model, inputs)[0]
    parts |= dict(zip(moving_inputs(model), shares.tolist(), strict=False))
    if model.card.kind == "flc":
        wanted, limit = -float(shares.sum()), machine.residual_limit_pu
        parts["limit"] = wanted - min(max(wanted, -limit), limit)
    if moment.washout_pu is not None:
        parts["washout"] = -moment.washout_pu
    return parts
