"""The modes of a grid under control, from the loop's own step from one frame to the next."""

from collections.abc import Callable

import numpy as np
from scipy.sparse.csgraph import connected_components

from flcgrid.arrays import FloatArray
from flcgrid.control import estimates
from flcgrid.control.closed_loop import ESTIMATE, OWN_MEMORY, SAMPLED
from flcgrid.dynamics.detailed.grid import DetailedGrid
from flcgrid.dynamics.detailed.integrator import STATE, WEIGHT
from flcgrid.dynamics.detailed.modes import Mode, modes, modes_of, owners, require_few_states
from flcgrid.errors import InputError
from flcgrid.learning.model import Model
from flcgrid.scenario.options import Control
from flcgrid.sim.detailed_loop import DetailedLoop

LEAST_RATE = 10  # frames/s
RESTING_S = 40  # the agents see a grid at rest for this long, so that their filters settle
# Nudges. The laws' gains are large, and an iterated network is solved only to 1e-7 pu.
SMALL, LARGE = 1e-7, 1e-4


def controlled_modes(
    control: Control, model: Model, grid: DetailedGrid | None = None
) -> list[Mode]:
    """As `modes`, with the frame rate, the delay, storage's lag and the agents' filters.

    Noise counts only through the filters that agents choose for it. `grid` is as in `DetailedLoop`.
    """
    if control.pmu_filter:
        raise InputError("modes are found without pmu_filter. A delay of one cycle is close to it.")
    loop = _LinearisedLoop(control, None, model, grid=grid)
    try:
        return loop.modes()
    finally:
        loop.hooks.close()


class _LinearisedLoop(DetailedLoop):
    """Its state is that of the devices, and then each agent's memory and commands."""

    def modes(self) -> list[Mode]:
        if not (self._agents.rate and self.rating_pu.any()):
            return modes(self.grid)
        if self._agents.rate < LEAST_RATE:
            raise InputError(
                f"modes under control need at least {LEAST_RATE} frames/s. At a lower rate, swings "
                "of over half that rate would show at false frequencies."
            )
        if self.hooks.callbacks:
            raise InputError(
                "a plug-in's class hides its state, so it has no modes. Write it as a kernel."
            )
        (machines, rotors), speeds = owners(self.grid), self.grid.speeds_and_angles[0]
        own = self._of_agents().shape[1]
        require_few_states(self.grid, machines.size + own * self.grid.agents.size)
        machines = np.r_[machines, np.repeat(self.grid.agents, own)]
        agents = np.zeros((self.grid.agents.size, own), bool)
        rotors = np.r_[rotors, agents.ravel()]
        agents[:, [estimates.TIME, estimates.SPEED, estimates.SMOOTH_SPEED]] = True
        self._settle_agents()

        frame_s, nudges = (
            1 / self._agents.rate,
            np.where(np.r_[speeds, agents.ravel()], SMALL, LARGE),
        )
        deciding = self._slopes(self._decide, nudges)
        moving = self._slopes(lambda: self.advance(self.t_s + frame_s), np.full(nudges.size, LARGE))
        matrix = moving @ deciding
        # A state that is in no feedback loop has a real eigenvalue of its own.
        loops = connected_components(matrix != 0, connection="strong")[1]
        used = np.bincount(loops)[loops] > 1
        return modes_of(
            self.grid, matrix[np.ix_(used, used)], machines[used], rotors[used], frame_s
        )

    def _decide(self) -> None:
        self.decide(self.measure(0).readings)

    def _settle_agents(self) -> None:
        pmus, frames = self.pmus, round(RESTING_S * self._agents.rate)
        pmus.speed_noise_pu[:], pmus.angle_noise_rad[:], pmus.power_gain[:] = 0, 0, 1
        self._stepper.rows[WEIGHT] = 0  # every nudge must take the same steps
        for _ in range(frames):
            self._decide()
        self.t_s = (frames - 1) / self._agents.rate
        self.advance(frames / self._agents.rate)

    def _parts(self) -> list[FloatArray]:
        """Views, each with a row for each machine."""
        ring, due = self.loop.on_the_way, self.loop.counts[SAMPLED]
        plugged = self.hooks.table[:, OWN_MEMORY:]
        return [
            self._agents.memory,
            self._terminals.memory,
            plugged if self._agents.controller_hook else plugged[:, :0],
            self._commands_pu.T,
            *(ring[(due + k) % len(ring), :ESTIMATE].T for k in range(len(ring))),
        ]

    def _of_agents(self) -> FloatArray:
        return np.hstack(self._parts())[self.grid.agents]

    def _values(self) -> FloatArray:
        return np.append(self._stepper.rows[STATE], self._of_agents())

    def _assign(self, values: FloatArray) -> None:
        parts, agents = self._parts(), self.grid.agents
        self._stepper.rows[STATE], own = np.split(values, [self.grid.rest_state.size])
        ends = np.cumsum([each.shape[1] for each in parts])
        for part, given in zip(parts, np.hsplit(own.reshape(agents.size, -1), ends), strict=False):
            part[agents] = given
        for _ in range(1 + 2 * self._system.iterated):  # each brings an iterated solution closer
            self._evaluate()

    def _slopes(self, act: Callable[[], None], nudges: FloatArray) -> FloatArray:
        """The Jacobian of `act`, by central differences. The loop is left as `act` leaves it."""
        t_s, counts, rest = self.t_s, self.loop.counts.copy(), self._values()

        def after(place: int, nudge: float) -> FloatArray:
            self.t_s, self.loop.counts[:], nudged = t_s, counts, rest.copy()
            nudged[place] += nudge
            self._assign(nudged)
            act()
            return self._values()

        columns = [(after(k, x) - after(k, -x)) / (2 * x) for k, x in enumerate(nudges.tolist())]
        after(0, 0.0)
        return np.column_stack(columns)
