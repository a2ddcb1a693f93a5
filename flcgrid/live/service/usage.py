"""What a service has used since the first frame: processor, memory and bytes on the wire."""

import time
from collections import defaultdict
from contextlib import suppress

import psutil

from flcgrid import roster
from flcgrid.live.links.addresses import Addresses
from flcgrid.live.links.wire import WireCounter
from flcgrid.sim.shaper import Meter
from flcgrid.wire.telemetry_pb2 import Telemetry

READ_EVERY_S = 1.0  # processor time and memory, which are slow to read


def _counted_by(name: str, addresses: Addresses) -> dict[str, tuple[str, str]]:
    """Each connection is counted at one end. An acknowledgement counts where it travels."""
    match name:
        case roster.PLANT:
            return {addresses.beacon: ("telemetry", "telemetry")}
        case roster.MONITOR:
            return {addresses.monitor: ("telemetry", "telemetry")}
        case roster.CENTRAL:
            return {addresses.plant: ("breakers", "breakers")}
        case roster.FL_SERVER:
            return {addresses.fl_server: ("learning", "learning")}
    return {addresses.plant: ("pmu", "command"), addresses.central: ("pa_query", "pa_query")}


class Usage:
    def __init__(self, name: str, addresses: Addresses, guest: bool) -> None:
        """A `guest` counts its helper and its messages. Its host counts the rest of the process."""
        self.meters: defaultdict[str, Meter] = defaultdict(Meter)
        self._wire = WireCounter({} if guest else _counted_by(name, addresses))
        self._own = [] if guest else [psutil.Process()]
        self._helper: psutil.Process | None = None
        self._family = False
        self._helpers_cpu_s: dict[int, float] = {}
        self._cpu_from_s = self._used_s = self._memory_mb = self._read_s = 0.0

    def include(self, pid: int, family: bool) -> None:
        """Count a helper process as ours, and if asked its descendants, which are slow to find."""
        self._family = family
        with suppress(psutil.Error):
            self._helper = psutil.Process(pid)

    def start_afresh(self) -> None:
        self._cpu_from_s = self._cpu_s()
        self._wire.read(thoroughly=True)
        self._wire.bytes.clear()

    def _helpers(self) -> list[psutil.Process]:
        helper = self._helper
        return [helper, *(helper.children(True) if self._family else ())] if helper else []

    def _cpu_s(self) -> float:
        with suppress(psutil.Error):
            if helper := self._helper:
                self._helpers_cpu_s[helper.pid] = sum(
                    sum(x.cpu_times()[:4]) for x in self._helpers()
                )
        return (time.process_time() if self._own else 0.0) + sum(self._helpers_cpu_s.values())

    def fill(self, report: Telemetry, last: bool) -> None:
        self._wire.read()
        if last or time.monotonic() > self._read_s + READ_EVERY_S:
            self._read_s, self._used_s = time.monotonic(), self._cpu_s() - self._cpu_from_s
            with suppress(psutil.Error):
                resident = sum(each.memory_info().rss for each in (*self._own, *self._helpers()))
                self._memory_mb = max(self._memory_mb, resident / 1e6)
        report.cpu_s, report.memory_mb = self._used_s, self._memory_mb
        for name, meter in list(self.meters.items()):
            link = report.links[name]
            link.messages, link.bytes, link.lost = meter.messages, meter.bytes, meter.lost
        for name, count in self._wire.bytes.items():
            report.links[name].wire_bytes = count
