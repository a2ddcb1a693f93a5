"""Collects each frame's queries and breaker states, and works out Pa when all are in."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.control.centre import CentreModel
from flcgrid.control.constants import LARGEST
from flcgrid.scenario.schema import Scenario
from flcgrid.sim.messages import QUERIED, queried, topology_of
from flcgrid.wire.central_pb2 import PaAnswer, PaQuery
from flcgrid.wire.grid_pb2 import Breakers


@dataclass
class _Frame:
    queries: list[tuple[float, ...]]  # each is empty until its agent has asked
    missing: int
    asked_s: list[float]
    breakers: Breakers | None = None


class Gatherer:
    """`query` and `breakers` return one answer for each agent if they complete a frame.

    An agent goes by its place among the scenario's agents.
    """

    def __init__(
        self,
        scenario: Scenario,
        model: CentreModel,
        window: int,
        falsify: Callable[[int, FloatArray], None] = lambda *_: None,
    ) -> None:
        """`window` frames are held open on either side of the newest."""
        self._model, self._window, self._falsify = model, window, falsify
        self._case, self._places = scenario.case, np.array(scenario.agent_places)
        self._own_pmus = scenario.read_by_centre
        self._angle_suffices = [
            not self._case.units or name in scenario.outside for name in scenario.agent_names
        ]
        self._frames: dict[int, _Frame] = {}
        self.newest: int | None = None
        self.asked_s: list[float] = []  # when each query of the last completed frame arrived

    def understands(self, message: Breakers) -> bool:
        case = self._case
        return (
            all(each.bus < case.buses.size and each.reactance_pu >= 1e-9 for each in message.faults)
            and all(each.bus < case.buses.size for each in message.loads)
            and all(each < case.branches.start.size for each in message.open_branches)
            and all(each < case.machines.at.size for each in message.tripped)
            and all(each.bus < case.buses.size and 0 <= each.share <= 1 for each in message.shed)
            and len(message.phasors) == 8 * len(QUERIED) * len(self._own_pmus)
            and not (message.phasors and not (abs(_phasors(message)) < LARGEST).all())
        )

    def is_whole(self, agent: int, query: PaQuery) -> bool:
        return self._angle_suffices[agent] or query.HasField("voltage_pu")

    def breakers(self, message: Breakers) -> list[PaAnswer]:
        self.newest = message.frame
        # Frames stay open while a query is missing. Looking at them all each time would be slow.
        if len(self._frames) > 2 * self._window + 1:
            self._frames = {k: entry for k, entry in self._frames.items() if self._in_window(k)}
        self._frame(message.frame).breakers = message
        return self._answers(message.frame)

    def query(self, agent: int, query: PaQuery, now_s: float = 0.0) -> list[PaAnswer]:
        if not self._in_window(query.frame):
            return []
        entry = self._frame(query.frame)
        entry.missing -= not entry.queries[agent]
        entry.queries[agent], entry.asked_s[agent] = queried(query), now_s
        return self._answers(query.frame)

    def lacks_only_breakers(self, frame: int) -> bool:
        to_come = self.newest is None or frame == self.newest + 1
        return to_come and frame in self._frames and not self._frames[frame].missing

    def absent(self, frame: int) -> list[int]:
        """The agents whose query a frame still lacks."""
        entry = self._frames.get(frame)
        return [] if entry is None else [i for i, each in enumerate(entry.queries) if not each]

    def _in_window(self, frame: int) -> bool:
        if self.newest is None:  # a query may overtake the very first breaker states
            return frame in self._frames or len(self._frames) < self._window
        return abs(frame - self.newest) <= self._window

    def _frame(self, frame: int) -> _Frame:
        if frame not in self._frames:
            size = self._places.size
            self._frames[frame] = _Frame([()] * size, size, [0.0] * size)
        return self._frames[frame]

    def _answers(self, frame: int) -> list[PaAnswer]:
        entry = self._frames[frame]
        if entry.missing or entry.breakers is None:
            return []
        del self._frames[frame]
        self.asked_s, switchings = entry.asked_s, entry.breakers.switchings
        given = np.zeros((self._case.machines.at.size, len(QUERIED)))
        if self._own_pmus:
            given[self._own_pmus] = _phasors(entry.breakers)
        for place, values in zip(self._places.tolist(), entry.queries, strict=True):
            given[place, : len(values)] = values
        readings = np.zeros((max(QUERIED) + 1, len(given)))
        readings[QUERIED] = given.T
        power = self._model.accelerating_pu(readings, topology_of(entry.breakers))[self._places]
        self._falsify(frame, power)
        return [
            PaAnswer(frame=frame, accelerating_pu=pa, switchings=switchings)
            for pa in power.tolist()
        ]


def _phasors(message: Breakers) -> FloatArray:
    return np.frombuffer(message.phasors, "<f8").reshape(-1, len(QUERIED))
