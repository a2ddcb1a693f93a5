"""One fault under closed-loop control, on the plant with full models."""

import math
from collections.abc import Sequence

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.control import terminal_loop
from flcgrid.control.closed_loop import RECORDED, SAMPLED
from flcgrid.control.law import NONE
from flcgrid.control.phasor_centre import PhasorModel, PhasorNetwork
from flcgrid.control.washout import WASHOUT, Washout
from flcgrid.dynamics.detailed import stepping
from flcgrid.dynamics.detailed.grid import DetailedGrid
from flcgrid.dynamics.detailed.plant import DetailedPlant
from flcgrid.dynamics.detailed.relays import Relays
from flcgrid.dynamics.swing import SAME_S
from flcgrid.errors import InputError
from flcgrid.jit import typed_once
from flcgrid.learning.model import Model
from flcgrid.network.topology import Topology
from flcgrid.scenario.full_models import detailed_grid
from flcgrid.scenario.options import Control
from flcgrid.sim.closed_loop import Controlled, Place, Tuning, preset_of

TRACED = [0, 1, 2, 3, 5, 6]  # the rows of the truth: δ, ω, Pu, charge, |V| and Qu

_control, _run = typed_once(terminal_loop.control), typed_once(terminal_loop.run)


class DetailedLoop(Controlled, DetailedPlant):
    """As `ClosedLoop`, for a case from `read_detailed`. Every built-in law washes out.

    `grid` takes the place of that case's own, to choose its agents or its loads.
    """

    def __init__(
        self,
        control: Control,
        place: Place | None,
        model: Model | Sequence[Model],
        every_s: float = math.inf,
        kept_frames: int = 0,
        tuning: Tuning | None = None,
        *,
        grid: DetailedGrid | None = None,
        relays: Relays | None = None,
        washout: Washout = WASHOUT,
    ) -> None:
        if control.preset != "detailed":
            raise InputError(f"full models need the detailed preset, not {control.preset}.")
        if not all(0 < each < math.inf for each in washout):
            raise InputError("the washout's time constants are finite and above 0.")
        preset = preset_of(control)
        grid = grid or detailed_grid(control, preset, control)
        relays = relays or (Relays() if control.relays else None)
        DetailedPlant.__init__(self, grid, preset, control, control.seed, relays=relays)
        shared = grid.dispatch, self._commands_pu, (every_s, len(TRACED))
        self._set_up(control, place, model, *shared, kept_frames, tuning)
        self._agents.law[self.rating_pu == 0] = NONE
        rated = zip(self.controllers, self.rating_pu, strict=True)
        self.controllers = [name if rating_pu else "none" for name, rating_pu in rated]
        self._terminals = terminal_loop.Terminals(
            Washout(*map(float, washout)),
            np.zeros((self.rating_pu.size, terminal_loop.ENTRIES)),
            grid.mechanical_pu.copy(),
            self.rating_pu.copy(),
            bool(self._agents.use_centre or kept_frames),
            (*self.measure(0),),
        )
        self._latest_s = -math.inf, -math.inf  # two switchings, among them trips and relays'
        self._centre = PhasorModel(grid, control.centre_error)
        self._run(0.0, False)  # loads the kernel, which is no part of the solve

    def decide(self, readings: FloatArray) -> FloatArray:
        loop, frame = self.loop, self.loop.counts[SAMPLED]
        self._terminals.measured[0][:] = stepping.as_readings(readings, self.rating_pu.size)
        _control(self._agents, self._terminals, loop, self._weights, self._centres_network())
        return loop.on_the_way[frame % len(loop.on_the_way), 0, :]

    def washout_pu(self, machine: int) -> float:
        return float(self._terminals.memory[machine, terminal_loop.STEADY_PU])

    def _centres_network(self) -> PhasorNetwork:
        """If nobody asks the centre, the plant's stands in for it, and is never used."""
        if self._terminals.ask_centre:
            return self._centre.network(self.told)
        return PhasorNetwork(self._system, self._factored.solver, self.grid.agents)

    def _become(self, topology: Topology) -> None:
        """A tripped machine's Pa is its whole dispatch, which its storage must not absorb."""
        super()._become(topology)
        self._terminals.rating_pu[[*self.topology.tripped]] = 0.0
        self._latest_s = self._latest_s[1], self.t_s

    def _record(self, truth: FloatArray | None = None) -> None:
        truth = self.measure(0).truth if truth is None else truth
        self.loop.trace[self.loop.counts[RECORDED]] = truth[TRACED]
        self.loop.counts[RECORDED] += 1

    def _run(self, to_s: float, idle: bool) -> None:
        agents = self._agents, self._terminals, self.loop, self._weights, self._centres_network()
        self.t_s = _run(self._stepped, self.pmus, *agents, self._latest_s, (self.t_s, to_s, idle))
        self._judge()

    def _step(self, to_s: float, idle: bool) -> None:
        self._run(to_s, idle)
        while self.t_s < to_s:  # it has stopped for a row of the trace
            record_s = self.loop.counts[RECORDED] * self.loop.every_s
            self._record(self._truth_at(record_s, idle) if record_s > self.t_s + SAME_S else None)
            self._run(to_s, idle)
