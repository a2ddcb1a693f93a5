"""A whole scenario, made of the tables in `flcgrid.scenario.keys` and of events."""

import math
from collections.abc import Mapping
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any, Self

import tomli_w
from pydantic import Field

from flcgrid import roster
from flcgrid.arrays import FloatArray
from flcgrid.dynamics.by_machine import by_machine
from flcgrid.dynamics.presets import Preset
from flcgrid.dynamics.realism import IDEAL, Realism
from flcgrid.errors import InputError
from flcgrid.learning.choice import SHIPPED, UNTRAINED, ModelRequirements
from flcgrid.learning.guards import Guards
from flcgrid.learning.model import Model, ModelKind, kind_for
from flcgrid.learning.state import node_config
from flcgrid.network.case import Case
from flcgrid.network.files.read import BUILT_IN
from flcgrid.plugins.given import given_object
from flcgrid.plugins.names import is_plugin
from flcgrid.scenario import choices
from flcgrid.scenario.choices import Choice
from flcgrid.scenario.events import Event, ServiceEvent
from flcgrid.scenario.keys import (
    Agent,
    Basics,
    Control,
    Equipment,
    Learning,
    Modelled,
    Recurring,
)

MAX_EVENTS = 10_000
MAX_CHARACTERS = 8_000_000  # room for that many, with every default filled in
NO_FILES = (BUILT_IN, SHIPPED, UNTRAINED)  # words that stand in a file's place


