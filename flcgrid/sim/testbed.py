"""A whole scenario in one process, on simulated time. It decides as the services do."""

import itertools
import math
import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from flcgrid.plugins.output import printing_to_stderr
from flcgrid.plugins.seeding import seeded
from flcgrid.results.record.folder import RunFolder
from flcgrid.results.record.provenance import ONE_PROCESS, provenance
from flcgrid.results.record.room import Room
from flcgrid.roster import CENTRAL, FL_SERVER, LAUNCHER, PAST_TENSE, PLANT
from flcgrid.scenario.events import ServiceEvent
from flcgrid.scenario.schema import Scenario
from flcgrid.sim.agents import UNREAD_FRAMES, AgentGroup
from flcgrid.sim.control_path import ControlPath
from flcgrid.sim.endings import Endings
from flcgrid.sim.grids import grid_of
from flcgrid.sim.journal import Journal
from flcgrid.sim.local_service import LocalService
from flcgrid.sim.recorder import Recorder
from flcgrid.sim.sampled_plant import SampledPlant

if TYPE_CHECKING:
    from flcgrid.sim.federation import Federation

READ_EVERY = UNREAD_FRAMES // 2  # frames


def run_in_one_process(
    scenario: Scenario, folder: RunFolder, go_on: Callable[[float], bool] = lambda _: True
) -> None:
    """Record a lockstep scenario into its folder, without the summary.

    `go_on` is told the run's time now and then, and returns false to stop it.
    """
    with (
        tempfile.TemporaryDirectory(prefix="flcgrid-") as scratch,
        printing_to_stderr(),
        seeded(scenario.seed),
    ):
        Testbed(scenario, folder, Path(scratch)).run(go_on)


class Testbed:
    def __init__(self, scenario: Scenario, folder: RunFolder, scratch: Path) -> None:
        self._scenario, self._room, self._t_s = scenario, Room(folder.path, scenario), 0.0
        self._recorder, self._names = Recorder(folder, scenario), scenario.agent_names
        self._services = services = {
            name: LocalService(name, scenario, self._recorder.events, lambda: self._t_s)
            for name in (LAUNCHER, *scenario.service_names)
        }
        services[LAUNCHER].event("launch", "starting", **provenance(ONE_PROCESS))
        grid = grid_of(scenario)
        self._plant = SampledPlant(services[PLANT], grid)
        self._group = group = AgentGroup([services[name] for name in self._names])
        self._path = ControlPath(services, grid, group, self._plant.neighbour_links)
        self._journals = [Journal(scenario, group.arrays, i) for i in range(len(self._names))]
        self._federation: Federation | None = None
        if scenario.learning.enabled:
            from flcgrid.sim import federation  # loads Flower and PyTorch

            self._federation = federation.Federation(services, group, scratch)
        self._actions, self._down = deque(scenario.service_actions), set[str]()
        self._endings = Endings(scenario, services[PLANT].timeline)

    def run(self, go_on: Callable[[float], bool]) -> None:
        scenario, rate = self._scenario, self._scenario.rate
        message = f"streaming {rate:g} frames/s in one process"
        self._services[PLANT].event("start", message, notes=self._plant.notes)
        self._recorder.start_counting()
        try:
            for frame in itertools.count():
                self._t_s, end_s = frame / rate, min((frame + 1) / rate, scenario.duration_s)
                trained = self._frame(frame, end_s)
                if end_s == scenario.duration_s:
                    break
                if (trained or not (frame + 1) % READ_EVERY) and not self._take_stock(frame, go_on):
                    break
            self._endings.confirm(end_s)
            self._recorder.add_plant(self._plant.finish(end_s))
            self._plant.tell_end()
        finally:
            self._group.close()
            self._write_up(range(len(self._names)), math.inf)
            self._recorder.write(math.inf, self._services.values())

    def _frame(self, frame: int, end_s: float) -> bool:
        """True if a round of training has followed it."""
        while self._actions and self._actions[0].at_s <= self._t_s + 1e-9:
            self._act(self._actions.popleft())
        sample, federation = self._plant.sample(frame, self._t_s), self._federation
        asked_s = self._path.deliver(sample)
        if federation and federation.in_round:
            federation.take_up_results(np.flatnonzero(asked_s < math.inf).tolist())
        self._plant.command(self._path.exchange(sample, asked_s, end_s))
        if not (federation and self._scenario.has_round_at(frame)) or FL_SERVER in self._down:
            return False
        running = [i for i, name in enumerate(self._names) if name not in self._down]
        self._write_up(running, frame)
        if running and (model := federation.play(running, self._t_s)):
            self._recorder.add_round(model)
        return True

    def _take_stock(self, frame: int, go_on: Callable[[float], bool]) -> bool:
        """Record what has happened. False if the run is to stop."""
        self._endings.confirm(self._t_s)
        self._recorder.add_plant(self._plant.closed_rows())
        self._write_up(range(len(self._names)), frame)
        self._recorder.write(self._t_s, self._services.values())
        if cause := self._room.lack():
            message = f"the run stops, with all of it recorded: {cause}"
            self._services[LAUNCHER].event("failure", message, fatal=True)
        return not cause and go_on(self._t_s)

    def _write_up(self, agents: Iterable[int], as_of_frame: float) -> None:
        for i in agents:
            self._recorder.add_agent(i, self._journals[i].rows(as_of_frame))
            if self._federation:
                for item in self._journals[i].feed():
                    self._federation.collectors[i].add(item)

    def _act(self, event: ServiceEvent) -> None:
        action, target, running = event.action, event.target, event.action in ("restart", "resume")
        details = {"action": action, "at_s": event.at_s, "target": target, "done_s": event.at_s}
        message = f"{PAST_TENSE[action]} {target}"
        self._services[LAUNCHER].event("action", message, event.at_s, confirmed=True, **details)
        (self._down.discard if running else self._down.add)(target)
        if target in self._names:
            self._write_up([i := self._names.index(target)], math.inf)
            self._path.set_running(i, running)
        elif target == CENTRAL:
            self._path.centre = "running" if running else "dead" if action == "kill" else "frozen"
        if action == "restart":
            self._services[target].event("ready", self._restart(target))

    def _restart(self, target: str) -> str:
        """Returns the message with which it is ready."""
        if target == CENTRAL:
            self._path.restart_centre()
        elif target == FL_SERVER and self._federation:
            return self._federation.start_server()
        elif target in self._names:
            self._group.restart(i := self._names.index(target))
            self._path.restart_agent(i)
            self._journals[i] = Journal(self._scenario, self._group.arrays, i)
            if self._federation:
                self._group.use({i: self._federation.start_agent(i)})
            return self._group.readiness(i)
        return "ready"
