"""The plant's half of the run's table: the truth at each frame, and what became of its commands."""

import math
from typing import NamedTuple

import numpy as np

from flcgrid.arrays import FloatArray, IntArray
from flcgrid.control.constants import LARGEST, LOCAL, NO_COMMAND
from flcgrid.control.law import near_switching
from flcgrid.jit import kernel

# The columns of a row, as in `PLANT_ROW`. The seven from TRUTH on are for `Measured.truth`.
FRAME, T_S, EPOCH, FAULTED, TRUTH = range(5)
IN_FORCE_PU, NEAR_SWITCHING, COMMAND_PU, REACTIVE_PU, SOURCE, LATENCY_MS, COLUMNS = range(11, 18)
COMMAND_COLUMNS = 7  # as `receive` takes them
# Those of a storage unit: its latest command's frame, time of effect (infinity while none is in
# force) and delay, and whether it was local. Then the time at which the solver applied it, and
# the machine's ∫Pa dt at that time.
LATEST, SINCE_S, DELAY_S, IS_LOCAL, APPLIED_S, IMPULSE_PU_S = range(6)
# The entries of `Ledger.counts`: the frames that are open, and the commands on their way.
FIRST_OPEN, END_OPEN, FIRST_COMING, END_COMING = range(4)


class Ledger(NamedTuple):
    """It holds each frame's rows open for `hold_s`, for commands to arrive and run their course."""

    places: IntArray  # of the agents' machines in the grid. Here they count from 0, in this order
    rows: FloatArray  # a ring of [frame, machine, column]
    due_s: FloatArray  # of each frame on the plant's clock, so a late plant adds to the latency
    coming: FloatArray  # a ring of (time of effect, machine, frame), in order
    units: FloatArray
    switchings_s: FloatArray  # the latest, newest first
    counts: IntArray
    hold_s: float
    watchdog_s: float
    delay_s: float  # from a command's arrival to its effect


def new_ledger(
    places: IntArray, frames: int, hold_s: float, watchdog_s: float, delay_s: float
) -> Ledger:
    """With room for so many open `frames`."""
    machines = places.size
    return Ledger(
        places=places,
        rows=np.full((frames, machines, COLUMNS), math.nan),
        due_s=np.empty(frames),
        coming=np.empty((frames * machines, 3)),
        units=np.tile([-1, math.inf, 0, 0, math.inf, 0], (machines, 1)),
        switchings_s=np.full(8, -math.inf),
        counts=np.zeros(4, np.int64),
        hold_s=float(hold_s),
        watchdog_s=float(watchdog_s),
        delay_s=float(delay_s),
    )


@kernel
def _slot(ledger: Ledger, frame: float) -> int:
    return int(frame) % ledger.due_s.size


@kernel
def open_frame(
    ledger: Ledger, stamp: tuple[float, float, float, float], due_s: float, truth: FloatArray
) -> None:
    """`stamp` has the first four columns."""
    ledger.due_s[_slot(ledger, stamp[FRAME])] = due_s
    for machine in range(ledger.places.size):
        row = ledger.rows[_slot(ledger, stamp[FRAME]), machine]
        for column in range(TRUTH):
            row[column] = stamp[column]
        for column in range(len(truth)):
            row[TRUTH + column] = truth[column, ledger.places[machine]]
        row[IN_FORCE_PU] = row[COMMAND_PU] = row[REACTIVE_PU] = row[LATENCY_MS] = math.nan
        row[NEAR_SWITCHING], row[SOURCE] = 0.0, NO_COMMAND
    ledger.counts[END_OPEN] = int(stamp[FRAME]) + 1


@kernel
def receive(ledger: Ledger, commands: FloatArray, now_s: float) -> None:
    """Each row is (machine, frame, Pu, source, time of arrival, the same on the plant's clock, Qu).

    A command counts if it is a number, and the first for a frame that is still open at `now_s`.
    It acts unless it is older than the watchdog allows.
    """
    counts = ledger.counts
    for k in range(len(commands)):
        machine, frame, power_pu = int(commands[k, 0]), commands[k, 1], commands[k, 2]
        if not (abs(power_pu) < LARGEST and counts[FIRST_OPEN] <= frame < counts[END_OPEN]):
            continue
        row, t_s = ledger.rows[_slot(ledger, frame), machine], commands[k, 4]
        if row[T_S] <= now_s - ledger.hold_s or not math.isnan(row[COMMAND_PU]):
            continue
        row[COMMAND_PU], row[REACTIVE_PU], row[SOURCE] = power_pu, commands[k, 6], commands[k, 3]
        row[LATENCY_MS] = 1000 * (commands[k, 5] - ledger.due_s[_slot(ledger, frame)])
        if t_s - row[T_S] <= ledger.watchdog_s:
            entry = ledger.coming[counts[END_COMING] % len(ledger.coming)]
            entry[0], entry[1], entry[2] = t_s + ledger.delay_s, machine, frame
            counts[END_COMING] += 1


