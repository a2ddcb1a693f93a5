"""What an agent decides in a frame, wherever it runs: `begin`, `take_answer`, then `conclude`."""

import math
from typing import NamedTuple

from flcgrid.arrays import FloatArray, IntArray
from flcgrid.control.chebykan import Weights, evaluate
from flcgrid.control.constants import FROM_CENTRE, LOCAL, MOST_INPUTS
from flcgrid.control.detector import lie_score_pm
from flcgrid.control.estimates import (
    OBSERVER_PU,
    SCALE,
    STARTED,
    TERMINAL_PU,
    TIME,
    Reading,
    estimate_of,
    estimate_row,
    local_estimate,
    reading_of,
)
from flcgrid.control.failover import Failover, Rules, after_frame, waits
from flcgrid.control.law import HOLD, LATE, NONE, POLICY, parameters_of, storage_command
from flcgrid.control.learned_policy import MEMORY, policy_command
from flcgrid.control.washout import Washout, steady_part_pu, swing_rad
from flcgrid.jit import call_at, kernel

REMEMBERED_S = 5.0  # an answer that is later than this cannot be checked, and is ignored
PATIENCE_S = 0.5  # one that is later than this is used, but its frame's row no longer gets it

# The columns of `Agents.rows`, after a reading and its estimates.
FRAME, OFF_CENTRE, UNTRAINED_PU, VERSION, LOCAL_PU, ASKED_S, AGENT_MS = range(SCALE + 1, SCALE + 8)
CENTRAL_PU, QUERY_MS, CENTRE_MS, SCORE_PM, ANSWERED, LOCAL_REACTIVE = range(
    AGENT_MS + 1, AGENT_MS + 7
)
# With storage at the bus, the reading's angle is the one at rest plus SWING_RAD, and STEADY_PU is
# what the washout takes off the local command. On a rotor the last three are NaN.
RECEIVED_RAD, RECEIVED_VOLTAGE, SWING_RAD, STEADY_PU, INPUT = range(ANSWERED + 2, ANSWERED + 7)
COLUMNS = INPUT + MOST_INPUTS
_ANGLE = Reading._fields.index("angle_rad")
# Those of `Agents.state`. HELD_PU is the last command that used the centre's answer, before
# its washout. RATING_PU is 0 once the machine has tripped, and ELAPSED_S is since the frame before.
LAW, USES_CENTRE, SUSPECT, EPOCH, RATING_PU, ELAPSED_S = range(6)
HELD_PU, NEWEST_PU, LAST_SWING_RAD, LAST_STEADY_PU, POLICY_MEMORY = range(6, 11)
ON_CENTRE = POLICY_MEMORY + MEMORY
# The fields of a `Failover` come last, from ON_CENTRE on.
STATES = ON_CENTRE + len(Failover._fields)
# Those of `Agents.counts`. HEARD is ANSWERS as of the last frame that was concluded, and CHECKED
# is the row whose answer was taken last.
BEGUN, CONCLUDED, ANSWERS, HEARD, CHECKED = range(5)


class Stamp(NamedTuple):
    """What comes with a reading."""

    frame: int
    epoch: int  # rises when the grid is reset
    tripped: bool = False  # the machine's breaker is open


class Answer(NamedTuple):
    frame: float
    accelerating_pu: float
    switchings: float
    arrived_s: float
    held_ms: float  # in the centre


class Agents(NamedTuple):
    """The first axis of each array is the agent."""

    parameters: FloatArray  # of a `ControllerParameters`
    memory: FloatArray  # of the estimates
    state: FloatArray
    counts: IntArray
    differences_pm: FloatArray  # the lie check's window
    rows: FloatArray  # a ring of the frames that it has begun
    answers: FloatArray  # a ring of (frame, Pa, switchings, suspect, frames begun by then)
    rules: Rules
    washout: Washout
    rate: float  # frames/s
    lie_threshold_pm: float
    # Each is 0, or the address of a C function that takes the agent's number.
    network_hook: int  # may change the newest row's learned estimate and its version
    controller_hook: int  # may change its LOCAL_PU and LOCAL_REACTIVE
    detector_hook: int  # may change SUSPECT, going by NEWEST_PU and the CHECKED row


class Models(NamedTuple):
    current: Weights
    untrained: Weights
    version: FloatArray  # of each agent's current one


@kernel
def newest(agents: Agents, i: int) -> int:
    """The place of the latest frame in its ring of rows."""
    return int((agents.counts[i, BEGUN] - 1) % agents.rows.shape[1])


