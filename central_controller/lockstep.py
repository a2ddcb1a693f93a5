"""Replies to every running agent once for each frame, with an answer or without."""

from flcgrid.live.links.validator import BREAKERS_BYTES
from flcgrid.live.service.context import Service
from flcgrid.roster import agent_name
from flcgrid.sim.grids import Grid
from flcgrid.wire.central_pb2 import PaAnswer
from flcgrid.wire.grid_pb2 import Breakers, Turn

from .server import TEND_EVERY_S, Central


class LockstepCentral(Central[Turn]):
    def __init__(self, service: Service, grid: Grid) -> None:
        super().__init__(service, grid, Turn)
        self._turn: Turn | None = None  # the plant's latest
        self._queries: dict[int, Turn] = {}
        self._replies: dict[int, Turn] = {}

    def _read_plant(self, timeout_s: float) -> None:
        for turn in self._plant.receive(timeout_s):
            self._turn, self._queries, self._replies = turn, {}, {}

    def _on_query(self, machine: int, payload: bytes) -> None:
        if (query := self._service.validator.decode(Turn, payload)) is None:
            return
        if self._turn is None or self._turn.frame < query.frame:
            self._read_plant(TEND_EVERY_S)  # should it take longer, the agent asks again
        if self._turn is None or self._turn.frame != query.frame:
            return
        if machine in self._replies:
            self._calls[machine].send(self._replies[machine].SerializeToString())
            return
        self._queries[machine] = query
        if all(self._machines[agent_name(number)] in self._queries for number in self._turn.agents):
            self._reply(self._turn)

    def _reply(self, turn: Turn) -> None:
        decode, answers = self._service.validator.decode, list[PaAnswer]()
        breakers = (
            decode(Breakers, turn.message, BREAKERS_BYTES) if turn.HasField("message") else None
        )
        if breakers is not None:
            self._breakers(breakers)
        for machine, each in self._queries.items():
            if (
                each.HasField("message")
                and (query := self._query(machine, each.message)) is not None
            ):
                answers = self._gatherer.query(machine, query, each.at_s)
        at_s = max(each.at_s for each in (turn, *self._queries.values()))
        self._replies = {machine: Turn(frame=turn.frame, at_s=at_s) for machine in self._queries}
        for machine, answer in enumerate(answers):
            answer.held_ms = 1000 * (at_s - self._queries[machine].at_s)
            self._replies[machine].message = answer.SerializeToString()
        for machine, reply in self._replies.items():
            self._calls[machine].send(reply.SerializeToString())
