"""One fault under closed-loop control."""

import math
import time
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Self

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.control import closed_loop
from flcgrid.control.centre import NetworkModel
from flcgrid.control.estimates import MEMORY
from flcgrid.control.law import LAWS, LEARNED, ControllerParameters
from flcgrid.control.tuning import controller_parameters
from flcgrid.dynamics.classical import ClassicalPlant
from flcgrid.dynamics.outcome import IN_STEP
from flcgrid.dynamics.parameters import GridAtRest
from flcgrid.dynamics.plant import Fault, Plant, Switched
from flcgrid.dynamics.presets import Preset
from flcgrid.dynamics.reduction import ReducedGrid
from flcgrid.errors import InputError
from flcgrid.jit import typed_once
from flcgrid.learning.choice import UNTRAINED, ModelRequirements, card_in, refuse_unnamed_network
from flcgrid.learning.compiled import compiled_for
from flcgrid.learning.model import INPUTS, Model, kind_for
from flcgrid.network.builtin import PAPER_FAULTS
from flcgrid.network.files.read import BUILT_IN
from flcgrid.plugins.names import is_plugin
from flcgrid.progress import Progress
from flcgrid.scenario import choices
from flcgrid.scenario.choices import Choice
from flcgrid.scenario.options import FAULT_START_S, Control, Setting, Study
from flcgrid.scenario.targets import machines_in
from flcgrid.sim.hooks import Hooks

type Place = tuple[int, str | None]  # the faulted bus, and the line that trips
type Tuning = dict[str, list[float]]

MAX_RECORDED = 200_000_000  # numbers, which is 1.6 GB
CHUNK_S = 50.0  # between looks at the progress bar and at Ctrl-C

_run, _control = typed_once(closed_loop.run), typed_once(closed_loop.control)


def grid_of(setting: Setting) -> ReducedGrid:
    return _reduced(setting.unloaded_case.loaded(setting.load))


_reduced = lru_cache(maxsize=4)(ReducedGrid)


def preset_of(setting: Setting) -> Preset:
    preset = choices.altered_preset(setting.preset, setting, setting, setting.agents)
    duration_s = setting.duration_s if isinstance(setting, Control) else None
    return replace(
        preset,
        clear_after_s=setting.clear_after or preset.clear_after_s,
        offline_rate=setting.rate or preset.offline_rate,
        offline_duration_s=duration_s or preset.offline_duration_s,
    )


def trips_alone(study: Study) -> bool:
    """Whether a line or a generator trips without a fault."""
    faulted = study.fault_bus is not None or study.fault not in (None, "none")
    if study.trip_generator and faulted:
        raise InputError("a generator trips without a fault, so give only one of them.")
    if study.trip_generator and study.preset != "detailed":
        raise InputError("a generator can trip only in the detailed preset.")
    return not faulted and bool(study.trip or study.trip_generator)


def place_of(study: Study) -> Place | None:
    """The fault to simulate. Unasked, IEEE 39 gets F1 if the run lasts until that begins."""
    begins = preset_of(study).offline_duration_s > FAULT_START_S
    place: Place | None
    if trips_alone(study):
        place = None
    elif study.fault_bus is None and study.trip is None:
        usual = "F1" if begins and study.unloaded_case.name == BUILT_IN else "none"
        place = PAPER_FAULTS.get(study.fault or usual)
    elif study.fault is not None or study.fault_bus is None:
        raise InputError("give either fault, or fault-bus with an optional trip.")
    else:
        place = study.fault_bus, study.trip
    if (place or trips_alone(study)) and not begins:
        raise InputError(
            f"duration is {study.duration_s} s, but the fault begins only at {FAULT_START_S} s."
        )
    return place


def choices_of(control: Control) -> list[Choice]:
    """For each machine. Offline the centre always answers, so there is no fallback."""
    chosen = choices.choices_of(control, "cpfl", control.agents, control.agent_names)
    by_place, none = (
        dict(zip(control.agent_places, chosen, strict=True)),
        Choice("none", "cpfl", {}),
    )
    return [by_place.get(i, none) for i in range(len(control.unloaded_case.machines.names))]


def plugins_of(control: Control) -> list[str]:
    """Its own controllers, each once."""
    named = control.controller, *(agent.controller for agent in control.agents.values())
    return list(dict.fromkeys(filter(is_plugin, named)))


