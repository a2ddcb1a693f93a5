"""One frame of every agent on simulated time, where work takes none. Lockstep does the same."""

import math
from typing import NamedTuple

from flcgrid.arrays import BoolArray, FloatArray, IntArray
from flcgrid.control import agent
from flcgrid.control.constants import LARGEST
from flcgrid.control.estimates import Reading
from flcgrid.devices.pmu import ANGLE, ENERGY, POWER, REACTIVE, SPEED, VOLTAGE
from flcgrid.jit import kernel


class Clocks(NamedTuple):
    """Each agent's time, and the answers that are on their way to it."""

    now_s: FloatArray
    answers: FloatArray  # for each agent, a ring with the fields of `agent.Answer`
    counts: IntArray  # for each agent, how many have arrived, and how many have been sent
    deadline_s: float


class Frame(NamedTuple):
    """Each array has a column for each agent. A time is infinite for a message that is lost."""

    number: int
    epoch: int
    switchings: int
    centre_reachable: bool
    readings: FloatArray
    tripped: BoolArray
    delay_s: FloatArray
    asked_s: FloatArray  # when the agent got to its readings
    answers: FloatArray  # the centre's Pa, its time of arrival, and its milliseconds in the centre


@kernel
def _post(clocks: Clocks, i: int, frame: Frame) -> None:
    counts, ring = clocks.counts[i], clocks.answers[i]
    sent = ring[counts[1] % len(ring)]
    sent[0], sent[1], sent[2] = frame.number, frame.answers[0, i], frame.switchings
    sent[3], sent[4] = frame.answers[1, i], frame.answers[2, i]
    counts[1] += 1
    counts[0] = max(counts[0], counts[1] - len(ring))  # those are too old to be of use


@kernel
def _await_answer(agents: agent.Agents, clocks: Clocks, i: int, frame: int, until_s: float) -> bool:
    """True if this frame's came by `until_s`. Any older ones are taken in on the way."""
    counts, ring = clocks.counts[i], clocks.answers[i]
    while counts[0] < counts[1] and ring[counts[0] % len(ring), 3] <= until_s:
        sent = ring[counts[0] % len(ring)]
        counts[0] += 1
        clocks.now_s[i] = max(clocks.now_s[i], sent[3])
        answer = agent.Answer(sent[0], sent[1], sent[2], sent[3], sent[4])
        if agent.take_answer(agents, i, answer) and answer.frame == frame:
            return True
    clocks.now_s[i] = until_s
    return False


@kernel
def serve_frame(
    agents: agent.Agents,
    models: agent.Models,
    clocks: Clocks,
    frame: Frame,
    commands: FloatArray,
    outcomes: FloatArray,
) -> tuple[int, bool]:
    """Fill `commands` in the order of their sending, as `flcgrid.sim.ledger.receive` takes them.

    Returns their number, and whether `outcomes` holds anything: for each agent the time at which
    it changed its mode or else NaN, and whether its command was dropped for being no number.
    """
    count, eventful, t_s, shown = 0, False, frame.number / agents.rate, frame.readings
    for i in range(frame.asked_s.size):
        outcomes[0, i], outcomes[1, i], asked_s = math.nan, 0.0, frame.asked_s[i]
        if asked_s == math.inf:
            continue
        clocks.now_s[i] = asked_s
        if frame.answers[1, i] < math.inf:
            _post(clocks, i, frame)
        reading = Reading(
            t_s,
            shown[ANGLE, i],
            shown[SPEED, i],
            shown[ENERGY, i],
            shown[POWER, i],
            frame.delay_s[i],
            shown[VOLTAGE, i] if len(shown) > VOLTAGE else 1.0,
            shown[REACTIVE, i] if len(shown) > REACTIVE else 0.0,
        )
        stamp = agent.Stamp(frame.number, frame.epoch, frame.tripped[i])
        waits = agent.begin(agents, models, i, stamp, reading, asked_s)[1]
        until_s = asked_s + clocks.deadline_s if frame.centre_reachable else asked_s
        answered = _await_answer(agents, clocks, i, frame.number, until_s)
        sent_s = clocks.now_s[i] if waits else asked_s
        power_pu, source, switched = agent.conclude(agents, i, answered, sent_s)
        if switched:
            outcomes[0, i], eventful = t_s + clocks.now_s[i] - asked_s, True
        if not (abs(power_pu.real) < LARGEST and abs(power_pu.imag) < LARGEST):
            outcomes[1, i], eventful = 1.0, True
            continue
        place, count = count, count + 1
        while place and commands[place - 1, 4] > sent_s:
            for column in range(commands.shape[1]):
                commands[place, column] = commands[place - 1, column]
            place -= 1
        row = commands[place]
        row[0], row[1], row[2], row[3] = i, frame.number, power_pu.real, source
        row[4], row[5], row[6] = sent_s, sent_s, power_pu.imag
    return count, eventful
