"""What the plant does in real time and in lockstep alike: it starts, streams and ends a run."""

import itertools
import math
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from flcgrid import roster
from flcgrid.agenda import Agenda
from flcgrid.errors import in_words
from flcgrid.files import new_run_id
from flcgrid.live.links.plant import PlantEnd
from flcgrid.live.links.telemetry import BeaconSender
from flcgrid.live.service.context import Service
from flcgrid.live.service.warm_up import warm_plant
from flcgrid.scenario.known import packed_dispatch
from flcgrid.sim.grids import grid_of
from flcgrid.sim.messages import breaker_states, pmu_frames
from flcgrid.sim.sampled_plant import SampledPlant
from flcgrid.wire.grid_pb2 import Command, PmuFrame, ToPlant
from flcgrid.wire.telemetry_pb2 import Beacon

from .orders import Orders
from .pmu_server import PmuServer

NAG_EVERY_S = 15.0


class PlantLoop(ABC):
    def __init__(self, service: Service) -> None:
        self._service, self._scenario = service, service.scenario
        self._run_id = os.environ.get("FLCGRID_RUN_ID") or new_run_id()
        addresses, names = service.settings.addresses, self._scenario.agent_names
        self._sharing = self._scenario.processes | {x: (x,) for x in self._scenario.outside}
        self._link = PlantEnd(addresses.plant, service.validator, self._scenario.service_names)
        self._beacon = BeaconSender(addresses.beacon, service.validator)
        self._machines = {name: i for i, name in enumerate(names)}
        grid, self._dispatch = grid_of(self._scenario), packed_dispatch(self._scenario)
        warm_plant(self._scenario, grid)
        self._plant = SampledPlant(service, grid)
        port = self._scenario.pmu_port
        self._read_by_centre = self._scenario.read_by_centre
        self._pmu_server = PmuServer(service, grid, port) if port else None
        self._shown: list[PmuFrame] = []
        self._orders = Orders(service, self._plant, self._run_id)
        links = {roster.CENTRAL: "breakers"} | dict.fromkeys(names, "pmu")
        self._outward = {
            x: (service.shaper(roster.PLANT, x, y), service.meters[y]) for x, y in links.items()
        }
        self._inward = {name: service.shaper(name, roster.PLANT, "command") for name in names}
        self._commands: Agenda[tuple[int, Command]] = Agenda()  # by their arrival
        self._ahead: list[tuple[str, bytes]] = []  # the next frame, if it has been sampled
        self._origin_s = 0.0  # the clock's reading at the run's time zero
        self._t_s: float | None = None  # of the latest frame

    @abstractmethod
    def _frame(self, frame: int, end_s: float) -> None:
        """Publish a frame, and apply the commands that arrive by `end_s`."""

    def run(self) -> None:
        scenario = self._scenario
        self._service.ready(f"ready: {scenario.case.name}, {scenario.preset} preset")
        if self._gather_peers():
            self._announce_thrice(Beacon.WAITING)  # all zero their counters, and come to rest
            self._stream()
        self._announce_thrice(Beacon.ENDED)

    def _announce_thrice(self, phase: Beacon.Phase.ValueType) -> None:
        """For a service that is busy, or only now connecting."""
        for _ in range(3):
            self._announce(phase, 0.0)
            time.sleep(0.04)

    def _announce(self, phase: Beacon.Phase.ValueType, t_s: float) -> None:
        beacon = Beacon(run_id=self._run_id, phase=phase, t_s=t_s, lockstep=self._scenario.lockstep)
        self._orders.fill(beacon)
        if phase == Beacon.WAITING:
            beacon.dispatch = self._dispatch
        self._service.rows.append(self._plant.closed_rows().tobytes())
        self._beacon.send(beacon)
        self._service.healthy()

    def _receive(
        self, until_s: float, enough: float = math.inf
    ) -> Iterator[tuple[str, ToPlant, float]]:
        """Orders are dealt with here. An agent can command no storage but its own."""
        for peer, message, clock_s in self._link.receive(until_s, enough):
            body = message.WhichOneof("body")
            if body == "order" and peer in (roster.OPERATOR, roster.MONITOR):
                receipt = self._orders.take(message.order, self._t_s)
                self._link.send(peer, receipt.SerializeToString())
            elif body == "stop" and peer == roster.MONITOR:
                self._service.stopping.set()
            elif body is None:
                self._service.validator.drop("malformed")
            elif body in ("order", "stop") or (body == "command" and peer not in self._machines):
                self._service.validator.drop("unauthorised")
            else:
                yield peer, message, clock_s

    def _gather_peers(self) -> bool:
        peers = self._sharing if self._scenario.lockstep else self._scenario.service_names
        absent = [name for name in peers if name != roster.PLANT]
        nag_s = time.monotonic() + NAG_EVERY_S
        while absent and not self._service.stopping.is_set():
            self._announce(Beacon.WAITING, 0.0)
            if self._pmu_server:
                self._pmu_server.tend()
            for peer, message, _ in self._receive(time.monotonic() + 0.1):
                outside = peer in self._scenario.outside  # and need not know the run
                if peer in absent and (outside or message.hello.run_id == self._run_id):
                    absent.remove(peer)
            if absent and time.monotonic() > nag_s:
                self._service.event("waiting", f"waiting for {in_words(absent)}")
                nag_s += NAG_EVERY_S
        return not absent

    def _stream(self) -> None:
        service, scenario, rate = self._service, self._scenario, self._scenario.rate
        message = f"streaming {rate:g} frames/s" + " in lockstep" * scenario.lockstep
        service.event("start", message, 0.0, notes=self._plant.notes)
        for frame in itertools.count():
            self._t_s, end_s = frame / rate, min((frame + 1) / rate, scenario.duration_s)
            self._frame(frame, end_s)
            if end_s == scenario.duration_s or (service.stopping.is_set() and not self._ahead):
                break

        service.rows.append(self._plant.finish(end_s).tobytes())
        self._announce(Beacon.RUNNING, end_s)
        self._plant.tell_end()

    def _sample(self, frame: int) -> list[tuple[str, bytes]]:
        """Each peer's message for this frame."""
        sample = self._plant.sample(frame, self._origin_s + frame / self._scenario.rate)
        self._shown = pmu_frames(sample)
        breakers = breaker_states(sample, self._read_by_centre)
        messages = zip(self._outward, (breakers, *self._shown), strict=True)
        return [(peer, message.SerializeToString()) for peer, message in messages]

    def _with_messages(self, peer: str, payload: bytes, clock_s: float) -> bytes:
        """Adds those of its neighbours to an agent's frame that arrives at `clock_s`."""
        links = self._plant.neighbour_links
        if not (links and peer in self._machines):
            return payload
        messages = links.arrived(roster.number_of(peer) - 1, clock_s - self._origin_s)
        return payload + PmuFrame(messages=messages).SerializeToString()  # protobuf merges them

    def _serve_pmus(self) -> None:
        if self._pmu_server:
            self._pmu_server.publish(self._shown, self._origin_s)

    def _commanded(self, agent: str, message: ToPlant, clock_s: float) -> None:
        if (command := message.command).messages:
            sent_s = clock_s - self._origin_s
            self._plant.neighbour_links.post(
                roster.number_of(agent) - 1, command.frame, sent_s, command.messages
            )
            command.ClearField("messages")
        frame, size = command.frame, message.ByteSize()
        self._service.meters["command"].count(size)
        arrives_s = self._inward[agent].arrival_s(frame, frame / self._scenario.rate, clock_s, size)
        self._commands.add(arrives_s, (self._machines[agent], command))

    def _apply_commands(self, by_s: float, frame_end_s: float) -> None:
        """Each takes effect as of the moment when it arrived."""
        rows = []
        while self._commands.next_s <= by_s:
            clock_s, (machine, command) = self._commands.take()
            t_s = min(clock_s - self._origin_s, frame_end_s)
            active = machine, command.frame, command.power_pu, command.source
            rows.append((*active, t_s, clock_s, command.reactive_pu))
        if rows:
            self._plant.command(np.array(rows, float))
