"""The control law, and what an agent knows of its machine."""

from typing import NamedTuple

from flcgrid.arrays import FloatArray
from flcgrid.control.constants import BLIND_S
from flcgrid.jit import kernel

# What an agent commands by. The last two are only for the frames that the centre does not answer.
NONE, CPFL, DPFL, OBSERVER, TERMINAL, LEARNED, POLICY, HOLD, LATE = range(9)
LAWS = {
    "none": NONE,
    "zero": NONE,
    "cpfl": CPFL,
    "dpfl": DPFL,
    "observer": OBSERVER,
    "terminal": TERMINAL,
    "flc": LEARNED,
    "flc-paper": LEARNED,
    "flc-policy": POLICY,
    "hold": HOLD,
    "late": LATE,
}


class ControllerParameters(NamedTuple):
    """What an agent knows of its own generator, and how its estimates are tuned."""

    inertia_s: float  # M = 2H
    damping_pu: float  # D
    mechanical_pu: float  # Pm
    rest_angle_rad: float  # δ*
    angle_rate: float  # rad/s for each pu of ω
    alpha: float
    beta: float
    period_s: float  # between frames
    noise: float  # of M·ω, against Pm. About 1 for a typical machine and PMU
    noise_input: float  # the same, as `flc` is told it
    noise_s: float  # the averaging time that balances that noise against lag
    smoothing_s: float  # the time constant of each of the observer's two filters
    lead: float  # the share of their lag that `observer` and `terminal` extrapolate over
    power_gain: float  # the PMU's gain error, as far as the agent knows it
    jump_pu: float  # a larger change of terminal power in one frame is a switching
    residual_limit_pu: float  # the most that a model may move the observer's estimate
    size_pu: float  # what limits and thresholds are a share of: Pm, unless the machine runs idle
    rating_pu: float  # the power limit of its storage
    on_rotor: float  # 1 if that acts on the rotor, and 0 if it is an inverter at the bus


@kernel
def parameters_of(m: FloatArray) -> ControllerParameters:
    return ControllerParameters(
        m[0], m[1], m[2], m[3], m[4], m[5], m[6], m[7],
        m[8], m[9], m[10], m[11], m[12], m[13], m[14], m[15], m[16], m[17], m[18],
    )  # fmt: skip


@kernel
def storage_command(
    accelerating: float, speed: float, angle: float, machine: ControllerParameters
) -> float:
    """Pu = −(Pa − Pd): cancel the accelerating power, then damp. Positive discharges."""
    return -accelerating - machine.alpha * speed - machine.beta * (angle - machine.rest_angle_rad)


@kernel
def near_switching(sampled_s: float, in_force_until_s: float, switched_s: float) -> bool:
    """A frame is in force after a switching, but was sampled too soon to know of it."""
    return switched_s < in_force_until_s - 1e-9 and sampled_s < switched_s + BLIND_S - 1e-9
