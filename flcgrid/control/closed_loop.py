"""The plant, the centre and all agents in one loop: the live testbed without its links."""

import math
from typing import NamedTuple

from flcgrid.arrays import FloatArray, IntArray
from flcgrid.control.chebykan import Weights
from flcgrid.control.estimates import SCALE, estimate_of, estimate_row, local_estimate
from flcgrid.control.law import (
    CPFL,
    LEARNED,
    NONE,
    OBSERVER,
    POLICY,
    ControllerParameters,
    near_switching,
    parameters_of,
    storage_command,
)
from flcgrid.devices.pmu import ANGLE, ENERGY, POWER, SPEED, History, Pmus
from flcgrid.dynamics.swing import (
    SAME_S,
    MachineParameters,
    ReducedAdmittance,
    State,
    advance,
    copy_state,
    electrical_power,
    read_machines,
)
from flcgrid.jit import call_at, kernel

SAMPLED, APPLIED, RECORDED = range(3)  # the entries of `Loop.counts`
FIRST_INPUT = 4  # in `Loop.frames`
ESTIMATE = 2  # in `Loop.on_the_way`
# The columns of `Agents.table`, after those of a `Reading` and an `Estimate`. Plug-ins work on it.
COMMAND, REACTIVE_COMMAND, FAILURE, FAILED_AT, MACHINE = range(SCALE + 1, SCALE + 6)
INPUT = MACHINE + len(ControllerParameters._fields)
OWN_MEMORY = INPUT + 16


class Agents(NamedTuple):
    law: IntArray
    table: FloatArray  # [machine, column]
    memory: FloatArray  # [machine, entry]
    network_hook: int  # the address of a C function that takes the table, or 0
    controller_hook: int
    rate: float  # frames/s; 0 if nobody controls
    delay_s: float
    use_centre: bool
    use_terminal: bool


class Loop(NamedTuple):
    """What the loop carries from one call to the next."""

    counts: IntArray
    reading: FloatArray  # [channel, machine]
    centre_pu: FloatArray  # Pe, as the centre works it out
    on_the_way: FloatArray  # a ring of [frame, (Pu, Qu, estimate), machine]
    commands_pu: FloatArray  # [Pu, and with storage at the bus Qu, machine]
    in_force: FloatArray  # [(estimate, ∫Pa dt when it took effect), machine]
    errors: FloatArray  # [(all frames, causal frames), (sum of squares, count), machine]
    every_s: float
    trace: FloatArray  # [sample, (δ, ω, Pu, charge, and with full models |V| and Qu), machine]
    frames: FloatArray  # a ring: [frame, machine, (answer, observer, scale, learned, inputs...)]


@kernel
def _estimate(agents: Agents, loop: Loop, weights: Weights, keeping: bool) -> None:
    t_s, reading, inputs = loop.counts[SAMPLED] / agents.rate, loop.reading, weights.squashed.size
    for i in range(agents.law.size):
        if agents.law[i] >= OBSERVER or keeping:
            row, use_model = agents.table[i], agents.law[i] == LEARNED or keeping
            row[0], row[1], row[2] = t_s, reading[ANGLE, i], reading[SPEED, i]
            row[3], row[4], row[5] = reading[ENERGY, i], reading[POWER, i], agents.delay_s
            machine, seen = parameters_of(row[MACHINE:]), row[INPUT : INPUT + inputs]
            estimate_row(agents.memory[i], row, machine, weights, i, use_model, seen)
    if agents.network_hook:
        call_at(agents.network_hook, agents.table.ctypes.data)


@kernel
def propose(agents: Agents, loop: Loop, weights: Weights, mechanical_pu: FloatArray) -> None:
    """Put the built-in laws' commands in the table, from `loop.reading` and `loop.centre_pu`."""
    frame, reading = loop.counts[SAMPLED], loop.reading
    out, keeping = loop.on_the_way[frame % loop.on_the_way.shape[0]], len(loop.frames) > 0
    _estimate(agents, loop, weights, keeping)
    for i in range(agents.law.size):
        law, row = agents.law[i], agents.table[i]
        local, answer = estimate_of(row), mechanical_pu[i] - loop.centre_pu[i]
        accelerating = answer if law == CPFL else local_estimate(law, local)
        machine = parameters_of(row[MACHINE:])
        command = storage_command(accelerating, reading[SPEED, i], reading[ANGLE, i], machine)
        row[COMMAND], out[ESTIMATE, i] = 0.0 if law == NONE else command, accelerating
        row[REACTIVE_COMMAND] = 0.0
        if keeping:
            seen = loop.frames[frame % len(loop.frames), i]
            seen[0], seen[1] = answer, local.observer_pu
            seen[2], seen[3] = local.scale_pu, local.learned_pu
            for j in range(weights.squashed.size):
                seen[FIRST_INPUT + j] = row[INPUT + j]


