"""The links between the plant, the agents and the centre, on simulated time and without sockets."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from flcgrid.agenda import Agenda
from flcgrid.arrays import FloatArray
from flcgrid.control.constants import LARGEST, LOCAL
from flcgrid.jit import typed_once
from flcgrid.roster import CENTRAL, PLANT
from flcgrid.scenario.events import Cut, Impair
from flcgrid.sim.agents import AgentGroup
from flcgrid.sim.exchange import Clocks, Frame, serve_frame
from flcgrid.sim.false_answers import FalseAnswers
from flcgrid.sim.grids import Grid, centre_of
from flcgrid.sim.ledger import COMMAND_COLUMNS
from flcgrid.sim.local_service import LocalService
from flcgrid.sim.messages import Sample, breaker_states, pmu_frames, query_of
from flcgrid.sim.neighbour_links import NeighbourLinks
from flcgrid.sim.shaper import Shaper
from flcgrid.wire.central_pb2 import PaAnswer
from flcgrid.wire.grid_pb2 import Command, ToPlant

_serve_frame = typed_once(serve_frame)


class _Sizes(NamedTuple):
    """Of each message, in bytes."""

    pmu: int
    breakers: int
    query: int
    answer: int
    command: int
    reactive_command: int  # one whose Qu is not 0


def _sizes_of(sample: Sample, read_by_centre: list[int]) -> _Sizes:
    frame, source = sample.frame, Command.Source.ValueType(LOCAL)
    messages = (
        shown := pmu_frames(sample)[0],
        breaker_states(sample, read_by_centre),
        query_of(shown),
        PaAnswer(frame=frame, accelerating_pu=0, switchings=sample.switchings, held_ms=0),
        ToPlant(command=Command(frame=frame, power_pu=0, source=source)),
        ToPlant(command=Command(frame=frame, power_pu=0, source=source, reactive_pu=1)),
    )
    return _Sizes(*(each.ByteSize() for each in messages))


class ControlPath:
    """Carries each sample to the agents and the centre, and brings their commands back."""

    def __init__(
        self,
        services: Mapping[str, LocalService],
        grid: Grid,
        group: AgentGroup,
        neighbour_links: NeighbourLinks,
    ) -> None:
        self._plant, self._centre, self._group = services[PLANT], services[CENTRAL], group
        plant, scenario = self._plant, self._plant.scenario
        self._agents, size = [services[x] for x in scenario.agent_names], len(scenario.agent_names)
        self._rate, self._size_pu, self._neighbours = scenario.rate, grid.size_pu, neighbour_links
        self._model, self._places = centre_of(scenario, grid), np.array(scenario.agent_places)
        self._false_answers = FalseAnswers(self._centre, grid.size_pu)
        self._breakers = [plant.shaper(PLANT, CENTRAL, "breakers")]
        self._pmu = [plant.shaper(PLANT, each.name, "pmu") for each in self._agents]
        self._command = [plant.shaper(each.name, PLANT, "command") for each in self._agents]
        self._query = [each.shaper(each.name, CENTRAL, "pa_query") for each in self._agents]
        self._answer = [each.shaper(CENTRAL, each.name, "pa_query") for each in self._agents]
        answers = np.zeros_like(group.arrays.answers)
        counts = np.zeros((size, 2), np.int64)
        self._clocks = Clocks(np.zeros(size), answers, counts, scenario.control.deadline_s)
        self._commands, self._outcomes = np.empty((size, COMMAND_COLUMNS)), np.empty((2, size))
        self._no_answers = np.full((3, size), math.inf)
        self._late: Agenda[list[float]] = Agenda()  # commands that arrive after their frame's end
        self._absent = np.zeros(size)  # infinity for an agent that is down
        self.centre = "running"  # or frozen, or dead
        self._impaired, self._impaired_until_s = False, -math.inf
        self._sized: object = None

    def set_running(self, i: int, running: bool) -> None:
        self._absent[i] = 0.0 if running else math.inf

    def restart_agent(self, i: int) -> None:
        own, self._clocks.now_s[i], self._clocks.counts[i] = self._agents[i], 0.0, 0
        self._query[i] = own.shaper(own.name, CENTRAL, "pa_query")
        self._answer[i] = own.shaper(CENTRAL, own.name, "pa_query")

    def restart_centre(self) -> None:
        self._false_answers = FalseAnswers(self._centre, self._size_pu)

    def deliver(self, sample: Sample) -> FloatArray:
        """When each agent gets to its readings: infinity if it is down, or if they are lost."""
        t_s, in_force = (
            sample.frame / self._rate,
            self._plant.timeline.in_force(sample.frame / self._rate),
        )
        attacked = bool(in_force) and any(isinstance(x.event, Cut | Impair) for x in in_force)
        self._impaired = attacked or t_s <= self._impaired_until_s
        key = sample.frame.bit_length(), sample.epoch, sample.switchings, sample.topology
        if key != self._sized:
            self._sized, self._sizes = key, _sizes_of(sample, self._plant.scenario.read_by_centre)
        arrives_s = self._arrivals_s(self._pmu, sample, self._absent + t_s, self._sizes.pmu)
        self._count(self._plant, "pmu", self._sizes.pmu, arrives_s)
        reached = enumerate(arrives_s.tolist()) if self._neighbours else ()
        arrived = self._neighbours.arrived
        messages = {i: arrived(self._places[i], at_s) for i, at_s in reached if at_s < math.inf}
        if not sum(map(abs, sample.readings.ravel().tolist())) < LARGEST:
            self._drop_no_numbers(abs(sample.readings).max(axis=0), arrives_s)
        for i, its in messages.items():
            if arrives_s[i] < math.inf:  # they travel with the frame
                self._group.receive(i, its)
        return np.maximum(self._clocks.now_s, arrives_s)

    def exchange(self, sample: Sample, asked_s: FloatArray, end_s: float) -> FloatArray:
        """The commands that reach the plant by `end_s`, as `SampledPlant.command` takes them."""
        group, reachable = self._group, self.centre != "dead"
        answers = self._answers(sample, asked_s) if reachable else self._no_answers
        frame = Frame(
            sample.frame, sample.epoch, sample.switchings, reachable,
            sample.readings, sample.tripped, sample.delay_s, asked_s, answers,
        )  # fmt: skip
        count, eventful = _serve_frame(
            group.arrays, group.models, self._clocks, frame, self._commands, self._outcomes
        )
        group.callbacks.check()
        for i, (switched_s, dropped) in enumerate(self._outcomes.T.tolist()) if eventful else ():
            if not math.isnan(switched_s):
                group.tell_switch(i, switched_s, reachable)
            if dropped:
                self._plant.drop("non_finite")
        commands, meter = self._commands[:count], self._plant.meters["command"]
        if reactive := int(np.count_nonzero(commands[:, -1])):
            meter.count(self._sizes.reactive_command, reactive)
        meter.count(self._sizes.command, count - reactive)
        for i, *_, sent_s, _ in sorted(commands.tolist()) if self._neighbours else ():
            messages = group.sent(int(i), sample.frame)
            self._neighbours.post(int(self._places[int(i)]), sample.frame, sent_s, messages)
        in_time = not count or commands[-1, 4] <= end_s
        if in_time and not self._impaired and self._late.next_s == math.inf:
            return commands
        return self._delayed(sample, commands, end_s)

    def _answers(self, sample: Sample, asked_s: FloatArray) -> FloatArray:
        """As `Frame.answers`. The centre answers all or none, once it has every query."""
        sizes, t_s = self._sizes, sample.frame / self._rate
        self._count(self._centre, "pa_query", sizes.query, asked_s)
        queried_s = self._arrivals_s(self._query, sample, asked_s, sizes.query)
        if self.centre != "running":
            return self._no_answers
        told_s = self._arrivals_s(self._breakers, sample, np.array([t_s]), sizes.breakers)
        self._count(self._plant, "breakers", sizes.breakers, told_s)
        if (ready_s := max(*queried_s.tolist(), *told_s.tolist())) == math.inf:
            return self._no_answers
        answers = np.empty_like(self._no_answers)
        answers[0] = self._model.accelerating_pu(sample.of_grid, sample.topology)[self._places]
        self._false_answers.apply(sample.frame, answers[0])
        answers[1] = ready_s
        answers[2] = (1000 * (ready_s - queried_s)).astype(np.float32)  # as the message has it
        if not sum(map(abs, answers[0].tolist())) < LARGEST:
            self._drop_no_numbers(abs(answers[0]), answers[1])
        self._count(self._centre, "pa_query", sizes.answer, answers[1])
        if self._impaired:
            answers[1] = self._arrivals_s(self._answer, sample, answers[1], sizes.answer)
        return answers

    def _delayed(self, sample: Sample, commands: FloatArray, end_s: float) -> FloatArray:
        for row in commands.tolist():
            link, t_s = self._command[int(row[0])], sample.frame / self._rate
            size = self._sizes.reactive_command if row[-1] else self._sizes.command
            row[4] = row[5] = link.arrival_s(sample.frame, t_s, row[4], size)
            self._late.add(row[4], row)
        arrived = []
        while self._late.next_s <= end_s:
            arrived.append(self._late.take()[1])
        return np.array(arrived).reshape(-1, COMMAND_COLUMNS)

    def _arrivals_s(
        self, links: Sequence[Shaper], sample: Sample, sent_s: FloatArray, size: int
    ) -> FloatArray:
        """An infinite time stands for no message."""
        if not self._impaired:
            return sent_s
        frame, t_s = sample.frame, sample.frame / self._rate
        arrivals_s = [
            link.arrival_s(frame, t_s, at_s, size) if at_s < math.inf else at_s
            for link, at_s in zip(links, sent_s.tolist(), strict=True)
        ]
        # A link keeps its order, so the messages after an attack may wait behind its last.
        held_s = (
            each
            for each, at_s in zip(arrivals_s, sent_s.tolist(), strict=True)
            if at_s < each < math.inf
        )
        self._impaired_until_s = max(self._impaired_until_s, max(held_s, default=-math.inf))
        return np.array(arrivals_s)

    def _count(self, service: LocalService, link: str, size: int, times_s: FloatArray) -> None:
        service.meters[link].count(size, times_s.size - times_s.tolist().count(math.inf))

    def _drop_no_numbers(self, sizes: FloatArray, arrives_s: FloatArray) -> None:
        for i in np.flatnonzero(~(sizes < LARGEST) & (arrives_s < math.inf)):
            self._agents[i].drop("non_finite")
            arrives_s[i] = math.inf
