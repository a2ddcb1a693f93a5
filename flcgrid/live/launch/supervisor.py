"""Sees a run through: starts the services, carries out the actions on them, and ends them."""

import math
import queue
import time
from collections.abc import Callable
from concurrent.futures import wait
from functools import partial

from flcgrid import roster
from flcgrid.agenda import Agenda
from flcgrid.live.launch.progress import Progress
from flcgrid.live.launch.runtime import Runtime
from flcgrid.live.launch.supervised import Exited, News, Printed, Supervised
from flcgrid.live.links.clock import PlantTime
from flcgrid.results.record.events import Event, make_event
from flcgrid.results.record.folder import RunFolder
from flcgrid.results.record.provenance import provenance
from flcgrid.scenario.schema import Scenario

FIRST_FRAME_S = 120.0  # generous: on a first run, every service compiles its kernels
LOADING_S = 5.0  # more for each service
PLANT_SILENCE_S = 30.0


class Supervisor:
    def __init__(
        self, scenario: Scenario, folder: RunFolder, runtime: Runtime, progress: Progress
    ) -> None:
        self._folder, self._progress = folder, progress
        self._news: queue.SimpleQueue[News] = queue.SimpleQueue()
        self._time = PlantTime(stepped=scenario.lockstep)
        self._services = {x: Supervised(x, runtime, self._tell) for x in scenario.processes}
        self._actions: Agenda[Event] = Agenda()  # as the plant announces them
        self._unready = set(self._services)
        self._over = self._plant_frozen = False
        self._started = self._streaming = False
        self._give_up_s, self._rate = math.inf, scenario.rate
        self._undated: list[Exited] = []
        self._last_frame_s: float | None = None
        self._first_frame_s = FIRST_FRAME_S + LOADING_S * len(scenario.launched)
        if scenario.outside:
            self._first_frame_s = math.inf  # someone has yet to start an outside agent

    def run(self, launched_unix_s: float, kind: str, interrupted: Callable[[], bool]) -> None:
        self._log("launch", "starting", unix_s=launched_unix_s, **provenance(kind))
        self._give_up_s = time.monotonic() + self._first_frame_s
        try:
            for service in self._services.values():
                service.submit(service.start, self._time)
            while not (self._over or interrupted()):
                self._carry_out_due_actions()
                next_s = self._actions.next_s - self._time.now_s()
                self._take_news(timeout_s=min(max(next_s, 0.001), 0.2))
                self._watch_the_plant()
        finally:
            self._stop_all()

    def _tell(self, news: News) -> None:
        """Any thread may call this. A tick is taken at once, because it ages in the queue."""
        if isinstance(news, dict) and news["kind"] == "tick":
            self._time.heard(news["t_s"])
        self._news.put(news)

    def _log(self, kind: str, message: str, t_s: float | None = None, **details: object) -> None:
        when_s = self._time.now_s() if t_s is None else t_s
        self._tell(make_event(roster.LAUNCHER, kind, message, when_s, **details))

    def _carry_out_due_actions(self) -> None:
        while self._streaming and self._actions.next_s <= self._time.now_s() + 1e-6:
            at_s, due = self._actions.take()
            self._services[due["target"]].submit_action(due["action"], at_s, self._time)
            if due["target"] == roster.PLANT:
                self._plant_frozen = due["action"] == "freeze"
                self._give_up_s = time.monotonic() + PLANT_SILENCE_S
                self._streaming = self._plant_frozen  # its time stood still: wait for a new tick

    def _take_news(self, timeout_s: float) -> bool:
        try:
            news = self._news.get(timeout=timeout_s)
        except queue.Empty:
            return False
        match news:
            case Printed(service, line):
                self._folder.add_log_line(service, line)
            case Exited() if self._stops_lockstep(news):
                self._undated.append(news)
                self._over = True
            case Exited():
                self._on_exit(news)
            case {"kind": "tick", "t_s": float(t_s)}:
                self._streaming, self._give_up_s = True, time.monotonic() + PLANT_SILENCE_S
                self._progress.at(t_s)
            case _:
                self._on_event(news)
        return True

    def _on_event(self, event: Event) -> None:
        if (event["kind"], event["service"]) == ("due", roster.PLANT):
            self._actions.add(event["at_s"], event)
            if self._time.stepped:
                self._time.heard(event["t_s"])
                self._streaming = True
            return
        self._folder.add_event(event)
        self._started |= event["kind"] == "start"  # a short lockstep run may end before any tick
        if (event["kind"], event["service"]) == ("console", roster.MONITOR):
            self._progress.console(self._folder.console_url.read_text(encoding="utf-8"))
        if event["kind"] == "ready":
            self._unready.discard(event["service"])
        if event["kind"] == "failure":
            self._over |= event.get("fatal", self._time.stepped) or not self._time.now_s()
        else:
            self._progress.event(event)
        if event["kind"] == "end":
            self._over, self._last_frame_s = True, (event["frames"] - 1) / self._rate

    def _stops_lockstep(self, ended: Exited) -> bool:
        """The plant then waits at the frame of the exit, and names that frame as it ends."""
        awaited = ended.was_ready and ended.service not in (roster.PLANT, roster.MONITOR)
        return self._time.stepped and awaited and not (ended.asked or self._over)

    def _on_exit(self, ended: Exited, in_time: bool = False) -> None:
        """`in_time`: it came before the run was over."""
        name, signalled = ended.service, ended.status > 128
        how = f"signal {ended.status - 128}" if signalled else f"status {ended.status}"
        cause = f"{(ended.last_line or how).rstrip('.')}. Its log is {self._folder.log(name)}"
        if name == roster.PLANT and not self._over and ended.status:
            verb = "died" if ended.was_ready else "failed to start"
            self._log("failure", f"the plant {verb}: {cause}", fatal=True)
        elif name == roster.MONITOR and ended.asked and ended.status and not signalled:
            self._log("failure", f"the monitor could not finish the record: {cause}", fatal=True)
        elif ended.asked or (self._over and not (ended.status or in_time)):
            pass
        elif not ended.was_ready and ended.status and (name in self._unready or not signalled):
            self._log("failure", f"{name} failed to start: {cause}", fatal=True)
        else:
            t_s = self._last_frame_s if in_time else None
            self._log("exit", f"{name} ended unasked, with {how}", t_s, target=name)
            if ended.status and not signalled:
                self._log("failure", f"{name} crashed: {cause}", fatal=self._time.stepped)
            elif self._time.stepped and name != roster.MONITOR:
                self._log("failure", f"lockstep cannot go on without {name}", fatal=True)
            elif name == roster.PLANT or not self._streaming:
                self._log("failure", f"{name} ended before the run: {cause}", fatal=True)

    def _watch_the_plant(self) -> None:
        if time.monotonic() > self._give_up_s and not self._plant_frozen:
            message = f"the plant has been silent for {PLANT_SILENCE_S:g} s"
            if not self._time.now_s():
                slow = ", ".join(sorted(self._unready)) or "the agents"
                message = (
                    f"no first frame after {self._first_frame_s:g} s: still waiting for {slow}"
                )
            self._give_up_s = math.inf
            self._log("failure", message, fatal=True)

    def _stop_all(self) -> None:
        """The plant goes first and the monitor last, so that the record is whole."""
        self._over = True
        self._progress.stopping()
        middle = [name for name in self._services if name not in (roster.PLANT, roster.MONITOR)]
        for group in ([roster.PLANT], middle, [roster.MONITOR]):
            services = [self._services[name] for name in group]
            jobs = [x.finish if self._started else partial(x.stop, 0) for x in services]
            ending = {x.submit(job, self._time) for x, job in zip(services, jobs, strict=True)}
            while wait(ending, timeout=0.02).not_done:  # the monitor goes by the events on file
                self._take_all_news()
            self._take_all_news()
            while self._undated:
                self._on_exit(self._undated.pop(0), in_time=True)
        self._take_all_news()

    def _take_all_news(self) -> None:
        while self._take_news(timeout_s=0):
            pass
