"""A frame's messages, as protos/ has them. A run in one process needs their sizes alone."""

from collections.abc import Sequence
from typing import NamedTuple

from flcgrid.arrays import BoolArray, FloatArray
from flcgrid.devices import pmu
from flcgrid.network.topology import Topology
from flcgrid.wire.central_pb2 import PaQuery
from flcgrid.wire.grid_pb2 import Breakers, PmuFrame

# The field for each row of a reading.
_FIELDS = (
    "angle_rad",
    "speed_pu",
    "storage_energy_pu_s",
    "terminal_power_pu",
    "voltage_pu",
    "reactive_power_pu",
    "storage_power_pu",
    "storage_reactive_pu",
)
# The rows that a query carries. With classical machines it has the first alone.
QUERIED = [pmu.ANGLE, *range(pmu.POWER, len(_FIELDS))]


class Sample(NamedTuple):
    """What the agents and the centre are shown of one instant, attacks included."""

    frame: int
    epoch: int
    of_grid: FloatArray  # the readings of every machine, as in `Measured`
    readings: FloatArray  # those of the agents' machines, like the next two
    tripped: BoolArray
    delay_s: FloatArray  # of each unit's latest command, from its frame until it took effect
    topology: Topology
    switchings: int


def pmu_frames(sample: Sample) -> list[PmuFrame]:
    """One for each agent."""
    own = zip(
        sample.readings.T.tolist(), sample.delay_s.tolist(), sample.tripped.tolist(), strict=True
    )
    return [
        PmuFrame(
            frame=sample.frame,
            epoch=sample.epoch,
            actuation_delay_s=delay_s,
            tripped=tripped if len(readings) == len(_FIELDS) else None,
            **dict(zip(_FIELDS, readings, strict=False)),
        )
        for readings, delay_s, tripped in own
    ]


def query_of(frame: PmuFrame) -> PaQuery:
    if not frame.HasField("voltage_pu"):
        return PaQuery(frame=frame.frame, angle_rad=frame.angle_rad)
    return PaQuery(
        frame=frame.frame,
        angle_rad=frame.angle_rad,
        terminal_power_pu=frame.terminal_power_pu,
        voltage_pu=frame.voltage_pu,
        reactive_power_pu=frame.reactive_power_pu,
        storage_power_pu=frame.storage_power_pu,
        storage_reactive_pu=frame.storage_reactive_pu,
    )


def queried(query: PaQuery) -> tuple[float, ...]:
    """The first of the readings QUERIED, or all of them."""
    if not query.HasField("voltage_pu"):
        return (query.angle_rad,)
    own = query.angle_rad, query.terminal_power_pu, query.voltage_pu, query.reactive_power_pu
    return *own, query.storage_power_pu, query.storage_reactive_pu


def breaker_states(sample: Sample, read_by_centre: Sequence[int]) -> Breakers:
    topology = sample.topology
    phasors = sample.of_grid[QUERIED][:, read_by_centre].T if read_by_centre else None
    return Breakers(
        frame=sample.frame,
        switchings=sample.switchings,
        faults=[Breakers.Fault(bus=bus, reactance_pu=x) for bus, x in topology.faults],
        open_branches=sorted(topology.open_branches),
        loads=[Breakers.Load(bus=bus, power_pu=power) for bus, power in topology.loads],
        tripped=sorted(topology.tripped),
        shed=[Breakers.Shed(bus=bus, share=share) for bus, share in topology.shed],
        phasors=b"" if phasors is None else phasors.astype("<f8").tobytes(),
    )


def topology_of(message: Breakers) -> Topology:
    return Topology(
        faults=tuple((fault.bus, fault.reactance_pu) for fault in message.faults),
        open_branches=frozenset(message.open_branches),
        loads=tuple((load.bus, load.power_pu) for load in message.loads),
        tripped=frozenset(message.tripped),
        shed=tuple((each.bus, each.share) for each in message.shed),
    )
