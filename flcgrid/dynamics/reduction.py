"""The classical model: constant voltages behind x'd, joined by a Kron-reduced network."""

from copy import copy
from dataclasses import replace
from functools import lru_cache

import numpy as np
import scipy

from flcgrid.arrays import FloatArray
from flcgrid.dynamics.swing import ReducedAdmittance, electrical_power
from flcgrid.errors import RunError
from flcgrid.network.case import Case
from flcgrid.network.powerflow import power_flow
from flcgrid.network.topology import Topology, admittance, islands

CACHED_BYTES = 100_000_000  # of reduced networks
LEAST_SIZE = 0.1  # of the rating
SOLVED_AT_ONCE = 32  # machines


class ReducedGrid:
    """A case at its operating point, with loads turned into constant impedances."""

    def __init__(self, case: Case) -> None:
        self.case, flow, machines = case, power_flow(case), case.machines
        terminal_pu = flow.voltage_pu[machines.at]
        # Against the terminal voltage's own angle.
        stator_current = np.conj(flow.generated_pu) / terminal_pu
        emf = terminal_pu + 1j * machines.transient_reactance_pu * stator_current
        self._load_admittance = np.conj(flow.load_pu) / flow.voltage_pu**2
        self._voltage_pu = flow.voltage_pu
        self.emf_pu: FloatArray = np.abs(emf)
        self._cache_admittances()
        self.rest_angle_rad: FloatArray = flow.angle_rad[machines.at] + np.angle(emf)  # δ*
        # Pm comes from the reduced network itself, so that the grid rests to the last bit.
        self.mechanical_pu = self.electrical_pu(self.rest_angle_rad, Topology())
        # What storage and thresholds are a share of. It is Pm, unless the machine runs idle.
        self.size_pu = np.maximum(np.abs(self.mechanical_pu), LEAST_SIZE * machines.rating_pu)

    @property
    def notes(self) -> tuple[str, ...]:
        return self.case.notes

    def _cache_admittances(self) -> None:
        kept = min(max(CACHED_BYTES // (16 * self.emf_pu.size**2), 4), 128)
        self.admittance = lru_cache(maxsize=kept)(self._reduce)

    def electrical_pu(self, angle_rad: FloatArray, topology: Topology) -> FloatArray:
        """Pe of every machine."""
        power = np.empty_like(angle_rad)
        electrical_power(angle_rad, self.admittance(topology), np.empty((2, power.size)), power)
        return power

    def misjudged(self, error: float) -> "ReducedGrid":
        """The same operating point, for someone who takes each impedance times (1 + `error`)."""
        if not error:
            return self
        other, branches = copy(self), self.case.branches
        wrong = replace(branches, impedance_pu=(1 + error) * branches.impedance_pu)
        other.case = replace(self.case, branches=wrong)
        other._cache_admittances()
        return other

    def _reduce(self, topology: Topology) -> ReducedAdmittance:
        case, at = self.case, self.case.machines.at
        stator = 1 / (1j * case.machines.transient_reactance_pu)
        shunt = self._load_admittance.copy()
        np.add.at(shunt, at, stator)
        for bus, reactance_pu in topology.faults:
            shunt[bus] += 1 / (1j * reactance_pu)
        for bus, power_pu in topology.loads:
            shunt[bus] += power_pu / self._voltage_pu[bus] ** 2
        # Ground any piece that has no machine: it carries nothing, and may leave Y singular.
        piece = islands(case, topology.open_branches)
        shunt[~np.isin(piece, piece[at])] += 1

        buses = admittance(case, topology.open_branches) + scipy.sparse.diags_array(shunt)
        try:
            factors = scipy.sparse.linalg.splu(
                scipy.sparse.csc_array(buses), "MMD_AT_PLUS_A", diag_pivot_thresh=0.01
            )
        except RuntimeError:
            raise RunError(
                f"the network of {case.name} resonates, so it has no solution."
            ) from None
        terminal = np.empty((at.size, at.size), complex)
        for first in range(0, at.size, SOLVED_AT_ONCE):
            some = np.arange(first, min(first + SOLVED_AT_ONCE, at.size))
            injected = np.zeros((case.buses.size, some.size), complex, order="F")
            injected[at[some], some - first] = stator[some]
            terminal[:, some] = factors.solve(injected)[at]
        reduced = np.diag(stator) - stator[:, None] * terminal
        scaled = np.outer(self.emf_pu, self.emf_pu) * reduced
        return ReducedAdmittance(
            np.ascontiguousarray(scaled.real), np.ascontiguousarray(scaled.imag)
        )
