"""Reads the names of machines, agents and links."""

import itertools
from collections.abc import Sequence

from flcgrid.errors import InputError, suggest
from flcgrid.roster import CENTRAL, FL_SERVER, PLANT, agent_names

type Direction = tuple[str, str]  # from, to

_HUBS = PLANT, CENTRAL, FL_SERVER


def items(text: str) -> list[str]:
    return [each.strip() for each in text.split(",") if each.strip()]


def machines_in(text: str, names: Sequence[str], what: str = "neighbour") -> Sequence[int]:
    """Their places among `names`. They go by those or by their agents', in any letter case."""
    count = len(names)
    known = {x.lower(): i % count for i, x in enumerate((*names, *agent_names(count)))}
    for word in (words := items(text)):
        if word != "*" and word.lower() not in known:
            raise InputError(f"there is no {what} '{word}'. {suggest(word, [*names, '*'])}")
    return range(count) if "*" in words else [known[word.lower()] for word in words]


def agents_in(target: str, agents: list[str]) -> frozenset[str]:
    """`agent-3`, `agent-3, agent-4` or `*`."""
    names = items(target)
    for name in names or [""]:
        if name != "*" and name not in agents:
            raise InputError(f"there is no agent '{name}'. {suggest(name, [*agents, '*'])}")
    return frozenset(agents if "*" in names else names)


def _two_agents(one: str, other: str) -> bool:
    return one != other and {one, other}.isdisjoint(_HUBS)


def links_in(target: str, agents: list[str]) -> frozenset[Direction]:
    """`agent-3/central` is both ways, `central>agent-3` one way, and `*` any agent.

    One name alone stands for all of that service's links. Any two agents count as linked here, but
    only if both ends are named.
    """
    real = {*itertools.product(agents, _HUBS), *itertools.product(_HUBS, agents), (PLANT, CENTRAL)}

    def named(end: str) -> list[str]:
        if (name := end.strip()) not in (known := [*_HUBS, *agents, "*"]):
            raise InputError(f"no link ends at '{name}'. {suggest(name, known)}")
        return agents if name == "*" else [name]

    found: set[Direction] = set()
    for link in items(target) or [""]:
        one, sign, other = link.partition(">" if ">" in link else "/")
        pairs = set(itertools.product(named(one), named(other) if sign else [*_HUBS, *agents]))
        pairs |= set() if sign == ">" else {(b, a) for a, b in pairs}
        pairs = {(a, b) for a, b in pairs if (a, b) in real or (sign and _two_agents(a, b))}
        if not pairs:
            raise InputError(
                f"there is no link {link}. Agents have links to plant, central, fl-server and "
                "their neighbours, and the plant sends to central."
            )
        found |= pairs
    return frozenset(found)
