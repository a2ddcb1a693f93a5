"""Advances a grid while commands arrive, and keeps what its verdict and its record need."""

import math
from typing import NamedTuple

import numpy as np

from flcgrid.arrays import FloatArray, IntArray
from flcgrid.devices.elementary import normal_pair
from flcgrid.devices.pmu import (
    ANGLE,
    ENERGY,
    POWER,
    REACTIVE,
    SPEED,
    STORAGE_POWER,
    STORAGE_REACTIVE,
    VOLTAGE,
    History,
    Pmus,
    next_row,
    read_pmus,
)
from flcgrid.dynamics.detailed.equations import System, evaluate
from flcgrid.dynamics.detailed.integrator import RATES, STATE, Stepper, step
from flcgrid.dynamics.detailed.solver import Solver
from flcgrid.dynamics.swing import SAME_S
from flcgrid.errors import InputError
from flcgrid.jit import kernel

READINGS, TRUTHS = 8, 7

# The rows of `Watch.machines`. INERTIA is 0 for one that has no part in the verdict.
# IMPULSE integrates the Pa that estimates aim at: the dispatch less Pe, without what governors add.
INERTIA, OUTSIDE_BAND_S, EXHAUSTED_S, IMPULSE, LAST_SPEED, LAST_POWER = range(6)
DISPATCH, VARIATION, LAST_STORAGE, MACHINE_ROWS = range(6, 10)
GRID_ENTRIES = 7
# The entries of `Watch.grid`: the mean speed with its least and most, the latest time at which it
# was within its bound, the times of the two losses, and the time without a network solution.
MEAN, LOWEST, HIGHEST, WITHIN_S, OFF_S, OUT_OF_STEP_S, UNSOLVED_S = range(7)


class Watch(NamedTuple):
    machines: FloatArray
    grid: FloatArray
    storage: IntArray  # each machine's row for it among the units, or 0 if it has none
    ordered: History  # each machine's ∫Pu dt without the recharge, over the last second or more
    history: History  # for the PMUs' filter
    band_pu: float
    off_frequency_pu: float
    off_frequency_s: float
    widest_rad: float


class Stepped(NamedTuple):
    """All that a step of the plant reads and changes."""

    stepper: Stepper
    system: System
    solver: Solver
    watch: Watch
    commands_pu: FloatArray  # [Pu or Qu, machine]


def as_readings(given: FloatArray, machines: int) -> FloatArray:
    """For a kernel, which checks neither types nor bounds."""
    readings = np.array(given, float, order="C")
    if readings.shape != (READINGS, machines):
        raise InputError(
            f"readings have {READINGS} rows, and a column for each of {machines} machines."
        )
    return readings


@kernel
def _terminals(system: System, watch: Watch, reading: FloatArray) -> None:
    for i in range(watch.storage.size):
        unit, storage = system.units[i], system.units[watch.storage[i]]
        # The rotor's angle only counts the voltage's whole turns.
        angle = math.atan2(unit.voltage.imag, unit.voltage.real)
        turns = math.floor((unit.angle - angle) / math.tau + 0.5)
        reading[ANGLE, i], reading[SPEED, i] = angle + math.tau * turns, unit.speed
        rating = storage.base_pu if watch.storage[i] else 0.0
        reading[ENERGY, i] = rating * storage.energy
        reading[STORAGE_POWER, i] = rating * storage.power
        reading[STORAGE_REACTIVE, i] = rating * storage.reactive
        reading[POWER, i], reading[VOLTAGE, i] = unit.base_pu * unit.power, unit.terminal
        reading[REACTIVE, i] = unit.base_pu * unit.reactive


@kernel
def measure(
    system: System, watch: Watch, pmus: Pmus, frame: int, out: tuple[FloatArray, FloatArray]
) -> None:
    """Fill in the PMUs' readings, and the true δ, ω, Pu, charge, Pa, |V| and Qu."""
    (reading, truth), size = out, watch.storage.size
    _terminals(system, watch, reading)
    read_pmus(pmus, watch.history, frame, reading)
    for i in range(size):
        unit, storage = system.units[i], system.units[watch.storage[i]]
        rating = storage.base_pu if watch.storage[i] else 0.0
        truth[0, i], truth[1, i], truth[2, i] = unit.angle, unit.speed, rating * storage.power
        truth[3, i] = storage.charge if watch.storage[i] else 0.0
        truth[4, i] = unit.base_pu * (unit.mechanical - unit.torque) * unit.online
        truth[5, i], truth[6, i] = unit.terminal, rating * storage.reactive
        reading[REACTIVE, i] *= pmus.power_gain[i]
        if pmus.angle_noise_rad[i]:  # a phasor's error is as large along it as across it
            noise, _ = normal_pair(pmus.seed, -2 - (frame * size + i))
            reading[VOLTAGE, i] *= 1 + pmus.angle_noise_rad[i] * noise


