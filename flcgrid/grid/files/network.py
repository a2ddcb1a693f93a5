"""The network of a MATPOWER or PSS/E file: what is in service, per unit on its base."""

import io
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from flcgrid.errors import InputError, some_of
from flcgrid.grid.case import Branches, Case, Machines
from flcgrid.grid.files.screen import screened_matpower, screened_raw

MAX_BUSES, MAX_MACHINES = 10_000, 1000
JUMPER_PU = 1e-4j  # for a closed switch, or a branch without impedance
UNLIMITED = 9900  # MW or Mvar: files write such a number where there is no limit

type Record = dict[str, Any]
type Branch = tuple[int, int, complex, complex, complex, complex]  # as in `Branches`


@dataclass(frozen=True)
class Generator:
    bus: int
    id: str  # PSS/E's, or its place among those of its bus
    running: bool
    power_pu: complex
    rating_pu: float
    base_mva: float  # of its data in a .dyr
    source_pu: complex | None  # PSS/E's source impedance, on that base
    step_up: tuple[float, float]  # the reactance and ratio of a transformer in its own record


def read_network(path: Path, text: str, frequency_hz: float | None) -> "Network":
    import powerio

    if (suffix := path.suffix.lower()) not in (".m", ".raw"):
        raise InputError("a grid is ieee39, a MATPOWER .m file or a PSS/E .raw file.")
    text, ids = (screened_matpower(text), []) if suffix == ".m" else screened_raw(text)
    try:
        module = powerio.parse(io.StringIO(text), format="matpower" if suffix == ".m" else "psse")
        if (count := module.value.n_buses) > MAX_BUSES:
            raise InputError(f"it has {count:,} buses, and the limit is {MAX_BUSES:,}.")
        # Only this form has all that powerio has read.
        data = json.loads(powerio.serialize(module).text or "")["value"]["data"]
    except powerio.PowerIOError as error:
        raise InputError(f"{str(error).partition(': ')[2] or error}.") from None
    for generator, name in zip(data["generators"], ids, strict=False):
        generator["id"] = name
    return Network(path.name, data, frequency_hz)


def _numbers(record: Record, *keys: str) -> list[float]:
    values = [float(record[key]) for key in keys]  # an infinity comes as a word
    if not all(abs(value) < 1e12 for value in values):
        where = record.get("bus") or record.get("from") or record.get("id")
        raise InputError(f"a record at bus {where} holds a number that is not finite.")
    return values


def _complex(record: Record, real: str, imaginary: str) -> complex:
    return complex(*_numbers(record, real, imaginary))


def _ratio(record: Record) -> complex:
    tap, shift_deg = _numbers(record, "tap", "shift")
    return complex((tap or 1.0) * np.exp(1j * math.radians(shift_deg)))