def built_in(control: Control) -> str:
    """The learned controller that is used or fallen back on, and otherwise the shared one."""
    named = control.controller, *(agent.controller for agent in control.agents.values())
    laws = [choices.built_in(name, control.preset) for name in named]
    return kind if (kind := kind_for(laws)) in laws else laws[0]


def requirements_of(control: Control) -> ModelRequirements:
    kind, grid = kind_for([built_in(control)]), control.unloaded_case.name
    if control.other_grid and control.model != UNTRAINED:
        grid = card.grid if (card := card_in(control.model)) else BUILT_IN
    return ModelRequirements(kind, grid, control.preset, preset_of(control).offline_rate)


def model_source(control: Control) -> str | None:
    """A file, "shipped" or "untrained". None if the controller has no model."""
    if control.model is not None:
        return str(control.model)
    return requirements_of(control).default() if built_in(control) in INPUTS else None


def model_in_words(control: Control) -> str | None:
    """Its source, and its own grid if that is another."""
    source, grid = model_source(control), requirements_of(control).grid
    foreign = source not in (None, UNTRAINED) and grid != control.unloaded_case.name
    return f"{source}, trained for the other grid {grid}" if foreign else source


def model_for(control: Control) -> Model:
    source = model_source(control)
    if source and built_in(control) not in INPUTS:
        raise InputError(f"the controller {control.controller} takes no model.")
    model = requirements_of(control).load(source or UNTRAINED, control.seed)
    refuse_unnamed_network(model, control.network)
    if control.network and not model.runs_in_torch:
        raise InputError(f"{control.network} needs a model of its own. Make one with `train`.")
    own = model.card.grid == control.unloaded_case.name
    return model if own else model.updated(trained_on=())  # its lines are not this grid's


class Controlled(Plant):
    """A plant with its agents and one fault. A subclass steps them together."""

    def _set_up(
        self,
        control: Control,
        place: Place | None,
        model: Model | Sequence[Model],
        grid: GridAtRest,
        commands_pu: FloatArray,
        trace: tuple[float, int],
        kept_frames: int,
        tuning: Tuning | None,
    ) -> None:
        """`commands_pu` are the plant's own, as in `Loop`.

        `trace` is the time between its samples, and the number of quantities in each.
        """
        preset, (every_s, rows) = self.preset, trace
        self.duration_s, self.solve_cpu_s = preset.offline_duration_s, 0.0
        bus, trip = place or (int(grid.case.buses[0]), None)
        self.fault = Fault(
            bus=grid.case.bus_index(bus),
            branch=None if trip is None else grid.case.branch_index(trip),
            at_s=FAULT_START_S,
            clear_s=round(FAULT_START_S + preset.clear_after_s, 12),
            reactance_pu=control.fault_reactance,
        )
        if place:
            self.schedule(self.fault)

        size, rate = grid.mechanical_pu.size, preset.offline_rate
        chosen = choices_of(control)
        self.agent_places = list(control.agent_places)
        self.controllers = [each.controller for each in chosen]
        samples = math.floor(self.duration_s / every_s + 1e-6) + 1 if every_s < math.inf else 0
        if rows * samples * size > MAX_RECORDED:
            raise InputError(
                f"that would record {samples:,} samples, and the limit is "
                f"{MAX_RECORDED // (rows * size):,}. Raise every."
            )
        usual = controller_parameters(grid, preset, rate, control, not control.unlimited)
        self.machines: list[ControllerParameters] = [
            machine._replace(**{name: each[i] for name, each in (tuning or {}).items()})
            for i, machine in enumerate(usual)
        ]
        models = [model] if isinstance(model, Model) else model
        self._weights = compiled_for(models, self.machines)
        inputs = len(models[0].card.inputs)
        laws = np.array([LAWS.get(name, LEARNED) for name in self.controllers])
        self.hooks = Hooks(grid.case, self.machines, control.deadline_s or 0.75 / rate)
        trained_module = models[0].runs_in_torch and models[0].card.version
        learned = np.flatnonzero(laws == LEARNED).tolist() if trained_module else []
        self._agents = closed_loop.Agents(
            law=laws,
            table=self.hooks.table,
            memory=np.zeros((size, MEMORY)),
            network_hook=self.hooks.network(models[0], learned) if learned else 0,
            controller_hook=self.hooks.controllers(control, chosen) if plugins_of(control) else 0,
            rate=0.0 if set(self.controllers) == {"none"} else rate,
            delay_s=control.delay_s,
            use_centre="cpfl" in self.controllers,
            use_terminal=bool(kept_frames or set(self.controllers) - {"none", "cpfl", "dpfl"}),
        )
        self.loop = closed_loop.Loop(
            counts=np.zeros(3, np.int64),
            reading=np.zeros((4, size)),
            centre_pu=np.zeros(size),
            on_the_way=np.zeros((math.ceil(control.delay_s * rate) + 2, 3, size)),
            commands_pu=commands_pu,
            in_force=np.zeros((2, size)),
            errors=np.zeros((2, 2, size)),
            every_s=float(every_s),
            trace=np.zeros((samples, rows, size)),
            frames=np.zeros((kept_frames, size, closed_loop.FIRST_INPUT + inputs)),
        )

    def trip(self, study: Study) -> None:
        """In place of a fault, schedule the study's trip without one."""
        branch = self.case.branch_index(study.trip) if study.trip else None
        machines = machines_in(study.trip_generator or "", self.case.machines.names, "generator")
        if branch is None and not machines:
            raise InputError("trip-generator names no machine. Name one, such as G3.")
        self.fault = Fault.trip(self.case, FAULT_START_S, branch, machines)
        self.schedule(self.fault)

    def run(self, progress: Progress | None = None, until_lost: bool = False) -> Self:
        # A plug-in's class runs in another thread.
        clock = time.process_time if self.hooks.callbacks else time.thread_time
        began_s, size = clock(), len(self.machines)
        chunk_s = (
            0.5 if until_lost or self.hooks.callbacks else CHUNK_S / math.ceil(size**2 / 10_000)
        )
        while self.t_s < self.duration_s and not (until_lost and self.verdict not in IN_STEP):
            self.advance(min(self.t_s + chunk_s, self.duration_s))
            self.hooks.callbacks.check()
            if progress:
                progress(self.t_s / self.duration_s)
        if self.loop.counts[closed_loop.RECORDED] < len(self.loop.trace):
            self._record()
        self.solve_cpu_s += clock() - began_s
        self.hooks.close()
        return self

    def washout_pu(self, machine: int) -> float | None:
        """What the washout took off its latest command. None for storage on the rotor."""
        return None

    @abstractmethod
    def decide(self, readings: FloatArray) -> FloatArray:
        """Take the frame that is due from these readings, in place of the PMUs' own.

        Returns its commands in pu, which the caller may change until the next `advance`.
        """

    @abstractmethod
    def _record(self) -> None:
        """Add the present instant to the trace."""


