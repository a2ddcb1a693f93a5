"""What a well-formed scenario can still get wrong: places, order, and settings that conflict."""

import math

from flcgrid import roster
from flcgrid.errors import InputError, at, exact, in_words, suggest
from flcgrid.learning.branches import split
from flcgrid.network.topology import fault_places
from flcgrid.scenario import events
from flcgrid.scenario.choices import check_choices
from flcgrid.scenario.events import Event, FaultEvent, ServiceEvent, Trip
from flcgrid.scenario.failover import ALTERNATIVES
from flcgrid.scenario.keys import Place, Recurring
from flcgrid.scenario.schema import Scenario
from flcgrid.scenario.targets import agents_in, items, links_in, machines_in

# Whose C37.118 configuration fits one of its frames. With full models each has more channels.
MOST_PMUS, MOST_DETAILED_PMUS = 700, 400
# For each action, the states that its target may be in, and the state that it leaves.
_TRANSITIONS = {
    "kill": ({"running", "frozen"}, "dead"),
    "restart": ({"running", "frozen", "dead"}, "running"),
    "freeze": ({"running"}, "frozen"),
    "resume": ({"frozen"}, "running"),
}
# Without one of these keys, an attack would do nothing.
_SIZES = {
    "impair": ("delay_s", "jitter_s", "loss", "bandwidth_bps"),
    "spoof": ("bias", "ramp", "noise", "clock_shift_s"),
    "false-breakers": ("open", "hide"),
    "false-pa": ("bias_pm", "ramp_pm_s"),
}


def check(scenario: Scenario, source: str) -> None:
    with at(source):
        scenario.agent_places  # noqa: B018  (it refuses machines that the grid lacks)
    with at(f"{source}, [control]"):
        _check_control(scenario)
    with at(f"{source}, [agents]"):
        _check_agents(scenario)
    with at(source):
        scenario.altered_preset  # noqa: B018  (it refuses gains and storage that conflict)
        if scenario.preset == "detailed":
            scenario.realism.check_for_full_models()
    with at(f"{source}, [learning]"):
        if scenario.start_model().card.form == "formula" and scenario.learning.enabled:
            raise InputError("the model is a formula, which cannot learn. Set enabled = false.")
        if scenario.model_kind == "flc-policy" and scenario.learning.enabled:
            _check_policy_learning(scenario)
        if scenario.on_superlink and scenario.lockstep:
            raise InputError("SuperLink keeps its own time, so it cannot run in lockstep.")
    if scenario.pmu_port and not scenario.rate.is_integer():
        raise InputError(f"{source}: C37.118 needs a whole number of frames a second.")
    most = MOST_DETAILED_PMUS if scenario.preset == "detailed" else MOST_PMUS
    if scenario.pmu_port and len(scenario.agent_names) > most:
        raise InputError(f"{source}: one C37.118 stream holds at most {most} PMUs.")
    if scenario.recurring:
        with at(f"{source}, [recurring]"):
            _check_recurring(scenario, scenario.recurring)

    course = Course(scenario)
    for number, step in steps_of(scenario.events):
        with at(f"{source}, event {number}"):
            check_event(scenario, scenario.events[number - 1])
            course.take(step)
    if course.states[roster.PLANT] == "frozen":
        raise InputError(f"{source}: the plant is frozen and never resumed, so time would stop.")


def steps_of(planned: list[Event]) -> list[tuple[int, Event]]:
    """In order of time, each with its event's number. A kill with `for_s` is two steps."""
    steps: list[tuple[int, Event]] = [
        (number, step)
        for number, event in enumerate(planned, 1)
        for step in (event.steps() if isinstance(event, ServiceEvent) else [event])
    ]
    return sorted(steps, key=lambda each: each[1].at_s)