@kernel
def _failover(state: FloatArray) -> Failover:
    own = state[ON_CENTRE:]
    return Failover(own[0] > 0, own[1], own[2], own[3], own[4], own[5])


@kernel
def _command(agents: Agents, i: int, accelerating_pu: float) -> float:
    reading, machine = (
        reading_of(agents.rows[i, newest(agents, i)]),
        parameters_of(agents.parameters[i]),
    )
    return storage_command(accelerating_pu, reading.speed_pu, reading.angle_rad, machine)


@kernel
def _washed_out(agents: Agents, i: int, command_pu: float) -> tuple[float, float]:
    """The command as it is sent, and the steady part that was taken off it."""
    state = agents.state[i]
    if parameters_of(agents.parameters[i]).on_rotor:
        return command_pu, 0.0
    before_pu, rating_pu = state[LAST_STEADY_PU], state[RATING_PU]
    steady_pu = steady_part_pu(before_pu, command_pu, state[ELAPSED_S], agents.washout, rating_pu)
    return command_pu - steady_pu if rating_pu else 0.0, steady_pu


@kernel
def _take_reading(agents: Agents, i: int, reading: Reading, tripped: bool) -> None:
    state, memory, row = agents.state[i], agents.memory[i], agents.rows[i, newest(agents, i)]
    machine = parameters_of(agents.parameters[i])
    for column in range(len(reading)):
        row[column] = reading[column]
    row[RECEIVED_RAD], row[RECEIVED_VOLTAGE], row[SWING_RAD] = reading.angle_rad, math.nan, math.nan
    if not machine.on_rotor:
        frames = round((reading.t_s - memory[TIME]) * agents.rate) if memory[STARTED] else 1
        state[ELAPSED_S] = frames * machine.period_s
        state[RATING_PU] = 0.0 if tripped else machine.rating_pu
        speed_rad_s = machine.angle_rate * reading.speed_pu
        swing = swing_rad(state[LAST_SWING_RAD], speed_rad_s, state[ELAPSED_S], agents.washout)
        state[LAST_SWING_RAD] = row[SWING_RAD] = swing
        row[_ANGLE], row[RECEIVED_VOLTAGE] = machine.rest_angle_rad + swing, reading.voltage_pu


@kernel
def begin(
    agents: Agents, models: Models, i: int, stamp: Stamp, reading: Reading, asked_s: float
) -> tuple[complex, bool]:
    """Estimate Pa. Returns the local Pu + jQu, and whether to wait for the centre instead."""
    state, memory = agents.state[i], agents.memory[i]
    if stamp.epoch != state[EPOCH]:  # the grid was reset: nothing earlier leads up to this frame
        state[EPOCH] = stamp.epoch
        for entry in range(HELD_PU, ON_CENTRE):
            state[entry] = 0.0
        for entry in range(memory.size):
            memory[entry] = 0.0
    agents.counts[i, BEGUN] += 1
    _take_reading(agents, i, reading, stamp.tripped)
    row, machine = agents.rows[i, newest(agents, i)], parameters_of(agents.parameters[i])
    row[FRAME], row[OFF_CENTRE], row[ASKED_S] = stamp.frame, 1 - state[ON_CENTRE], asked_s
    row[VERSION], row[ANSWERED] = models.version[i], 0.0
    row[CENTRAL_PU] = row[QUERY_MS] = row[CENTRE_MS] = row[SCORE_PM] = math.nan

    inputs = row[INPUT : INPUT + models.current.squashed.size]
    estimate_row(memory, row, machine, models.current, i, True, inputs)
    if agents.network_hook:
        call_at(agents.network_hook, i)
    literal = models.current.literal  # untrained, `flc` is the observer
    row[UNTRAINED_PU] = evaluate(models.untrained, i, inputs) if literal else row[OBSERVER_PU]

    law = int(state[LAW])
    estimate_pu = state[NEWEST_PU] if law == LATE else local_estimate(law, estimate_of(row))
    wanted_pu = state[HELD_PU] if law == HOLD else _command(agents, i, estimate_pu)
    local_pu, steady_pu = (0.0, 0.0) if law == NONE else _washed_out(agents, i, wanted_pu)
    row[LOCAL_PU], row[LOCAL_REACTIVE] = local_pu, 0.0
    if law == POLICY:
        own, seen, elapsed_s = state[POLICY_MEMORY:ON_CENTRE], reading_of(row), state[ELAPSED_S]
        command = policy_command(own, seen, machine, elapsed_s, models.current, i, inputs)
        command = command if state[RATING_PU] else 0j
        row[LOCAL_PU], row[LOCAL_REACTIVE], steady_pu = command.real, command.imag, 0.0
    row[STEADY_PU] = math.nan if machine.on_rotor else steady_pu
    if agents.controller_hook:
        call_at(agents.controller_hook, i)
    return complex(row[LOCAL_PU], row[LOCAL_REACTIVE]), waits(_failover(state), agents.rules)


