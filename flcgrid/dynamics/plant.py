"""What every plant does: faults, breakers, storage commands and the verdict. It knows no clock."""

import heapq
import itertools
import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.dynamics.outcome import Outcome, Verdict, overall
from flcgrid.dynamics.presets import FAULT_REACTANCE_PU, Preset
from flcgrid.dynamics.realism import Realism
from flcgrid.dynamics.swing import SAME_S
from flcgrid.network.case import Case
from flcgrid.network.topology import Topology, splits

type Stage = Literal["reclose", "clear", "trip", "fault"]

_AT_ONE_INSTANT: tuple[Stage, ...] = ("reclose", "clear", "trip", "fault")
STEADY_S = 1.0  # a fault has settled only if its window ends with this long in the band
NO_COMMANDS = np.empty((0, 3))


@dataclass(frozen=True, eq=False)
class Fault:
    """A three-phase fault, or else a trip without one. Times are on the run's clock."""

    bus: int  # position in `Case.buses`
    branch: int | None  # opens at clearing
    at_s: float
    clear_s: float
    reclose_s: float | None = None
    reactance_pu: float = FAULT_REACTANCE_PU  # infinite for a trip alone
    machines: frozenset[int] = frozenset()  # that trip. Only full models can

    @classmethod
    def trip(
        cls, case: Case, at_s: float, branch: int | None = None, machines: Collection[int] = ()
    ) -> Self:
        bus = case.machines.at[min(machines)] if branch is None else case.branches.start[branch]
        return cls(int(bus), branch, at_s, at_s, None, math.inf, frozenset(machines))

    @property
    def stages(self) -> dict[Stage, float | None]:
        if math.isinf(self.reactance_pu):
            return {"trip": self.at_s, "reclose": self.reclose_s}
        return {"fault": self.at_s, "clear": self.clear_s, "reclose": self.reclose_s}


@dataclass(frozen=True)
class Switched:
    t_s: float
    stage: Stage
    fault: Fault


@dataclass(frozen=True)
class Settled:
    """A fault's window has closed. `settling_s` is None if the grid had not settled."""

    t_s: float
    fault: Fault
    settling_s: float | None


@dataclass(frozen=True)
class Lost:
    t_s: float
    verdict: Verdict


@dataclass(frozen=True)
class Disconnected:
    """By relays, or with an island that has no synchronous machine left."""

    t_s: float
    machines: frozenset[int]
    shed_mw: float


type Happening = Switched | Settled | Lost | Disconnected


class Measured(NamedTuple):
    """Each has a column for each machine."""

    readings: FloatArray  # δ, ω, ∫Pu dt and Pe, as the PMUs give them
    truth: FloatArray  # δ, ω, Pu, charge and Pa. For the record alone: no controller may see it


