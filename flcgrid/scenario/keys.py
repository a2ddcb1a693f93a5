"""The one schema: each option with its default, range and help. docs/scenarios.md explains them.

A scenario has these tables as they stand. The offline commands have the same fields side by side,
in `flcgrid.scenario.options`. This file is on the path of `flcgrid --help`, so it loads no NumPy.
"""

import math
import os
from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator

from flcgrid import roster
from flcgrid.dynamics.presets import PRESETS, PresetName
from flcgrid.dynamics.realism import LocalErrors, Realism
from flcgrid.errors import InputError, suggest
from flcgrid.learning.strategies import PROXIMAL_MU, STRATEGIES, TOLERATED
from flcgrid.plugins.given import model_name
from flcgrid.plugins.names import chosen
from flcgrid.scenario.targets import items, machines_in
from flcgrid.tables import Span, Table

if TYPE_CHECKING:
    from flcgrid.network.case import Case

LOCAL_CONTROLLERS = ("none", "dpfl", "observer", "terminal", "flc", "flc-paper", "flc-policy")


def one_of(what: str, *built_in: str) -> PlainValidator:
    """Or a plug-in, by its name or as an object."""
    return PlainValidator(lambda given: chosen(what, given, built_in))


def word_of(what: str, *choices: str) -> BeforeValidator:
    """In any letter case."""

    def checked(given: object) -> str:
        spelling = {choice.lower(): choice for choice in choices}
        if (word := str(given).strip().lower()) not in spelling:
            raise ValueError(f"there is no {what} '{given}'. {suggest(word, choices)}")
        return spelling[word]

    return BeforeValidator(checked)


def _joined(value: object) -> object:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else value


def _path_as_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Names = Annotated[str, BeforeValidator(_joined)]  # a list, or text with commas
File = Annotated[str, BeforeValidator(_path_as_text)]
# Each of the next four takes a name or an object, and holds a name.
Controller = Annotated[
    Any,
    one_of("controller", "cpfl", *LOCAL_CONTROLLERS),
    Field(description=f"cpfl, {', '.join(LOCAL_CONTROLLERS)} or module:name."),
]
Fallback = Annotated[Any, one_of("fallback", *LOCAL_CONTROLLERS, "zero", "hold", "late")]
Network = Annotated[Any, one_of("network", "chebykan", "mlp")]
ModelSource = Annotated[Any, PlainValidator(model_name)]


class Grid(Table):
    case_file: File = Field(
        default="ieee39", alias="case", description="ieee39, a MATPOWER .m or a PSS/E .raw file."
    )
    machines: File | None = Field(
        default=None, description="Its machines' data: a .dyr or .csv file."
    )
    typical: bool = Field(
        default=False, description="Use typical values for machines without data."
    )
    frequency_hz: float | None = Field(
        default=None,
        alias="frequency",
        ge=1,
        le=1000,
        description="The grid's, in Hz, if not a .raw file's or 60.",
    )

    @property
    def grid_keys(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in Grid.model_fields}

    @cached_property
    def unloaded_case(self) -> "Case":
        """First used once the files' names are whole. A copy by `model_copy` keeps it."""
        from flcgrid.network.files.read import read_case

        return read_case(self.case_file, self.machines, self.typical, self.frequency_hz)


class Conventions(Table):
    preset: Annotated[PresetName, word_of("preset", *PRESETS)] = Field(
        default="detailed", description="detailed, or the textbook models physical and paper."
    )
    seed: int = Field(
        default=1, ge=0, le=2**63 - 1, description="For noise, PMU errors, attacks and training."
    )


class Basics(Conventions):
    """A scenario's keys on which its other keys' defaults depend."""

    duration_s: float = Field(
        default=60.0,
        alias="duration",
        gt=0,
        description="Seconds to run, or inf. Later events are dropped.",
    )
    rate: float = Field(default=60.0, ge=5, le=1000, description="PMU frames per second.")
    lockstep: bool = Field(default=False, description="Simulated time, repeatable bit for bit.")
    security: bool = Field(default=True, description="Authenticate and encrypt the links.")
    agents_per_process: int = Field(
        default=1, ge=1, description="Live agents that share a process, or a container."
    )
    pmu_port: int | None = Field(
        default=None, ge=1, le=65535, description="Serve the PMUs as IEEE C37.118.2 on this port."
    )
    keep_free_mb: float = Field(
        default=500.0,
        ge=0,
        allow_inf_nan=False,
        description="Stop when the results' disk has less than this free.",
    )
    max_size_mb: float = Field(
        default=2000.0, gt=0, description="Stop an endless run when its folder holds this much."
    )


