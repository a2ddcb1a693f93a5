"""Falsifies readings, breaker states, commands, and the messages between neighbours."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import astuple, replace
from typing import Any

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.control.machine import Values, as_values
from flcgrid.devices.pmu import ANGLE, POWER, REACTIVE, SPEED, VOLTAGE
from flcgrid.network.case import Case
from flcgrid.network.topology import Topology
from flcgrid.roster import agent_names
from flcgrid.scenario.events import MAX_REPLAY_S, FalseBreakers, Replay, Spoof
from flcgrid.scenario.own_attack import Measurement, UserAttacks
from flcgrid.scenario.schema import Scenario
from flcgrid.scenario.targets import items
from flcgrid.scenario.timeline import Attack, Timeline

_SIGNALS = {"angle": ANGLE, "frequency": SPEED, "power": POWER, "voltage": VOLTAGE}


class Tampering:
    def __init__(
        self, scenario: Scenario, case: Case, timeline: Timeline, event: Callable[..., None]
    ) -> None:
        self._own = UserAttacks(timeline, event, "measurements", "command", "messages")
        self._scenario, self._case, self._timeline = scenario, case, timeline
        self._names, self._agents = agent_names(case.machines.at.size), scenario.agent_names
        # Those of a `Measurement`. Storage has meters of its own.
        self._channels = [ANGLE, SPEED, POWER, *[VOLTAGE, REACTIVE] * bool(case.units)]
        self._past: deque[FloatArray] = deque(maxlen=math.ceil(MAX_REPLAY_S * scenario.rate))
        self._tapes: dict[int, tuple[int, list[FloatArray]]] = {}  # with the frame that began each
        self._shown = Topology(), 1

    def readings(self, frame: int, true: FloatArray) -> FloatArray:
        """`true` is [channel, machine]."""
        t_s = frame / self._scenario.rate
        shown = self._falsified(frame, true, t_s) if self._timeline.in_force(t_s) else true
        self._past.append(true)
        return shown

    def _falsified(self, frame: int, true: FloatArray, t_s: float) -> FloatArray:
        shown, tapes = true, {}
        for attack in self._timeline.of_kind(Replay, t_s):
            frames = max(round(attack.event.window_s * self._scenario.rate), 1)
            began, tape = tapes[attack.id] = self._tapes.get(attack.id) or (
                frame,
                list(self._past)[-frames:] or [true],
            )
            recorded = shown.copy()
            recorded[self._channels] = tape[(frame - began) % len(tape)][self._channels]
            shown = self._applied(attack, shown, recorded, t_s)
        for spoof in self._timeline.of_kind(Spoof, t_s):
            shown = self._applied(spoof, shown, shown + self._errors(spoof, frame, len(shown)), t_s)
        for custom, change in self._own.having("measurements", t_s):
            with self._own.guarded(custom, t_s):
                shown = self._applied(custom, shown, self._changed(custom, change, shown, t_s), t_s)
        self._tapes = tapes
        return shown

    def _changed(
        self, attack: Attack[Any], change: Callable[..., None], shown: FloatArray, t_s: float
    ) -> FloatArray:
        machines = {name: i for i, name in enumerate(self._names) if name in attack.agents}
        given = {
            name: Measurement(*shown[self._channels, i].tolist()) for name, i in machines.items()
        }
        change(t_s, given)
        false = shown.copy()
        for name, i in machines.items():
            false[self._channels, i] = astuple(given[name])[: len(self._channels)]
        return false

    def commands(self, commands: FloatArray) -> None:
        """Changes them in place. Each row begins (machine, frame, Pu). A lost one's Pu is NaN."""
        for command in commands if self._own else ():
            agent, t_s = self._agents[int(command[0])], float(command[1]) / self._scenario.rate
            for attack, change in self._own.having("command", t_s):
                with self._own.guarded(attack, t_s):
                    true_pu = float(command[2])
                    if agent in attack.agents and (given := change(t_s, agent, true_pu)) != true_pu:
                        command[2] = math.nan if given is None else float(given)
                        effect = f"{agent}'s command was {'lost' if given is None else 'changed'}"
                        self._timeline.confirm(attack.id, effect, t_s)

    def message(self, t_s: float, sender: str, receiver: str, values: Values) -> Values | None:
        """What a neighbour gets in place of `values`. None if it is lost."""
        for attack, change in self._own.having("messages", t_s):
            with self._own.guarded(attack, t_s):
                if sender in attack.agents:
                    given = change(t_s, sender, receiver, values)
                    false = None if given is None else as_values(given)
                    if false != values:
                        fate = "lost" if false is None else "changed"
                        self._timeline.confirm(attack.id, f"{sender}'s message was {fate}", t_s)
                    if false is None:
                        return None
                    values = false
        return values

    def _errors(self, attack: Attack[Spoof], frame: int, channels: int) -> FloatArray:
        event, hertz, t_s = attack.event, self._case.frequency_hz, frame / self._scenario.rate
        errors, channel = np.zeros((channels, len(self._names))), _SIGNALS[event.signal]
        errors[channel] = event.bias + event.ramp * attack.age_s(t_s)
        if event.noise:
            random = np.random.default_rng((self._scenario.seed, event.draws or attack.id, frame))
            errors[channel] += random.normal(0, event.noise, len(self._names))
        errors[SPEED] /= hertz
        # A PMU measures its angle against its own clock.
        errors[ANGLE] += math.remainder(2 * math.pi * hertz * event.clock_shift_s, 2 * math.pi)
        return errors

    def _applied(
        self,
        attack: Attack[Any],
        before: FloatArray,
        false: FloatArray,
        t_s: float,
    ) -> FloatArray:
        after = np.where([name in attack.agents for name in self._names], false, before)
        if self._timeline.is_confirmed(attack.id):
            return after
        if (changed := np.flatnonzero((abs(after - before) > 1e-12).any(axis=0))).size:
            effect = f"{self._names[changed[0]]}'s PMU gave a false reading"
            self._timeline.confirm(attack.id, effect, t_s)
        return after

    def breakers(self, t_s: float, true: Topology, switchings: int) -> tuple[Topology, int]:
        attacks = self._timeline.of_kind(FalseBreakers, t_s)
        if not (attacks and any(attack.event.hide for attack in attacks)):
            self._shown = true, switchings
        shown, count = self._shown
        for attack in attacks:
            lines = set(map(self._case.branch_index, items(attack.event.open)))
            shown = replace(shown, open_branches=shown.open_branches | lines)
            if shown != true:
                self._timeline.confirm(attack.id, "the centre was told a false network", t_s)
        return shown, count
