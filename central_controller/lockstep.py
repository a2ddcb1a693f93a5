"""Replies to every running agent once for each frame, with an answer or without."""

from flcgrid.live.links.turns import joined, parts_of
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
        self._sharing = {
            self._machines[host]: [self._machines[name] for name in names]
            for host, names in service.scenario.processes.items()
            if host in self._machines
        }
        self._guests = {machine for each in self._sharing.values() for machine in each[1:]}

    def _read_plant(self, timeout_s: float) -> None:
        for turn in self._plant.receive(timeout_s):
            self._turn, self._queries, self._replies = turn, {}, {}

    def _on_query(self, machine: int, payload: bytes) -> None:
        if (query := self._service.validator.decode(Turn, payload, BREAKERS_BYTES)) is None:
            return
        if self._turn is None or self._turn.frame < query.frame:
            self._read_plant(TEND_EVERY_S)  # should it take longer, the agent asks again
        if self._turn is None or self._turn.frame != query.frame:
            return
        if machine in self._replies:
            self._calls[machine].send(self._replies[machine].SerializeToString())
            return
        self._queries.update(
            zip(self._sharing.get(machine, [machine]), parts_of(query), strict=False)
        )
        running = (self._machines[agent_name(number)] for number in self._turn.agents)
        if len(self._queries) >= len(self._turn.agents) and all(
            x in self._queries for x in running
        ):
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
        parts = {machine: Turn(at_s=at_s) for machine in self._queries}
        for machine, answer in enumerate(answers):
            answer.held_ms = 1000 * (at_s - self._queries[machine].at_s)
            parts[machine].message = answer.SerializeToString()
        for host in parts.keys() - self._guests:
            own = [parts[machine] for machine in self._sharing.get(host, [host])]
            self._replies[host] = reply = joined(turn.frame, own)
            self._calls[host].send(reply.SerializeToString())
