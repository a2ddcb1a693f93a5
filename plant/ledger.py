"""The plant's half of the run's table: the truth at each frame, and what became of its commands."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from flcgrid.arrays import FloatArray
from flcgrid.kernels.control import near_switching
from flcgrid.wire.grid_pb2 import Command
from flcgrid.wire.telemetry_pb2 import PlantRow


@dataclass
class Sampled:
    frame: int
    t_s: float
    due_s: float  # on the plant's clock, so a plant that runs late adds to the latency
    epoch: int
    faulted: bool
    truth: FloatArray  # δ, ω, Pu, charge and Pa, with a column for each machine
    rows: list[PlantRow] | None = None  # made on first use, which is off the control path


@dataclass
class _InForce:
    row: PlantRow
    since_s: float
    impulse_pu_s: float  # ∫Pa dt when the command took effect


class Ledger:
    """Holds each frame's rows open for `hold_s`, for commands to arrive and run their course."""

    def __init__(self, agents: list[str], hold_s: float) -> None:
        self._agents, self._hold_s = agents, hold_s
        self._open: dict[int, Sampled] = {}
        self._in_force: dict[int, _InForce] = {}
        self._switchings_s: deque[float] = deque(maxlen=4)

    def sampled(self, sampled: Sampled) -> None:
        self._open[sampled.frame] = sampled

    def switched(self, t_s: float) -> None:
        self._switchings_s.append(float(t_s))

    def received(self, machine: int, command: Command, clock_s: float) -> PlantRow | None:
        """Note a command. None if its frame is unknown, closed or already commanded."""
        if command.frame not in self._open:
            return None
        sampled = self._open[command.frame]
        row = self._rows(sampled)[machine]
        if row.HasField("command_pu"):
            return None
        row.command_pu, row.source = command.power_pu, command.source
        row.latency_ms = 1000 * (clock_s - sampled.due_s)
        return row

    def replace(self, machine: int, row: PlantRow | None, t_s: float, impulse_pu_s: float) -> None:
        """The command in force gives way to that of `row`, or to none."""
        old = self._in_force.pop(machine, None)
        if old and t_s > old.since_s:
            old.row.pa_in_force_pu = (impulse_pu_s - old.impulse_pu_s) / (t_s - old.since_s)
            old.row.near_switching = any(
                near_switching(old.row.t_s, t_s, at_s) for at_s in self._switchings_s
            )
        if row is not None:
            self._in_force[machine] = _InForce(row, t_s, impulse_pu_s)

    def close(self, t_s: float) -> Iterator[PlantRow]:
        """The rows that are old enough at `t_s`."""
        while self._open and (oldest := next(iter(self._open.values()))).t_s <= t_s - self._hold_s:
            del self._open[oldest.frame]
            yield from self._rows(oldest)

    def _rows(self, sampled: Sampled) -> list[PlantRow]:
        if sampled.rows is None:
            truths = zip(self._agents, sampled.truth.T.tolist(), strict=True)
            sampled.rows = [
                PlantRow(
                    frame=sampled.frame,
                    agent=agent,
                    t_s=sampled.t_s,
                    epoch=sampled.epoch,
                    faulted=sampled.faulted,
                    delta_rad=angle,
                    omega_pu=speed,
                    storage_pu=storage,
                    charge=charge,
                    pa_true_pu=accelerating,
                )
                for agent, (angle, speed, storage, charge, accelerating) in truths
            ]
        return sampled.rows
