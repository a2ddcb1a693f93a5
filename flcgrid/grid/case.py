"""A grid's data, per unit on the system base."""

import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flcgrid.arrays import ComplexArray, FloatArray, IntArray
from flcgrid.errors import InputError, in_words


@dataclass(frozen=True)
class Branches:
    """Lines and transformers as π sections, one entry each. Ends are positions in `Case.buses`."""

    start: IntArray
    end: IntArray
    impedance_pu: ComplexArray  # r + jx
    charging_pu: FloatArray  # b, both ends together
    tap: ComplexArray  # off-nominal ratio, at the start


@dataclass(frozen=True)
class Machines:
    """Classical synchronous machines, one entry each."""

    names: tuple[str, ...]
    at: IntArray  # position in `Case.buses`
    inertia_s: FloatArray  # H
    transient_reactance_pu: FloatArray  # x'd
    power_pu: FloatArray  # dispatch
    voltage_pu: FloatArray  # terminal set point


@dataclass(frozen=True)
class Case:
    name: str
    frequency_hz: float
    buses: IntArray  # the numbers that users type
    slack: int  # position in `buses`
    load_pu: ComplexArray  # P + jQ at each bus
    branches: Branches
    machines: Machines

    def loaded(self, share: float) -> "Case":
        """Every load and every machine's dispatch, times `share`."""
        machines = replace(self.machines, power_pu=share * self.machines.power_pu)
        return replace(self, load_pu=share * self.load_pu, machines=machines)

    def bus_index(self, bus: int) -> int:
        found = np.flatnonzero(self.buses == bus)
        if not found.size:
            first, last = self.buses.min(), self.buses.max()
            raise InputError(f"there is no bus {bus}. Buses run from {first} to {last}.")
        return int(found[0])

    def branch_ends(self, branch: int) -> tuple[int, int]:
        start, end = self.branches.start[branch], self.branches.end[branch]
        return int(self.buses[start]), int(self.buses[end])

    def branch_name(self, branch: int) -> str:
        """The text that `branch_index` reads back."""
        one, other = sorted(self.branch_ends(branch))
        circuit = self._circuits(one, other).index(branch) + 1
        return f"{one}-{other}" + (f":{circuit}" if circuit > 1 else "")

    def branch_index(self, name: str) -> int:
        """`16-17` is the first circuit between two buses, and `16-17:2` the second."""
        parts = re.fullmatch(r"\s*(\d{1,9})\s*[-–]\s*(\d{1,9})\s*(?::\s*(\d{1,9})\s*)?", name)
        if not parts:
            raise InputError(f"'{name}' is not a line. Write its two buses, as in \"21-22\".")
        one, other, circuit = int(parts[1]), int(parts[2]), int(parts[3] or 1)
        circuits = self._circuits(one, other)
        if not circuits:
            here, start, end = self.bus_index(one), self.branches.start, self.branches.end
            neighbours = np.unique(self.buses[np.r_[end[start == here], start[end == here]]])
            raise InputError(
                f"no line joins buses {one} and {other}. "
                f"Bus {one} connects to {in_words(neighbours)}."
            )
        if not 1 <= circuit <= len(circuits):
            raise InputError(
                f"there is no circuit {circuit} between buses {one} and {other}, "
                f"which have {len(circuits)}."
            )
        return circuits[circuit - 1]

    def _circuits(self, one: int, other: int) -> list[int]:
        a, b = self.bus_index(one), self.bus_index(other)
        start, end = self.branches.start, self.branches.end
        joins = ((start == a) & (end == b)) | ((start == b) & (end == a))
        return [int(branch) for branch in np.flatnonzero(joins)]


# The paper's five faults: the faulted bus and the line that trips.
PAPER_FAULTS = {
    "F1": (17, "17-18"),
    "F2": (11, "10-11"),
    "F3": (22, "21-22"),
    "F4": (29, "28-29"),
    "F5": (5, "5-8"),
}
# The lines of its test faults, which stay out of all training data.
TEST_LINES = [trip for name, (_, trip) in PAPER_FAULTS.items() if name != "F1"]


@cache
def ieee39() -> Case:
    def table(name: str) -> NDArray[Any]:
        path = Path(__file__).with_name("ieee39") / f"{name}.csv"
        return np.genfromtxt(path, delimiter=",", names=True, dtype=None, encoding="utf-8")

    buses, branches, machines = table("buses"), table("branches"), table("machines")
    base_mva = 100.0
    return Case(
        name="ieee39",
        frequency_hz=60.0,
        buses=buses["bus"].copy(),
        slack=int(np.searchsorted(buses["bus"], 31)),
        load_pu=(buses["load_mw"] + 1j * buses["load_mvar"]) / base_mva,
        branches=Branches(
            start=np.searchsorted(buses["bus"], branches["from_bus"]),
            end=np.searchsorted(buses["bus"], branches["to_bus"]),
            impedance_pu=branches["r_pu"] + 1j * branches["x_pu"],
            charging_pu=branches["b_pu"].copy(),
            tap=branches["tap"].astype(complex),
        ),
        machines=Machines(
            names=tuple(map(str, machines["name"])),
            at=np.searchsorted(buses["bus"], machines["bus"]),
            inertia_s=machines["h_s"].copy(),
            transient_reactance_pu=machines["xd_prime_pu"].copy(),
            power_pu=machines["power_mw"] / base_mva,
            voltage_pu=machines["voltage_pu"].copy(),
        ),
    )