class Course:
    """Follows a scenario step by step, and refuses a step that cannot come next."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self._endless = scenario, scenario.endless
        self.states = dict.fromkeys(scenario.service_names, "running")
        self._open_until_s: dict[int, float] = {}
        self._tripped: set[int] = set()

    def take(self, step: Event) -> None:
        if self.states[roster.PLANT] == "dead":
            raise InputError("it comes after the plant is killed, which ends the run.")
        # In an endless run, a reset may have closed the line again.
        if isinstance(step, ServiceEvent):
            _check_transition(step, self.states)
        elif isinstance(step, FaultEvent) and step.trip and not self._endless:
            self._open(step.trip, step.at_s, step.reclose_after_s or math.inf)
        elif isinstance(step, Trip) and not self._endless:
            self._trip(step)

    def _trip(self, event: Trip) -> None:
        if event.line:
            self._open(event.line, event.at_s, math.inf)
        names = self._scenario.case.machines.names
        for machine in machines_in(event.generator or "", names, "generator"):
            if machine in self._tripped:
                raise InputError(f"{names[machine]} has tripped already.")
            self._tripped.add(machine)

    def _open(self, line: str, at_s: float, for_s: float) -> None:
        branch = self._scenario.case.branch_index(line)
        if self._open_until_s.get(branch, 0) > at_s:
            raise InputError(
                f"line {line} is still out from an earlier fault or trip. "
                "A fault's line returns after its reclose_after_s."
            )
        self._open_until_s[branch] = round(at_s + for_s, 12)


def _check_control(scenario: Scenario) -> None:
    period_s, control = 1 / scenario.rate, scenario.control
    for run, others in ALTERNATIVES.items():
        if getattr(control, run) and (both := [x for x in others if getattr(control, x)]):
            raise InputError(f"{run} takes the place of {both[0]}, so give only one of them.")
    if control.deadline_s >= period_s:
        raise InputError(
            f"deadline_s is {exact(control.deadline_s)}, but must be less than a frame. "
            f'That is {exact(period_s)} s. To use older answers, set fallback = "late".'
        )
    if control.watchdog_s < 2 * period_s:
        raise InputError(
            f"watchdog_s is {exact(control.watchdog_s)}, and would cut off healthy agents. "
            f"Use at least two frames, {exact(2 * period_s)} s."
        )


def _check_agents(scenario: Scenario) -> None:
    control = scenario.control
    check_choices(control, control.fallback, scenario.agents, scenario)
    if scenario.learning.enabled and not any(
        name not in scenario.agents or scenario.agents[name].trains for name in scenario.agent_names
    ):
        raise InputError("no agent trains. Set enabled = false in [learning] instead.")
    if scenario.lockstep and scenario.outside:
        raise InputError(
            "an outside agent keeps its own time, so it cannot run in lockstep or in one process."
        )
    scenario.model_kind  # noqa: B018  (it refuses agents that need models of two kinds)


def _check_policy_learning(scenario: Scenario) -> None:
    split(scenario.case)  # it refuses a grid without training faults
    if not scenario.lockstep:
        raise InputError(
            "flc-policy cannot learn in real time. Use `flcgrid run`, or control with a "
            "trained model: set enabled = false, or give --no-learning."
        )


def _check_place(scenario: Scenario, place: Place) -> int | None:
    scenario.case.bus_index(place.bus)
    return None if place.trip is None else scenario.case.branch_index(place.trip)


def _check_reclosing(clear_after_s: float, reclose_after_s: float) -> None:
    if reclose_after_s <= clear_after_s:
        raise InputError(
            f"reclose_after_s is {exact(reclose_after_s)}, but the line opens only after "
            f"{exact(clear_after_s)} s. Both count from the fault's start."
        )


def _check_recurring(scenario: Scenario, recurring: Recurring) -> None:
    if not fault_places(scenario.case, recurring.avoid):
        raise InputError("no line is left to trip: each is avoided, or its loss splits the grid.")
    if recurring.on_failover:
        _check_place(scenario, recurring.on_failover)
    _check_reclosing(recurring.clear_after_s, recurring.reclose_after_s)
    if recurring.reclose_after_s >= recurring.every_s:
        raise InputError("each line must reclose before the next fault. Raise every_s.")


def check_event(scenario: Scenario, event: Event) -> None:
    """What can be told without the other events."""
    backdoor = isinstance(event, events.Poison) and event.kind == "backdoor"
    if backdoor and scenario.model_kind == "flc-policy":
        raise InputError("a backdoor is planted in training samples, and flc-policy has none.")
    if event.at_s >= scenario.duration_s:
        raise InputError(
            f"at_s is {exact(event.at_s)}, but the run ends at {exact(scenario.duration_s)} s. "
            "Raise duration_s."
        )
    match event:
        case FaultEvent():
            _check_fault(scenario, event)
        case Trip():
            _check_trip(scenario, event)
        case events.Spoof(signal="voltage") if scenario.preset != "detailed":
            raise InputError("only the detailed preset measures voltages.")
        case ServiceEvent():
            _check_action(scenario, event)
        case events.Impair() | events.Cut():
            _check_links(scenario, event.target)
        case events.FalseBreakers():
            list(map(scenario.case.branch_index, items(event.open)))
        case events.LoadStep():
            scenario.case.bus_index(event.bus)
        case events.Poison() if not scenario.learning.enabled:
            raise InputError("there are no updates to poison, because learning is not enabled.")
        case (
            events.Spoof()
            | events.Replay()
            | events.FalsePa()
            | events.Poison()
            | events.StorageOut()
            | events.Custom()
        ):
            agents_in(event.target, scenario.agent_names)
    if (keys := _SIZES.get(event.action)) and not event.model_fields_set & set(keys):
        raise InputError(f"{event.action} needs {in_words(keys, 'or')}.")


def _check_links(scenario: Scenario, target: str) -> None:
    agents = set(scenario.agent_names)
    for link in items(target) or [""]:
        named = links_in(link, scenario.agent_names)
        if all(agents.issuperset(ends) for ends in named) and not any(
            roster.number_of(other) - 1 in scenario.neighbours[roster.number_of(one) - 1]
            for one, other in named
        ):
            raise InputError(
                f"there is no link {link}. Only neighbours have one, and only where one of the "
                "scenario's controllers is your own."
            )


def _check_fault(scenario: Scenario, event: FaultEvent) -> None:
    branch = _check_place(scenario, event)
    if event.reclose_after_s is not None:
        if branch is None:
            raise InputError("reclose_after_s needs a line to reclose. Add trip.")
        _check_reclosing(event.clear_after_s, event.reclose_after_s)


def _check_trip(scenario: Scenario, event: Trip) -> None:
    if bool(event.line) == bool(event.generator):
        raise InputError(
            'a trip needs either a line, such as "21-22", or a generator, such as "G3".'
        )
    if event.line:
        scenario.case.branch_index(event.line)
    elif scenario.preset != "detailed":
        raise InputError("a generator can trip only in the detailed preset.")
    elif len(machines_in(str(event.generator), scenario.case.machines.names, "generator")) != 1:
        raise InputError("a trip takes one generator. Give each of the others an event of its own.")


def _check_action(scenario: Scenario, event: ServiceEvent) -> None:
    if event.target not in (names := scenario.service_names):
        raise InputError(f"there is no service '{event.target}'. {suggest(event.target, names)}")
    if event.target in scenario.outside:
        raise InputError(
            f"{event.target} is an outside program, which only its owner can {event.action}."
        )
    if event.for_s and event.action not in ("kill", "freeze"):
        raise InputError(f"for_s belongs to kill and freeze, not to {event.action}.")
    if event.target == roster.PLANT and any(step.action == "restart" for step in event.steps()):
        raise InputError("the plant cannot be restarted, because its death ends the run.")
    if event.target == roster.PLANT and scenario.lockstep:
        raise InputError("in lockstep the plant keeps the time, so it cannot be killed or frozen.")


def _check_transition(event: ServiceEvent, states: dict[str, str]) -> None:
    allowed, after = _TRANSITIONS[event.action]
    if states[event.target] not in allowed:
        raise InputError(
            f"cannot {event.action} {event.target}, which is {states[event.target]} "
            f"at {event.at_s:g} s."
        )
    states[event.target] = after
