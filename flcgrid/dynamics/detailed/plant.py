"""The plant with full models. Its storage is an inverter at each agent's terminal bus."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from flcgrid.arrays import ComplexArray, FloatArray
from flcgrid.devices.bus_storage import BUS_STORAGE, LAG_S
from flcgrid.devices.pmu import History
from flcgrid.dynamics.by_machine import by_machine
from flcgrid.dynamics.detailed import stepping
from flcgrid.dynamics.detailed.equations import System, evaluate
from flcgrid.dynamics.detailed.grid import DetailedGrid
from flcgrid.dynamics.detailed.integrator import RATES, STATE, STEP_S, stepper_of
from flcgrid.dynamics.detailed.relays import Protection, Relays
from flcgrid.dynamics.outcome import LEFT_ON_S, Outcome, frequency_of, left_on
from flcgrid.dynamics.parameters import filter_window_s, pmu_parameters
from flcgrid.dynamics.plant import NO_COMMANDS, Disconnected, Fault, Measured, Plant
from flcgrid.dynamics.presets import OFF_FREQUENCY_S, PRESETS, Preset
from flcgrid.dynamics.realism import IDEAL, Realism
from flcgrid.dynamics.swing import SAME_S
from flcgrid.errors import InputError, RunError
from flcgrid.jit import typed_once
from flcgrid.network.topology import Topology

DETAILED = PRESETS["detailed"]
FILTER_STEPS = 8  # at least, in the window of a PMU's filter
HISTORY_STEPS = 128

_measure, _advance_through = typed_once(stepping.measure), typed_once(stepping.advance_through)


def _copied(value: Any) -> Any:
    """Nested named tuples of arrays and numbers. `deepcopy` takes several times as long."""
    if isinstance(value, tuple):
        return type(value)(*map(_copied, value))
    return value.copy() if isinstance(value, np.ndarray) else value


@dataclass(frozen=True)
class DetailedOutcome(Outcome):
    load_lost_mw: float  # at rest: shed, or in an island without a running machine
    generation_lost_mw: float  # the dispatch of the units that have tripped
    unsolved_s: float  # the time for which converters or loads left the network without a solution


class DetailedState(NamedTuple):
    """Those fields of the classical `State` that results read. Sums start at the latest reset."""

    angle_rad: FloatArray
    speed_pu: FloatArray
    storage_pu: FloatArray
    charge: FloatArray
    storage_energy_pu_s: FloatArray
    throughput_pu_s: FloatArray
    variation_pu: FloatArray
    recharged_pu_s: FloatArray  # zeros, since all power comes from the grid


class DetailedPlant(Plant):
    """Beyond what `Plant` has:

    - A command may have a fourth column, Qu. `reactive_command_pu` holds the latest ones.
    - `measure` reads the terminal voltage's angle in place of δ, and has the further readings |V|,
      Q, Pu and Qu. The truth has the further rows |V| and Qu.
    - The truth's Pa is the rotor's own, but ∫Pa dt is of the dispatch less Pe, as the laws take it.
    """

    def __init__(
        self,
        grid: DetailedGrid,
        preset: Preset = DETAILED,
        realism: Realism = IDEAL,
        seed: int = 1,
        step_s: float = STEP_S,
        relays: Relays | None = None,
    ) -> None:
        """`step_s` is the longest step. `seed` draws the PMUs' noise and gain errors."""
        super().__init__(grid.case, preset, realism)
        realism.check_for_full_models()
        if not STEP_S / 64 <= step_s <= STEP_S:
            raise InputError(f"step_s is {step_s:g}, but must be from 1/3840 to 1/60 s.")
        self.grid, self.relays, self.step_s = grid, relays, step_s
        self.pmus = pmu_parameters(grid, preset, realism, seed)
        self.rating_pu = np.zeros_like(grid.size_pu)  # of each machine's storage
        self._disabled: Collection[int] = ()
        # What the whole run adds up to, from before the latest reset.
        self._earlier = DetailedOutcome(0.0, 0.0, frequency_of(1, 0, 0, 0), None, [], 0.0, 0.0, 0.0)
        self._size_storage()
        self._watch = self._watch_at_rest()
        self._has_rested = False
        self.reset()

    @property
    def signals(self) -> Any:
        """Each machine's `SIGNALS`, on its own base. For the record alone, like the truth."""
        return self._system.units[: self.grid.size_pu.size]

    @property
    def state(self) -> DetailedState:
        """A copy, on the system base. For the record alone."""
        storage, none = self._system.units[self._watch.storage], np.zeros_like(self.rating_pu)
        return DetailedState(
            self.signals["angle"].copy(),
            self.signals["speed"].copy(),
            self.rating_pu * storage["power"],
            storage["charge"] * (self._watch.storage > 0),
            self.rating_pu * storage["energy"],
            self.rating_pu * storage["throughput"],
            self._watch.machines[stepping.VARIATION].copy(),
            none,
        )

    def states(self, model: str) -> Any:
        """The records of every device of a model, in the machines' order. For the record alone."""
        for group in self.grid.groups:
            if group.model.name == model:
                return group.states(self._stepper.rows[STATE].copy())
        raise InputError(f"{self.case.name} has no {model}.")

    def advance(self, t_s: float, commands: FloatArray = NO_COMMANDS) -> None:
        # The kernel writes into them, and checks no types.
        if commands is not NO_COMMANDS and not (
            isinstance(commands, np.ndarray)
            and commands.dtype == np.float64
            and commands.shape[1:] in ((3,), (4,))
            and commands.flags.carray
        ):
            raise InputError("commands are an array of floats, with rows of (time, machine, Pu).")
        super().advance(t_s, commands)

    def measure(self, frame: int) -> Measured:
        return self._measured(self._system, self._watch, frame)

    def electrical_pu(self) -> FloatArray:
        return np.asarray(self.signals["power"] * self.signals["base_pu"])

    def bus_voltages_pu(self) -> ComplexArray:
        """The true phasor of every bus."""
        injected = np.zeros_like(self._system.work)
        injected[self.grid.network.nodes] = [1, 1j] @ self._system.currents
        return np.asarray(self._factored.factors.solve(injected)[: self.case.buses.size])

    def cut_off(self, machine: int) -> float:
        self._commands_pu[:, machine] = 0.0
        return float(self._watch.machines[stepping.IMPULSE, machine])

    def disable_storage(self, machines: Collection[int]) -> None:
        self._disabled = machines
        self._connect(self.topology)

    def settling_s(self, fault: Fault) -> FloatArray:
        """NaN also for converters, tripped machines and lesser islands, which are not judged."""
        return np.where(self._watch.machines[stepping.INERTIA], super().settling_s(fault), np.nan)

    def trip_line(self, branch: int) -> Fault:
        """Open it now, and for good. Returns the disturbance, for `settling_s`."""
        return self._trip_now(range(self.case.branches.start.size)[branch], ())

    def trip_generator(self, machine: int) -> Fault:
        """Likewise. Its states stand still from now on, and its storage stays on the bus."""
        return self._trip_now(None, [range(self.command_pu.size)[machine]])

    def set_voltage_reference(self, machine: int, reference_pu: float) -> None:
        """That of its exciter, until the next reset."""
        self.signals["voltage_reference"][machine] = reference_pu
        self._evaluate()

    def reset(self) -> None:
        super().reset()
        self.command_pu, self.reactive_command_pu = self._commands_pu

    def outcome(self) -> DetailedOutcome:
        grid, watch, earlier = self.grid, self._watch, self._earlier
        storage = self._system.units[grid.size_pu.size : grid.first_load]
        exhausted = np.flatnonzero(np.isfinite(watch.machines[stepping.EXHAUSTED_S]))
        lowest, highest, final = watch.grid[[stepping.LOWEST, stepping.HIGHEST, stepping.MEAN]]
        unserved_pu = np.maximum(grid.rest.load_pu.real, 0) @ (1 - self._factored.served)
        stopped_pu = np.maximum(grid.mechanical_pu, 0) @ (1 - self.signals["online"])
        return DetailedOutcome(
            energy_pu_s=earlier.energy_pu_s + float(storage["throughput"] @ storage["base_pu"]),
            recharged_pu_s=0.0,
            frequency_hz=frequency_of(self.case.frequency_hz, lowest, highest, final),
            storage_left_on=left_on(self._mean_ordered_pu(), self.rating_pu),
            storage_exhausted=[self.case.machines.names[i] for i in exhausted],
            load_lost_mw=earlier.load_lost_mw + self.case.base_mva * float(unserved_pu),
            generation_lost_mw=earlier.generation_lost_mw + self.case.base_mva * float(stopped_pu),
            unsolved_s=float(watch.grid[stepping.UNSOLVED_S]),
        )

    def _measured(self, system: System, watch: stepping.Watch, frame: int) -> Measured:
        size = self.rating_pu.size
        out = np.empty((stepping.READINGS, size)), np.empty((stepping.TRUTHS, size))
        _measure(system, watch, self.pmus, frame, out)
        return Measured(*out)

    def _truth_at(self, t_s: float, idle: bool) -> FloatArray:
        """Before the next switching or command. A copy is stepped, so the run keeps its steps."""
        stepper, system, watch = map(_copied, (self._stepper, self._system, self._watch))
        plant = self._stepped._replace(stepper=stepper, system=system, watch=watch)
        _advance_through(plant, NO_COMMANDS, (self.t_s, t_s, idle))
        return self._measured(system, watch, 0).truth

    def _mean_ordered_pu(self) -> FloatArray:
        """Each unit's power without its recharge, over the last second."""
        ring, span_s = self._watch.ordered, min(self.t_s, LEFT_ON_S)
        order = np.argsort(ring.t_s)
        given = ring.values[order, 0].T
        before = np.array([np.interp(self.t_s - span_s, ring.t_s[order], x) for x in given])
        return np.asarray((given[:, -1] - before) / (span_s or 1))

    def _size_storage(self) -> None:
        grid, agents = self.grid, self.grid.agents
        power, energy, self._charge = (
            by_machine(self.case, self.preset, name)[agents]
            for name in ("storage_power_pm", "storage_energy_pm_s", "charge")
        )
        if not np.isfinite(power).all():
            raise InputError(
                "storage at the bus needs a finite power, since its current is limited."
            )
        self.rating_pu[agents] = power * (energy > 0) * grid.size_pu[agents]
        self._energy_s = np.divide(
            energy, power, out=np.ones(agents.size), where=power * energy > 0
        )

    def _storage(self) -> tuple[Any, Any]:
        """The parameters and the states of all storage, as views."""
        for group in self.grid.groups:
            if group.model is BUS_STORAGE:
                states = group.states(self._stepper.rows[STATE])
                return group.parameters(self._system.parameters), states
        return np.empty(0, BUS_STORAGE.parameter_type), np.empty(0, BUS_STORAGE.state_type)

    def _watch_at_rest(self) -> stepping.Watch:
        grid, size = self.grid, self.grid.size_pu.size
        machines, whole = np.zeros((stepping.MACHINE_ROWS, size)), np.zeros(stepping.GRID_ENTRIES)
        machines[stepping.OUTSIDE_BAND_S], machines[stepping.EXHAUSTED_S] = -np.inf, np.inf
        machines[stepping.DISPATCH] = grid.mechanical_pu
        whole[[stepping.WITHIN_S, stepping.OFF_S, stepping.OUT_OF_STEP_S]] = (
            self.t_s,
            np.inf,
            np.inf,
        )
        rows = np.zeros(size, np.int64)
        rows[grid.agents] = np.arange(size, grid.first_load)
        terminal = grid.rest.voltage_pu[grid.rest.terminals]
        power = terminal * grid.rest.current_pu.conj()
        angle_rad, zeros = grid.rest.angle_rad[grid.rest.terminals], np.zeros(size)
        readings = [angle_rad, zeros, zeros, power.real, abs(terminal), power.imag, zeros, zeros]
        # A grid that spreads that widely at rest would be out of step by the usual rule.
        rest_rad = float(np.ptp(grid.rest_angle_rad[grid.synchronous]))
        return stepping.Watch(
            machines,
            whole,
            rows,
            self._history([zeros], LEFT_ON_S),
            self._history(readings, filter_window_s(grid, self.realism)),
            self.preset.band_at(self.case.frequency_hz),
            self.preset.off_frequency_pu,
            OFF_FREQUENCY_S,
            rest_rad + math.pi / 2 if rest_rad > 0.75 * math.pi else math.pi,
        )

    def _history(self, at_rest: list[Any], span_s: float) -> History:
        rows, closest_s = HISTORY_STEPS * (span_s > 0), span_s / (HISTORY_STEPS - 3)
        t_s = self.t_s + 1.001 * closest_s * np.arange(1 - rows, 1)
        return History(t_s, np.tile(at_rest, (rows, 1, 1)), np.array([rows - 1]), closest_s)

    def _come_to_rest(self) -> None:
        grid, before = self.grid, self._watch
        if self._has_rested:
            self._earlier = self.outcome()
        self._has_rested, self._watch = True, self._watch_at_rest()
        kept = [stepping.LOWEST, stepping.HIGHEST, stepping.UNSOLVED_S]
        self._watch.grid[kept] = before.grid[kept]
        self._watch.machines[stepping.EXHAUSTED_S] = before.machines[stepping.EXHAUSTED_S]
        self._commands_pu = np.zeros((2, grid.size_pu.size))
        self._protection = self.relays and Protection(grid, self.relays)
        self._system, lag_s = grid.system(), self.realism.storage_lag_s or LAG_S
        self._system.units["base_pu"][grid.size_pu.size : grid.first_load] = self.rating_pu[
            grid.agents
        ]
        most_s = min(2 * lag_s, filter_window_s(grid, self.realism) / FILTER_STEPS or math.inf)
        self._stepper = stepper_of(grid, self.step_s, most_s)
        parameters, states = self._storage()
        parameters["ENERGY"], parameters["LAG"], states["charge"] = (
            self._energy_s,
            lag_s,
            self._charge,
        )
        self._connect(Topology())

    def _trip_now(self, branch: int | None, machines: Collection[int]) -> Fault:
        self._switch("trip", trip := Fault.trip(self.case, self.t_s, branch, machines))
        return trip

    def _become(self, topology: Topology) -> None:
        """Converters stop in an island that has no synchronous machine."""
        dead = ~self.grid.network.factored(topology).live[self.grid.rest.terminals]
        if stopped := frozenset(np.flatnonzero(dead).tolist()) - topology.tripped:
            self.happenings.append(Disconnected(self.t_s, stopped, 0.0))
            topology = replace(topology, tripped=topology.tripped | stopped)
        super()._become(topology)
        self._connect(topology)

    def _shed_mw(self, topology: Topology) -> float:
        load_pu = self.grid.rest.load_pu.real
        return self.case.base_mva * float(sum(share * load_pu[bus] for bus, share in topology.shed))

    def _connect(self, topology: Topology) -> None:
        grid, units, size = self.grid, self._system.units, self.grid.size_pu.size
        self._factored = network = grid.network.factored(topology)
        storage = slice(size, grid.first_load)
        was_online = units["online"][storage].copy()
        grid.connect(self._system, network, topology)
        online = units["online"]
        online[storage] &= (self.rating_pu[grid.agents] > 0) & ~np.isin(
            grid.agents, [*self._disabled]
        )
        # Storage that returns does so without current, and locked to its bus.
        returns, states = online[storage] > was_online, self._storage()[1]
        states["active"][returns] = states["reactive"][returns] = 0.0
        states["angle"][returns] = np.angle(units["voltage"][storage][returns])
        for branch, place in grid.metered:
            closed, admittances = branch not in topology.open_branches, slice(place, place + 4)
            self._system.parameters[admittances] = closed * grid.rest_parameters[admittances]
        # The verdict and the frequency are those of the island with the most inertia.
        island, inertia_s = network.island[grid.rest.terminals], self.case.machines.inertia_s
        main = island == np.bincount(island, inertia_s * online[:size]).argmax()
        self._watch.machines[stepping.INERTIA] = inertia_s * (online[:size] & main)
        self._stepped = stepping.Stepped(
            self._stepper, self._system, network.solver, self._watch, self._commands_pu
        )
        self._evaluate()

    def _evaluate(self) -> None:
        rows = self._stepper.rows
        evaluate(self._system, self._factored.solver, rows[STATE], rows[RATES])
        self._watch.machines[stepping.LAST_POWER] = self.electrical_pu()

    def _outside_band_s(self) -> FloatArray:
        return np.asarray(self._watch.machines[stepping.OUTSIDE_BAND_S])

    def _move(self, to_s: float, idle: bool) -> None:
        while (
            self._protection and (t_s := self._protection.next_sample_s(self.t_s)) < to_s + SAME_S
        ):
            self._step(t_s if t_s < to_s - SAME_S else to_s, idle)
            after = self._protection.sample(t_s, self.signals, self._factored.island, self.topology)
            if after is not (before := self.topology):
                shed_mw = self._shed_mw(after) - self._shed_mw(before)
                self.happenings.append(Disconnected(t_s, after.tripped - before.tripped, shed_mw))
                self._become(after)
        if to_s > self.t_s:
            self._step(to_s, idle)

    def _step(self, to_s: float, idle: bool) -> None:
        count = _advance_through(self._stepped, self._arrivals, (self.t_s, to_s, idle))
        self._arrivals, self.t_s = self._arrivals[count:], to_s
        self._judge()

    def _judge(self) -> None:
        mean, _, _, _, off_s, out_of_step_s, _ = self._watch.grid.tolist()
        if not math.isfinite(mean):
            raise RunError(
                f"the solver failed before {self.t_s:.3f} s: a state or a command is not finite."
            )
        if off_s < out_of_step_s:
            self._lose("off-frequency", off_s)
        if out_of_step_s < math.inf:
            self._lose("unstable", out_of_step_s)