class Network:
    def __init__(self, name: str, data: Record, frequency_hz: float | None) -> None:
        self.name, self._data, self.notes = name, data, list[str]()
        self.other_models: dict[tuple[str, str], list[str]] = {}  # of a .dyr, by bus and id
        self.base_mva, self._psse = float(data["base_mva"]), data["source_format"] == "psse"
        self._frequency_hz = frequency_hz or float(data["base_frequency"])
        if not (0 < self.base_mva < math.inf and 1 <= self._frequency_hz <= 1000):
            raise InputError("its base power or its frequency is out of range.")
        if not (self._psse or frequency_hz):
            self.notes.append("MATPOWER files give no frequency. It is 60 Hz, unless you set it.")
        for key, what in (("hvdc", "HVDC lines"), ("storage", "storage units of its own")):
            if any(each["in_service"] for each in data[key]):
                raise InputError(f"it has {what} in service, which flcgrid does not model.")
        self._buses = {bus["id"]: bus for bus in data["buses"] if bus["kind"] != "ISOLATED"}
        self._shunts = [
            (x["bus"], _complex(x, "g", "b") / self.base_mva) for x in self._on("shunts")
        ]
        self._branches = list(self._all_branches())
        self._keep_one_island()
        self.generators = list(self._generators())
        if (count := sum(each.running for each in self.generators)) > MAX_MACHINES:
            raise InputError(f"it has {count:,} machines, and the limit is {MAX_MACHINES:,}.")

    def _on(self, kind: str) -> list[Record]:
        return [x for x in self._data[kind] if x["in_service"] and x["bus"] in self._buses]

    def _all_branches(self) -> Iterator[Branch]:
        found: list[Branch] = []
        for each in (x for x in self._data["branches"] if x["in_service"]):
            half = 0.5j * _numbers(each, "b")[0]
            ends = each.get("charging")
            shunts = [_complex(ends, f"g_{x}", f"b_{x}") if ends else half for x in ("fr", "to")]
            impedance = _complex(each, "r", "x")
            found.append((each["from"], each["to"], impedance, shunts[0], shunts[1], _ratio(each)))
        found += [(x["from"], x["to"], 0, 0, 0, 1) for x in self._data["switches"] if x["closed"]]
        found += self._windings()
        if jumpers := [f"{a}-{b}" for a, b, impedance, *_ in found if not impedance]:
            self.notes.append(
                f"Without impedance, and so given {JUMPER_PU.imag:g} pu: {some_of(jumpers)}."
            )
        for start, end, impedance, *rest in found:
            if start == end:
                raise InputError(f"a branch joins bus {start} to itself.")
            if start in self._buses and end in self._buses:
                yield start, end, impedance or JUMPER_PU, rest[0], rest[1], rest[2]

    def _windings(self) -> Iterator[Branch]:
        """A three-winding transformer is three branches to a new bus, its star point."""
        first = max((bus["id"] for bus in self._data["buses"]), default=0) + 1
        records = (x.get("value", x) for x in self._data["transformers_3w"])
        stars = dict(enumerate((x for x in records if x["in_service"]), first))
        for star, each in stars.items():
            self._buses[star] = {"kind": "PQ", "vm": each["star_vm"], "va": each["star_va"]}
            self._shunts.append((star, _complex(each, "mag_g", "mag_b")))
            z12, z23, z31 = (_complex(pair, "r", "x") for pair in each["z"])
            own = (z12 + z31 - z23) / 2, (z12 + z23 - z31) / 2, (z23 + z31 - z12) / 2
            in_service = each["extras"].get("winding_in_service", [True] * 3)
            for winding, z, on in zip(each["windings"], own, in_service, strict=True):
                if on:
                    yield winding["bus"], star, z if abs(z) > 1e-6 else 1e-6j, 0, 0, _ratio(winding)
        if stars:
            self.notes.append(
                f"The star points of three-winding transformers are bus {some_of(stars)}."
            )

    def _keep_one_island(self) -> None:
        numbers = list(self._buses)
        place = {number: i for i, number in enumerate(numbers)}
        ends = np.array([(place[a], place[b]) for a, b, *_ in self._branches], int).reshape(-1, 2)
        graph = sparse.csr_array(
            (np.ones(len(ends)), (ends[:, 0], ends[:, 1])), shape=(len(place), len(place))
        )
        island = dict(zip(numbers, connected_components(graph, directed=False)[1], strict=True))
        alive = {island[each["bus"]]: each["bus"] for each in self._on("generators")}
        if not (alive and self._branches):
            raise InputError(f"it has no {'branch' if alive else 'generator'} in service.")
        if len(alive) > 1:
            raise InputError(
                f"it is {len(alive)} islands with generators, such as those at bus "
                f"{some_of(alive.values())}. flcgrid models one connected grid."
            )
        if dead := [number for number in numbers if island[number] not in alive]:
            self.notes.append(f"Connected to no generator, and left out: bus {some_of(dead)}.")
            self._buses = {k: bus for k, bus in self._buses.items() if island[k] in alive}

    def _generators(self) -> Iterator[Generator]:
        details = (self._data.get("detailed_connectivity") or {}).get("component_metadata", [])
        extras = {
            each["component"]["local_id"]: each["properties"]
            for each in details
            if each["component"]["component_type"] == "generator"
        }
        counts: dict[int, int] = {}
        for each in self._data["generators"]:
            bus, power, own = each["bus"], _complex(each, "pg", "qg"), extras.get(each["uid"], {})
            counts[bus], (base_mva,) = counts.get(bus, 0) + 1, _numbers(each, "mbase")
            limits = (abs(float(each[key])) for key in ("pmax", "pmin", "qmax", "qmin"))
            # Many MATPOWER files give every machine the system's base, whatever its size.
            sizes = [base_mva] if self._psse or 0 < base_mva != self.base_mva else limits
            rating = max([abs(power), *(x for x in sizes if x < UNLIMITED)]) or self.base_mva
            source = complex(float(own.get("psse_zr", 0)), float(own.get("psse_zx", 1)))
            yield Generator(
                bus=bus,
                id=each.get("id", str(counts[bus])),
                running=each["in_service"] and bus in self._buses,
                power_pu=power / self.base_mva,
                rating_pu=rating / self.base_mva,
                base_mva=base_mva if base_mva > 0 else self.base_mva,
                source_pu=source if self._psse else None,
                step_up=(float(own.get("psse_xt", 0)), float(own.get("psse_gtap", 1))),
            )

    @property
    def positions(self) -> dict[int, int]:
        return {number: i for i, number in enumerate(self._buses)}

    def case(self, machines: Machines) -> Case:
        place, size = self.positions, len(self._buses)
        voltage, angle_deg = np.array([_numbers(x, "vm", "va") for x in self._buses.values()]).T
        voltage, held, remote = np.where(voltage > 0.1, voltage, 1.0), np.zeros(size, bool), []
        for each in reversed(self._on("generators")):
            if self._buses[bus := each["bus"]]["kind"] != "PQ":
                held[place[bus]] = True
                if each["regulated_bus"] in (None, bus):
                    voltage[place[bus]] = _numbers(each, "vg")[0] or 1.0
                else:
                    remote.append(bus)
        notes = self.notes.copy()
        if remote:
            notes.append(
                f"The machines at bus {some_of(sorted(remote))} regulate other buses. "
                "They hold their own at the file's voltage."
            )
        if any(each["control"] for each in self._on("shunts")):
            notes.append("Switched shunts stay as the file has them.")
        load, shunt = np.zeros((3, size), complex), np.zeros(size, complex)
        for each in self._on("loads"):
            total, parts = _complex(each, "p", "q"), each["voltage_model"]
            varying = [
                _complex(parts, f"p_constant_{x}", f"q_constant_{x}") if parts else 0
                for x in ("current", "impedance")
            ]
            load[:, place[each["bus"]]] += (
                np.array([total - sum(varying), *varying]) / self.base_mva
            )
        for bus, admittance in (each for each in self._shunts if each[0] in place):
            shunt[place[bus]] += admittance
        start, end, *values = zip(*(x for x in self._branches if x[0] in place), strict=True)
        ends = (np.array([place[bus] for bus in each]) for each in (start, end))
        return Case(
            name=self.name,
            frequency_hz=self._frequency_hz,
            buses=np.array(list(place)),
            slack=place[self._slack(notes)],
            held=held,
            voltage_pu=voltage,
            angle_rad=np.radians(angle_deg),
            load_pu=load,
            shunt_pu=shunt,
            branches=Branches(*ends, *(np.array(each, complex) for each in values)),
            machines=machines,
            notes=tuple(notes),
        )

    def _slack(self, notes: list[str]) -> int:
        swing = {
            x["bus"]: x for x in self._on("generators") if self._buses[x["bus"]]["kind"] == "REF"
        }
        if not swing:
            raise InputError("no swing bus (type 3) has a generator in service.")
        if len(swing) > 1:
            notes.append(f"Of the swing buses {some_of(swing)}, only the first balances the grid.")
        return int(next(iter(swing)))
