"""Paces the plant, and moves its messages. It never waits for a peer once frames have begun."""

import itertools
import os
import time

from flcgrid import roster
from flcgrid.errors import in_words
from flcgrid.files import new_run_id
from flcgrid.grid.reduction import ReducedGrid
from flcgrid.links.clock import Clock, RealTime
from flcgrid.links.plant import PlantEnd
from flcgrid.links.telemetry import BeaconSender, frames_per_beacon
from flcgrid.presets import PRESETS
from flcgrid.service.context import Service
from flcgrid.service.warm_up import warm_plant
from flcgrid.wire.telemetry_pb2 import Beacon

from .plant import Plant

QUIET_PHASE = 0.5  # of a frame: by then the commands are in, and housekeeping delays nobody
NAG_EVERY_S = 15.0


def serve(service: Service) -> None:
    PlantLoop(service, RealTime()).run()


class PlantLoop:
    def __init__(self, service: Service, clock: Clock) -> None:
        self._service, self._clock, self._scenario = service, clock, service.scenario
        self._run_id = os.environ.get("FLCGRID_RUN_ID") or new_run_id()
        addresses = service.settings.addresses
        self._link = PlantEnd(addresses.plant, clock, service.meters["command"])
        self._beacon = BeaconSender(addresses.beacon)
        self._machines = {name: i for i, name in enumerate(self._scenario.agent_names)}
        grid = ReducedGrid(self._scenario.case)
        warm_plant(grid, PRESETS[self._scenario.preset])
        self._plant = Plant(self._scenario, grid, service.event)
        self._origin_s = 0.0  # the clock's reading at the run's time zero

    def run(self) -> None:
        scenario = self._scenario
        self._service.ready(f"ready: {scenario.case.name}, {scenario.preset} preset")
        if self._gather_peers():
            self._stream()
        for _ in range(3):  # more than once, for a service that is only now connecting
            self._announce(Beacon.ENDED, 0.0)
            time.sleep(0.05)

    def _announce(self, phase: Beacon.Phase.ValueType, t_s: float) -> None:
        self._beacon.send(Beacon(run_id=self._run_id, phase=phase, t_s=t_s))

    def _gather_peers(self) -> bool:
        absent = [name for name in self._scenario.service_names if name != roster.PLANT]
        nag_s = self._clock.now_s() + NAG_EVERY_S
        while absent and not self._service.stopping.is_set():
            self._service.healthy()
            self._announce(Beacon.WAITING, 0.0)
            for peer, message, _ in self._link.receive(self._clock.now_s() + 0.1):
                if message.hello.run_id == self._run_id and peer in absent:
                    absent.remove(peer)
            if absent and self._clock.now_s() > nag_s:
                self._service.event("waiting", f"waiting for {in_words(absent)}")
                nag_s += NAG_EVERY_S
        return not absent

    def _stream(self) -> None:
        service, scenario, rate = self._service, self._scenario, self._scenario.rate
        beacon_every = frames_per_beacon(rate)
        self._origin_s = self._clock.now_s()
        service.event("start", f"streaming {rate:g} frames/s", 0.0)
        for frame in itertools.count():
            end_s = min((frame + 1) / rate, scenario.duration_s)
            self._publish(frame)
            self._collect(until_s=(frame + QUIET_PHASE) / rate, frame_end_s=end_s)
            if frame % beacon_every == 0:
                self._announce(Beacon.RUNNING, self._clock.now_s() - self._origin_s)
                service.plant_rows.extend(self._plant.closed_rows())
                service.healthy()
            self._collect(until_s=(frame + 1) / rate, frame_end_s=end_s)
            if end_s == scenario.duration_s or service.stopping.is_set():
                break

        service.plant_rows.extend(self._plant.finish(end_s))
        status = "finished" if end_s == scenario.duration_s else "stopped"
        message = f"run {status}: the grid was {self._plant.verdict}"
        service.event("end", message, end_s, status=status, frames=frame + 1)

    def _publish(self, frame: int) -> None:
        t_s, meters = frame / self._scenario.rate, self._service.meters
        due_s = self._origin_s + t_s
        breakers, frames = self._plant.sample(frame, due_s)
        self._link.send(roster.CENTRAL, breakers, meters["breakers"])
        for name, reading in zip(self._machines, frames, strict=True):
            self._link.send(name, reading, meters["pmu"])
        # A burst to catch up would make the agents skip frames, and blame them for our stall.
        behind_s = self._clock.now_s() - due_s
        if behind_s > 1 / self._scenario.rate:
            self._origin_s += behind_s
            message = f"the plant stood still for {1000 * behind_s:.0f} ms"
            self._service.event("stall", message, t_s, stall_s=behind_s, quiet=behind_s < 0.25)

    def _collect(self, until_s: float, frame_end_s: float) -> None:
        """Each command takes effect as of the moment when it arrived."""
        for peer, message, clock_s in self._link.receive(self._origin_s + until_s):
            if peer in self._machines and message.HasField("command"):
                t_s = min(clock_s - self._origin_s, frame_end_s)
                self._plant.command(self._machines[peer], message.command, t_s, clock_s)
