"""The control law, the observer, and the inputs of both learned models."""

from typing import NamedTuple

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.kernels import kernel
from flcgrid.kernels.chebykan import evaluate

SWING_RAD_S = 10.0  # a typical swing's frequency, which brings rates of change to about one
RESIDUAL_LIMIT_PM = 0.25  # the most that the model may move the observer's estimate


class Machine(NamedTuple):
    """What an agent knows of its own generator."""

    inertia_s: float  # M = 2H
    damping_pu: float  # D
    mechanical_pu: float  # Pm
    rest_angle_rad: float  # δ*
    angle_rate: float  # rad/s for each pu of ω
    alpha: float
    beta: float


class Observer(NamedTuple):
    """The observer after a frame."""

    frames: float  # seen so far
    t_s: float
    speed_pu: float
    storage_energy_pu_s: float
    accelerating_pu: float  # P̂a, the mean since the frame before
    net_pu: float  # M·dω/dt
    slope_pu_s: float  # dP̂a/dt
    earlier_slope_pu_s: float


@kernel
def storage_command(accelerating: float, speed: float, angle: float, machine: Machine) -> float:
    """Pu = −(Pa − Pd): cancel the accelerating power, then damp. Positive discharges."""
    return -accelerating - machine.alpha * speed - machine.beta * (angle - machine.rest_angle_rad)


@kernel
def observe(last: Observer, t_s: float, speed: float, energy: float, machine: Machine) -> Observer:
    """P̂a = M·dω/dt + D·ω − Pu. Taking Pu from cumulative energy bridges skipped frames."""
    if last.frames == 0:
        return Observer(1.0, t_s, speed, energy, 0.0, 0.0, 0.0, 0.0)
    elapsed = t_s - last.t_s
    net = machine.inertia_s * (speed - last.speed_pu) / elapsed
    storage = (energy - last.storage_energy_pu_s) / elapsed
    accelerating = net + machine.damping_pu * (speed + last.speed_pu) / 2 - storage
    slope = (accelerating - last.accelerating_pu) / elapsed if last.frames > 1 else 0.0
    return Observer(last.frames + 1, t_s, speed, energy, accelerating, net, slope, last.slope_pu_s)


@kernel
def residual_inputs(seen: Observer, machine: Machine) -> FloatArray:
    """Five inputs for `flc`, scaled alike for every machine. All vanish in any steady state."""
    typical_slope = SWING_RAD_S * machine.mechanical_pu
    return np.array(
        (
            machine.angle_rate * seen.speed_pu / SWING_RAD_S,
            seen.net_pu / machine.mechanical_pu,
            seen.slope_pu_s / typical_slope,
            seen.earlier_slope_pu_s / typical_slope,
            (seen.slope_pu_s - seen.earlier_slope_pu_s) / typical_slope,
        )
    )


@kernel
def residual_scale(machine: Machine, period_s: float) -> float:
    """The power that one unit of `flc`'s output stands for: a typical change over one frame."""
    return SWING_RAD_S * machine.mechanical_pu * period_s


@kernel
def residual(
    hidden: FloatArray, output: FloatArray, inputs: FloatArray, machine: Machine, period_s: float
) -> float:
    """What `flc` adds to the observer. Zero at rest, so no model can shift the equilibrium."""
    learned = evaluate(hidden, output, inputs) - evaluate(hidden, output, np.zeros_like(inputs))
    limit = RESIDUAL_LIMIT_PM * machine.mechanical_pu
    return min(max(learned * residual_scale(machine, period_s), -limit), limit)


@kernel
def paper_inputs(t_s: float, speed: float, angle: float, machine: Machine) -> FloatArray:
    """(ω, Δδ, t), unscaled, for `flc-paper`."""
    return np.array((speed, angle - machine.rest_angle_rad, t_s))


@kernel
def estimate(
    memory: FloatArray,
    hidden: FloatArray,
    output: FloatArray,
    reading: tuple[float, float, float, float],
    machine: Machine,
    period_s: float,
    literal: bool,
) -> tuple[float, float, FloatArray]:
    """One frame's observed Pa, learned Pa and model inputs, by `flc-paper` if `literal`.

    `reading` is (t, δ, ω, ∫Pu dt). `memory` carries an `Observer` between frames, from all zeros.
    """
    t_s, angle, speed, energy = reading
    m = memory
    seen = observe(
        Observer(m[0], m[1], m[2], m[3], m[4], m[5], m[6], m[7]), t_s, speed, energy, machine
    )
    for i, value in enumerate(seen):
        memory[i] = value
    observed = seen.accelerating_pu
    if literal:
        inputs = paper_inputs(t_s, speed, angle, machine)
        return observed, evaluate(hidden, output, inputs), inputs
    inputs = residual_inputs(seen, machine)
    return observed, observed + residual(hidden, output, inputs, machine, period_s), inputs
