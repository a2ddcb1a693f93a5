"""A running service's tie to the rest of the testbed.

Whatever is slow or might block (printing, reporting, following the plant's beacon) happens in one
background thread, so that a service's own loop only appends to queues.
"""

import gc
import json
import os
import secrets
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from flcgrid import roster
from flcgrid.errors import InputError, Reason
from flcgrid.live.links.clock import PlantTime
from flcgrid.live.links.telemetry import (
    PERIOD_S,
    BeaconReceiver,
    TelemetrySender,
    frames_per_beacon,
)
from flcgrid.live.service import start
from flcgrid.live.service.settings import Settings
from flcgrid.live.service.usage import Usage
from flcgrid.results.record.events import EVENT_MARK, Event, make_event, plain_line
from flcgrid.results.record.packing import is_rounded, pack
from flcgrid.results.record.rows import AGENT_ROW, PLANT_ROW
from flcgrid.scenario.load import read_event
from flcgrid.scenario.timeline import Timeline
from flcgrid.sim.shaper import Shaper
from flcgrid.wire.telemetry_pb2 import Beacon, Telemetry

LAST_REPORT_S = 20.0  # a fraction of a second, unless the machine is very busy
STUCK_S = 10.0  # without a pass of a service's own loop, while frames flow
SWITCH_S = 2e-4  # the longest that a background thread keeps the interpreter from the loop


