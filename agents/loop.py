"""The control loop: one command for every frame, whether or not the centre answers."""

import math
from collections.abc import Iterator
from pathlib import Path

from flcgrid.control.estimator import Estimates, Estimator
from flcgrid.errors import InputError
from flcgrid.grid.fleet import machine_constants
from flcgrid.grid.reduction import ReducedGrid
from flcgrid.kernels.control import Machine
from flcgrid.learning.labels import Answer, Question
from flcgrid.links.clock import Clock, RealTime
from flcgrid.links.plant import PeerEnd
from flcgrid.links.stream import ClientStream
from flcgrid.presets import PRESETS
from flcgrid.service.context import Service
from flcgrid.service.warm_up import warm_controller
from flcgrid.wire.central_pb2 import PaAnswer, PaQuery
from flcgrid.wire.central_pb2_grpc import CentralStub
from flcgrid.wire.grid_pb2 import Command, PmuFrame
from flcgrid.wire.telemetry_pb2 import AgentRow

from .controller import Controller
from .failover import Failover, Rules, after_frame
from .learner import Learner

ROW_PATIENCE_S = 0.5  # a row waits this long for a late answer before it is reported


def serve(service: Service) -> None:
    scenario = service.scenario
    if service.name not in scenario.agent_names:
        raise InputError(f"{scenario.case.name} has no {service.name}.")
    index = scenario.agent_names.index(service.name)
    machine = machine_constants(ReducedGrid(scenario.case), PRESETS[scenario.preset], index)
    warm_controller(machine, scenario.untrained_model())
    if state := service.join_run():
        AgentLoop(service, machine, state, RealTime()).run()