class Scenario(Basics, Modelled):
    plant: Equipment = Field(default_factory=Equipment)
    control: Control
    agents: dict[str, Agent] = Field({})
    realism: Realism = IDEAL
    learning: Learning = Field(default_factory=Learning)
    guards: Guards = Guards()
    recurring: Recurring | None = None
    events: list[Event] = Field([], max_length=MAX_EVENTS)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """It keeps the grid that was read, and works everything else out again."""
        copy = super().model_copy(update=update, deep=deep)
        for derived in ("_choices", "neighbours"):
            vars(copy).pop(derived, None)
        return copy

    @property
    def case(self) -> Case:
        return self.unloaded_case.loaded(self.realism.load)

    @property
    def altered_preset(self) -> Preset:
        return choices.altered_preset(self.preset, self.plant, self.control, self.agents)

    @property
    def endless(self) -> bool:
        return math.isinf(self.duration_s)

    @property
    def service_names(self) -> list[str]:
        return roster.service_names(self.agent_names)

    @property
    def on_superlink(self) -> bool:
        return self.learning.enabled and self.learning.runtime == "superlink"

    @property
    def outside(self) -> list[str]:
        return sorted(name for name, agent in self.agents.items() if agent.outside)

    @property
    def read_by_centre(self) -> list[int]:
        """The machines whose PMUs it reads itself, since no agent of ours passes them on."""
        ours = {roster.number_of(name) - 1 for name in {*self.agent_names} - {*self.outside}}
        others = (place for place in range(len(self.case.machines.names)) if place not in ours)
        return list(others) if self.preset == "detailed" else []

    @property
    def launched(self) -> list[str]:
        return [name for name in self.service_names if name not in self.outside]

    @property
    def processes(self) -> dict[str, tuple[str, ...]]:
        """The launched services of each, by the first.

        An agent has its own if an event acts on its process, or if its controller is a plug-in.
        """
        agents = {x for x in self.agent_names if not is_plugin(self.local_controller(x))}
        agents -= {each.target for each in self.service_actions}
        sharing = batched((x for x in self.launched if x in agents), self.agents_per_process)
        groups = {names[0]: names for names in sharing}
        return {x: groups.get(x, (x,)) for x in self.launched if x in groups or x not in agents}

    @property
    def files(self) -> dict[str, Path]:
        """Those that it names, by their keys."""
        named = {"case": self.case_file, "machines": self.machines, "model": self.learning.model}
        return {
            key: Path(x) for key, x in named.items() if x and not (x in NO_FILES or given_object(x))
        }

    def with_files(self, files: Mapping[str, Path | str]) -> "Scenario":
        names = {key: x if isinstance(x, str) else str(x) for key, x in files.items()}
        learning = self.learning.model_copy(
            update={"model": names.get("model", self.learning.model)}
        )
        grid = {
            "case_file": names.get("case", self.case_file),
            "machines": names.get("machines", self.machines),
        }
        return self.model_copy(update=grid | {"learning": learning})

    @property
    def service_actions(self) -> list[ServiceEvent]:
        planned = (event for event in self.events if isinstance(event, ServiceEvent))
        return sorted((step for each in planned for step in each.steps()), key=lambda x: x.at_s)

    @property
    def noises_hz(self) -> FloatArray:
        """Of each PMU's frequency."""
        return by_machine(self.case, self.altered_preset, "noise_hz", self.realism)

    def notes(self) -> list[str]:
        """What a user should hear of its grid and its model before it runs."""
        return [*self.case.notes, *self.start_model().card.notes_on(max(self.noises_hz))]

    def has_round_at(self, frame: int) -> bool:
        """On simulated time, whether a round of training follows this frame."""
        every_s, rate = self.learning.round_every_s, self.rate
        before, now = (math.floor(max(x, 0) / rate / every_s + 1e-9) for x in (frame - 1, frame))
        return self.learning.enabled and now > before

    def number_of(self, agent: str) -> int:
        """From 1."""
        return roster.number_of(agent)

    def choice(self, agent: str) -> Choice:
        return self._choices[agent]

    @cached_property
    def _choices(self) -> dict[str, Choice]:
        control, names = self.control, self.agent_names
        chosen = choices.choices_of(control, control.fallback, self.agents, names)
        return dict(zip(names, chosen, strict=True))

    def local_controller(self, agent: str) -> str:
        """What commands this agent's storage whenever the centre does not."""
        return self.choice(agent).local

    def built_in(self, agent: str) -> str:
        """Its local controller, or what that falls back on if it is a plug-in."""
        return choices.built_in(self.local_controller(agent), self.preset)

    @cached_property
    def neighbours(self) -> list[list[int]]:
        """For each machine, the places of those that it has a link to. Only users' code talks."""
        if not (self.outside or any(is_plugin(each.local) for each in self._choices.values())):
            return [[] for _ in self.case.machines.names]
        return choices.neighbours_of(self.control, self.agents, self)

    def node_config(self, agent: str, state: Path) -> dict[str, bool | float | int | str]:
        """For the agent's Flower client."""
        usual = node_config(self.number_of(agent), self.guards, state)
        return usual | choices.own_training(self.agents, agent)

    @property
    def model_kind(self) -> ModelKind:
        return kind_for({*map(self.built_in, self.agent_names)})

    @property
    def requirements(self) -> ModelRequirements:
        return ModelRequirements(
            self.model_kind, self.case.name, self.preset, self.rate, self.learning.network
        )

    def start_model(self) -> Model:
        return self.requirements.load(self.learning.model, self.seed)

    def to_toml(self, beside: Path | None = None) -> str:
        """Files that lie `beside` it are named from there, so that the folder can be moved."""
        near = {
            key: file.relative_to(beside.absolute())
            for key, file in self.files.items()
            if beside and file.is_relative_to(beside.absolute())
        }
        keys = self.with_files(near).model_dump(exclude_none=True)
        keys["agents"] = {
            name: agent.model_dump(exclude_none=True, exclude_unset=True)
            for name, agent in self.agents.items()
        }
        try:
            return tomli_w.dumps({"case": keys.pop("case_file")} | keys)
        except TypeError as error:
            raise InputError(
                f"options must be numbers, text, lists or tables: {error}. "
                "Bind any other object with functools.partial."
            ) from None
