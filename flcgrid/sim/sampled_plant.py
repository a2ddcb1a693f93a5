"""The plant from frame to frame, under a scenario. It is told the time and the commands."""

import hashlib
import math
from dataclasses import asdict

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.dynamics.outcome import Verdict, overall
from flcgrid.dynamics.plant import Disconnected, Fault, Lost, Switched
from flcgrid.errors import InputError
from flcgrid.jit import typed_once
from flcgrid.results.record.rows import PLANT_ROW, Rows
from flcgrid.scenario.events import FaultEvent, Trip
from flcgrid.sim import ledger
from flcgrid.sim.actor import Actor
from flcgrid.sim.faults import narrate, overlap, to_fault
from flcgrid.sim.grid_attacks import GridAttacks
from flcgrid.sim.grids import Grid, plant_of
from flcgrid.sim.messages import Sample
from flcgrid.sim.neighbour_links import NeighbourLinks
from flcgrid.sim.recurring import RecurringFaults
from flcgrid.sim.tampering import Tampering

RESET_AFTER_S = 1.0  # an endless run shows a lost grid for this long
LONGEST_LATENCY_S = 0.5  # a later command is recorded as none, unless the watchdog allows it
SPARE_FRAMES = 300  # in the ledger, beside those that must stay open

_open_frame, _receive = typed_once(ledger.open_frame), typed_once(ledger.receive)
_take_due, _note_applied = typed_once(ledger.take_due), typed_once(ledger.note_applied)


