"""Turns what an agent has seen into rows of the run's table, and into its trainer's feed."""

from collections.abc import Iterator

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.control import agent
from flcgrid.control.constants import MOST_INPUTS
from flcgrid.control.detector import Quarantine, window_frames
from flcgrid.control.estimates import LEARNED_PU, OBSERVER_PU, SCALE, TERMINAL_PU, Reading
from flcgrid.learning.labels import Answer, Question
from flcgrid.learning.model import INPUTS
from flcgrid.results.record.rows import AGENT_ROW, Rows
from flcgrid.scenario.schema import Scenario

_SPEED, _DELAY = map(Reading._fields.index, ("speed_pu", "delay_s"))
_SOURCES = {
    "frame": [agent.FRAME],
    "mode": [agent.OFF_CENTRE],
    "received_delta_rad": [agent.RECEIVED_RAD],
    "received_omega_pu": [_SPEED],
    "received_voltage_pu": [agent.RECEIVED_VOLTAGE],
    "swing_rad": [agent.SWING_RAD],
    "washout_pu": [agent.STEADY_PU],
    "pa_observer_pu": [OBSERVER_PU],
    "pa_terminal_pu": [TERMINAL_PU],
    "pa_model_pu": [LEARNED_PU],
    "pa_untrained_pu": [agent.UNTRAINED_PU],
    "model_version": [agent.VERSION],
    "model_scale_pu": [SCALE],
    "agent_ms": [agent.AGENT_MS],
    "model_inputs": list(range(agent.INPUT, agent.INPUT + MOST_INPUTS)),
    "pa_central_pu": [agent.CENTRAL_PU],
    "query_ms": [agent.QUERY_MS],
    "centre_ms": [agent.CENTRE_MS],
    "lie_score_pm": [agent.SCORE_PM],
}
_COLUMNS = np.array([column for name in AGENT_ROW.names or () for column in _SOURCES[name]])


def _between(ring: FloatArray, first: int, end: int) -> FloatArray:
    return ring.take(np.arange(first, end), axis=0, mode="wrap")


class Journal:
    """For one life of one agent. One thread at a time may read it, beside the agent's loop."""

    def __init__(self, scenario: Scenario, agents: agent.Agents, i: int) -> None:
        self._rows, self._answers, self._counts = (
            agents.rows[i],
            agents.answers[i],
            agents.counts[i],
        )
        self._patience = 1 + agent.PATIENCE_S * scenario.rate
        self._literal = scenario.model_kind == "flc-paper"
        self._inputs = slice(agent.INPUT, agent.INPUT + len(INPUTS[scenario.model_kind]))
        held = window_frames(scenario.rate)
        self._quarantine = Quarantine[Answer](held, int(agents.rules.probation))
        self._reported = self._asked = self._answered = 0

    def rows(self, as_of_frame: float = 0) -> Rows:
        """The new rows that wait for no answer as of that frame, or of the newest one handled."""
        end = int(self._counts[agent.CONCLUDED])
        first = max(self._reported, end - len(self._rows) + 1)
        rows = _between(self._rows, first, end)
        oldest = max(rows[:, agent.FRAME].max(initial=0), as_of_frame) - self._patience
        waiting = np.flatnonzero((rows[:, agent.ANSWERED] == 0) & (rows[:, agent.FRAME] >= oldest))
        ready = rows[: waiting[0]] if waiting.size else rows
        self._reported = first + len(ready)
        return ready.take(_COLUMNS, axis=1).view(AGENT_ROW)[:, 0]

    def feed(self) -> Iterator[Question | Answer]:
        """Each new frame's question, and after it the answers that have proved trustworthy."""
        end, answered = int(self._counts[agent.CONCLUDED]), int(self._counts[agent.ANSWERS])
        first = max(self._asked, end - len(self._rows) + 1)
        self._answered = max(self._answered, answered - len(self._answers) + 1)
        answers = _between(self._answers, self._answered, answered).tolist()[::-1]
        for begun, row in enumerate(_between(self._rows, first, end).tolist(), first + 1):
            offset_pu = 0.0 if self._literal else row[OBSERVER_PU]
            inputs = tuple(row[self._inputs])
            yield Question(int(row[agent.FRAME]), inputs, offset_pu, row[SCALE], row[_DELAY])
            while answers and answers[-1][4] <= begun:
                frame, accelerating_pu, switchings, suspect, _ = answers.pop()
                label = Answer(int(frame), accelerating_pu, int(switchings))
                self._answered += 1
                yield from self._quarantine.release(label, bool(suspect))
        self._asked = end
