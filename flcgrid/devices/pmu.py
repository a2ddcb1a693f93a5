"""What the PMUs read."""

from typing import NamedTuple

from flcgrid.arrays import FloatArray, IntArray
from flcgrid.devices.elementary import normal_pair
from flcgrid.jit import kernel

# The rows of a reading. Classical machines have only the first four.
ANGLE, SPEED, ENERGY, POWER, VOLTAGE, REACTIVE, STORAGE_POWER, STORAGE_REACTIVE = range(8)


class Pmus(NamedTuple):
    seed: int
    speed_noise_pu: FloatArray
    angle_noise_rad: FloatArray
    window_s: float  # of the triangular filter; 0: none
    power_gain: FloatArray


class History(NamedTuple):
    """A ring of the latest steps, for a PMU's filter. Without a filter it has no rows."""

    t_s: FloatArray
    values: FloatArray  # [step, (δ, ω, ∫Pu dt, Pe), machine]
    newest: IntArray  # one entry
    closest_s: float  # steps are kept no closer than this, so that the ring spans the window


@kernel
def next_row(history: History, t_s: float) -> int:
    """The row of `history.values` that is to hold the step that ends at `t_s`."""
    row, rows = history.newest[0], history.t_s.size
    if history.t_s[row] - history.t_s[(row + rows - 1) % rows] >= history.closest_s:
        row = history.newest[0] = (row + 1) % rows
    history.t_s[row] = t_s
    return int(row)


@kernel
def _filter(history: History, window_s: float, reading: FloatArray) -> None:
    """Weigh the steps of the last `window_s` with a triangle, which delays by half of it."""
    rows, row, total = history.t_s.size, history.newest[0], 0.0
    now_s = history.t_s[row]
    for channel in range(len(reading)):
        for i in range(reading.shape[1]):
            reading[channel, i] = 0.0
    for _ in range(rows - 1):
        before = (row + rows - 1) % rows
        young, old = now_s - history.t_s[row], now_s - history.t_s[before]
        if young >= window_s:
            break
        end = min(old, window_s)
        middle = (young + end) / 2
        weight = (end - young) * min(middle, window_s - middle)
        share, total = (middle - young) / (old - young), total + weight
        for channel in range(len(reading)):
            for i in range(reading.shape[1]):
                newer, older = history.values[row, channel, i], history.values[before, channel, i]
                reading[channel, i] += weight * (newer + share * (older - newer))
        row = before
    for channel in range(len(reading)):
        for i in range(reading.shape[1]):
            reading[channel, i] /= total


@kernel
def read_pmus(pmus: Pmus, history: History, frame: int, reading: FloatArray) -> None:
    """Turn the true values in `reading` into what the PMUs make of them."""
    size = reading.shape[1]
    if pmus.window_s:
        _filter(history, pmus.window_s, reading)
    for i in range(size):
        reading[POWER, i] *= pmus.power_gain[i]
        if pmus.speed_noise_pu[i] or pmus.angle_noise_rad[i]:
            one, other = normal_pair(pmus.seed, frame * size + i)
            reading[SPEED, i] += pmus.speed_noise_pu[i] * one
            reading[ANGLE, i] += pmus.angle_noise_rad[i] * other
