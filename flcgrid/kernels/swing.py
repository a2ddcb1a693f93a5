"""The swing equation, stepped by the classical Runge-Kutta method.

dδ/dt = angle_rate·ω        M·dω/dt = −D·ω + Pa + Pu        Pa = Pm − Pe
"""

import math
from typing import NamedTuple

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.kernels import kernel
from flcgrid.kernels.storage import delivered_power, next_charge


class Coupling(NamedTuple):
    """The reduced network, with the machines' voltages multiplied in."""

    conductance: FloatArray  # |Ei||Ek|·G_ik, pu
    susceptance: FloatArray  # |Ei||Ek|·B_ik, pu


class Fleet(NamedTuple):
    """The constants of all machines and their storage units."""

    inertia_s: FloatArray  # M = 2H
    damping_pu: FloatArray  # D
    mechanical_pu: FloatArray  # Pm
    storage_limit_pu: FloatArray
    storage_capacity_pu_s: FloatArray
    angle_rate: float  # rad/s for each pu of ω
    band_pu: float


class Motion(NamedTuple):
    """The state of all machines and their storage units. `advance` changes it in place."""

    angle_rad: FloatArray  # δ
    speed_pu: FloatArray  # ω, the deviation from synchronous speed
    storage_pu: FloatArray  # Pu
    charge: FloatArray  # 0 to 1
    storage_energy_pu_s: FloatArray  # ∫Pu dt
    impulse_pu_s: FloatArray  # ∫Pa dt
    outside_band_s: FloatArray  # the latest time at which |ω| was outside the band


@kernel
def electrical_power(
    angle: FloatArray, network: Coupling, scratch: FloatArray, power: FloatArray
) -> None:
    """Pe_i = Σ_k G_ik·cos(δi − δk) + B_ik·sin(δi − δk), with one sine and cosine a machine."""
    cos, sin = scratch[0], scratch[1]
    for i in range(angle.size):
        cos[i], sin[i] = math.cos(angle[i]), math.sin(angle[i])
    for i in range(angle.size):
        real = imaginary = 0.0
        for k in range(angle.size):
            g, b = network.conductance[i, k], network.susceptance[i, k]
            real += g * cos[k] - b * sin[k]
            imaginary += g * sin[k] + b * cos[k]
        power[i] = cos[i] * real + sin[i] * imaginary


@kernel
def _step(motion: Motion, fleet: Fleet, network: Coupling, h: float, work: FloatArray) -> None:
    start_angle, start_speed, angle, speed, electrical = work[0], work[1], work[2], work[3], work[4]
    for i in range(angle.size):
        start_angle[i] = angle[i] = motion.angle_rad[i]
        start_speed[i] = speed[i] = motion.speed_pu[i]
    for weight, reach in ((h / 6, h / 2), (h / 3, h / 2), (h / 3, h), (h / 6, 0.0)):
        electrical_power(angle, network, work[5:], electrical)
        for i in range(angle.size):
            accelerating = fleet.mechanical_pu[i] - electrical[i]
            torque = accelerating + motion.storage_pu[i] - fleet.damping_pu[i] * speed[i]
            angle_slope, speed_slope = fleet.angle_rate * speed[i], torque / fleet.inertia_s[i]
            motion.angle_rad[i] += weight * angle_slope
            motion.speed_pu[i] += weight * speed_slope
            motion.impulse_pu_s[i] += weight * accelerating
            angle[i] = start_angle[i] + reach * angle_slope
            speed[i] = start_speed[i] + reach * speed_slope


@kernel
def advance(
    motion: Motion,
    fleet: Fleet,
    network: Coupling,
    command_pu: FloatArray,
    from_s: float,
    to_s: float,
    step_s: float,
) -> float:
    """Cover the interval in equal steps of at most `step_s`. Returns the widest angle spread."""
    steps = max(1, math.ceil((to_s - from_s) / step_s - 1e-9))
    h = (to_s - from_s) / steps
    work = np.empty((7, command_pu.size))
    widest = 0.0
    for step in range(1, steps + 1):
        for i in range(command_pu.size):
            limit, capacity = fleet.storage_limit_pu[i], fleet.storage_capacity_pu_s[i]
            power = delivered_power(command_pu[i], limit, motion.charge[i])
            motion.storage_pu[i] = power
            motion.storage_energy_pu_s[i] += power * h
            motion.charge[i] = next_charge(motion.charge[i], power, limit, capacity, h)
        _step(motion, fleet, network, h, work)
        for i in range(command_pu.size):
            if abs(motion.speed_pu[i]) > fleet.band_pu:
                motion.outside_band_s[i] = from_s + step * h
        widest = max(widest, motion.angle_rad.max() - motion.angle_rad.min())
    return widest
