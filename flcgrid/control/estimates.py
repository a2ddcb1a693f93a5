"""The local estimates of Pa: the observer, the terminal power, and both learned models."""

import math
from typing import NamedTuple

from flcgrid.arrays import FloatArray
from flcgrid.control.chebykan import Weights, evaluate
from flcgrid.control.constants import BLIND_S
from flcgrid.control.law import LEARNED, OBSERVER, TERMINAL, ControllerParameters
from flcgrid.jit import kernel

# An agent's memory, which starts as zeros. From ROUGH on, each entry smooths the one before.
STARTED, TIME, SPEED, ENERGY, POWER, BLIND_UNTIL = range(6)
SMOOTH_SPEED, LEVEL, ROUGH, OBSERVED = range(6, 10)
RECENT = (0.5, 2.0, 7.0)  # the time constants of the entries after OBSERVED, times `noise_s`
MEMORY = OBSERVED + 1 + len(RECENT)

LEVEL_S = 0.5
ACCELERATION_S = 0.015  # the least time over which the acceleration is averaged
TYPICAL_ERROR_PM = 0.03  # of the observer, both from its lag and from a typical PMU's noise
TYPICAL_SLOPE_PM_S = 0.8
TYPICAL_SPEED_RAD_S = 0.5
TREND_RANGE = 5.0  # keeps the trend where tanh is nearly straight
# A frame's row of numbers holds a `Reading`, and then an `Estimate` in these columns.
OBSERVER_PU, TERMINAL_PU, LEARNED_PU, SCALE = range(8, 12)


class Reading(NamedTuple):
    t_s: float
    angle_rad: float
    speed_pu: float
    energy_pu_s: float  # ∫Pu dt
    terminal_power_pu: float
    delay_s: float  # from sampling until a command takes effect
    # Only the detailed preset measures the rest.
    voltage_pu: float = 1.0
    reactive_power_pu: float = 0.0


class Estimate(NamedTuple):
    observer_pu: float
    terminal_pu: float
    learned_pu: float
    scale_pu: float  # the power that one unit of the model's output stands for


@kernel
def _follow(memory: FloatArray, entry: int, value: float, lag_s: float, elapsed_s: float) -> float:
    """A first-order filter, which delays by `lag_s` at any frame rate."""
    smoothed = memory[entry] = value + (memory[entry] - value) * (lag_s / (lag_s + elapsed_s))
    return float(smoothed)


@kernel
def _observe(
    memory: FloatArray, reading: Reading, machine: ControllerParameters, elapsed_s: float
) -> float:
    """P̂a = M·dω/dt + D·ω − Pu, smoothed. Taking Pu from ∫Pu dt bridges skipped frames.

    Storage at the bus reaches the rotor only through Pe, so its power is not taken off.
    """
    net = machine.inertia_s * (reading.speed_pu - memory[SPEED]) / elapsed_s
    storage = machine.on_rotor * (reading.energy_pu_s - memory[ENERGY]) / elapsed_s
    raw = net + machine.damping_pu * (reading.speed_pu + memory[SPEED]) / 2 - storage
    rough = _follow(memory, ROUGH, raw, machine.smoothing_s, elapsed_s)
    return _follow(memory, OBSERVED, rough, machine.smoothing_s, elapsed_s)


@kernel
def _residual_inputs(
    memory: FloatArray,
    reading: Reading,
    machine: ControllerParameters,
    elapsed_s: float,
    trend_pu: float,
    inputs: FloatArray,
) -> float:
    """Fill in `flc`'s inputs, and return its output's scale.

    They are scaled alike for every machine, rate, delay and noise. All but the last vanish at rest.
    """
    power, observed, noise_s = machine.size_pu, memory[OBSERVED], machine.noise_s
    lag_error = TYPICAL_SLOPE_PM_S * (reading.delay_s + machine.period_s)
    scale = power * math.sqrt(lag_error**2 + TYPICAL_ERROR_PM**2 * machine.noise)
    unit = power * TYPICAL_ERROR_PM / 2 * math.sqrt(1 + machine.noise)
    inputs[0] = trend_pu / (TREND_RANGE * scale)
    inputs[1] = (memory[ROUGH] - observed) / unit
    for k in range(len(RECENT)):
        faster = memory[OBSERVED + k]
        slower = _follow(memory, OBSERVED + k + 1, faster, RECENT[k] * noise_s, elapsed_s)
        inputs[2 + k] = (faster - slower) / unit
    inputs[5] = (observed - _follow(memory, LEVEL, observed, LEVEL_S, elapsed_s)) / (power / 2)
    inputs[6] = machine.angle_rate * reading.speed_pu / TYPICAL_SPEED_RAD_S
    span_s = max(2 * noise_s, ACCELERATION_S)
    gained = reading.speed_pu - _follow(memory, SMOOTH_SPEED, reading.speed_pu, span_s, elapsed_s)
    inputs[7] = machine.inertia_s * gained / (span_s * power / 2)
    inputs[8] = machine.noise_input
    return scale


