"""Every key of a scenario file, with its range. docs/scenarios.md explains them."""

import math
from pathlib import Path
from typing import Literal

import tomli_w
from pydantic import Field

from flcgrid import roster
from flcgrid.grid.case import Case, ieee39
from flcgrid.learning.choice import UNTRAINED, Need
from flcgrid.learning.guards import Guards
from flcgrid.learning.model import Model, ModelKind
from flcgrid.learning.strategies import PROXIMAL_MU, TOLERATED, StrategyName
from flcgrid.presets import PresetName
from flcgrid.realism import IDEAL, Realism
from flcgrid.scenario.events import Event, Place, ServiceEvent, Span, Table

MAX_EVENTS = 10_000

type LocalController = Literal["none", "dpfl", "observer", "terminal", "flc", "flc-paper"]
type Controller = Literal["cpfl", LocalController]
type Fallback = Literal[LocalController, "zero", "hold", "late"]


class Recurring(Table):
    """Faults at seeded, random places."""

    every_s: float = Field(8.0, ge=1, le=1e9, allow_inf_nan=False)
    clear_after_s: Span
    reclose_after_s: Span = 4.0
    avoid: list[str] = Field([])  # lines that are never drawn
    on_failover: Place | None = None  # the first fault after every agent has left the centre


class Choice(Table):
    """One agent's controller, and what it does without the centre."""

    controller: Controller = "cpfl"
    fallback: Fallback


class Control(Choice):
    deadline_s: Span
    misses: int = Field(3, ge=1)
    recovery_frames: int = Field(ge=1)
    watchdog_s: float = Field(gt=0, le=10, allow_inf_nan=False)
    lie_threshold_pm: float = Field(0.1, gt=0, lt=0.3, allow_inf_nan=False)


class Learning(Table):
    enabled: bool = True
    model: str = UNTRAINED  # to start from: that, "shipped", or a file
    round_every_s: Span = 1.0
    round_timeout_s: float = Field(3.0, gt=0, le=3600, allow_inf_nan=False)
    steps: int = Field(10, ge=1, le=10_000)
    learning_rate: float = Field(1e-3, gt=0, le=1, allow_inf_nan=False)
    half_life_rounds: float = Field(20.0, gt=0)  # of `flc`'s learning rate, between disturbances
    strategy: StrategyName = "fedavg"
    tolerated: float = Field(TOLERATED, ge=0, lt=0.5, allow_inf_nan=False)
    proximal_mu: float = Field(PROXIMAL_MU, gt=0, le=1000, allow_inf_nan=False)


class Basics(Table):
    """The keys on which other keys' defaults depend."""

    duration_s: float = Field(60.0, gt=0)  # inf: until stopped
    seed: int = Field(1, ge=0, lt=2**63)
    preset: PresetName = "physical"
    rate: float = Field(60.0, ge=5, le=1000, allow_inf_nan=False)  # frames/s
    lockstep: bool = False
    security: bool = True
    pmu_port: int | None = Field(None, ge=1, le=65535)  # for IEEE C37.118.2


class Scenario(Basics):
    control: Control
    agents: dict[str, Choice] = Field({})
    realism: Realism = IDEAL
    learning: Learning = Learning()
    guards: Guards = Guards()
    recurring: Recurring | None = None
    events: list[Event] = Field([], max_length=MAX_EVENTS)

    @property
    def case(self) -> Case:
        return ieee39().loaded(self.realism.load)

    @property
    def endless(self) -> bool:
        return math.isinf(self.duration_s)

    @property
    def agent_names(self) -> list[str]:
        return roster.agent_names(len(self.case.machines.names))

    @property
    def service_names(self) -> list[str]:
        return roster.service_names(len(self.case.machines.names))

    @property
    def service_actions(self) -> list[ServiceEvent]:
        planned = (event for event in self.events if isinstance(event, ServiceEvent))
        return sorted((step for each in planned for step in each.steps()), key=lambda x: x.at_s)

    def choice(self, agent: str) -> Choice:
        return self.agents.get(agent, self.control)

    def local_controller(self, agent: str) -> Fallback:
        """What commands this agent's storage whenever the centre does not."""
        choice = self.choice(agent)
        return choice.fallback if choice.controller == "cpfl" else choice.controller

    @property
    def model_kind(self) -> ModelKind:
        literal = "flc-paper" in map(self.local_controller, self.agent_names)
        return "flc-paper" if literal else "flc"

    @property
    def need(self) -> Need:
        return Need(self.model_kind, self.case.name, self.preset, self.rate)

    def start_model(self) -> Model:
        return self.need.load(self.learning.model, self.seed)

    def starting_from(self, model: str) -> "Scenario":
        learning = self.learning.model_copy(update={"model": model})
        return self.model_copy(update={"learning": learning})

    def to_toml(self, beside: Path | None = None) -> str:
        """Files that lie `beside` it are named from there, so that the folder can be moved."""

        def named(file: str) -> str:
            inside = beside and Path(file).is_relative_to(beside.absolute())
            return str(Path(file).relative_to(beside.absolute())) if beside and inside else file

        keys = self.model_dump(exclude_none=True)
        keys["learning"]["model"] = named(self.learning.model)
        return tomli_w.dumps(keys)
