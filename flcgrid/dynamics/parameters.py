"""A preset applied to a grid: the constants of the machines, their storage and their PMUs."""

import math
from functools import partial
from typing import Protocol

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.devices.pmu import Pmus
from flcgrid.dynamics.by_machine import by_machine
from flcgrid.dynamics.presets import OFF_FREQUENCY_S, Preset
from flcgrid.dynamics.realism import IDEAL, Realism
from flcgrid.dynamics.swing import MachineParameters
from flcgrid.network.case import Case

PMU_GAIN_ERROR = 0.01  # each PMU's power reading is off by a fixed share, at most this


class GridAtRest(Protocol):
    """What the classical and the detailed grid share."""

    @property
    def case(self) -> Case: ...
    @property
    def mechanical_pu(self) -> FloatArray: ...
    @property
    def size_pu(self) -> FloatArray: ...
    @property
    def rest_angle_rad(self) -> FloatArray: ...


def machine_parameters(
    grid: GridAtRest, preset: Preset, realism: Realism = IDEAL
) -> MachineParameters:
    given_pu, each = grid.case.machines.damping_pu, partial(by_machine, grid.case, preset)
    replaced = np.isnan(given_pu) | (each("damping_for_all") > 0)
    return MachineParameters(
        inertia_s=2 * grid.case.machines.inertia_s,
        damping_pu=np.where(replaced, each("damping_pu"), given_pu),
        mechanical_pu=grid.mechanical_pu,
        storage_limit_pu=each("storage_power_pm") * grid.size_pu,
        storage_capacity_pu_s=each("storage_energy_pm_s") * grid.size_pu,
        angle_rate=2 * math.pi * grid.case.frequency_hz if preset.angle_in_radians else 1.0,
        band_pu=preset.band_at(grid.case.frequency_hz),
        off_frequency_pu=preset.off_frequency_pu,
        off_frequency_s=OFF_FREQUENCY_S,
        storage_lag_s=float(realism.storage_lag_s),
        droop=float(realism.droop),
    )


def filter_window_s(grid: GridAtRest, realism: Realism) -> float:
    """Two cycles, or 0 for PMUs without a filter."""
    return 2 / grid.case.frequency_hz * realism.pmu_filter


def pmu_parameters(grid: GridAtRest, preset: Preset, realism: Realism, seed: int) -> Pmus:
    frequency_hz, errors = grid.case.frequency_hz, np.random.default_rng(seed)
    return Pmus(
        seed=seed,
        speed_noise_pu=by_machine(grid.case, preset, "noise_hz", realism) / frequency_hz,
        angle_noise_rad=by_machine(grid.case, preset, "angle_noise_rad", realism),
        window_s=filter_window_s(grid, realism),
        power_gain=1 + PMU_GAIN_ERROR * errors.uniform(-1, 1, grid.case.machines.at.size),
    )
