"""The control law, the observer, and the inputs of both learned models."""

from typing import NamedTuple

from flcgrid.arrays import FloatArray
from flcgrid.kernels import kernel
from flcgrid.kernels.chebykan import Weights, evaluate

SWING_RAD_S = 10.0  # a typical swing's frequency, which brings rates of change to about one
RESIDUAL_LIMIT_PM = 0.25  # the most that the model may move the observer's estimate
BLIND_S = 0.05  # after a switching, nothing causal can estimate Pa for this long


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
def residual_inputs(seen: Observer, machine: Machine, inputs: FloatArray) -> None:
    """Five inputs for `flc`, scaled alike for every machine. All vanish in any steady state."""
    typical_slope = SWING_RAD_S * machine.mechanical_pu
    inputs[0] = machine.angle_rate * seen.speed_pu / SWING_RAD_S
    inputs[1] = seen.net_pu / machine.mechanical_pu
    inputs[2] = seen.slope_pu_s / typical_slope
    inputs[3] = seen.earlier_slope_pu_s / typical_slope
    inputs[4] = inputs[2] - inputs[3]


@kernel
def residual_scale(machine: Machine, period_s: float) -> float:
    """The power that one unit of `flc`'s output stands for: a typical change over one frame."""
    return SWING_RAD_S * machine.mechanical_pu * period_s


@kernel
def residual(output: float, weights: Weights, machine: Machine, period_s: float) -> float:
    """What `flc` adds to the observer. Zero at rest, so no model can shift the equilibrium."""
    limit = RESIDUAL_LIMIT_PM * machine.mechanical_pu
    return min(max((output - weights.at_rest) * residual_scale(machine, period_s), -limit), limit)


@kernel
def estimate(
    memory: FloatArray,
    weights: Weights,
    reading: tuple[float, float, float, float],
    machine: Machine,
    period_s: float,
    literal: bool,
    use_model: bool,
    inputs: FloatArray,
) -> tuple[float, float]:
    """One frame's observed Pa and learned Pa, by `flc-paper` if `literal`. It fills in `inputs`.

    `reading` is (t, δ, ω, ∫Pu dt). `memory` carries an `Observer` between frames, from all zeros.
    """
    t_s, angle, speed, energy = reading
    m = memory
    last = Observer(m[0], m[1], m[2], m[3], m[4], m[5], m[6], m[7])
    seen = observe(last, t_s, speed, energy, machine)
    m[0], m[1], m[2], m[3], m[4], m[5], m[6], m[7] = seen
    observed = seen.accelerating_pu
    if literal:
        inputs[0], inputs[1], inputs[2] = speed, angle - machine.rest_angle_rad, t_s
    else:
        residual_inputs(seen, machine, inputs)
    if not use_model:
        return observed, observed
    output = evaluate(weights, inputs)
    return observed, output if literal else observed + residual(output, weights, machine, period_s)


@kernel
def near_switching(sampled_s: float, in_force_until_s: float, switched_s: float) -> bool:
    """A frame is in force after a switching, but was sampled too soon to know of it."""
    return switched_s < in_force_until_s - 1e-9 and sampled_s < switched_s + BLIND_S - 1e-9
