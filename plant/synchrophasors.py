"""What each machine's PMU reports to a phasor data concentrator."""

import cmath
import math

from flcgrid.dynamics.reduction import ReducedGrid
from flcgrid.live.links.c37_118 import Channels, Measurement
from flcgrid.scenario.schema import Scenario
from flcgrid.sim.grids import Grid
from flcgrid.wire.grid_pb2 import PmuFrame

CLASSICAL = Channels(("E",), (), ("P", "STORAGE_ENERGY"))
AT_TERMINAL = Channels(("V",), ("I",), ("P", "STORAGE_ENERGY", "Q", "SHAFT_SPEED"))


class Synchrophasors:
    """The standard's frequency is nominal plus the rate of the voltage's angle, over 2π."""

    def __init__(self, scenario: Scenario, grid: Grid) -> None:
        self._rate, self._nominal_hz = scenario.rate, grid.case.frequency_hz
        self._emf_pu = grid.emf_pu.tolist() if isinstance(grid, ReducedGrid) else []
        self.channels = CLASSICAL if self._emf_pu else AT_TERMINAL
        in_radians = scenario.altered_preset.angle_in_radians
        self._hz_per_pu = self._nominal_hz if in_radians else 1 / math.tau
        self._frames: list[PmuFrame] = []
        self._deviations_hz: list[float] = []

    def follow(self, frames: list[PmuFrame]) -> None:
        """Take the next frame of every agent."""
        continuous = bool(self._frames) and self._frames[0].epoch == frames[0].epoch
        if self._emf_pu:
            deviations_hz = [self._hz_per_pu * each.speed_pu for each in frames]
        else:
            pairs = zip(frames, self._frames if continuous else frames, strict=True)
            turned = (math.remainder(x.angle_rad - y.angle_rad, math.tau) for x, y in pairs)
            deviations_hz = [each * self._rate / math.tau for each in turned]
        self._earlier_hz = self._deviations_hz if continuous else deviations_hz
        self._frames, self._deviations_hz = frames, deviations_hz

    def measurements(self) -> list[Measurement]:
        return list(map(self._measurement, range(len(self._frames))))

    def _measurement(self, i: int) -> Measurement:
        frame, deviation_hz = self._frames[i], self._deviations_hz[i]
        rates = self._nominal_hz + deviation_hz, (deviation_hz - self._earlier_hz[i]) * self._rate
        analogs = frame.terminal_power_pu, frame.storage_energy_pu_s
        if self._emf_pu:
            return Measurement((cmath.rect(self._emf_pu[i], frame.angle_rad),), *rates, analogs)
        voltage = cmath.rect(frame.voltage_pu, frame.angle_rad)
        power = complex(frame.terminal_power_pu, frame.reactive_power_pu)
        current = (power / voltage).conjugate() if voltage else 0j
        return Measurement((voltage, current), *rates, (*analogs, power.imag, frame.speed_pu))