class Equipment(Table):
    """The machines and their storage. None stands for the preset's value."""

    damping_pu: float | None = Field(
        default=None, alias="damping", ge=0, le=1000, description="D, in pu on the system base."
    )
    storage_power_pm: float | None = Field(
        default=None, alias="storage", ge=0, le=math.inf, description="Power limit, times Pm."
    )
    storage_energy_pm_s: float | None = Field(
        default=None,
        alias="storage_energy",
        ge=0.1,
        le=math.inf,
        description="Capacity, in seconds of Pm.",
    )
    charge: float = Field(default=0.5, ge=0, le=1, description="State of charge at the start.")


class Devices(Table):
    leave_out: Names = Field(default="", description="Models of the .dyr to skip, such as PSS4B.")
    devices: Names = Field(default="", description="Your own device models: module:name.")


class FullModels(Devices):
    """For the detailed preset alone."""

    agents_at: Names = Field(
        default="*", description="The machines with an agent and storage, such as G1,G2."
    )
    relays: bool = Field(
        default=False, description="Shed load at low frequency, and trip generators in danger."
    )
    constant_current: float = Field(
        default=0.0, ge=0, le=1, description="The share of each load that is of this kind."
    )
    constant_power: float = Field(
        default=0.0, ge=0, le=1, description="Likewise. The rest is constant impedance."
    )


class ModelFiles(Devices, Grid):
    def read_full_models(self) -> "Case":
        from flcgrid.devices.plants.read import read_detailed

        files = self.case_file, self.machines, self.typical, self.frequency_hz
        return read_detailed(*files, items(self.leave_out), items(self.devices))


class Modelled(FullModels, Conventions, ModelFiles):
    """A grid as its preset reads it, and where its agents are."""

    @property
    def grid_keys(self) -> dict[str, Any]:
        """With those of the preset and the models, since they too decide what the grid is."""
        own = ("preset", *FullModels.model_fields)
        return super().grid_keys | {name: getattr(self, name) for name in own}

    @cached_property
    def unloaded_case(self) -> "Case":
        return self.read_full_models() if self.preset == "detailed" else super().unloaded_case

    @cached_property
    def agent_places(self) -> tuple[int, ...]:
        """Among the grid's machines. By default every synchronous one has an agent."""
        machines = self.unloaded_case.machines
        if "*" in (words := items(self.agents_at)):
            return tuple(i for i, has_rotor in enumerate(machines.synchronous) if has_rotor)
        if not words:
            raise InputError("agents-at names no machine. Name some, such as G1,G2, or * for all.")
        return tuple(sorted(set(machines_in(self.agents_at, machines.names, "machine"))))

    @property
    def agent_names(self) -> list[str]:
        return [roster.agent_name(place + 1) for place in self.agent_places]

    def check_keys_of_full_models(self) -> None:
        if self.constant_current + self.constant_power > 1:
            raise InputError("constant-current and constant-power add up to at most 1.")
        for name, field in FullModels.model_fields.items():
            if self.preset != "detailed" and getattr(self, name) != field.default:
                raise InputError(f"{name.replace('_', '-')} needs the detailed preset.")


class Gains(Table):
    """None stands for the preset's value."""

    alpha: float | None = Field(default=None, ge=0, le=1e6, description="The speed gain.")
    beta: float | None = Field(default=None, ge=0, le=1e6, description="The angle gain.")
    bandwidth_rad_s: float | None = Field(
        default=None,
        alias="bandwidth",
        ge=0,
        le=1000,
        description="In rad/s. It gives each machine critically damped gains of its own.",
    )


class Law(Table):
    controller: Controller = "cpfl"
    options: dict[str, Any] = Field(
        default={}, description="For your own controller, such as gain=3. Repeatable."
    )
    neighbours: Names | None = Field(
        default=None, description="Whom your own controller talks to, such as G1,G2, or *."
    )


class SharedLaw(Law):
    penetration: float = Field(
        default=100.0,
        ge=0,
        le=100,
        description="Percent of machines on that controller, from G1 up. The others run CPFL.",
    )