class SampledPlant:
    """Here a machine's number is its agent's place among the scenario's agents."""

    def __init__(self, actor: Actor, grid: Grid) -> None:
        scenario, size = actor.scenario, len(actor.scenario.agent_places)
        self._scenario, self._event = scenario, actor.event
        self._names, self._rate = scenario.agent_names, scenario.rate
        self._places, self.notes = np.array(scenario.agent_places), grid.notes
        self._tampering = Tampering(scenario, grid.case, actor.timeline, actor.event)
        self.neighbour_links = NeighbourLinks(actor, self._tampering.message)
        self._plant, realism = plant_of(scenario, grid), scenario.realism
        watchdog_s = scenario.control.watchdog_s
        hold_s = max(2 * watchdog_s + 2 / self._rate, LONGEST_LATENCY_S) + realism.delay_s
        frames = math.ceil(hold_s * self._rate) + SPARE_FRAMES
        self._ledger = ledger.new_ledger(self._places, frames, hold_s, watchdog_s, realism.delay_s)
        self._ledger.units[:, ledger.DELAY_S] = realism.delay_s
        self._due, self._replaced = np.empty((frames * size, 4)), np.empty((frames * size, 2))
        self._closed: list[FloatArray] = []
        self._digest, self._peak_speed_pu = hashlib.sha256(), 0.0
        self._grid_attacks = GridAttacks(self._plant, actor.timeline)
        self._tripped, self._numbers = np.zeros(size, bool), dict[Fault, int]()  # of trips' events
        self._epoch, self._lost_s, self._frames = 0, math.inf, 0
        self.verdict: Verdict = "stable"  # a loss stands, even after a reset
        self._recurring = scenario.recurring and RecurringFaults(
            grid.case, scenario.recurring, scenario.seed, self._plant.trips, actor.event
        )
        for number, planned in enumerate(scenario.events, 1):
            if isinstance(planned, FaultEvent | Trip):
                self._schedule(to_fault(grid.case, planned), number)

    def order(self, event: FaultEvent | Trip, number: int) -> None:
        """Schedule one that was ordered by hand, unless what it trips is taken."""
        case = self._plant.case
        fault = to_fault(case, event)
        for other in self._plant.trips():
            if other.branch is not None and other.branch == fault.branch and overlap(other, fault):
                until = f"until {other.reclose_s:g} s" if other.reclose_s else "for good"
                raise InputError(
                    f"the event at {other.at_s:g} s takes line {case.branch_name(other.branch)} "
                    f"out {until}, so this one cannot trip it too. Choose another line."
                )
        if gone := fault.machines & self._plant.topology.tripped:
            raise InputError(f"{case.machines.names[min(gone)]} has tripped already.")
        if self._recurring:
            self._recurring.admit(fault)
        self._schedule(fault, number)

    def _schedule(self, fault: Fault, number: int) -> None:
        self._plant.schedule(fault)
        if "trip" in fault.stages:
            self._numbers[fault] = number

    def sample(self, frame: int, clock_s: float) -> Sample:
        """Step to the next frame, due at `clock_s`, and read the breakers and every PMU."""
        plant, units, t_s = self._plant, self._ledger.units, frame / self._rate
        if self._advance(t_s):
            self._watchdog(t_s)
        if t_s >= self._lost_s + RESET_AFTER_S and self._scenario.endless:
            self._reset()
        if self._recurring:
            all_local = all(units[:, ledger.IS_LOCAL].tolist())
            if fault := self._recurring.due((frame + 1) / self._rate, all_local):
                plant.schedule(fault)
        if self._grid_attacks.apply(t_s):
            ledger.note_switching(self._ledger, t_s)
            self._tell()

        readings, truth = plant.measure(frame)
        self._grid_attacks.confirm_outages(truth[2], t_s)
        if not frame % (SPARE_FRAMES - 2):
            self._close(t_s)
        stamp = float(frame), t_s, float(self._epoch), float(bool(plant.topology.faults))
        _open_frame(self._ledger, stamp, float(clock_s), truth)
        self._frames = frame + 1
        shown = self._tampering.readings(frame, readings)
        return Sample(
            frame,
            self._epoch,
            shown,
            shown if shown.shape[1] == len(units) else shown.take(self._places, axis=1),
            self._tripped,
            units[:, ledger.DELAY_S].copy(),
            *self._tampering.breakers(t_s, plant.told, plant.told_switchings),
        )

    def command(self, commands: FloatArray) -> None:
        """Those that have arrived, in order: a contiguous array as `ledger.receive` takes it."""
        self._tampering.commands(commands)
        _receive(self._ledger, commands, self._plant.t_s)

    def closed_rows(self) -> Rows:
        """The rows that nothing can change any more, as [frame, machine]. Each is given once."""
        self._close(self._plant.t_s)
        rows, self._closed = np.concatenate(self._closed), []
        return rows.view(PLANT_ROW)[..., 0]

    def finish(self, t_s: float) -> Rows:
        """Step to the run's end, and give up the rows that are still open."""
        self._advance(t_s)
        self._plant.close_window()
        self._tell()
        for machine in range(len(self._names)):
            self._cut_off(machine)
        self._close(math.inf)
        return self.closed_rows()

    def tell_end(self) -> None:
        """After `finish`. These figures hold whatever the monitor has missed."""
        t_s = self._plant.t_s
        status = "finished" if t_s == self._scenario.duration_s else "stopped"
        self._event(
            "end",
            f"run {status}: the grid was {self.verdict}",
            t_s,
            status=status,
            frames=self._frames,
            trajectory=self._digest.hexdigest(),
            outcome=asdict(self._plant.outcome()) | {"peak_speed_pu": self._peak_speed_pu},
        )

    def _close(self, t_s: float) -> None:
        self._closed.append(rows := ledger.close(self._ledger, t_s))
        angles_and_speeds = rows[..., ledger.TRUTH : ledger.TRUTH + 2]
        self._digest.update(angles_and_speeds.astype("<f8").tobytes(order="C"))
        self._peak_speed_pu = float(abs(angles_and_speeds[..., 1]).max(initial=self._peak_speed_pu))

    def _cut_off(self, machine: int) -> None:
        frame, impulse_pu_s = (
            self._ledger.units[machine, ledger.LATEST],
            self._plant.cut_off(self._places[machine]),
        )
        ledger.end_command(self._ledger, machine, frame, self._plant.t_s, impulse_pu_s)

    def _watchdog(self, t_s: float) -> None:
        for machine, unit in enumerate(self._ledger.units):
            if t_s - unit[ledger.SINCE_S] > self._ledger.watchdog_s:
                self._cut_off(machine)
                unit[ledger.SINCE_S : ledger.IS_LOCAL + 1] = math.inf, self._ledger.delay_s, False
                name = self._names[machine]
                message = f"no commands from {name}: the watchdog takes its storage to zero"
                self._event("watchdog", message, t_s, agent=name)

    def _reset(self) -> None:
        for machine in range(len(self._names)):
            self._cut_off(machine)
        self._plant.reset()
        self._tell()
        ledger.note_switching(self._ledger, self._plant.t_s)
        self._epoch, self._lost_s = self._epoch + 1, math.inf
        self._tripped = np.zeros_like(self._tripped)
        self._grid_attacks.forget()
        self.neighbour_links.clear()
        self._event("reset", "the grid is reset to its operating point", self._plant.t_s)

    def _advance(self, t_s: float) -> bool:
        """True if some unit's command is overdue then."""
        span_s = self._plant.t_s, float(t_s)
        count = _take_due(self._ledger, span_s, self._epoch, self._due, self._replaced)
        self._plant.advance(t_s, applied := self._due[:count])
        self._tell()
        return _note_applied(self._ledger, applied, self._replaced, span_s[1])

    def _tell(self) -> None:
        while self._plant.happenings:
            happening = self._plant.happenings.pop(0)
            if isinstance(happening, Switched | Disconnected):
                ledger.note_switching(self._ledger, happening.t_s)
                self._tripped = np.isin(self._places, [*self._plant.topology.tripped])
            elif isinstance(happening, Lost):
                self._lost_s = min(self._lost_s, happening.t_s)
                self.verdict = overall((self.verdict, happening.verdict))
            kind, message, details = narrate(self._plant.case, happening)
            if isinstance(happening, Switched) and happening.stage == "trip":
                details["id"] = self._numbers.pop(happening.fault)
            self._event(kind, message, happening.t_s, **details)