@kernel
def take_due(
    ledger: Ledger, span_s: tuple[float, float], epoch: int, due: FloatArray, replaced: FloatArray
) -> int:
    """Fill `due` with the commands that act within a span, as `Plant.advance` takes them.

    `replaced` gets each one's unit, and the frame of its command before. Returns their number.
    """
    counts, (after_s, to_s), count = ledger.counts, span_s, 0
    while counts[FIRST_COMING] < counts[END_COMING]:
        entry = ledger.coming[counts[FIRST_COMING] % len(ledger.coming)]
        at_s, machine, frame = entry[0], int(entry[1]), entry[2]
        if at_s > to_s:
            break
        counts[FIRST_COMING] += 1
        row, unit = ledger.rows[_slot(ledger, frame), machine], ledger.units[machine]
        if row[EPOCH] == epoch and frame > unit[LATEST]:
            after_s = max(at_s, after_s)
            replaced[count, 0], replaced[count, 1] = machine, unit[LATEST]
            unit[LATEST], unit[SINCE_S], unit[DELAY_S] = frame, at_s, at_s - row[T_S]
            unit[IS_LOCAL] = row[SOURCE] == LOCAL
            due[count, 0], due[count, 1] = after_s, ledger.places[machine]
            due[count, 2], due[count, 3] = row[COMMAND_PU], row[REACTIVE_PU]
            count += 1
    return count


@kernel
def end_command(
    ledger: Ledger, machine: int, frame: float, t_s: float, impulse_pu_s: float
) -> None:
    """The command of `frame`, if it was in force, is no longer. `impulse_pu_s` is ∫Pa dt by now."""
    unit = ledger.units[machine]
    if t_s > unit[APPLIED_S]:
        row = ledger.rows[_slot(ledger, frame), machine]
        row[IN_FORCE_PU] = (impulse_pu_s - unit[IMPULSE_PU_S]) / (t_s - unit[APPLIED_S])
        for switched_s in ledger.switchings_s:
            if switched_s < t_s - 1e-9:  # if this one is long past, so are the earlier ones
                row[NEAR_SWITCHING] = near_switching(row[T_S], t_s, switched_s)
                break
    unit[APPLIED_S] = math.inf


@kernel
def note_applied(ledger: Ledger, applied: FloatArray, replaced: FloatArray, t_s: float) -> bool:
    """`applied` is as `Plant.advance` has left it. True if a unit's command is overdue at `t_s`."""
    for k in range(len(applied)):
        at_s, machine, impulse_pu_s = applied[k, 0], int(replaced[k, 0]), applied[k, 2]
        end_command(ledger, machine, replaced[k, 1], at_s, impulse_pu_s)
        ledger.units[machine, APPLIED_S], ledger.units[machine, IMPULSE_PU_S] = at_s, impulse_pu_s
    overdue = False
    for machine in range(len(ledger.units)):
        overdue |= t_s - ledger.units[machine, SINCE_S] > ledger.watchdog_s
    return overdue


def note_switching(ledger: Ledger, t_s: float) -> None:
    ledger.switchings_s[:] = t_s, *ledger.switchings_s[:-1]


def close(ledger: Ledger, t_s: float) -> FloatArray:
    """Take out the rows of the frames that are old enough at `t_s`, as [frame, machine, column]."""
    frames = np.arange(ledger.counts[FIRST_OPEN], ledger.counts[END_OPEN]) % len(ledger.rows)
    old = frames[ledger.rows[frames, 0, T_S] <= t_s - ledger.hold_s]
    ledger.counts[FIRST_OPEN] += old.size
    rows: FloatArray = ledger.rows[old]
    return rows
