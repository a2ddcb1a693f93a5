"""A case with its full models, at rest and laid out for the kernels. Plants share one."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from flcgrid.arrays import BoolArray, FloatArray, IntArray
from flcgrid.devices.bus_storage import BUS_STORAGE, LAG_S
from flcgrid.devices.compiled import compiled
from flcgrid.devices.model import KINDS, Model
from flcgrid.devices.signals import SIGNALS
from flcgrid.devices.zip_load import IMPEDANCE, ZIP_LOAD, LoadShares
from flcgrid.dynamics.detailed.equations import System, evaluate
from flcgrid.dynamics.detailed.network import Dispatch, Factored, Network, operating_point
from flcgrid.dynamics.detailed.start import MovedLimit, Started, start_unit
from flcgrid.errors import InputError, at, some_of
from flcgrid.network.case import Case, Unit
from flcgrid.network.topology import Topology

FASTEST_RATE = 20_000  # 1/s: a quicker mode would need steps of under 0.1 ms
NUDGE = 1e-5  # of a state, for a difference quotient
AT_REST = 1e-5  # per second: a state that starts to move faster is refused


class Group(NamedTuple):
    """The devices of one model."""

    model: Model
    rows: IntArray  # of their units
    first_parameter: int
    first_state: int

    def parameters(self, of_all: FloatArray) -> Any:
        """Their records, as a view."""
        offset = 8 * self.first_parameter
        return np.ndarray(self.rows.size, self.model.parameter_type, of_all, offset)

    def states(self, of_all: FloatArray) -> Any:
        return np.ndarray(self.rows.size, self.model.state_type, of_all, 8 * self.first_state)


class DetailedGrid:
    def __init__(
        self, case: Case, agents: Sequence[int] | None = None, loads: LoadShares = IMPEDANCE
    ) -> None:
        """`agents` are the machines that have storage. By default all synchronous ones do."""
        if not case.units:
            raise InputError(f"{case.name} has no full models. Read it with read_detailed.")
        self.case, self.rest = case, operating_point(case)
        rest, names = self.rest, case.machines.names
        self.synchronous = case.machines.synchronous
        if not self.synchronous.any():
            raise InputError(
                f"{case.name} has no synchronous machine for its converters to follow."
            )
        self.agents = self._chosen(agents)
        loaded = np.flatnonzero(rest.load_pu * (loads != IMPEDANCE))
        # The units are the machines, then their storage, then loads. These are their buses.
        self.terminals = np.r_[rest.terminals, rest.terminals[self.agents], loaded]
        self.first_load = len(names) + self.agents.size
        self.dispatch = Dispatch.of(case)
        self.mechanical_pu, self.size_pu = self.dispatch.mechanical_pu, self.dispatch.size_pu

        shares = *loads.current, *loads.power
        others = [BUS_STORAGE(1.0, LAG_S)] * self.agents.size
        others += [ZIP_LOAD(x.real, x.imag, *shares) for x in rest.load_pu[loaded].tolist()]
        signals, devices = self._start([*case.units, *(Unit(case.base_mva, (x,)) for x in others)])
        measured = [bus for unit in devices for each in unit for bus in each.buses.values()]
        nodes = np.union1d(self.terminals, np.array(measured, np.int64))
        self._lay_out(signals, devices, nodes)
        machines = self._system.units[: len(names)]
        norton_pu = machines["admittance"] * machines["base_pu"]
        self.network = Network(rest, nodes, norton_pu, self.synchronous)
        self.moved_limits = [
            MovedLimit(name, each.model.name, *moved)
            for name, unit in zip(names, devices, strict=False)
            for each in unit
            for moved in each.parameters.moved
        ]
        self._require_rest()
        self.fastest_rate = self._fastest_rate()
        self.rest_angle_rad: FloatArray = machines["angle"].copy()

    @property
    def notes(self) -> tuple[str, ...]:
        """What the files hold that the model leaves out or assumes, and the limits that moved."""
        if not self.moved_limits:
            return self.case.notes
        moved = some_of(self.moved_limits)
        return (*self.case.notes, f"States start outside limits, which are moved out: {moved}.")

    def system(self) -> System:
        """A copy of its own for whoever is to evaluate it."""
        return System._make(map(copy, self._system))

    def loads_alone(self) -> System:
        """A system without states. Its other units are idle sources on the system's base."""
        calls, phases = _calls(each for each in self.groups if each.model is ZIP_LOAD)
        system = self.system()._replace(calls=calls, phases=phases, iterated=calls.size > 0)
        others = system.units[: self.first_load]
        others["base_pu"], others["source"], others["admittance"] = 1, 0, 0
        return system

    def connect(self, system: System, network: Factored, topology: Topology) -> None:
        """Tell a system which of its units are online, and how much of each load is served."""
        units, loads = system.units, slice(self.first_load, None)
        units["online"] = network.live[self.terminals]
        units["online"][list(topology.tripped)] = False
        units["base_pu"][loads] = network.served[self.terminals[loads]]

    @cached_property
    def speeds_and_angles(self) -> tuple[BoolArray, BoolArray]:
        """Which states are those."""
        marks = np.array(
            [(name == "speed", unit == "rad") for *_, name, unit in self.state_names()]
        )
        return marks[:, 0], marks[:, 1]

    def slope(self, system: System, direction: FloatArray) -> FloatArray:
        """The derivatives' rate of change along a direction from rest. `system` is scratch.

        Both of its points lie beside the state of rest, where a limit may make a derivative jump.
        """
        rates, solver = np.empty((2, direction.size)), self.network.factored(Topology()).solver
        for nudges, out in enumerate(rates, 1):
            for _ in range(1 + 2 * system.iterated):  # each brings an iterated solution closer
                evaluate(system, solver, self.rest_state + nudges * NUDGE * direction, out)
        return np.asarray((rates[1] - rates[0]) / NUDGE)

    def _fastest_rate(self) -> float:
        """The largest |eigenvalue| at rest in 1/s, by the power method."""
        system, direction, growth = self.system(), np.cos(np.arange(self.rest_state.size) ** 2), []
        for _ in range(40):
            direction = self.slope(system, direction)
            growth.append(max(abs(direction).max(), 1e-3))
            direction /= growth[-1]
        if not (rate := float(np.exp(np.log(growth[20:]).mean()))) < FASTEST_RATE:
            raise self._refusal(
                abs(direction).argmax(),
                f"is too quick to step. Its time constant is about {1 / rate:.1g} s, and the least "
                f"is {1 / FASTEST_RATE:g} s. Check its gains and time constants",
            )
        return rate

    def _refusal(self, state: np.intp, why: str) -> InputError:
        row, model, name, _ = list(self.state_names())[state]
        return InputError(f"{self._described(row)}: {model}'s state '{name}' {why}.")

    def state_names(self) -> Iterator[tuple[int, str, str, str]]:
        """For each state: its unit's row, its model, its name and its unit of measure."""
        for model, rows, *_ in self.groups:
            own = [x[:2] for x in model.state_fields for _ in range(x.length or 1)]
            yield from ((row, model.name, *each) for row in rows.tolist() for each in own)

    def _chosen(self, agents: Sequence[int] | None) -> IntArray:
        if agents is None:
            return np.flatnonzero(self.synchronous)
        count = self.synchronous.size
        if len(set(agents)) < len(agents) or not set(agents) <= set(range(count)):
            raise InputError(
                f"agents are at different machines, whose places are 0 to {count - 1}."
            )
        return np.array(agents, np.int64)

    def _described(self, row: int) -> str:
        case = self.case
        if row < len(case.units):
            return f"{case.machines.names[row]} at bus {case.buses[case.machines.at[row]]}"
        return f"bus {self.rest.case.buses[self.terminals[row]]}"

    def _start(self, units: list[Unit]) -> tuple[list[SimpleNamespace], list[list[Started]]]:
        places = {number: i for i, number in enumerate(self.case.buses.tolist())}
        currents = [*self.rest.current_pu.tolist(), *[0j] * (len(units) - len(self.case.units))]
        signals, devices = [], []
        for row, (unit, current) in enumerate(zip(units, currents, strict=True)):
            with at(self._described(row)):
                own, started = start_unit(self.rest, places, unit, self.terminals[row], current)
            signals.append(own)
            devices.append(started)
        return signals, devices

    def _lay_out(
        self, signals: list[SimpleNamespace], devices: list[list[Started]], nodes: IntArray
    ) -> None:
        by_model = defaultdict[Model, list[Started]](list)
        for row, unit in enumerate(devices):
            for each in unit:
                each.parameters.unit_row = row
                by_model[each.model].append(each)
        self.groups: list[Group] = []
        self.metered: list[tuple[int, int]] = []  # a branch, and the place of its admittances
        parameters, states, remote, ends = [], [], [], (0, 0)
        for model in sorted(by_model, key=lambda each: KINDS.index(each.kind)):
            own, layout = by_model[model], model.parameter_type
            records = _records(layout, [each.parameters for each in own])
            self.groups.append(Group(model, records["unit_row"].copy(), *ends))
            place = {name: x[1] // 8 for name, x in (layout.fields or {}).items()}
            for first, each in zip(range(ends[0], 2**62, layout.itemsize // 8), own, strict=False):
                remote += [(first + place[f"{k}_voltage"], x) for k, x in each.buses.items()]
                self.metered += [(x, first + place[f"{k}_near"]) for k, x in each.circuits.items()]
            parameters.append(records.view(float))
            states.append(_records(model.state_type, [each.states for each in own]).view(float))
            ends = ends[0] + parameters[-1].size, ends[1] + states[-1].size
        self.rest_state: FloatArray = np.concatenate(states)
        self.rest_parameters: FloatArray = np.concatenate(parameters)
        units, measured = _records(SIGNALS, signals), np.array(remote, np.int64).reshape(-1, 2)
        units["node"] = np.searchsorted(nodes, self.terminals)
        measured[:, 1] = np.searchsorted(nodes, measured[:, 1])
        self._system = System(
            *_calls(self.groups),
            parameters=self.rest_parameters,
            remote=measured,
            units=units,
            voltages=np.tile(self.rest.voltage_pu[nodes], (3, 1)),
            currents=np.zeros((2, nodes.size)),
            work=np.zeros(self.rest.voltage_pu.size, complex),
            iterated=any(model.follows_voltage for model in by_model),
        )

    def _require_rest(self) -> None:
        before, rates = self.rest_state.copy(), np.empty_like(self.rest_state)
        evaluate(self._system, self.network.factored(Topology()).solver, self.rest_state, rates)
        moving = ~(abs(rates) + abs(self.rest_state - before) < AT_REST * (1 + abs(before)))
        if moving.any():
            raise self._refusal(
                moving.argmax(),
                "does not start at rest. Check the unit's numbers, and that no lower limit is "
                "above an upper one",
            )


def _records(layout: np.dtype[np.void], values: list[SimpleNamespace]) -> Any:
    records = np.zeros(len(values), layout)
    for name in layout.names or ():
        column = np.array([getattr(each, name, 0) for each in values])
        records[name].T[:] = column.T
    return records


def _calls(groups: Iterable[Group]) -> tuple[IntArray, IntArray]:
    """`System.calls` and `System.phases`. Machines respond before any control reads them."""
    sources, followers, responses, derivatives = phases = [
        list[tuple[int, ...]]() for _ in range(4)
    ]
    for model, rows, *firsts in groups:
        for calls, equations in (
            (followers if model.follows_voltage else sources, model.source),
            (responses, model.response),
            (derivatives, model.derivatives),
        ):
            if equations:
                calls.append((compiled(model, equations).address, *firsts, rows.size))
    ends = np.cumsum([0, len(sources), len(followers), len(responses) + len(derivatives)])
    return np.array([call for each in phases for call in each], np.int64).reshape(-1, 4), ends