@kernel
def _watch_machines(system: System, watch: Watch, t_s: float, h: float) -> None:
    kept, grid = watch.machines, watch.grid
    momentum = inertia = 0.0
    lowest, highest = math.inf, -math.inf
    for i in range(watch.storage.size):
        unit = system.units[i]
        power = unit.base_pu * unit.power
        kept[IMPULSE, i] += h * (kept[DISPATCH, i] - (kept[LAST_POWER, i] + power) / 2)
        before, now = kept[LAST_SPEED, i], abs(unit.speed)
        kept[LAST_SPEED, i], kept[LAST_POWER, i] = now, power
        if kept[INERTIA, i]:
            momentum, inertia = momentum + kept[INERTIA, i] * unit.speed, inertia + kept[INERTIA, i]
            lowest, highest = min(lowest, unit.angle), max(highest, unit.angle)
            if now > watch.band_pu:
                kept[OUTSIDE_BAND_S, i] = t_s
            elif before > watch.band_pu:
                kept[OUTSIDE_BAND_S, i] = t_s - h * (watch.band_pu - now) / (before - now)
    if highest - lowest > watch.widest_rad:
        grid[OUT_OF_STEP_S] = min(grid[OUT_OF_STEP_S], t_s)
    mean = grid[MEAN] = momentum / inertia if inertia else -1.0  # a dead grid has no frequency
    grid[LOWEST], grid[HIGHEST] = min(grid[LOWEST], mean), max(grid[HIGHEST], mean)
    if abs(mean) <= watch.off_frequency_pu:
        grid[WITHIN_S] = t_s
    elif t_s - grid[WITHIN_S] > watch.off_frequency_s - SAME_S:
        grid[OFF_S] = min(grid[OFF_S], t_s)


@kernel
def _watch_storage(system: System, watch: Watch, t_s: float) -> None:
    ordered = watch.ordered.values[next_row(watch.ordered, t_s), 0]
    for i in range(watch.storage.size):
        if watch.storage[i]:
            storage = system.units[watch.storage[i]]
            ordered[i] = storage.base_pu * storage.ordered_energy
            power = storage.base_pu * storage.power
            watch.machines[VARIATION, i] += abs(power - watch.machines[LAST_STORAGE, i])
            watch.machines[LAST_STORAGE, i] = power
            if storage.exhausted:
                watch.machines[EXHAUSTED_S, i] = min(watch.machines[EXHAUSTED_S, i], t_s)


@kernel
def _order(system: System, watch: Watch, commands_pu: FloatArray, idle: bool) -> bool:
    """Hand the commands to storage. Returns whether any has changed."""
    changed = False
    for i in range(watch.storage.size):
        storage = system.units[watch.storage[i]]
        if watch.storage[i] and storage.online:
            share = 0.0 if idle else 1 / storage.base_pu
            power, reactive = share * commands_pu[0, i], share * commands_pu[1, i]
            changed |= power != storage.power_order or reactive != storage.reactive_order
            storage.power_order, storage.reactive_order = power, reactive
    return changed


def _advance(plant: Stepped, t_s: float, to_s: float, idle: bool) -> None:
    """Under the present commands. Once a state is not finite it stops, with a mean speed of NaN."""
    stepper, system, solver, watch, commands_pu = plant
    if to_s > t_s and _order(system, watch, commands_pu, idle):
        evaluate(system, solver, stepper.rows[STATE], stepper.rows[RATES])
    while t_s < to_s and math.isfinite(watch.grid[MEAN]):
        h, solved = step(stepper, system, solver, to_s - t_s)
        t_s = t_s + h if t_s + h < to_s - SAME_S else to_s
        watch.grid[UNSOLVED_S] += 0.0 if solved else h
        _watch_machines(system, watch, t_s, h)
        _watch_storage(system, watch, t_s)
        if watch.history.t_s.size:
            _terminals(system, watch, watch.history.values[next_row(watch.history, t_s)])


advance = kernel(_advance, forceinline=False)


@kernel
def advance_through(plant: Stepped, arrivals: FloatArray, span: tuple[float, float, bool]) -> int:
    """Over a span (from, to, whether storage idles). Returns how many commands took effect.

    `arrivals` are as `Plant.advance` takes and leaves them.
    """
    (t_s, to_s, idle), count = span, 0
    while True:
        arrives = count < len(arrivals) and arrivals[count, 0] <= to_s
        next_s = max(arrivals[count, 0], t_s) if arrives else to_s
        if next_s > t_s:
            advance(plant, t_s, next_s, idle)
            t_s = next_s
        if not arrives:
            return count
        if not 0 <= arrivals[count, 1] < plant.watch.storage.size:
            raise IndexError("a command is for a machine that the grid does not have")
        machine = int(arrivals[count, 1])
        for column in range(2, arrivals.shape[1]):
            plant.commands_pu[column - 2, machine] = arrivals[count, column]
        arrivals[count, 0], arrivals[count, 2] = t_s, plant.watch.machines[IMPULSE, machine]
        count += 1
