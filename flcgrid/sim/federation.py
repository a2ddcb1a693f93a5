"""A scenario's rounds of training, with the live services' Flower apps and no links."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from flwr.app import Context, Message

from flcgrid.learning.client_app import app as client_app
from flcgrid.learning.flower_adapter import SERVER_NODE, RoundTripGrid, app_context, pack, unpack
from flcgrid.learning.model import Model
from flcgrid.learning.server_app import Server
from flcgrid.roster import FL_SERVER, number_of
from flcgrid.sim.agents import AgentGroup
from flcgrid.sim.collector import Collector
from flcgrid.sim.learner import Learner
from flcgrid.sim.local_service import LocalService
from flcgrid.sim.rounds import FalseUpdates, RoundLog, readiness, server_config
from flcgrid.sim.shaper import Shaper


class Federation(RoundTripGrid):
    """Agent n is node n. Each service has a state folder in `scratch`, as it has live."""

    def __init__(
        self, services: Mapping[str, LocalService], group: AgentGroup, scratch: Path
    ) -> None:
        self._service, self._group, self._scratch = services[FL_SERVER], group, scratch
        self._scenario = scenario = self._service.scenario
        self._agents = [services[name] for name in scenario.agent_names]
        self._numbers = list(map(number_of, scenario.agent_names))
        self.collectors: dict[int, Collector] = {}
        self._learners: dict[int, Learner] = {}
        self._contexts: dict[int, Context] = {}
        self._links: dict[int, tuple[Shaper, Shaper]] = {}
        self.in_round: set[int] = set()  # the agents that have yet to take up a round's results
        self._running: list[int] = []
        for i in range(len(self._agents)):
            self.start_agent(i)
        self.start_server()

    def start_agent(self, i: int) -> Model:
        """Returns the model that it has kept."""
        (state := self._scratch / self._agents[i].name).mkdir(exist_ok=True)
        self.collectors[i] = Collector(self._scenario, state)
        self._learners[i] = learner = Learner(self._agents[i], state, self._group, i)
        config = self._scenario.node_config(self._agents[i].name, state)
        self._contexts[i] = app_context(self._numbers[i], config)
        self._links.pop(i, None)
        self.in_round.discard(i)
        return learner.model

    def start_server(self) -> str:
        """Returns the message with which it is ready."""
        service, config = self._service, server_config(self._scenario, self._scratch)
        self._log, self._false_updates = RoundLog(service), FalseUpdates(service)
        self._server = Server(self, config, service.drop, self._log.give_up)
        self._links, self._attempts, self._t_s = {}, 0, 0.0
        return readiness(config)

    def play(self, running: list[int], t_s: float) -> Model | None:
        """One round with the agents that are running. Returns its model, if it gave one."""
        self.take_up_results(running)
        for i in running:
            self._learners[i].pass_on_poison(t_s)
        self._running, self._t_s = running, t_s
        self.in_round.update(running)
        app_context(SERVER_NODE)
        if done := self._server.round():
            self._log.round(done)
        return done.model if done else None

    def take_up_results(self, agents: Iterable[int]) -> None:
        """These agents load the newest model, if they have been in a round since they last did."""
        due = sorted(self.in_round.intersection(agents))
        self.in_round.difference_update(due)
        if models := {i: model for i in due if (model := self._learners[i].new_model())}:
            self._group.use(models)
        for i in due:
            self._learners[i].read_notes()

    def get_node_ids(self) -> list[int]:
        return [self._numbers[i] for i in self._running]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        asked, self._attempts = list(messages), self._attempts + 1
        in_order = sorted(asked, key=lambda each: each.metadata.dst_node_id)
        votes = [vote for each in in_order if (vote := self._round_trip(each))]
        self._false_updates.apply(asked, votes, self._t_s)
        return votes

    def _round_trip(self, message: Message) -> Message | None:
        """Packed and unpacked, so that its size is known and no side shares the other's arrays."""
        i, service, t_s = (
            self._numbers.index(message.metadata.dst_node_id),
            self._service,
            self._t_s,
        )
        if i not in self._links:
            name = self._agents[i].name
            ends = (FL_SERVER, name), (name, FL_SERVER)
            self._links[i] = (
                service.shaper(*ends[0], "learning"),
                service.shaper(*ends[1], "learning"),
            )
        (down, up), meter = self._links[i], service.meters["learning"]
        instruction, give_up_s = pack(message), t_s + self._scenario.learning.round_timeout_s
        if (at_s := down.arrival_s(self._attempts, t_s, t_s, instruction.ByteSize())) > give_up_s:
            return None
        reply = pack(client_app(unpack(instruction), self._contexts[i]))
        for each in (instruction, reply):
            meter.count(each.ByteSize())
        in_time = up.arrival_s(self._attempts, t_s, at_s, reply.ByteSize()) <= give_up_s
        return unpack(reply) if in_time else None
