"""Paces the plant by the clock. It never waits for a peer once frames have begun."""

from flcgrid.links.shaper import Agenda
from flcgrid.links.telemetry import frames_per_beacon
from flcgrid.service.context import Service
from flcgrid.wire.telemetry_pb2 import Beacon

from .loop import PlantLoop

QUIET_PHASE = 0.5  # of a frame: by then the commands are in, and housekeeping delays nobody


class RealTimePlant(PlantLoop):
    def __init__(self, service: Service) -> None:
        super().__init__(service)
        self._held: Agenda[tuple[str, bytes]] = Agenda()  # on impaired links

    def _frame(self, frame: int, end_s: float) -> None:
        rate = self._scenario.rate
        if not frame:
            list(self._orders.due(0.0))
            self._origin_s = self._clock.now_s()
        self._publish(frame)
        self._collect(until_s=(frame + QUIET_PHASE) / rate, frame_end_s=end_s)
        self._serve_pmus()
        if frame % frames_per_beacon(rate) == 0:
            list(self._orders.due(frame / rate))
            self._announce(Beacon.RUNNING, self._clock.now_s() - self._origin_s)
        self._collect(until_s=(frame + 1) / rate, frame_end_s=end_s)

    def _publish(self, frame: int) -> None:
        t_s = frame / self._scenario.rate
        for peer, message in self._sample(frame):
            payload, now_s = message.SerializeToString(), self._clock.now_s()
            leaves_s = self._outward[peer][0].arrival_s(frame, t_s, now_s, len(payload))
            self._held.add(leaves_s, (peer, payload))
            self._release(now_s)
        # A burst to catch up would make the agents skip frames, and blame them for our stall.
        behind_s = self._clock.now_s() - self._origin_s - t_s
        if behind_s > 1 / self._scenario.rate:
            self._origin_s += behind_s
            text = f"the plant stood still for {1000 * behind_s:.0f} ms"
            self._service.event("stall", text, t_s, stall_s=behind_s, quiet=behind_s < 0.25)

    def _release(self, now_s: float) -> None:
        while self._held.next_s <= now_s:
            peer, payload = self._held.take()[1]
            if self._link.send(peer, payload):
                self._outward[peer][1].count(len(payload))

    def _collect(self, until_s: float, frame_end_s: float) -> None:
        while True:
            wake_s = min(self._origin_s + until_s, self._held.next_s)
            for peer, message, clock_s in self._receive(wake_s):
                if message.HasField("command"):
                    self._commanded(peer, message, clock_s)
            self._release(now_s := self._clock.now_s())
            if wake_s == self._origin_s + until_s:
                return self._apply_commands(now_s, frame_end_s)
