"""The closed loop of `simulate`, a frame at a time, with a learner's commands in place of a law."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from flcgrid import roster
from flcgrid.arrays import FloatArray
from flcgrid.control.policy import FEATURES, Observation, observe_all, power_of
from flcgrid.errors import InputError, PluginError
from flcgrid.jit import typed_once
from flcgrid.network.topology import fault_places
from flcgrid.scenario.events import End, LoadStep, Replay, Spoof, StorageOut
from flcgrid.scenario.load import load_scenario
from flcgrid.scenario.options import Study
from flcgrid.scenario.schema import Scenario
from flcgrid.sim.closed_loop import Place, choices_of, model_for, place_of, preset_of, trips_alone
from flcgrid.sim.grid_attacks import GridAttacks
from flcgrid.sim.local_service import LocalService
from flcgrid.sim.loops import Loop, loop_for
from flcgrid.sim.tampering import Tampering

_observe_all = typed_once(observe_all)


class Truth(NamedTuple):
    """What a reward may go by. Each array has an entry for each learning machine."""

    t_s: float
    angle_rad: FloatArray
    speed_pu: FloatArray
    storage_pu: FloatArray
    charge: FloatArray
    size_pu: FloatArray
    band_pu: float  # a machine has settled when its speed stays within this


type Reward = Callable[[Truth], ArrayLike]
type Events = Sequence[Mapping[str, Any]]
type Attacks = Sequence[Mapping[str, Any] | Events] | Callable[[np.random.Generator], Events]


def steadiness(truth: Truth) -> FloatArray:
    """1 at rest, and always above 0, so that losing the grid never pays."""
    swing: FloatArray = np.log1p(np.square(truth.speed_pu / truth.band_pu))
    return 1 / (1 + swing + np.abs(truth.storage_pu) / truth.size_pu)


def _one_of[T](choices: Sequence[T], random: np.random.Generator) -> T:
    return choices[int(random.integers(len(choices)))]


class Episodes:
    """`reset` begins one. The keywords are those of `flcgrid.envs.parallel_env`."""

    def __init__(
        self,
        *,
        faults: Sequence[Place] | None = None,
        attacks: Attacks = (),
        reward: Reward = steadiness,
        **options: Any,
    ) -> None:
        self._study = study = Study(**options)
        if study.controller not in ("observer", "terminal", "flc", "flc-paper"):
            raise InputError(
                f"the learner takes the place of the controller, so {study.controller} cannot run. "
                "Choose flc, flc-paper or observer for the estimates that it is shown."
            )
        if any("controller" in each.model_fields_set for each in study.agents.values()):
            raise InputError("in an environment, penetration alone says which machines learn.")
        named = {study.fault, study.fault_bus, study.trip, study.trip_generator} != {None}
        if faults is not None and (named or not faults):
            raise InputError("give either one fault, or at least one (bus, line) in faults.")
        self._places = (
            [place_of(study)] if named else list(faults or fault_places(study.unloaded_case))
        )
        if not self._places:
            raise InputError("every line of this grid would split it. Name a fault.")
        for bus, trip in faults or ():  # refused now, and not in the episode that draws it
            study.unloaded_case.bus_index(bus)
            if trip is not None:
                study.unloaded_case.branch_index(trip)
        self._attacks, self._reward, self._model = attacks, reward, model_for(study)
        self._rate, self._loop = preset_of(study).offline_rate, self._new_loop(study.seed, None)
        chosen = choices_of(study)
        self._learners = np.flatnonzero([each.controller == study.controller for each in chosen])
        if not self._learners.size:
            raise InputError(f"a penetration of {study.penetration:g}% leaves no machine to learn.")
        self.agents = [roster.agent_name(place + 1) for place in self._learners.tolist()]
        self.seed, self._size_pu, self._over = (
            study.seed,
            self._loop.grid.size_pu[self._learners],
            True,
        )
        self._band_pu = self._loop.preset.band_at(self._loop.case.frequency_hz)
        for each in () if callable(attacks) else attacks:
            self._scenario_with(each, study.seed)

    def reset(self, random: np.random.Generator) -> tuple[Observation, dict[str, Any]]:
        """Draw a fault, an attack and the PMUs' errors. Returns the first frame, and those."""
        seed, place = int(random.integers(2**31)), _one_of(self._places, random)
        attacks = self._attacks or [[]]
        attack = attacks(random) if callable(attacks) else _one_of(attacks, random)
        self._loop, self._frame, self._over = self._new_loop(seed, place), 0, False
        self._attackers = None
        if attack:
            scenario = self._scenario_with(attack, seed)
            plant, case = LocalService(roster.PLANT, scenario), self._loop.case
            self._attackers = (
                GridAttacks(self._loop, plant.timeline),
                Tampering(scenario, case, plant.timeline, plant.event),
            )
        return self._observe()[0], {"seed": seed, "fault": place, "attack": attack}

    def step(
        self, actions: ArrayLike
    ) -> tuple[Observation, FloatArray, bool, bool, dict[str, Any]]:
        """Also returns whether the grid is lost, whether time is up, and at the end a result."""
        loop, count = self._loop, len(self.agents)
        if self._over:
            raise InputError("no episode is under way. Call reset first.")
        try:
            power_pu = power_of(actions, self._size_pu)
        except (TypeError, ValueError):
            power_pu = None
        if power_pu is None or np.size(actions) != count or math.isnan(sum(power_pu.tolist())):
            raise InputError(f"the actions must be {count} numbers, but are {actions!r:.200}.")
        self._commands_pu[self._learners], self._frame = power_pu, self._frame + 1
        loop.advance(t_s := min(self._frame / self._rate, loop.duration_s))
        observations, true = self._observe()
        truth = Truth(t_s, true[0], true[1], true[2], true[3], self._size_pu, self._band_pu)
        rewards = np.asarray(self._reward(truth), float)
        if rewards.shape != (count,):
            rewards = np.broadcast_to(rewards, count)
        lost, time_is_up = loop.verdict != "stable", t_s == loop.duration_s
        self._over = lost or time_is_up
        return observations, rewards, lost, time_is_up, self._result() if self._over else {}

    def _new_loop(self, seed: int, place: Place | None) -> Loop:
        loop = loop_for(study := self._study)(study.changed(seed=seed), place, self._model)
        if trips_alone(study):
            loop.trip(study)
        return loop

    def _observe(self) -> tuple[Observation, FloatArray]:
        """What the learners see of this frame, and the truth about their machines."""
        loop, frame = self._loop, self._frame
        if self._attackers:
            self._attackers[0].apply(loop.t_s)
        readings, truth = loop.measure(frame)
        if self._attackers:
            readings = self._attackers[1].readings(frame, readings)
        self._commands_pu = loop.decide(readings)
        loop.hooks.callbacks.check()
        shown = np.empty((len(self.agents), FEATURES), np.float32)
        _observe_all(loop.hooks.table, self._learners, shown)
        return shown, truth.take(self._learners, axis=1)

    def _result(self) -> dict[str, Any]:
        loop = self._loop
        loop.hooks.close()
        for failed in loop.hooks.fallbacks[:1]:
            raise PluginError(f"{failed.plugin} was given up, because {failed.cause}.")
        return {
            "verdict": loop.verdict,
            "settling_s": loop.grid_settling_s(loop.fault),
            "energy_pu_s": loop.outcome().energy_pu_s,
        }

    def _scenario_with(self, attack: Mapping[str, Any] | Events, seed: int) -> Scenario:
        study, events = self._study, [attack] if isinstance(attack, Mapping) else list(attack)
        keys: dict[str, Any] = {"rate": self._rate, "seed": seed, "lockstep": True}
        keys |= {"duration_s": self._loop.duration_s, "events": events}
        scenario = load_scenario(keys, **study.grid_keys)
        for event in scenario.events:
            if not isinstance(event, Spoof | Replay | LoadStep | StorageOut | End):
                raise InputError(
                    f"an environment has no links or services, so it cannot do {event.action}. "
                    "It takes spoof, replay, load-step and storage-out."
                )
        return scenario
