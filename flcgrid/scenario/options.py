"""The options of the offline commands and their Python functions: a scenario's keys, side by side.

This file is on the path of `flcgrid --help`, so it loads no NumPy.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from flcgrid.dynamics.presets import FAULT_REACTANCE_PU, PRESETS, PresetName
from flcgrid.dynamics.realism import Realism
from flcgrid.errors import InputError
from flcgrid.scenario import keys
from flcgrid.scenario.messages import explain
from flcgrid.tables import Table

if TYPE_CHECKING:
    from flcgrid.network.case import Case

FAULT_START_S = 0.5
MAX_DURATION_S = 1e6


class Keywords(Table):
    """None stands for an option's default, and a bad value is an `InputError`."""

    OWN_DEFAULTS: ClassVar[tuple[str, ...]] = ()  # fields whose usual defaults do not apply

    @model_validator(mode="wrap")
    @classmethod
    def _explained(cls, given: dict[str, Any], validate: Callable[[Any], Self]) -> Self:
        given = {name: x for name, x in given.items() if x is not None}
        keys.refuse_two_spellings(given)
        given = cls._with_defaults(given)
        try:
            return validate(given)
        except ValidationError as error:
            place, cause = explain(error, cls, as_flags=True)
            raise InputError(f"{place}{place and ': '}{cause}") from None

    @classmethod
    def _with_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Add those that depend on other options."""
        return given


class Grid(Keywords, keys.Grid):
    @field_validator("case_file", mode="wrap")
    @classmethod
    def _or_read_already(cls, given: object, validate: Callable[[object], str]) -> object:
        return given if hasattr(given, "machines") else validate(given)

    def changed(self, **options: Any) -> Self:
        """It keeps the grid that was read, in case its files are edited during a study."""
        other = super().changed(**options)
        if "unloaded_case" in vars(self) and other._reading == self._reading:
            vars(other)["unloaded_case"] = self.unloaded_case
        return other

    @property
    def _reading(self) -> object:
        """Whatever decides how its files are read."""
        return self.grid_keys


class FullGrid(keys.ModelFiles, Grid):
    """A grid with its full models, and nothing else."""

    @cached_property
    def unloaded_case(self) -> "Case":
        return self.read_full_models()


class Setting(Realism, keys.Gains, keys.Equipment, keys.Modelled, Grid):
    """The grid and its equipment. None stands for the preset's value."""

    rate: float | None = Field(default=None, ge=1, le=10_000, description="PMU frames per second.")
    clear_after: float | None = Field(
        default=None, ge=1e-6, le=100, description="Seconds until the fault is cleared."
    )
    fault_reactance: float = Field(
        default=FAULT_REACTANCE_PU, ge=1e-9, le=1e6, description="In pu."
    )
    agents: dict[str, keys.Agent] = Field(default={})

    @model_validator(mode="after")
    def _for_offline(self) -> Self:
        from flcgrid.scenario.choices import check_agents  # loads NumPy

        self.check_keys_of_full_models()
        for name, agent in self.agents.items():
            for key in agent.model_fields_set & {"fallback", "outside"}:
                raise InputError(f"{name}: {key} needs links, so use a scenario and `run`.")
        if self.agents:
            check_agents(self.agents, self.agent_names)
        return self


class Control(keys.SharedLaw, Setting):
    controller: keys.Controller = "flc"
    model: keys.ModelSource = Field(
        default=None, description="A model's file, or untrained, if not the shipped one."
    )
    network: Annotated[Any, keys.one_of("network")] = Field(
        default=None, description="The model's network, if that is your own: module:name."
    )
    other_grid: bool = Field(
        default=False, description="Use a model that was trained for another grid, for study."
    )
    unlimited: bool = Field(
        default=False, description="Lift the limit on the model's residual, for study."
    )
    deadline_s: float | None = Field(
        default=None,
        alias="deadline",
        ge=1e-6,
        le=math.inf,
        description="Seconds that a plug-in has for a frame, if not 3/4 of one.",
    )
    duration_s: float | None = Field(
        default=None,
        alias="duration",
        ge=1e-3,
        le=MAX_DURATION_S,
        description="Seconds to simulate: 15, or 300 in the paper preset.",
    )

    @classmethod
    def _with_defaults(cls, given: dict[str, Any]) -> dict[str, Any]:
        if "model" in given and not given.keys() >= {"preset", "controller"}:
            from flcgrid.learning.choice import card_in  # loads NumPy

            if card := card_in(given["model"]):
                given = {"preset": card.preset, "controller": card.kind} | given
        preset = str(given.get("preset", cls.model_fields["preset"].default)).strip().lower()
        if preset == "detailed" and given.keys().isdisjoint(("noise", "noise_hz")):
            given = given | {"noise_hz": PRESETS["detailed"].usual_noise_hz}
        return given

    @model_validator(mode="after")
    def _with_fitting_options(self) -> Self:
        from flcgrid.scenario.choices import check_choices  # loads NumPy

        if self.options or self.neighbours or self.agents:
            check_choices(self, "cpfl", self.agents, self)
        return self