class ClosedLoop(Controlled, ClassicalPlant):
    """With `every_s` it records the state, and for `kept_frames` what the models saw.

    `model` may be one for each machine. `tuning` gives fields of each `ControllerParameters`.
    """

    def __init__(
        self,
        control: Control,
        place: Place | None,
        model: Model | Sequence[Model],
        every_s: float = math.inf,
        kept_frames: int = 0,
        tuning: Tuning | None = None,
    ) -> None:
        grid = grid_of(control)
        ClassicalPlant.__init__(self, grid, preset_of(control), control, control.seed)
        commands_pu = self.command_pu[None]
        self._set_up(control, place, model, grid, commands_pu, (every_s, 4), kept_frames, tuning)
        self._centre = NetworkModel(grid, control.centre_error)
        self._spares = self.at_rest(), self.history_at_rest(0)
        self._step(self.command_pu, 0.0)  # loads the kernel, which is no part of the solve

    def decide(self, readings: FloatArray) -> FloatArray:
        loop, frame = self.loop, self.loop.counts[closed_loop.SAMPLED]
        loop.reading[:], centre = readings, self._centre.admittance(self.told)
        _control(self._agents, loop, self._weights, self.parameters, centre, self.state.work)
        return loop.on_the_way[frame % len(loop.on_the_way), 0, :]

    def _record(self) -> None:
        closed_loop.record(self.loop, self.state)

    def _step(self, acting_pu: FloatArray, to_s: float) -> float:
        switched = (each.t_s for each in self.happenings if isinstance(each, Switched))
        *_, before_s, latest_s = -math.inf, -math.inf, *switched
        return _run(
            self.state,
            self.parameters,
            (self.grid.admittance(self.topology), self._centre.admittance(self.told)),
            self.history,
            self.pmus,
            self._agents,
            self._weights,
            self.loop,
            self._spares,
            acting_pu,
            (before_s, latest_s),
            (self.t_s, to_s, self.step_s),
        )
