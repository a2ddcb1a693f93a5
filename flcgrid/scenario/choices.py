"""What the keys for all machines and those for single agents come to, offline and live alike."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from flcgrid import roster
from flcgrid.dynamics.presets import PRESETS, Preset, PresetName
from flcgrid.dynamics.realism import LocalErrors
from flcgrid.errors import InputError, at, suggest
from flcgrid.network.areas import adjacent_machines
from flcgrid.plugins.names import is_plugin
from flcgrid.scenario.keys import Agent, Equipment, Gains, LocalTraining, Modelled, SharedLaw
from flcgrid.scenario.targets import machines_in

type Agents = Mapping[str, Agent]

LARGEST_INVERTER_PM = 10.0  # it follows the grid, so it must not dwarf the machine beside it


class Choice(NamedTuple):
    """One agent's controller, and what it does without the centre."""

    controller: str
    fallback: str
    options: Mapping[str, Any]

    @property
    def local(self) -> str:
        """What commands its storage whenever the centre does not."""
        return self.fallback if self.controller == "cpfl" else self.controller


def choices_of(law: SharedLaw, fallback: str, agents: Agents, names: Sequence[str]) -> list[Choice]:
    """One for each name. The shared options are for the shared controller alone."""
    chosen = math.floor(len(names) * law.penetration / 100 + 0.5)
    shared = Choice(law.controller, fallback, law.options)
    choices = []
    for i, name in enumerate(names):
        choice = shared if i < chosen else Choice("cpfl", fallback, {})
        if agent := agents.get(name):
            own = agent.given()
            choice = Choice(
                own.get("controller", choice.controller), agent.fallback or fallback, {}
            )
            inherited = law.options if choice.local == shared.local else {}
            choice = choice._replace(options=inherited | agent.options)
        choices.append(choice)
    return choices


def check_agents(agents: Agents, names: Sequence[str]) -> None:
    for name in agents:
        if name not in names:
            raise InputError(f"there is no '{name}'. {suggest(name, names)}")


def check_choices(law: SharedLaw, fallback: str, agents: Agents, grid: Modelled) -> None:
    check_agents(agents, grid.agent_names)
    for choice in choices_of(law, fallback, agents, grid.agent_names):
        if choice.options and not is_plugin(choice.local):
            raise InputError(
                f"options are for your own controller, and {choice.local} takes none. "
                "Its gains are alpha and beta, or bandwidth."
            )
    names = grid.unloaded_case.machines.names
    for text in (each.neighbours or "" for each in (law, *agents.values())):
        named = set(machines_in(text, names))
        if "*" not in text and (alone := named.difference(grid.agent_places)):
            raise InputError(f"{names[min(alone)]} has no agent, so it cannot be a neighbour.")


def built_in(controller: str, preset: PresetName) -> str:
    """The controller, or what it falls back on if it is a plug-in."""
    return PRESETS[preset].fallback if is_plugin(controller) else controller


def own_training(agents: Agents, agent: str) -> dict[str, bool | float | int | str]:
    """Where its training differs from the server's instructions, for its Flower node's config."""
    own = agents[agent].given() if agent in agents else {}
    kept = (*LocalTraining.model_fields, "trains")
    return {name.replace("_", "-"): own[name] for name in kept if name in own}


def neighbours_of(law: SharedLaw, agents: Agents, grid: Modelled) -> list[list[int]]:
    """For each machine, the places of the agents that it has a link to.

    Two agents are linked if one names the other, or if neither names any and their areas adjoin.
    """
    case, places = grid.unloaded_case, set(grid.agent_places)
    named: dict[int, set[int]] = {}
    for place, name in zip(grid.agent_places, grid.agent_names, strict=True):
        own = agents[name].given() if name in agents else {}
        if (text := own.get("neighbours", law.neighbours)) is not None:
            named[place] = places.intersection(machines_in(text, case.machines.names))
    links = {(i, j) for i, others in named.items() for j in others if i != j}
    if len(named) < len(places):
        adjacent = adjacent_machines(case, grid.agent_places)
        links |= {pair for pair in adjacent if named.keys().isdisjoint(pair)}
    found: list[list[int]] = [[] for _ in case.machines.names]
    for i, j in sorted(links | {(j, i) for i, j in links}):
        found[i].append(j)
    return found


def altered_preset(name: PresetName, equipment: Equipment, gains: Gains, agents: Agents) -> Preset:
    shared = _altered(PRESETS[name], equipment, gains)
    by_machine = {}
    for agent, keys in agents.items():
        with at(agent):
            own = vars(_altered(shared, keys, keys)).items()
        differences = {key: x for key, x in own if x != getattr(shared, key)}
        by_machine[roster.number_of(agent) - 1] = differences | keys.given(LocalErrors)
    return replace(shared, by_machine=by_machine)


def _altered(preset: Preset, equipment: Equipment, gains: Gains) -> Preset:
    given = equipment.given(Equipment) | gains.given(Gains)
    given = {name: value for name, value in given.items() if value is not None}
    if "bandwidth_rad_s" in given:
        if given.keys() & {"alpha", "beta"}:
            raise InputError("the bandwidth sets alpha and beta, so give either it or them.")
        given |= {"alpha": None, "beta": None}
    if "damping_pu" in given:
        given["damping_for_all"] = True
    preset = replace(preset, **given)
    if (preset.alpha is None) != (preset.beta is None):
        raise InputError("this preset has gains for each machine, so give both alpha and beta.")
    if preset.full_models and preset.storage_power_pm > LARGEST_INVERTER_PM:
        raise InputError(
            f"storage at the bus can have at most {LARGEST_INVERTER_PM:g} times its machine's "
            "power. Larger or unlimited storage needs the physical preset."
        )
    if math.isinf(preset.storage_power_pm) and math.isfinite(preset.storage_energy_pm_s):
        if "storage_energy_pm_s" in given:
            raise InputError("storage-energy needs a finite power limit. Set storage too.")
        return replace(preset, storage_energy_pm_s=math.inf)
    return preset
