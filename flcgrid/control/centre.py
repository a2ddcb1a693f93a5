"""The centre's model of the network. It is not the plant, and may be wrong."""

from typing import Protocol

from flcgrid.arrays import FloatArray
from flcgrid.devices.pmu import ANGLE
from flcgrid.dynamics.reduction import ReducedGrid
from flcgrid.network.topology import Topology


class CentreModel(Protocol):
    def accelerating_pu(self, readings: FloatArray, topology: Topology) -> FloatArray:
        """Each machine's Pa. `readings` are [channel, machine], as `Plant.measure` has them."""


class NetworkModel:
    """For classical machines."""

    def __init__(self, grid: ReducedGrid, error: float = 0.0) -> None:
        """It knows the operating point, and takes each impedance times (1 + `error`)."""
        self._grid = grid.misjudged(error)
        self.admittance = self._grid.admittance

    def accelerating_pu(self, readings: FloatArray, topology: Topology) -> FloatArray:
        """Each machine's Pa = Pm − Pe, from all rotor angles and the breaker states."""
        return self._grid.mechanical_pu - self._grid.electrical_pu(readings[ANGLE], topology)
