"""The control loop: one command for every frame, whether or not the centre answers."""

import math
from pathlib import Path

from flcgrid.control.estimator import Estimates, Estimator, machines_of
from flcgrid.grid.reduction import ReducedGrid
from flcgrid.kernels.control import Machine
from flcgrid.links.clock import Clock, RealTime
from flcgrid.links.plant import PeerEnd
from flcgrid.links.stream import ASK, ClientStream
from flcgrid.service.context import Service
from flcgrid.service.warm_up import warm_controller
from flcgrid.wire.central_pb2 import PaAnswer, PaQuery
from flcgrid.wire.grid_pb2 import Command, PmuFrame

from .controller import Controller, reading_of
from .failover import Failover, Rules, after_frame
from .journal import Journal
from .learner import Learner


def serve(service: Service) -> None:
    scenario = service.scenario
    index = scenario.agent_names.index(service.name)
    machine = machines_of(scenario, ReducedGrid(scenario.case))[index]
    warm_controller(machine, scenario.start_model())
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
        self._local_name = scenario.local_controller(service.name)
        self._uses_centre = scenario.choice(service.name).controller == "cpfl"
        # An agent that joins a run in progress trusts the centre no sooner than the others do.
        on_centre = self._uses_centre and not service.running.is_set()
        self._failover = Failover("cpfl" if on_centre else "flc")
        self._controller = Controller(machine, self._local_name)
        self._estimator = Estimator(machine, scenario.start_model())
        self._learner = Learner(service, state, self._estimator)
        self._journal = Journal(service, self._learner)
        meter = service.meters["pa_query"]
        self._centre = ClientStream(addresses.central, ASK, service.name, PaAnswer, clock, meter)
        self._plant = PeerEnd(addresses.plant, service.name, PmuFrame)
        self._epoch = 0

    def run(self) -> None:
        service, version = self._service, self._learner.version
        model = f"model {version}" if version else "an untrained model"
        service.ready(f"ready, with {model}")
        try:
            while not service.stopping.is_set():
                if frames := self._plant.receive(timeout_s=0.1):
                    self._on_frame(frames[-1])
                elif self._centre.connected and not self._learner.loading:
                    # The first frame waits for this, since loading PyTorch would disturb it.
                    self._plant.hello(service.run_id)
                service.healthy()
            self._journal.close()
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

    def _estimate(self, frame: PmuFrame, asked_s: float) -> Estimates:
        if frame.epoch != self._epoch:
            self._epoch = frame.epoch
            self._estimator.forget()
            self._controller.forget()
        estimates = self._estimator.step(reading_of(frame, self._rate))
        self._journal.frame(frame, estimates, self._failover.mode, asked_s)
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
            self._journal.answer(answer, arrived_s)
            if answer.frame == frame:
                return answer.accelerating_pu if arrived_s <= deadline_s else None
        return None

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