@kernel
def take_answer(agents: Agents, i: int, answer: Answer) -> bool:
    """Check an answer for this frame or an earlier one. False if none was awaited for its frame."""
    state, counts, ring = agents.state[i], agents.counts[i], agents.rows[i]
    age = ring[newest(agents, i), FRAME] - answer.frame
    if not 0 <= age <= REMEMBERED_S * agents.rate:
        return False
    place = counts[BEGUN] - 1
    while (
        place > max(counts[BEGUN] - len(ring), 0) and ring[place % len(ring), FRAME] > answer.frame
    ):
        place -= 1
    row = ring[place % len(ring)]
    if row[FRAME] != answer.frame or row[ANSWERED]:
        return False

    size_pu = parameters_of(agents.parameters[i]).size_pu
    difference_pm = (answer.accelerating_pu - row[TERMINAL_PU]) / size_pu
    score_pm = lie_score_pm(agents.differences_pm[i], counts[ANSWERS], difference_pm)
    state[SUSPECT], state[NEWEST_PU] = score_pm > agents.lie_threshold_pm, answer.accelerating_pu
    counts[CHECKED] = place % len(ring)
    if agents.detector_hook:
        call_at(agents.detector_hook, i)

    if age <= 1 + PATIENCE_S * agents.rate:
        row[CENTRAL_PU], row[SCORE_PM] = answer.accelerating_pu, score_pm
        row[QUERY_MS], row[CENTRE_MS] = 1000 * (answer.arrived_s - row[ASKED_S]), answer.held_ms
    row[ANSWERED] = 1.0
    kept = agents.answers[i, counts[ANSWERS] % len(ring)]
    kept[0], kept[1], kept[2] = answer.frame, answer.accelerating_pu, answer.switchings
    kept[3], kept[4] = state[SUSPECT], counts[BEGUN]
    counts[ANSWERS] += 1
    return True


@kernel
def _blend(central: float, local: float, local_share: float) -> float:
    # Not times zero, or a local NaN would spoil the centre's command too.
    return central + local_share * (local - central) if local_share else central


@kernel
def conclude(
    agents: Agents, i: int, answered: bool, commanded_s: float
) -> tuple[complex, int, bool]:
    """Returns the command Pu + jQu, its source, and whether the agent has now changed its mode.

    `answered`: the last answer taken was for this frame, and came before the deadline.
    """
    state, row = agents.state[i], agents.rows[i, newest(agents, i)]
    before, counts, rules = _failover(state), agents.counts[i], agents.rules
    heard, counts[HEARD] = counts[ANSWERS] > counts[HEARD], counts[ANSWERS]
    power_pu, reactive_pu, source = row[LOCAL_PU], row[LOCAL_REACTIVE], LOCAL
    steady_pu, suspect = 0.0 if math.isnan(row[STEADY_PU]) else row[STEADY_PU], state[SUSPECT] > 0
    if waits(before, rules) and answered and not suspect:
        central_pu, its_steady_pu = _washed_out(agents, i, _command(agents, i, state[NEWEST_PU]))
        power_pu = _blend(central_pu, power_pu, before.local_share)
        reactive_pu = _blend(0.0, reactive_pu, before.local_share)
        steady_pu, source = _blend(its_steady_pu, steady_pu, before.local_share), FROM_CENTRE
        state[HELD_PU] = power_pu + steady_pu
    state[LAST_STEADY_PU] = steady_pu
    after = after_frame(before, answered, heard, suspect, rules) if state[USES_CENTRE] else before
    own = state[ON_CENTRE:]
    own[0], own[1], own[2], own[3], own[4], own[5] = after
    row[AGENT_MS] = 1000 * (commanded_s - row[ASKED_S])
    counts[CONCLUDED] += 1
    return complex(power_pu, reactive_pu), source, after.on_centre != before.on_centre
