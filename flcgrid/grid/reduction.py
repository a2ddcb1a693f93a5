"""The classical model: constant voltages behind x'd, joined by a Kron-reduced network."""

from copy import copy
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from flcgrid.arrays import FloatArray
from flcgrid.grid.case import Case
from flcgrid.grid.network import Topology, admittance, islands
from flcgrid.grid.powerflow import bus_voltages
from flcgrid.kernels.swing import Coupling, electrical_power


class ReducedGrid:
    """A case at its operating point, with loads turned into constant impedances."""

    def __init__(self, case: Case) -> None:
        self.case = case
        voltage, at = bus_voltages(case), case.machines.at
        generated = (voltage * (admittance(case) @ voltage).conj() + case.load_pu)[at]
        stator_current = np.conj(generated / voltage[at])
        emf = voltage[at] + 1j * case.machines.transient_reactance_pu * stator_current
        self._load_admittance = np.conj(case.load_pu) / np.abs(voltage) ** 2
        self._voltage_pu = np.abs(voltage)
        self.emf_pu: FloatArray = np.abs(emf)
        self.coupling = lru_cache(maxsize=64)(self._reduce)
        self.rest_angle_rad: FloatArray = np.angle(emf)  # δ*
        # Pm comes from the reduced network itself, so that the grid rests to the last bit.
        self.mechanical_pu = self.electrical_pu(self.rest_angle_rad, Topology())

    def electrical_pu(self, angle_rad: FloatArray, topology: Topology) -> FloatArray:
        """Pe of every machine."""
        power = np.empty_like(angle_rad)
        electrical_power(angle_rad, self.coupling(topology), np.empty((2, power.size)), power)
        return power

    def misjudged(self, error: float) -> "ReducedGrid":
        """The same operating point, for someone who takes each impedance times (1 + `error`)."""
        if not error:
            return self
        other, branches = copy(self), self.case.branches
        wrong = replace(branches, impedance_pu=(1 + error) * branches.impedance_pu)
        other.case = replace(self.case, branches=wrong)
        other.coupling = lru_cache(maxsize=64)(other._reduce)
        return other

    def _reduce(self, topology: Topology) -> Coupling:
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

        buses = admittance(case, topology.open_branches) + sparse.diags_array(shunt)
        injected = np.zeros((case.buses.size, at.size), complex)
        injected[at, np.arange(at.size)] = stator
        terminal = splu(sparse.csc_array(buses)).solve(injected)[at]
        reduced = np.diag(stator) - stator[:, None] * terminal
        scaled = np.outer(self.emf_pu, self.emf_pu) * reduced
        return Coupling(np.ascontiguousarray(scaled.real), np.ascontiguousarray(scaled.imag))