class Control(Gains, SharedLaw):
    fallback: Fallback = Field(description="What a cpfl agent does without an answer.")
    detector: Annotated[Any, one_of("detector")] = Field(
        default=None, description="Your own check of the centre's answers: module:name."
    )
    deadline_s: Span = Field(alias="deadline", description="Seconds to wait for an answer.")
    silence_s: Span | None = Field(
        default=None, alias="silence", description="Seconds without any answer until FLC."
    )
    miss_share: float | None = Field(
        default=None, gt=0, le=1, description="The share of missed answers that switches to FLC."
    )
    miss_window_s: Span | None = Field(
        default=None, alias="miss_window", description="Seconds over which that share is taken."
    )
    recovery_s: Span | None = Field(
        default=None, alias="recovery", description="Seconds of steady answers until CPFL."
    )
    recovery_share: float | None = Field(
        default=None, gt=0, le=1, description="The share of those answers that must be in time."
    )
    misses: int | None = Field(
        default=None, ge=1, description="Or else switch to FLC after so many misses in a row."
    )
    recovery_frames: int | None = Field(
        default=None, ge=1, description="Or else switch back after so many timely answers in a row."
    )
    watchdog_s: float = Field(
        alias="watchdog",
        gt=0,
        le=10,
        description="Seconds without a command until storage goes to zero.",
    )
    lie_threshold_pm: float = Field(
        default=0.1,
        alias="lie_threshold",
        gt=0,
        lt=0.3,
        description="The lie score at which an agent leaves the centre.",
    )


class LocalTraining(Table):
    steps: int = Field(
        default=10, ge=1, le=100_000, description="Adam steps of each agent in a round."
    )
    learning_rate: float = Field(default=1e-3, gt=0, le=1, description="Adam's.")


class Federation(LocalTraining):
    network: Network = Field(
        default="chebykan", description="chebykan, mlp of equal size, or module:name."
    )
    strategy: Annotated[Any, one_of("strategy", *STRATEGIES)] = Field(
        default="fedavg", description=f"{', '.join(STRATEGIES)} or module:name."
    )
    tolerated: float = Field(
        default=TOLERATED,
        ge=0,
        lt=0.5,
        description="The share of poisoners that a robust strategy allows for.",
    )
    proximal_mu: float = Field(default=PROXIMAL_MU, gt=0, le=1000, description="FedProx's.")
    half_life_rounds: float = Field(
        default=20.0,
        alias="half_life",
        gt=0,
        description="Rounds without a new disturbance that halve flc's learning rate.",
    )


class Learning(Federation):
    enabled: bool = Field(default=True, alias="learning", description="Train during the run.")
    model: ModelSource = Field(
        default="untrained", description="The model to start from: a file, shipped or untrained."
    )
    round_every_s: Span = Field(
        default=1.0, alias="round_every", description="Seconds from one round to the next."
    )
    round_timeout_s: float = Field(
        default=3.0,
        alias="round_timeout",
        gt=0,
        le=3600,
        description="Seconds until a slow agent is left out of a round.",
    )
    runtime: Literal["streams", "superlink"] = Field(
        default="streams", alias="learning_runtime", description="streams or superlink."
    )


class Agent(LocalTraining, LocalErrors, Equipment, Gains, Law):
    """Where one agent departs from the others. Only the keys that were given count."""

    fallback: Fallback = None
    trains: bool = True  # otherwise it takes the others' models, and sends no update
    outside: bool = False  # it is not launched, and another program takes its place


class Place(Table):
    bus: int
    trip: str | None = None


class Recurring(Table):
    """Faults at seeded, random places."""

    every_s: float = Field(default=8.0, ge=1, le=1e9)
    clear_after_s: Span
    reclose_after_s: Span = 4.0
    avoid: list[str] = Field(default=[])  # lines that are never drawn
    on_failover: Place | None = None  # the first fault after every agent has left the centre


# Those whose keys are also flags and Python keywords, each with its place in a scenario.
TABLES: dict[type[Table], tuple[str, ...]] = {
    Grid: (),
    Basics: (),
    FullModels: (),
    Equipment: ("plant",),
    Control: ("control",),
    Realism: ("realism",),
    Learning: ("learning",),
}
PLACES = {
    spelling: (*place, name)
    for table, place in TABLES.items()
    for name, field in table.model_fields.items()
    for spelling in {name, field.alias or name}
}


def refuse_two_spellings(keywords: Collection[str]) -> None:
    for keyword in keywords:
        if keyword != (name := PLACES.get(keyword, (keyword,))[-1]) and name in keywords:
            raise InputError(f"{keyword} and {name} are one option, so give only one.")
