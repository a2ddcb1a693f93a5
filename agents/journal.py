"""Turns what the control loop saw into table rows and the trainer's feed, off the control path."""

import math
import threading
from collections import deque

from flcgrid.control.estimator import Estimates
from flcgrid.learning.labels import Answer, Question
from flcgrid.service.context import Service
from flcgrid.wire.central_pb2 import PaAnswer
from flcgrid.wire.grid_pb2 import PmuFrame
from flcgrid.wire.telemetry_pb2 import AgentRow

from .learner import Learner

PATIENCE_S = 0.5  # a row waits this long for a late answer before it is reported

type _Note = tuple[PmuFrame, Estimates, str, float] | tuple[PaAnswer, float]


class Journal:
    def __init__(self, service: Service, learner: Learner) -> None:
        self._service, self._learner = service, learner
        self._notes: deque[_Note] = deque()
        self._unanswered: dict[int, tuple[AgentRow, float]] = {}  # with the time of asking
        self._newest = 0
        self._lock = threading.Lock()
        service.chores.append(lambda: self._write_up(PATIENCE_S))

    def frame(self, frame: PmuFrame, estimates: Estimates, mode: str, asked_s: float) -> None:
        self._notes.append((frame, estimates, mode, asked_s))

    def answer(self, answer: PaAnswer, arrived_s: float) -> None:
        self._notes.append((answer, arrived_s))

    def close(self) -> None:
        self._write_up(patience_s=-math.inf)

    def _write_up(self, patience_s: float) -> None:
        with self._lock:
            while self._notes:
                note = self._notes.popleft()
                if len(note) == 2:
                    self._on_answer(*note)
                else:
                    self._on_frame(*note)
            oldest = self._newest - patience_s * self._service.scenario.rate
            for frame in [frame for frame in self._unanswered if frame < oldest]:
                self._service.agent_rows.append(self._unanswered.pop(frame)[0])

    def _on_frame(self, frame: PmuFrame, estimates: Estimates, mode: str, asked_s: float) -> None:
        inputs = tuple(estimates.inputs.tolist())
        row = AgentRow(
            frame=frame.frame,
            mode=AgentRow.CPFL if mode == "cpfl" else AgentRow.FLC,
            received_delta_rad=frame.angle_rad,
            received_omega_pu=frame.speed_pu,
            pa_observer_pu=estimates.observer_pu,
            pa_terminal_pu=estimates.terminal_pu,
            pa_model_pu=estimates.learned_pu,
            pa_untrained_pu=estimates.untrained_pu,
            model_version=estimates.model_version,
            model_inputs=inputs,
            model_scale_pu=estimates.scale_pu,
        )
        self._unanswered[frame.frame], self._newest = (row, asked_s), frame.frame
        question = Question(
            frame=frame.frame,
            inputs=inputs,
            offset_pu=estimates.offset_pu,
            scale_pu=estimates.scale_pu,
            actuation_delay_s=frame.actuation_delay_s,
        )
        self._learner.ask(question)

    def _on_answer(self, answer: PaAnswer, arrived_s: float) -> None:
        self._learner.answer(Answer(answer.frame, answer.accelerating_pu, answer.switchings))
        if answer.frame in self._unanswered:
            row, asked_s = self._unanswered.pop(answer.frame)
            row.pa_central_pu, row.query_ms = answer.accelerating_pu, 1000 * (arrived_s - asked_s)
            self._service.agent_rows.append(row)