class Plant(ABC):
    """A grid that is stepped with `advance`, read with `measure`, and put back with `reset`.

    A subclass supplies the machines' equations, and calls `reset` once it is set up.
    """

    def __init__(self, case: Case, preset: Preset, realism: Realism) -> None:
        self.case, self.preset, self.realism = case, preset, realism
        self.t_s = 0.0
        self.switchings = 0
        self.happenings: list[Happening] = []  # for the caller to take
        self._arrivals = NO_COMMANDS
        self._agenda: list[tuple[float, int, int, Fault]] = []
        self._order = itertools.count()
        self._watched: Fault | None = None

    @abstractmethod
    def measure(self, frame: int) -> Measured:
        """The present instant. The frame's number fixes the noise."""

    @abstractmethod
    def electrical_pu(self) -> FloatArray:
        """Each machine's true Pe."""

    @abstractmethod
    def cut_off(self, machine: int) -> float:
        """Take a unit's command to zero. Returns its machine's ∫Pa dt, in pu·s."""

    @abstractmethod
    def disable_storage(self, machines: Collection[int]) -> None:
        """These units, and no others, give no power from now on."""

    @abstractmethod
    def outcome(self) -> Outcome:
        """As of now, and over every reset."""

    @abstractmethod
    def _come_to_rest(self) -> None: ...

    @abstractmethod
    def _move(self, to_s: float, idle: bool) -> None:
        """Step from `t_s` without a switching, and tell `_lose` if the grid is lost."""

    @abstractmethod
    def _outside_band_s(self) -> FloatArray:
        """For each machine, the latest time at which its speed was outside the band."""

    def reset(self) -> None:
        """Return to the operating point. Faults that have not begun stay on the agenda."""
        self.close_window()
        self._come_to_rest()
        self.command_pu: FloatArray = np.zeros(self.case.machines.at.size)
        self._holding_open: list[Fault] = []  # a line stays open until each of them recloses it
        self.topology = Topology()
        self.verdict: Verdict = "stable"
        self.switchings += 1
        # What the centre has been told, and the switchings that are still on their way to it.
        self.told, self.told_switchings = self.topology, self.switchings
        self._telling: deque[tuple[float, Topology, int]] = deque()
        self._has_cleared = False
        self._agenda = sorted(entry for entry in self._agenda if entry[3].at_s > self.t_s)

    def schedule(self, fault: Fault) -> None:
        for stage, t_s in fault.stages.items():
            if t_s is not None:
                entry = t_s, _AT_ONE_INSTANT.index(stage), next(self._order), fault
                heapq.heappush(self._agenda, entry)

    def trips(self) -> list[Fault]:
        """The faults that have their line out now, or are yet to trip it."""
        coming = (x[3] for x in self._agenda if _AT_ONE_INSTANT[x[1]] in ("clear", "trip"))
        return [*self._holding_open, *(each for each in coming if each.branch is not None)]

    def advance(self, t_s: float, commands: FloatArray = NO_COMMANDS) -> None:
        """Step to `t_s`. Switchings fall at their exact times, one at `t_s` itself included.

        Each row of `commands` is (time in s, machine, Pu in pu), in order and none after `t_s`.
        Storage at the bus takes a fourth column for Qu. The first three become
        (time of effect, machine, that machine's ∫Pa dt then).
        """
        self._arrivals = commands
        while self._agenda and self._agenda[0][0] <= t_s:
            at_s, stage, _, fault = heapq.heappop(self._agenda)
            self._integrate(at_s)
            self._switch(_AT_ONE_INSTANT[stage], fault)
        self._integrate(t_s)

    def switch_loads(self, loads: tuple[tuple[int, float], ...]) -> None:
        self._end_disturbance()
        self._become(replace(self.topology, loads=loads))
        self._integrate(self.t_s)

    def settling_s(self, fault: Fault) -> FloatArray:
        """Each machine's last exit from the band, after the fault's start. NaN if unsettled."""
        return self._settling_s(fault)

    def _settling_s(self, fault: Fault) -> FloatArray:
        last_exit_s = np.maximum(self._outside_band_s(), fault.at_s)
        return np.where(self.t_s - last_exit_s >= STEADY_S, last_exit_s - fault.at_s, np.nan)

    def grid_settling_s(self, fault: Fault) -> float | None:
        """The slowest machine's. None if any is unsettled, or if the grid is lost."""
        slowest_s = float(self._settling_s(fault).max())
        return slowest_s if self.verdict == "stable" and math.isfinite(slowest_s) else None

    def close_window(self) -> None:
        """Judge the latest fault's settling, as of now."""
        if self._watched is None:
            return
        fault, self._watched = self._watched, None
        self.happenings.append(Settled(self.t_s, fault, self.grid_settling_s(fault)))

    def _end_disturbance(self) -> None:
        """A switching closes the window, unless a fault is still on: then it is part of that."""
        if not self.topology.faults:
            self.close_window()

    def _integrate(self, to_s: float) -> None:
        while self._telling and self._telling[0][0] <= to_s + SAME_S:
            self._integrate_unswitched(min(self._telling[0][0], to_s))
            _, self.told, self.told_switchings = self._telling.popleft()
        self._integrate_unswitched(to_s)

    def _integrate_unswitched(self, to_s: float) -> None:
        if to_s > self.t_s:
            waiting = bool(self.topology.faults) or not self._has_cleared
            self._move(float(to_s), idle=self.preset.control_from_clearing and waiting)
            self.t_s = float(to_s)

    def _switch(self, stage: Stage, fault: Fault) -> None:
        faults = list(self.topology.faults)
        if stage == "fault":
            self.close_window()
            faults.append((fault.bus, fault.reactance_pu))
            self._watched = fault
        elif stage == "clear":
            faults.remove((fault.bus, fault.reactance_pu))
            self._holding_open += [fault] * (fault.branch is not None)
            self._has_cleared = True
        elif stage == "trip":
            self._end_disturbance()
            self._holding_open += [fault] * (fault.branch is not None)
            self._watched, self._has_cleared = self._watched or fault, True
        else:
            self._holding_open.remove(fault)
        opened = frozenset(x.branch for x in self._holding_open if x.branch is not None)
        if stage == "reclose":
            if fault.branch in opened:
                return
            self._end_disturbance()
        self.happenings.append(Switched(self.t_s, stage, fault))
        changed = replace(self.topology, faults=tuple(sorted(faults)), open_branches=opened)
        self._become(replace(changed, tripped=changed.tripped | fault.machines))
        if stage in ("clear", "trip") and splits(self.case, opened):
            self._lose("islanded", self.t_s)

    def _become(self, topology: Topology) -> None:
        self.topology = topology
        self.switchings += 1
        self._telling.append((self.t_s + self.realism.centre_lag_s, topology, self.switchings))

    def _lose(self, verdict: Verdict, t_s: float) -> None:
        if overall((self.verdict, verdict)) != self.verdict:
            self.verdict = verdict
            self.happenings.append(Lost(t_s, verdict))