class Study(Control):
    fault: Annotated[str, keys.word_of("fault", "F1", "F2", "F3", "F4", "F5", "none")] | None = (
        Field(default=None, description="F1 to F5, or none.  [default: F1 on ieee39, else none]")
    )
    fault_bus: int | None = Field(
        default=None, ge=0, le=10**9, description="The bus of another fault."
    )
    trip: str | None = Field(
        default=None, description="The line that opens at its clearing, or alone, such as 16-17."
    )
    trip_generator: str | None = Field(
        default=None, description="The machine that trips without a fault, such as G3."
    )
    every: float = Field(
        default=0.01, ge=1e-5, le=math.inf, description="Seconds between recorded samples."
    )


class Modes(Control):
    OWN_DEFAULTS = ("duration_s", "clear_after", "fault_reactance")

    preset: Annotated[PresetName, keys.word_of("preset with modes", "detailed")] = Field(
        default="detailed", description="Modes are found in this one alone."
    )
    controller: keys.Controller = "none"


class Comparison(keys.Modelled, Grid):
    """The grid on which `evidence` compares the controllers."""

    preset: Annotated[PresetName, keys.word_of("preset for flc", "detailed", "physical")] = Field(
        default="detailed", description="detailed or physical."
    )
    seed: int = Field(default=1, ge=0, le=2**62, description="The first of the seeds.")


class Sweep(Control):
    jobs: int | None = Field(
        default=None, ge=1, le=1024, description="Cores to use. The default is all."
    )
    dask: str | None = Field(default=None, description="Run on the Dask cluster at this address.")


class Training(keys.Federation, Setting):
    # Unless they are given, the first two are drawn, and the others are the recipe's.
    OWN_DEFAULTS = ("noise_hz", "delay_s", "steps", "learning_rate", "half_life_rounds")

    controller: (
        Annotated[str, keys.word_of("controller", "flc", "flc-paper", "flc-policy")] | None
    ) = Field(default=None, description="flc, flc-paper or flc-policy.")
    mode: Annotated[str, keys.word_of("mode", "federated", "alone", "pooled")] = Field(
        default="federated", description="How flc-policy learns: federated, alone or pooled."
    )
    rounds: int | None = Field(default=None, ge=1, le=100_000, description="Federated rounds.")

    @model_validator(mode="after")
    def _without_controllers(self) -> Self:
        for name, agent in self.agents.items():
            for key in agent.given(keys.Law):
                raise InputError(f"{name}: training runs its own controllers, so leave out {key}.")
        return self

    @model_validator(mode="after")
    def _with_fitting_mode(self) -> Self:
        if self.mode == "federated":
            return self
        if self.controller != "flc-policy":
            raise InputError(f"the mode {self.mode} is for flc-policy. Name it as the controller.")
        if self.strategy != "fedavg":
            raise InputError(f"the mode {self.mode} combines no models, so leave out strategy.")
        for name, agent in self.agents.items():
            if not agent.trains or (self.mode == "pooled" and agent.given(keys.LocalTraining)):
                raise InputError(f"{name} cannot train otherwise than the rest in this mode.")
        return self

    @property
    def strategy_config(self) -> dict[str, bool | float | int | str]:
        """Its part of the Flower server's run config."""
        return {
            "seed": self.seed,
            "strategy": self.strategy,
            "tolerated": self.tolerated,
            "proximal-mu": self.proximal_mu,
        }
