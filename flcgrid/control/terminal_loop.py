"""The closed loop with storage at the bus, whose agents go by what is measured at the terminal."""

import math
from typing import NamedTuple

from flcgrid.arrays import FloatArray
from flcgrid.control.chebykan import Weights
from flcgrid.control.closed_loop import (
    COMMAND,
    INPUT,
    MACHINE,
    REACTIVE_COMMAND,
    SAMPLED,
    Agents,
    Loop,
    apply,
    next_times_s,
    propose,
    send,
)
from flcgrid.control.estimates import Reading, reading_of
from flcgrid.control.law import POLICY, parameters_of
from flcgrid.control.learned_policy import MEMORY, policy_command
from flcgrid.control.phasor_centre import PhasorNetwork, electrical_power
from flcgrid.control.washout import Washout, steady_part_pu, swing_rad
from flcgrid.devices.pmu import ANGLE, ENERGY, POWER, REACTIVE, SPEED, VOLTAGE, Pmus
from flcgrid.dynamics.detailed import stepping
from flcgrid.dynamics.detailed.stepping import Stepped
from flcgrid.dynamics.swing import SAME_S
from flcgrid.jit import kernel

SWING_RAD, STEADY_PU, POLICY_MEMORY = range(3)  # of `Terminals.memory`, which starts as zeros
ENTRIES = POLICY_MEMORY + MEMORY
PAUSE_S = 0.05  # without frames, the plant stops this often, so that no sample is far ahead of it
_VOLTAGE, _REACTIVE = map(Reading._fields.index, ("voltage_pu", "reactive_power_pu"))


class Terminals(NamedTuple):
    """What agents at the bus have besides `Agents`. Each array has an entry for each machine."""

    washout: Washout
    memory: FloatArray  # of the washout, and of the policy
    dispatch_pu: FloatArray
    rating_pu: FloatArray  # of its storage. With 0, the built-in laws command nothing
    ask_centre: bool
    measured: tuple[FloatArray, FloatArray]  # scratch, as a `Measured`


def _control(
    agents: Agents, terminals: Terminals, loop: Loop, weights: Weights, centre: PhasorNetwork
) -> None:
    """Decide the next frame from the readings in `terminals.measured`."""
    washout, seen, readings = terminals.washout, loop.reading, terminals.measured[0]
    if terminals.ask_centre:
        electrical_power(centre, readings, loop.centre_pu)
    for i in range(agents.law.size):
        row, memory = agents.table[i], terminals.memory[i]
        machine = parameters_of(row[MACHINE:])
        speed_rad_s = machine.angle_rate * readings[SPEED, i]
        memory[SWING_RAD] = swing_rad(memory[SWING_RAD], speed_rad_s, machine.period_s, washout)
        seen[ANGLE, i] = machine.rest_angle_rad + memory[SWING_RAD]
        for channel in (SPEED, ENERGY, POWER):
            seen[channel, i] = readings[channel, i]
        row[_VOLTAGE], row[_REACTIVE] = readings[VOLTAGE, i], readings[REACTIVE, i]
    propose(agents, loop, weights, terminals.dispatch_pu)
    for i in range(agents.law.size):
        row, memory, rating_pu = agents.table[i], terminals.memory[i], terminals.rating_pu[i]
        machine = parameters_of(row[MACHINE:])
        period_s, inputs = machine.period_s, row[INPUT : INPUT + weights.squashed.size]
        if agents.law[i] == POLICY:
            own = memory[POLICY_MEMORY:]
            command = policy_command(own, reading_of(row), machine, period_s, weights, i, inputs)
        else:
            steady = steady_part_pu(memory[STEADY_PU], row[COMMAND], period_s, washout, rating_pu)
            memory[STEADY_PU], command = steady, complex(row[COMMAND] - steady, 0.0)
        command = command if rating_pu else 0j
        row[COMMAND], row[REACTIVE_COMMAND] = command.real, command.imag
    send(agents, loop)


control = kernel(_control, forceinline=False)


@kernel
def run(
    plant: Stepped,
    pmus: Pmus,
    agents: Agents,
    terminals: Terminals,
    loop: Loop,
    weights: Weights,
    centre: PhasorNetwork,
    switched_s: tuple[float, float],
    span: tuple[float, float, bool],
) -> float:
    """Cover a span (from, to, whether storage idles) without switchings. Returns the time reached.

    That is short of the end if a state is not finite, or if the trace needs a row before the next
    frame or command. `switched_s` are the times of the last two switchings.
    """
    (t_s, to_s, idle), watch = span, plant.watch
    while t_s < to_s and math.isfinite(watch.grid[stepping.MEAN]):
        (sample_s, apply_s, record_s), now_s = next_times_s(agents, loop), t_s + SAME_S
        next_s = min(sample_s, apply_s) if agents.rate else (now_s // PAUSE_S + 1) * PAUSE_S
        next_s = next_s if next_s < to_s - SAME_S else to_s
        if sample_s <= now_s:
            stepping.measure(plant.system, watch, pmus, loop.counts[SAMPLED], terminals.measured)
            control(agents, terminals, loop, weights, centre)
        elif apply_s <= now_s:
            apply(agents, loop, watch.machines[stepping.IMPULSE], switched_s)
        elif record_s <= now_s or record_s < next_s - SAME_S:
            break
        else:
            stepping.advance(plant, t_s, next_s, idle)
            t_s = next_s
    return t_s
