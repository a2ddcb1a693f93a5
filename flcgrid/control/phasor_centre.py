"""The centre's model of a grid with full models, from measured phasors. It may be wrong.

Each machine is the voltage E' = V + jx'd·I behind its transient reactance, and storage and
converters are the currents that they report. The network and its loads then give each machine's
power. The model knows nothing of windings, exciters or governors.
"""

import cmath
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from flcgrid.arrays import ComplexArray, FloatArray, IntArray
from flcgrid.devices.pmu import ANGLE, POWER, REACTIVE, STORAGE_POWER, STORAGE_REACTIVE, VOLTAGE
from flcgrid.dynamics.detailed.equations import System, evaluate
from flcgrid.dynamics.detailed.grid import DetailedGrid
from flcgrid.dynamics.detailed.network import Network
from flcgrid.dynamics.detailed.solver import Solver
from flcgrid.dynamics.detailed.stepping import as_readings
from flcgrid.jit import kernel, typed_once
from flcgrid.network.topology import Topology


class PhasorNetwork(NamedTuple):
    """The model in one topology."""

    system: System
    solver: Solver
    agents: IntArray  # the machines that have storage


@kernel
def _current(readings: FloatArray, active: int, reactive: int, i: int) -> complex:
    voltage = cmath.rect(readings[VOLTAGE, i], readings[ANGLE, i])
    return (
        (complex(readings[active, i], readings[reactive, i]) / voltage).conjugate()
        if voltage
        else 0j
    )


@kernel
def electrical_power(network: PhasorNetwork, readings: FloatArray, out: FloatArray) -> None:
    system, solver, agents = network
    for i in range(out.size):
        unit, voltage = system.units[i], cmath.rect(readings[VOLTAGE, i], readings[ANGLE, i])
        unit.source = _current(readings, POWER, REACTIVE, i) + unit.admittance * voltage
    for k in range(agents.size):
        storage = system.units[out.size + k]
        storage.source = _current(readings, STORAGE_POWER, STORAGE_REACTIVE, agents[k])
    evaluate(system, solver, out[:0], out[:0])  # it has no states
    for i in range(out.size):
        out[i] = system.units[i].power


_electrical_pu = typed_once(electrical_power)


def _admittance_pu(grid: DetailedGrid) -> ComplexArray:
    return np.asarray(grid.synchronous / (1j * grid.case.machines.transient_reactance_pu))


@lru_cache(maxsize=4)
def _network(grid: DetailedGrid, error: float) -> Network:
    return Network(grid.rest, grid.network.nodes, _admittance_pu(grid), grid.synchronous, error)


class PhasorModel:
    def __init__(self, grid: DetailedGrid, error: float = 0.0) -> None:
        """It knows the state of rest and the loads. It takes impedances times (1 + `error`)."""
        self._grid, self._system = grid, grid.loads_alone()
        self._system.units["admittance"][: grid.synchronous.size] = _admittance_pu(grid)
        self._network = _network(grid, error)
        self._topology: Topology | None = None

    def accelerating_pu(self, readings: FloatArray, topology: Topology) -> FloatArray:
        """Each machine's dispatch less its Pe. The centre does not know what governors add."""
        return self._grid.mechanical_pu - self.electrical_pu(readings, topology)

    def electrical_pu(self, readings: FloatArray, topology: Topology) -> FloatArray:
        """Each machine's Pe, from the readings of all of them and the breaker states."""
        out = np.empty_like(self._grid.mechanical_pu)
        _electrical_pu(self.network(topology), as_readings(readings, out.size), out)
        return out

    def network(self, topology: Topology) -> PhasorNetwork:
        if topology is not self._topology and topology != self._topology:
            factored = self._network.factored(topology)
            self._grid.connect(self._system, factored, topology)
            self._connected = PhasorNetwork(self._system, factored.solver, self._grid.agents)
        self._topology = topology
        return self._connected