@kernel
def residual(output: float, scale_pu: float, machine: ControllerParameters) -> float:
    """What `flc` adds to the observer, from the model's output less its output at rest."""
    return min(max(output * scale_pu, -machine.residual_limit_pu), machine.residual_limit_pu)


@kernel
def estimate(
    memory: FloatArray,
    reading: Reading,
    machine: ControllerParameters,
    weights: Weights,
    index: int,
    use_model: bool,
    inputs: FloatArray,
) -> Estimate:
    """One frame's estimates for machine `index` of `weights`. It fills in the model's `inputs`."""
    terminal = machine.mechanical_pu - reading.terminal_power_pu / machine.power_gain
    elapsed_s, first = reading.t_s - memory[TIME], not memory[STARTED]
    if first:
        elapsed_s, memory[POWER] = machine.period_s, terminal
        memory[SMOOTH_SPEED] = reading.speed_pu
        if reading.t_s:  # an agent that joins a run in progress cannot assume a grid at rest
            for entry in range(LEVEL, MEMORY):
                memory[entry] = terminal
    before = memory[OBSERVED]
    observed = before if first else _observe(memory, reading, machine, elapsed_s)
    # A command is in force from `delay_s` after its frame, and the observer lags by half a frame.
    trend = (observed - before) / elapsed_s * (reading.delay_s + machine.period_s)
    drift = (terminal - memory[POWER]) / elapsed_s * (reading.delay_s + machine.period_s / 2)
    # A switching shows in the power at once, but in the speed only a frame later.
    if abs(terminal - memory[POWER]) > machine.jump_pu:
        memory[BLIND_UNTIL], drift = reading.t_s + BLIND_S - 1e-9, 0.0
    blind = reading.t_s < memory[BLIND_UNTIL]
    memory[STARTED], memory[TIME], memory[POWER] = 1.0, reading.t_s, terminal
    memory[SPEED], memory[ENERGY] = reading.speed_pu, reading.energy_pu_s
    observed, terminal = observed + machine.lead * trend, terminal + machine.lead * drift
    if blind:
        observed = memory[POWER]

    if weights.literal:
        inputs[0], inputs[1] = reading.speed_pu, reading.angle_rad - machine.rest_angle_rad
        inputs[2] = reading.t_s
        learned = evaluate(weights, index, inputs) if use_model else observed
        return Estimate(observed, terminal, learned, 1.0)
    if weights.policy or not use_model:
        return Estimate(observed, terminal, observed, 0.0)
    scale = _residual_inputs(memory, reading, machine, elapsed_s, trend, inputs)
    if blind:  # the model is not trained on these frames
        return Estimate(observed, terminal, observed, 0.0)
    output = evaluate(weights, index, inputs) - weights.at_rest[index, 0]
    return Estimate(observed, terminal, observed + residual(output, scale, machine), scale)


@kernel
def reading_of(row: FloatArray) -> Reading:
    return Reading(row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7])


@kernel
def estimate_of(row: FloatArray) -> Estimate:
    return Estimate(row[OBSERVER_PU], row[TERMINAL_PU], row[LEARNED_PU], row[SCALE])


@kernel
def estimate_row(
    memory: FloatArray,
    row: FloatArray,
    machine: ControllerParameters,
    weights: Weights,
    index: int,
    use_model: bool,
    inputs: FloatArray,
) -> None:
    """`estimate`, from a row's reading into its estimate."""
    row[OBSERVER_PU], row[TERMINAL_PU], row[LEARNED_PU], row[SCALE] = estimate(
        memory, reading_of(row), machine, weights, index, use_model, inputs
    )


@kernel
def local_estimate(law: int, estimates: Estimate) -> float:
    """The Pa that a local law goes by, in pu. DPFL's is 0."""
    if law == OBSERVER:
        return estimates.observer_pu
    if law == TERMINAL:
        return estimates.terminal_pu
    return estimates.learned_pu if law == LEARNED else 0.0
