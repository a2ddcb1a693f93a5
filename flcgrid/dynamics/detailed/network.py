"""The network that the devices see: its operating point, and its solution in each topology."""

from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Self

import numpy as np
import scipy

from flcgrid.arrays import BoolArray, ComplexArray, FloatArray, IntArray
from flcgrid.dynamics.detailed.solver import Solver, solver_of
from flcgrid.dynamics.reduction import LEAST_SIZE
from flcgrid.errors import RunError
from flcgrid.network.case import Branches, Case
from flcgrid.network.powerflow import power_flow
from flcgrid.network.topology import Topology, admittance, islands

CACHED_BUSES = 50_000  # summed over the topologies whose factors are kept


@dataclass(frozen=True)
class OperatingPoint:
    """The power flow, with a bus and a branch added for each unit's own step-up transformer."""

    case: Case
    terminals: IntArray  # each unit's position in `case.buses`
    voltage_pu: ComplexArray
    angle_rad: FloatArray  # not wrapped
    load_pu: ComplexArray
    current_pu: ComplexArray  # of each unit, at its terminal


def operating_point(case: Case) -> OperatingPoint:
    flow, terminals = power_flow(case), case.machines.at.copy()
    voltage = flow.voltage_pu * np.exp(1j * flow.angle_rad)
    current = np.conj(flow.generated_pu / voltage[terminals])
    own = np.flatnonzero([each.step_up[0] for each in case.units])
    units, outer, none = [case.units[i] for i in own], terminals[own], np.zeros(own.size, complex)
    impedance = np.array([1j * x.step_up[0] * case.base_mva / x.base_mva for x in units], complex)
    ratio = np.array([each.step_up[1] for each in units], complex)
    current[own] *= ratio
    inner = voltage[outer] / ratio + impedance * current[own]
    terminals[own] = case.buses.size + np.arange(own.size)
    added = Branches(outer, terminals[own], impedance, none, none, ratio)
    joined = (np.r_[getattr(case.branches, x.name), getattr(added, x.name)] for x in fields(added))
    return OperatingPoint(
        replace(
            case,
            buses=np.r_[case.buses, -1 - own],
            shunt_pu=np.r_[case.shunt_pu, none],
            branches=Branches(*joined),
        ),
        terminals,
        np.r_[voltage, inner],
        np.r_[flow.angle_rad, flow.angle_rad[outer] + np.angle(inner / voltage[outer])],
        np.r_[flow.load_pu, none],
        current,
    )


@dataclass(frozen=True)
class Dispatch:
    """What is known of each machine at its terminal, at rest. It is a `GridAtRest`."""

    case: Case
    mechanical_pu: FloatArray
    size_pu: FloatArray  # what storage is a share of: the dispatch, unless the machine runs idle
    rest_angle_rad: FloatArray  # of the terminal's voltage

    @classmethod
    def of(cls, case: Case) -> Self:
        rest = operating_point(case)
        power_pu = (rest.voltage_pu[rest.terminals] * rest.current_pu.conj()).real
        size_pu = np.maximum(abs(power_pu), LEAST_SIZE * case.machines.rating_pu)
        return cls(case, power_pu, size_pu, rest.angle_rad[rest.terminals])


@dataclass(frozen=True)
class Factored:
    """The network in one topology."""

    solver: Solver
    factors: "scipy.sparse.linalg.SuperLU[np.complex128]"
    island: IntArray  # of each bus
    live: BoolArray  # the buses whose island has a synchronous machine running
    served: FloatArray  # the share of each bus's load that is on


class Network:
    """Loads are impedances in it, and machines are the admittances of their Norton equivalents."""

    def __init__(
        self,
        rest: OperatingPoint,
        nodes: IntArray,
        norton_pu: ComplexArray,
        forming: BoolArray,
        error: float = 0.0,
    ) -> None:
        """`forming` marks the units that can hold up an island's voltage.

        Each branch's impedance is taken times (1 + `error`), at the true operating point.
        """
        self.rest, self.nodes, self._norton_pu, self._forming = rest, nodes, norton_pu, forming
        self._load_pu = np.conj(rest.load_pu) / abs(rest.voltage_pu) ** 2
        # What the power flow leaves unbalanced is a shunt too, so that the grid rests exactly.
        left = -np.asarray(admittance(rest.case) @ rest.voltage_pu)
        np.add.at(left, rest.terminals, rest.current_pu)
        self._mismatch_pu = left / rest.voltage_pu - self._load_pu
        branches = rest.case.branches
        wrong = replace(branches, impedance_pu=(1 + error) * branches.impedance_pu)
        self._case = replace(rest.case, branches=wrong)
        self.factored = lru_cache(max(CACHED_BUSES // rest.case.buses.size, 4))(self._factor)

    def _factor(self, topology: Topology) -> Factored:
        rest, case = self.rest, self._case
        running = np.delete(np.arange(rest.terminals.size), list(topology.tripped))
        island = islands(case, topology.open_branches)
        live = np.isin(island, island[rest.terminals[running[self._forming[running]]]])
        served = live.astype(float)
        for bus, share in topology.shed:
            served[bus] *= 1 - share
        # A dead island carries nothing, and is grounded so that Y is not singular.
        shunt = served * self._load_pu + self._mismatch_pu + ~live
        np.add.at(shunt, rest.terminals[running], self._norton_pu[running])
        for bus, reactance_pu in topology.faults:
            shunt[bus] += 1 / (1j * reactance_pu)
        for bus, power_pu in topology.loads:
            shunt[bus] += power_pu / abs(rest.voltage_pu[bus]) ** 2
        y = admittance(replace(case, shunt_pu=case.shunt_pu + shunt), topology.open_branches)
        try:
            factors = scipy.sparse.linalg.splu(
                y.tocsc(), "MMD_AT_PLUS_A", 0.01, relax=1, panel_size=1
            )
        except RuntimeError:
            raise RunError(
                f"the network of {case.name} resonates, so it has no solution."
            ) from None
        return Factored(solver_of(factors, self.nodes), factors, island, live, served)
