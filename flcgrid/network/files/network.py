"""The network of a MATPOWER or PSS/E file: what is in service, per unit on its base."""

import math
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy

from flcgrid.arrays import ComplexArray
from flcgrid.errors import InputError, some_of
from flcgrid.network.case import Branches, Case, Machines, VoltageControls
from flcgrid.network.files.branches import branches_of
from flcgrid.network.files.generators import Generator, generators_of
from flcgrid.network.files.library import GridFile, Record, complex_of, numbers
from flcgrid.network.files.matpower import read_matpower
from flcgrid.network.files.operating_point import settled
from flcgrid.network.files.raw import read_raw

MAX_MACHINES = 5000


def read_network(path: Path, text: str, frequency_hz: float | None) -> "Network":
    if not (read := {".m": read_matpower, ".raw": read_raw}.get(path.suffix.lower())):
        raise InputError("a grid is ieee39, a MATPOWER .m file or a PSS/E .raw file.")
    return Network(path.name, read(text), frequency_hz)


class Network:
    def __init__(self, name: str, file: GridFile, frequency_hz: float | None) -> None:
        self.name, self._tables, self.notes = name, file.tables, file.notes.copy()
        self.other_models: dict[tuple[str, str], list[str]] = {}  # of a .dyr, by bus and id
        self.base_mva = float(file.tables["base_mva"])
        self.psse: bool = file.tables["source_format"] == "psse"
        self._frequency_hz = frequency_hz or float(file.tables["base_frequency"])
        if not (1e-9 < self.base_mva < math.inf and 1 <= self._frequency_hz <= 1000):
            raise InputError("its base power or its frequency is out of range.")
        if not (self.psse or frequency_hz):
            self.notes.append("MATPOWER files give no frequency. It is 60 Hz, unless you set it.")
        self._buses = {x["id"]: x for x in file.tables["buses"] if x["kind"] != "ISOLATED"}
        self._note_isolated_loads()
        branches, stars = branches_of(file.tables, self.notes)
        self._buses |= stars
        self._branches = [x for x in branches if x.start in self._buses and x.end in self._buses]
        self.generators = list(generators_of(file.tables, self._buses))
        if self.psse:
            self._stop_machines_at_load_buses()
        self._keep_one_island()
        self.positions = {number: i for i, number in enumerate(self._buses)}
        if (count := sum(each.running for each in self.generators)) > MAX_MACHINES:
            raise InputError(f"it has {count:,} machines, and the limit is {MAX_MACHINES:,}.")
        self._converters = [each for each in file.converters if each.bus in self._buses]
        self._note_fixed_equipment()
        self._plants = self._regulating_machines()
        self._slack = self._swing_buses()

    def _on(self, kind: str) -> list[Record]:
        return [x for x in self._tables[kind] if x["in_service"] and x["bus"] in self._buses]

    def _note_isolated_loads(self) -> None:
        loads = (each for each in self._tables["loads"] if each["p"] or each["q"])
        machines = (each for each in self._tables["generators"] if each["in_service"])
        if isolated := sorted({each["bus"] for each in (*loads, *machines)} - self._buses.keys()):
            self.notes.append(
                f"Isolated (type 4), and left out with their loads and machines: "
                f"bus {some_of(isolated)}."
            )

    def _stop_machines_at_load_buses(self) -> None:
        running = (each.bus for each in self.generators if each.running)
        if idle := {bus for bus in running if self._buses[bus]["kind"] == "PQ"}:
            self.notes.append(
                f"The machines at bus {some_of(sorted(idle))} are left out, as in PSS/E, because "
                "a load bus (type 1) has none in service. Give the bus type 2 to run them."
            )
            self._stop(idle)

    def _stop(self, buses: set[int]) -> None:
        self.generators = [
            replace(each, running=False) if each.bus in buses else each for each in self.generators
        ]

    def _keep_one_island(self) -> None:
        listed = list(self._buses)
        place = {number: i for i, number in enumerate(listed)}
        ends = np.array([(place[a], place[b]) for a, b, *_ in self._branches], int).reshape(-1, 2)
        graph = scipy.sparse.csr_array(
            (np.ones(len(ends)), (ends[:, 0], ends[:, 1])), shape=(len(place), len(place))
        )
        _, pieces = scipy.sparse.csgraph.connected_components(graph, directed=False)
        island = dict(zip(listed, pieces, strict=True))
        alive = {island[each.bus]: each.bus for each in self.generators if each.running}
        if len(alive) > 1:
            raise InputError(
                f"it is {len(alive)} islands with generators, such as those at bus "
                f"{some_of(alive.values())}. flcgrid models one synchronous grid, so make the "
                "buses of the other islands isolated (type 4)."
            )
        self._branches = [each for each in self._branches if island[each.start] in alive]
        if not (alive and self._branches):
            raise InputError(f"it has no {'branch' if alive else 'generator'} in service.")
        if dead := [number for number in listed if island[number] not in alive]:
            self.notes.append(f"Connected to no generator, and left out: bus {some_of(dead)}.")
            self._buses = {k: bus for k, bus in self._buses.items() if island[k] in alive}

    def _note_fixed_equipment(self) -> None:
        if self._converters:
            injected_mw: dict[int, float] = defaultdict(float)
            for each in self._converters:
                injected_mw[each.bus] += each.injected_mva.real
            ends = some_of(f"{mw:z.1f} MW at bus {bus}" for bus, mw in injected_mw.items())
            self.notes.append(
                f"HVDC links are fixed injections: {ends}. Like loads, they are constant "
                "impedances once the run has begun."
            )
        if any(each["control"] for each in self._on("shunts")):
            self.notes.append("Switched shunts stay as the file has them.")
        controls = (x["control"] for x in self._tables["branches"] if x["in_service"])
        if any(each and each.get("enabled") for each in controls):
            self.notes.append("Tap changers and phase shifters stay as the file has them.")

    def _regulating_machines(self) -> dict[int, list[Generator]]:
        """By bus. The last machine's set point is that of its bus."""
        plants, unset = defaultdict(list), list[int]()
        for each in self.generators:
            if each.running and self._buses[each.bus]["kind"] != "PQ":
                plants[each.bus].append(replace(each, set_point_pu=each.set_point_pu or 1.0))
                unset += [each.bus] * (not each.set_point_pu)
        if unset:
            self.notes.append(f"A set point of 0 at bus {some_of(unset)} is taken as 1 pu.")
        if differing := [k for k, own in plants.items() if len({x.set_point_pu for x in own}) > 1]:
            self.notes.append(
                f"The machines at bus {some_of(differing)} differ in their voltage set points. "
                "That of each bus's last machine holds."
            )
        return dict(plants)

    def _swing_buses(self) -> list[int]:
        regulating = [bus for bus in self._buses if bus in self._plants]
        if swing := [bus for bus in regulating if self._buses[bus]["kind"] == "REF"]:
            if len(swing) > 1:
                self.notes.append(f"Each of the swing buses {some_of(swing)} keeps its angle.")
            return swing
        if self.psse or not regulating:
            raise InputError(
                "no swing bus (type 3) has a generator in service. "
                "Give type 3 to the bus of a generator that is."
            )
        self.notes.append(
            "No swing bus (type 3) has a generator in service, so the first generator bus "
            f"balances the grid, as in MATPOWER: bus {regulating[0]}."
        )
        return regulating[:1]

    def _controls(self) -> VoltageControls:
        found: dict[int, tuple[int | None, float, float, float, float]] = {}
        for each in self._converters:
            if each.set_point_pu:
                before = found.get(each.bus, (0, 0, 0, 0))[2:4]
                least, most = np.array(each.limits_mvar) / self.base_mva + before
                found[each.bus] = each.regulated, each.set_point_pu, least, most, 100.0
        for bus, machines in self._plants.items():
            least, most = map(sum, zip(*(x.reactive_limits_pu for x in machines), strict=True))
            if bus in found:
                least, most = least + found[bus][2], most + found[bus][3]
            last = machines[-1]
            found[bus] = last.regulated, last.set_point_pu, least, most, last.weight
        for bus in self._slack:
            # A swing bus holds its own voltage, without limits.
            regulated, set_point_pu, *_ = found[bus]
            own_pu = set_point_pu if regulated == bus else numbers(self._buses[bus], "vm")[0]
            found[bus] = bus, own_pu, -math.inf, math.inf, 1.0
        targets = self.positions.keys() - self._slack
        at = [self.positions[bus] for bus in found]
        held = [self.positions[x[0] if x[0] in targets else bus] for bus, x in found.items()]
        values = np.array([each[1:] for each in found.values()]).T
        last_pu = dict(zip(held, values[0], strict=True))  # a bus has only one voltage
        set_points = np.array([last_pu[bus] for bus in held])
        return VoltageControls(np.array(at), np.array(held), set_points, values[1:3], values[3])

    def _loads(self) -> ComplexArray:
        load_mva = np.zeros((3, len(self._buses)), complex)
        for each in self._on("loads"):
            total, place = complex_of(each, "p", "q"), self.positions[each["bus"]]
            load_mva[0, place] += total
            if parts := each["voltage_model"]:
                current, impedance = (
                    complex_of(parts, f"p_constant_{x}", f"q_constant_{x}")
                    for x in ("current", "impedance")
                )
                load_mva[:, place] += (-current - impedance, current, impedance)
        for converter in self._converters:
            load_mva[0, self.positions[converter.bus]] -= converter.injected_mva
        return np.asarray(load_mva / self.base_mva, np.complex128)

    def case(self, machines: Machines) -> Case:
        place, buses = self.positions, self._buses.values()
        voltage, angle_deg = np.array([numbers(each, "vm", "va") for each in buses]).T
        shunt = np.zeros(len(place), complex)
        for each in self._on("shunts"):
            shunt[place[each["bus"]]] += complex_of(each, "g", "b") / self.base_mva
        start, end, *values = zip(*self._branches, strict=True)
        ends = (np.array([place[bus] for bus in each]) for each in (start, end))
        as_read = Case(
            name=self.name,
            frequency_hz=self._frequency_hz,
            buses=np.array(list(place)),
            slack=np.array([place[bus] for bus in self._slack]),
            controls=self._controls(),
            voltage_pu=np.where(voltage > 0.1, voltage, 1.0),
            angle_rad=np.radians(angle_deg),
            load_pu=self._loads(),
            shunt_pu=shunt,
            branches=Branches(*ends, *(np.array(each, complex) for each in values)),
            machines=machines,
            base_mva=self.base_mva,
        )
        commutated = np.array([place[x.bus] for x in self._converters if x.commutated], np.int64)
        listed = np.array([each["kind"] != "STAR" for each in buses])
        case = settled(as_read, self.psse, commutated, listed)
        return replace(case, notes=(*self.notes, *case.notes))