class AgentLoop:
    def __init__(self, service: Service, machine: Machine, state: Path, clock: Clock) -> None:
        self._service, self._machine, self._clock = service, machine, clock
        scenario, addresses = service.scenario, service.settings.addresses
        self._rate, self._deadline_s = scenario.rate, scenario.control.deadline_s
        self._rules = Rules(
            scenario.control.misses, scenario.control.recovery_frames, 1 / self._rate
        )
        self._calm_pu = PRESETS[scenario.preset].band_pu / 10
        self._local_name = scenario.local_controller(service.name)
        self._uses_centre = scenario.choice(service.name).controller == "cpfl"
        # An agent that joins a run in progress trusts the centre no sooner than the others do.
        on_centre = self._uses_centre and not service.running.is_set()
        self._failover = Failover("cpfl" if on_centre else "flc")
        self._controller = Controller(machine, self._local_name)
        self._estimator = Estimator(machine, scenario.untrained_model())
        self._learner = Learner(service, state, self._estimator)
        self._centre: ClientStream[PaQuery, PaAnswer] = ClientStream(
            addresses.central,
            service.name,
            lambda channel: CentralStub(channel).Ask,
            clock,
            service.meters["pa_query"],
        )
        self._plant = PeerEnd(addresses.plant, service.name, PmuFrame)
        self._epoch = 0
        self._unanswered: dict[int, tuple[AgentRow, float]] = {}  # with the time of asking

    def run(self) -> None:
        service, version = self._service, self._learner.version
        model = f"model {version}" if version else "an untrained model"
        service.ready(f"ready, with {model}")
        try:
            while not service.stopping.is_set():
                if frames := self._plant.receive(timeout_s=0.1):
                    self._on_frame(frames[-1])
                elif self._centre.connected:
                    self._plant.hello(service.run_id)
                service.healthy()
            service.agent_rows.extend(row for row, _ in self._unanswered.values())
        finally:
            self._learner.stop()

    def _on_frame(self, frame: PmuFrame) -> None:
        asked_s = self._clock.now_s()
        self._centre.send(PaQuery(frame=frame.frame, angle_rad=frame.angle_rad))
        estimates = self._estimate(frame, asked_s)
        local_pu = self._controller.local_command(frame, estimates)

        waits = self._failover.mode == "cpfl"
        if not waits:
            self._command(frame, local_pu, Command.LOCAL)
        answer_pu = self._timely_answer(frame.frame, asked_s + self._deadline_s)
        if waits and answer_pu is None:
            self._command(frame, local_pu, Command.LOCAL)
        elif waits and answer_pu is not None:
            share = self._failover.local_share
            power_pu = self._controller.central_command(frame, answer_pu, local_pu, share)
            self._command(frame, power_pu, Command.CENTRAL)

        if self._uses_centre:
            t_s = frame.frame / self._rate + self._clock.now_s() - asked_s
            self._update_mode(t_s, answer_pu, estimates.observer_pu)
        self._service.agent_rows.extend(self._given_up(frame.frame))

    def _estimate(self, frame: PmuFrame, asked_s: float) -> Estimates:
        if frame.epoch != self._epoch:
            self._epoch = frame.epoch
            self._estimator.forget()
            self._controller.forget()
        estimates = self._estimator.step(
            frame.frame / self._rate, frame.angle_rad, frame.speed_pu, frame.storage_energy_pu_s
        )
        row = AgentRow(
            frame=frame.frame,
            mode=AgentRow.CPFL if self._failover.mode == "cpfl" else AgentRow.FLC,
            received_delta_rad=frame.angle_rad,
            received_omega_pu=frame.speed_pu,
            pa_observer_pu=estimates.observer_pu,
            pa_terminal_pu=self._controller.terminal_estimate(frame),
            pa_model_pu=estimates.learned_pu,
            pa_untrained_pu=estimates.untrained_pu,
            model_version=estimates.model_version,
        )
        self._unanswered[frame.frame] = (row, asked_s)
        question = Question(
            frame=frame.frame,
            inputs=tuple(estimates.inputs.tolist()),
            offset_pu=estimates.offset_pu,
            scale_pu=estimates.scale_pu,
            actuation_delay_s=frame.actuation_delay_s,
            disturbed=abs(frame.speed_pu) > self._calm_pu,
        )
        self._learner.ask(question, asked_s)
        return estimates

    def _command(self, frame: PmuFrame, power_pu: float, source: Command.Source.ValueType) -> None:
        self._plant.command(Command(frame=frame.frame, power_pu=power_pu, source=source))

    def _timely_answer(self, frame: int, deadline_s: float) -> float | None:
        """Waits for this frame's answer, and takes in any older ones on the way."""
        while arrival := self._centre.receive(deadline_s if self._centre.connected else -math.inf):
            answer, arrived_s = arrival
            if not math.isfinite(answer.accelerating_pu):
                continue
            self._controller.newest_answer_pu = answer.accelerating_pu
            self._learner.answer(Answer(answer.frame, answer.accelerating_pu, answer.switchings))
            if answer.frame in self._unanswered:
                row, asked_s = self._unanswered.pop(answer.frame)
                row.pa_central_pu = answer.accelerating_pu
                row.query_ms = 1000 * (arrived_s - asked_s)
                self._service.agent_rows.append(row)
            if answer.frame == frame:
                return answer.accelerating_pu if arrived_s <= deadline_s else None
        return None

    def _given_up(self, frame: int) -> Iterator[AgentRow]:
        while (oldest := next(iter(self._unanswered), frame)) < frame - ROW_PATIENCE_S * self._rate:
            yield self._unanswered.pop(oldest)[0]

    def _update_mode(self, t_s: float, answer_pu: float | None, observer_pu: float) -> None:
        scale_pu, before = self._machine.mechanical_pu, self._failover.mode
        mismatch_pm = None if answer_pu is None else (answer_pu - observer_pu) / scale_pu
        self._failover = after_frame(self._failover, mismatch_pm, self._rules)
        if self._failover.mode == before:
            return
        if self._failover.mode == "cpfl":
            cause = "the centre's answers are steady"
            message = f"{cause}: handing back to CPFL"
        else:
            connected = self._centre.connected
            cause = "no answers from the centre" if connected else "the centre is unreachable"
            message = f"{cause}: switching to local control ({self._local_name})"
        self._service.event("switch", message, t_s, to=self._failover.mode, cause=cause)
