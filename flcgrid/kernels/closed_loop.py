"""The plant, the centre and all agents in one loop: the live testbed without its links."""

import math
from typing import NamedTuple

from flcgrid.arrays import FloatArray, IntArray
from flcgrid.kernels import kernel
from flcgrid.kernels.chebykan import Weights
from flcgrid.kernels.control import Machine, estimate, near_switching, storage_command
from flcgrid.kernels.pmu import ANGLE, ENERGY, POWER, SPEED, Pmus, read_pmus
from flcgrid.kernels.swing import (
    SAME_S,
    Coupling,
    Fleet,
    History,
    Motion,
    advance,
    electrical_power,
)

NONE, CPFL, DPFL, OBSERVER, TERMINAL, LEARNED = range(6)
SAMPLED, APPLIED, RECORDED = range(3)  # the entries of `Loop.counts`


class Agents(NamedTuple):
    law: IntArray
    machines: FloatArray  # [machine, field of `Machine`]
    memory: FloatArray  # [machine, field of `Observer`]
    inputs: FloatArray  # scratch
    literal: bool  # the model is `flc-paper`
    rate: float  # frames/s; 0 if nobody controls
    delay_s: float
    use_centre: bool
    use_terminal: bool


class Loop(NamedTuple):
    """What the loop carries from one call to the next."""

    counts: IntArray
    reading: FloatArray  # [channel, machine]
    centre_pu: FloatArray  # Pe, as the centre works it out
    on_the_way: FloatArray  # a ring of [frame, (command, estimate), machine]
    command_pu: FloatArray
    in_force: FloatArray  # [(estimate, ∫Pa dt when it took effect), machine]
    errors: FloatArray  # [(all frames, causal frames), (sum of squares, count)]
    every_s: float
    trace: FloatArray  # [sample, (δ, ω, Pu, charge), machine]
    lessons: FloatArray  # for training: [frame, machine, (answer, observer, inputs...)]


@kernel
def _control(
    agents: Agents, loop: Loop, weights: Weights, fleet: Fleet, centre: Coupling, work: FloatArray
) -> None:
    frame, reading = loop.counts[SAMPLED], loop.reading
    out, teaching = loop.on_the_way[frame % loop.on_the_way.shape[0]], frame < len(loop.lessons)
    if agents.use_centre:
        electrical_power(reading[ANGLE], centre, work, loop.centre_pu)
    for i in range(agents.law.size):
        law, m = agents.law[i], agents.machines[i]
        machine = Machine(m[0], m[1], m[2], m[3], m[4], m[5], m[6])
        angle, speed = reading[ANGLE, i], reading[SPEED, i]
        observed = learned = 0.0
        if law in (OBSERVER, LEARNED) or teaching:
            observed, learned = estimate(
                agents.memory[i],
                weights,
                (frame / agents.rate, angle, speed, reading[ENERGY, i]),
                machine,
                1 / agents.rate,
                agents.literal,
                law == LEARNED,
                agents.inputs,
            )
        accelerating = 0.0
        if law == CPFL:
            accelerating = fleet.mechanical_pu[i] - loop.centre_pu[i]
        elif law == TERMINAL:
            accelerating = fleet.mechanical_pu[i] - reading[POWER, i]
        elif law in (OBSERVER, LEARNED):
            accelerating = learned
        out[0, i] = 0.0 if law == NONE else storage_command(accelerating, speed, angle, machine)
        out[1, i] = accelerating
        if teaching:
            loop.lessons[frame, i, 0], loop.lessons[frame, i, 1] = accelerating, observed
            for j in range(agents.inputs.size):
                loop.lessons[frame, i, 2 + j] = agents.inputs[j]


@kernel
def _apply(agents: Agents, loop: Loop, motion: Motion, switched_s: tuple[float, float]) -> None:
    """Put the next frame's commands in force, and score the estimates that they replace."""
    frame = loop.counts[APPLIED]
    arriving, squares, scored = loop.on_the_way[frame % loop.on_the_way.shape[0]], 0.0, 0
    for i in range(agents.law.size):
        if frame and agents.law[i] != NONE:
            true_pu = (motion.impulse_pu_s[i] - loop.in_force[1, i]) * agents.rate
            squares, scored = squares + (loop.in_force[0, i] - true_pu) ** 2, scored + 1
        loop.command_pu[i] = arriving[0, i]
        loop.in_force[0, i], loop.in_force[1, i] = arriving[1, i], motion.impulse_pu_s[i]
    sampled_s, until_s = (frame - 1) / agents.rate, frame / agents.rate + agents.delay_s
    blind = near_switching(sampled_s, until_s, switched_s[0])
    blind |= near_switching(sampled_s, until_s, switched_s[1])
    for scope in range(1 if blind else 2):
        loop.errors[scope, 0] += squares
        loop.errors[scope, 1] += scored


@kernel
def _record(loop: Loop, motion: Motion) -> None:
    row = loop.trace[loop.counts[RECORDED]]
    for i in range(motion.angle_rad.size):
        row[0, i], row[1, i] = motion.angle_rad[i], motion.speed_pu[i]
        row[2, i], row[3, i] = motion.storage_pu[i], motion.charge[i]
    loop.counts[RECORDED] += 1


@kernel
def run(
    motion: Motion,
    fleet: Fleet,
    networks: tuple[Coupling, Coupling],
    history: History,
    pmus: Pmus,
    agents: Agents,
    weights: Weights,
    loop: Loop,
    acting_pu: FloatArray,
    switched_s: tuple[float, float],
    span_s: tuple[float, float, float],
) -> float:
    """Cover a span (from, to, step) without switchings. Returns the widest angle spread.

    `networks` are the true one and the centre's. `acting_pu` is `loop.command_pu`, or zeros while
    storage idles. `switched_s` are the times of the last two switchings.
    """
    (t_s, to_s, step_s), counts, widest = span_s, loop.counts, 0.0
    while t_s < to_s:
        sample_s = counts[SAMPLED] / agents.rate if agents.rate else math.inf
        apply_s = counts[APPLIED] / agents.rate + agents.delay_s if agents.rate else math.inf
        record_s = (
            counts[RECORDED] * loop.every_s if counts[RECORDED] < len(loop.trace) else math.inf
        )
        if sample_s <= t_s + SAME_S:
            if agents.use_terminal:
                electrical_power(motion.angle_rad, networks[0], motion.work, loop.reading[POWER])
            read_pmus(pmus, motion, history, counts[SAMPLED], loop.reading)
            _control(agents, loop, weights, fleet, networks[1], motion.work)
            counts[SAMPLED] += 1
        elif apply_s <= t_s + SAME_S:
            _apply(agents, loop, motion, switched_s)
            counts[APPLIED] += 1
        elif record_s <= t_s + SAME_S:
            _record(loop, motion)
        else:
            next_s = min(sample_s, apply_s, record_s)
            next_s = next_s if next_s < to_s - SAME_S else to_s
            spread = advance(motion, fleet, networks[0], history, acting_pu, t_s, next_s, step_s)
            t_s, widest = next_s, max(widest, spread)
    return widest