class Service:
    def __init__(self, name: str, settings: Settings, host: "Service | None" = None) -> None:
        """`host` is the first service of this process, unless that is this one."""
        self.name, self.settings, self.scenario = name, settings, settings.scenario
        if name not in self.scenario.service_names:
            raise InputError(f"{self.scenario.case.name} has no service {name}.")
        self._host, self.guests = host, list[Service]()
        self.validator = settings.validator(name)
        self.time = PlantTime(stepped=self.scenario.lockstep)
        self.timeline = Timeline(self.scenario, self.event)
        self.usage = Usage(name, settings.addresses, guest=bool(host))
        self.run_id = ""
        self.dispatch = b""  # from the plant, for a service that joins before the first frame
        self.stopping: threading.Event = host.stopping if host else threading.Event()
        self.running = threading.Event()  # frames are flowing
        self.meters = self.usage.meters
        self.rows: deque[bytes] = deque()  # its half of the run's table
        self.models: deque[tuple[int, bytes]] = deque()  # with each one's round
        self.chores: list[Callable[[], None]] = []  # run in the background, five times a second

        self._life = secrets.token_hex(4)
        self._events: deque[Event] = deque()
        self._unsent_events: deque[str] = deque(maxlen=10_000)
        self._joined, self._closing = threading.Event(), threading.Event()
        self._ready = False
        self._beacons_unseen = 0  # since the service's own loop last ran
        self._orders: dict[int, str] = {}
        # Threads inherit this. Ours, ZeroMQ's and gRPC's then wait for a core, and do not seize
        # one for every message, which saves a tenth of the processor.
        _change_policy(os.SCHED_OTHER, os.SCHED_BATCH)
        self._thread = threading.Thread(target=self._keep_house, daemon=True)
        self._thread.start()

    def join_run(self) -> Path | None:
        """Wait to hear which run this is. Returns our state folder for it, or None if stopped."""
        while not self._joined.wait(0.05):
            if self.stopping.is_set():
                return None
        folder = self.settings.state / self.run_id / self.name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def ready(self, message: str) -> None:
        if self.name not in (roster.MONITOR, roster.FL_SERVER):
            _change_policy(os.SCHED_BATCH, os.SCHED_OTHER)  # the control loop itself may seize one
        sys.setswitchinterval(SWITCH_S)
        gc.freeze()  # a full collection of all that is loaded would cost several frames
        gc.enable()
        self.event("ready", message)
        self._ready = True

    def event(self, kind: str, message: str, t_s: float | None = None, **details: object) -> None:
        when_s = self.time.now_s() if t_s is None else t_s
        self._events.append(make_event(self.name, kind, message, when_s, **details))

    def drop(self, reason: Reason) -> None:
        self.validator.drop(reason)

    def shaper(self, source: str, destination: str, link: str) -> Shaper:
        return Shaper((source, destination), self.timeline, self.scenario.seed, self.meters[link])

    def healthy(self) -> None:
        """The service's own loop calls this. The background thread says when it no longer does."""
        self._beacons_unseen = 0

    def close(self) -> None:
        for each in (self, *self.guests):
            each._closing.set()
        for each in (self, *self.guests):
            each._thread.join(timeout=LAST_REPORT_S)

    def _keep_house(self) -> None:
        beacons = BeaconReceiver(self.settings.addresses.beacon, self.validator)
        monitor = TelemetrySender(self.settings.addresses.monitor, self.validator)
        # Each service takes a frame of its own, because all at once would spill into the next one.
        names, rate = self.scenario.service_names, self.scenario.rate
        turn = names.index(self.name) % max(1, frames_per_beacon(rate) - 1)
        while not self._closing.is_set():
            # The beacon comes in the middle of a frame, when the control path is idle.
            if beacon := beacons.newest(timeout_s=1.5 * PERIOD_S):
                self._follow(beacon)
            self._print_events()
            if self.running.is_set() and not self.scenario.lockstep:
                self._closing.wait(turn / rate)
            for chore in self.chores:
                chore()
            self._report(monitor, last=False)
        self._print_events()
        self._report(monitor, last=True)
        monitor.close()

    def _follow(self, beacon: Beacon) -> None:
        if self.run_id and beacon.run_id != self.run_id:
            # A new plant is a new run, and nothing may carry over from the old one.
            os.execv(sys.executable, [sys.executable, *start.command((self._host or self).name)])
        self.run_id = beacon.run_id
        if self.name != roster.PLANT and (orders := dict(beacon.orders)) != self._orders:
            self._orders = orders
            self.timeline.ordered({number: read_event(text) for number, text in orders.items()})
        if beacon.phase == Beacon.WAITING:
            self.dispatch = beacon.dispatch
            self.usage.start_afresh()  # loading and handshakes are no part of the run
        elif beacon.phase == Beacon.RUNNING:
            self.time.heard(beacon.t_s)
            self.running.set()
            self._check_health()
            if self.name == roster.PLANT and self.settings.supervised:
                _print(EVENT_MARK + json.dumps({"kind": "tick", "t_s": self.time.now_s()}))
        else:
            self.stopping.set()
        self._joined.set()

    def _check_health(self) -> None:
        """It counts beacons and not seconds, so that a frozen service is not taken for stuck."""
        if self._ready and not (self.scenario.lockstep or self.stopping.is_set()):
            self._beacons_unseen += 1
            if self._beacons_unseen == round(STUCK_S / PERIOD_S):
                self.event("unhealthy", f"{self.name} lives, but its loop has stopped")

    def _print_events(self) -> None:
        for event in _take(self._events):
            line = json.dumps(event)
            self._unsent_events.append(line)
            if self.settings.supervised or not event.get("quiet"):
                _print(EVENT_MARK + line if self.settings.supervised else plain_line(event))

    def _report(self, monitor: TelemetrySender, last: bool) -> None:
        if not (self._ready and self.run_id):
            return
        kind = PLANT_ROW if self.name == roster.PLANT else AGENT_ROW
        report = Telemetry(
            run_id=self.run_id,
            service=self.name,
            life=self._life,
            t_s=self.time.now_s(),
            last=last,
            dropped=dict(self.validator.dropped),
            events=_take(self._unsent_events),
            rows=pack(b"".join(_take(self.rows)), kind, is_rounded(self.scenario)),
            models=dict(_take(self.models)),
        )
        if self.running.is_set() or last:
            self.usage.fill(report, last)
        monitor.send(report)


def _change_policy(old: int, new: int) -> None:
    """Of the calling thread. One that the user chose, as with `chrt`, stays."""
    if os.sched_getscheduler(0) == old:
        os.sched_setscheduler(0, new, os.sched_param(0))


def _take[T](queue: deque[T]) -> list[T]:
    return [queue.popleft() for _ in range(len(queue))]


def _print(line: str) -> None:
    with suppress(BrokenPipeError):  # the launcher is gone, and we are about to follow
        output = sys.__stdout__ or sys.stdout  # a plug-in may have redirected the other
        output.write(line + "\n")
        output.flush()
