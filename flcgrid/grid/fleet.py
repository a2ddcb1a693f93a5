"""A preset applied to a grid: the constants of the plant and of each controller."""

import math

import numpy as np

from flcgrid.grid.reduction import ReducedGrid
from flcgrid.kernels.control import Machine
from flcgrid.kernels.pmu import Pmus
from flcgrid.kernels.swing import Fleet
from flcgrid.presets import Preset
from flcgrid.realism import IDEAL, Realism

NATURAL_RAD_S = 3.0  # ωn of the critically damped closed loop
PMU_GAIN_ERROR = 0.01  # each PMU's power reading is off by a fixed share, at most this


def fleet_constants(grid: ReducedGrid, preset: Preset, realism: Realism = IDEAL) -> Fleet:
    mechanical = grid.mechanical_pu
    return Fleet(
        inertia_s=2 * grid.case.machines.inertia_s,
        damping_pu=np.full(mechanical.size, preset.damping_pu),
        mechanical_pu=mechanical,
        storage_limit_pu=preset.storage_power_pm * mechanical,
        storage_capacity_pu_s=preset.storage_energy_pm_s * mechanical,
        angle_rate=2 * math.pi * grid.case.frequency_hz if preset.angle_in_radians else 1.0,
        band_pu=preset.band_pu,
        storage_lag_s=float(realism.storage_lag_s),
        droop=float(realism.droop),
    )


def pmu_constants(grid: ReducedGrid, realism: Realism, seed: int) -> Pmus:
    frequency_hz, errors = grid.case.frequency_hz, np.random.default_rng(seed)
    return Pmus(
        seed=seed,
        speed_noise_pu=realism.noise_hz / frequency_hz,
        angle_noise_rad=float(realism.angle_noise_rad),
        window_s=2 / frequency_hz * realism.pmu_filter,
        power_gain=1 + PMU_GAIN_ERROR * errors.uniform(-1, 1, grid.mechanical_pu.size),
    )


def machine_constants(grid: ReducedGrid, preset: Preset, index: int) -> Machine:
    fleet = fleet_constants(grid, preset)
    inertia = float(fleet.inertia_s[index])
    alpha, beta = preset.fixed_gains or (
        2 * NATURAL_RAD_S * inertia,
        NATURAL_RAD_S**2 * inertia / fleet.angle_rate,
    )
    return Machine(
        inertia_s=inertia,
        damping_pu=preset.damping_pu,
        mechanical_pu=float(fleet.mechanical_pu[index]),
        rest_angle_rad=float(grid.rest_angle_rad[index]),
        angle_rate=fleet.angle_rate,
        alpha=alpha,
        beta=beta,
    )
