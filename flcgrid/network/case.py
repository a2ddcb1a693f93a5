"""A grid's data, per unit on the system base."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from flcgrid.arrays import BoolArray, ComplexArray, FloatArray, IntArray
from flcgrid.errors import InputError, in_words


@dataclass(frozen=True)
class Branches:
    """Lines and transformers as π sections, one entry each. Ends are positions in `Case.buses`."""

    start: IntArray
    end: IntArray
    impedance_pu: ComplexArray  # r + jx
    start_shunt_pu: ComplexArray  # g + jb, behind the tap
    end_shunt_pu: ComplexArray
    tap: ComplexArray  # off-nominal ratio and phase shift, at the start


@dataclass(frozen=True)
class Machines:
    """Classical synchronous machines, one entry each."""

    names: tuple[str, ...]
    at: IntArray  # position in `Case.buses`
    inertia_s: FloatArray  # H
    transient_reactance_pu: FloatArray  # x'd
    damping_pu: FloatArray  # D; NaN leaves it to the preset
    power_pu: ComplexArray  # dispatch, P + jQ
    rating_pu: FloatArray
    reactive_limits_pu: FloatArray  # [least or most, machine]; they divide a bus's output
    slack_weight: FloatArray  # the machines of a slack bus share its real power in this proportion

    @property
    def synchronous(self) -> BoolArray:
        """The others are converters, which only full models have."""
        return self.inertia_s > 0


@dataclass(frozen=True)
class Device:
    """A record of a .dyr file: a model, and its numbers in the record's order."""

    model: Any  # a `flcgrid.devices.model.Model`
    numbers: tuple[float, ...]


@dataclass(frozen=True)
class Unit:
    """The full models of one generating unit. Their numbers are per unit on `base_mva`."""

    base_mva: float
    devices: tuple[Device, ...]
    source_pu: complex = 0j  # the stator's resistance, and the reactance of a classical machine
    step_up: tuple[float, float] = (0.0, 1.0)  # the reactance and ratio of its own transformer


@dataclass(frozen=True)
class VoltageControls:
    """The buses whose reactive power holds a voltage in the power flow, one entry each."""

    at: IntArray  # position in `Case.buses`: that of machines, or else of an HVDC converter
    regulated: IntArray  # the position whose voltage is held
    set_point_pu: FloatArray
    limits_pu: FloatArray  # [least or most, control]: at a limit, the voltage is no longer held
    weight: FloatArray  # those that regulate one bus give reactive power in this proportion

    @classmethod
    def unlimited(cls, at: IntArray, set_point_pu: FloatArray) -> "VoltageControls":
        """Each holds its own bus, whatever that takes."""
        return cls(at, at, set_point_pu, no_limits(at.size), np.ones(at.size))


def no_limits(count: int) -> FloatArray:
    return np.repeat([[-np.inf], [np.inf]], count, axis=1)


@dataclass(frozen=True, eq=False)
class Case:
    name: str
    frequency_hz: float
    buses: IntArray  # the numbers that users type
    slack: IntArray  # positions in `buses` that keep their angle and balance the real power
    controls: VoltageControls
    voltage_pu: FloatArray  # the power flow's first guess
    angle_rad: FloatArray  # likewise
    load_pu: ComplexArray  # [constant (power, current, impedance), bus]: P + jQ at 1 pu
    shunt_pu: ComplexArray  # g + jb at each bus
    branches: Branches
    machines: Machines
    notes: tuple[str, ...] = ()  # what its files hold that the model leaves out or assumes
    base_mva: float = 100.0
    units: tuple[Unit, ...] = ()  # one for each machine, if it was read with its full models

    @lru_cache(maxsize=8)  # noqa: B019
    def loaded(self, share: float) -> "Case":
        """Every load and every machine's dispatch, times `share`."""
        machines = replace(self.machines, power_pu=share * self.machines.power_pu)
        return replace(self, load_pu=share * self.load_pu, machines=machines)

    @cached_property
    def machine_labels(self) -> list[str]:
        """Each machine's bus: `31`, and then `31_2` for a second machine there."""
        seen, labels = Counter[int](), []
        for bus in self.buses[self.machines.at].tolist():
            seen[bus] += 1
            labels.append(f"{bus}_{seen[bus]}" if seen[bus] > 1 else str(bus))
        return labels

    def bus_index(self, bus: int) -> int:
        found = np.flatnonzero(self.buses == bus)
        if not found.size:
            first, last = self.buses.min(), self.buses.max()
            gaps = ", with gaps" * bool(last - first >= self.buses.size)
            raise InputError(f"there is no bus {bus}. Buses run from {first} to {last}{gaps}.")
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
            self.bus_index(other)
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

    @cached_property
    def _between(self) -> dict[frozenset[int], list[int]]:
        found = defaultdict(list)
        ends = self.buses[np.c_[self.branches.start, self.branches.end]]
        for branch, pair in enumerate(ends.tolist()):
            found[frozenset(pair)].append(branch)
        return dict(found)

    def _circuits(self, one: int, other: int) -> list[int]:
        return self._between.get(frozenset((one, other)), [])