@kernel
def send(agents: Agents, loop: Loop) -> None:
    """Let plug-ins replace the table's commands, and put them on their way."""
    out = loop.on_the_way[loop.counts[SAMPLED] % loop.on_the_way.shape[0]]
    if agents.controller_hook:
        call_at(agents.controller_hook, agents.table.ctypes.data)
    for i in range(agents.law.size):
        out[0, i], out[1, i] = agents.table[i, COMMAND], agents.table[i, REACTIVE_COMMAND]
    loop.counts[SAMPLED] += 1


@kernel
def control(
    agents: Agents,
    loop: Loop,
    weights: Weights,
    parameters: MachineParameters,
    centre: ReducedAdmittance,
    work: FloatArray,
) -> None:
    """Decide the next frame of classical machines from `loop.reading`."""
    if agents.use_centre or len(loop.frames):
        electrical_power(loop.reading[ANGLE], centre, work, loop.centre_pu)
    propose(agents, loop, weights, parameters.mechanical_pu)
    send(agents, loop)


@kernel
def apply(
    agents: Agents, loop: Loop, impulse_pu_s: FloatArray, switched_s: tuple[float, float]
) -> None:
    """Put the next frame's commands in force, and score the estimates that they replace."""
    frame = loop.counts[APPLIED]
    arriving = loop.on_the_way[frame % loop.on_the_way.shape[0]]
    sampled_s, until_s = (frame - 1) / agents.rate, frame / agents.rate + agents.delay_s
    blind = near_switching(sampled_s, until_s, switched_s[0])
    blind |= near_switching(sampled_s, until_s, switched_s[1])
    for i in range(agents.law.size):
        if frame and agents.law[i] not in (NONE, POLICY):
            true_pu = (impulse_pu_s[i] - loop.in_force[1, i]) * agents.rate
            for scope in range(1 if blind else 2):
                loop.errors[scope, 0, i] += (loop.in_force[0, i] - true_pu) ** 2
                loop.errors[scope, 1, i] += 1
        for part in range(len(loop.commands_pu)):
            loop.commands_pu[part, i] = arriving[part, i]
        loop.in_force[0, i], loop.in_force[1, i] = arriving[ESTIMATE, i], impulse_pu_s[i]
    loop.counts[APPLIED] += 1


@kernel
def next_times_s(agents: Agents, loop: Loop) -> tuple[float, float, float]:
    """When the next frame is sampled, the next commands take effect, and the trace gets a row."""
    counts, rate = loop.counts, agents.rate
    return (
        counts[SAMPLED] / rate if rate else math.inf,
        counts[APPLIED] / rate + agents.delay_s if rate else math.inf,
        counts[RECORDED] * loop.every_s if counts[RECORDED] < len(loop.trace) else math.inf,
    )


@kernel
def record(loop: Loop, state: State) -> None:
    row = loop.trace[loop.counts[RECORDED]]
    for i in range(state.angle_rad.size):
        row[0, i], row[1, i] = state.angle_rad[i], state.speed_pu[i]
        row[2, i], row[3, i] = state.storage_pu[i], state.charge[i]
    loop.counts[RECORDED] += 1


@kernel
def run(
    state: State,
    parameters: MachineParameters,
    networks: tuple[ReducedAdmittance, ReducedAdmittance],
    history: History,
    pmus: Pmus,
    agents: Agents,
    weights: Weights,
    loop: Loop,
    spares: tuple[State, History],
    acting_pu: FloatArray,
    switched_s: tuple[float, float],
    span_s: tuple[float, float, float],
) -> float:
    """Cover a span (from, to, step) without switchings. Returns the widest angle spread.

    `networks` are the true one and the centre's. `acting_pu` is the plant's commands, or zeros
    while storage idles. `switched_s` are the times of the last two switchings. `spares` are
    stepped to a sample's instant, if that falls within a step.
    """
    (t_s, to_s, step_s), counts, widest = span_s, loop.counts, 0.0
    while t_s < to_s:
        sample_s, apply_s, record_s = next_times_s(agents, loop)
        if sample_s <= t_s + SAME_S:
            if agents.use_terminal:
                electrical_power(state.angle_rad, networks[0], state.work, loop.reading[POWER])
            read_machines(state, pmus, history, counts[SAMPLED], loop.reading)
            control(agents, loop, weights, parameters, networks[1], state.work)
        elif apply_s <= t_s + SAME_S:
            apply(agents, loop, state.impulse_pu_s, switched_s)
        elif record_s <= t_s + SAME_S:
            record(loop, state)
        else:
            next_s = min(sample_s, apply_s)
            next_s = next_s if next_s < to_s - SAME_S else to_s
            # The run takes the same steps whatever is recorded, so a sample never splits one.
            if record_s < next_s - SAME_S:
                step_before_s = math.floor((record_s + SAME_S) / step_s) * step_s
                if step_before_s <= t_s + SAME_S:
                    spare, no_history = spares
                    copy_state(state, spare)
                    advance(
                        spare, parameters, networks[0], no_history, acting_pu, t_s, record_s, step_s
                    )
                    record(loop, spare)
                    continue
                next_s = step_before_s if step_before_s < next_s - SAME_S else next_s
            spread = advance(
                state, parameters, networks[0], history, acting_pu, t_s, next_s, step_s
            )
            t_s, widest = next_s, max(widest, spread)
    return widest
