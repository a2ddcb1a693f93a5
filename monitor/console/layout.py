"""What the console's page needs once: the grid's drawing, and what there is to attack."""

from typing import Any

import networkx as nx
import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.dynamics.presets import PRESETS
from flcgrid.network.case import Case
from flcgrid.network.topology import bridges
from flcgrid.results.report.colours import MACHINES
from flcgrid.scenario.schema import Scenario

MOST_FOR_SPRINGS = 300  # nodes. The better layout takes cubic time


def positions(case: Case) -> FloatArray:
    """[bus and then machine, (x, y)], within the unit square and with the long axis across."""
    buses, machines = case.buses.size, case.machines.at.size
    graph: nx.Graph[int] = nx.empty_graph(buses + machines)
    graph.add_edges_from(np.c_[case.branches.start, case.branches.end].tolist())
    graph.add_edges_from(enumerate(case.machines.at.tolist(), buses))
    places = nx.spectral_layout(graph)
    if len(graph) <= MOST_FOR_SPRINGS:
        nudges = np.random.default_rng(0).normal(0, 0.01, (len(graph), 2))  # twins start apart
        places = nx.kamada_kawai_layout(graph, pos={x: places[x] + nudges[x] for x in graph})
    points = np.array([places[node] for node in graph])
    points -= points.mean(axis=0)
    points = points @ np.linalg.svd(points, full_matrices=False)[2].T
    return np.asarray((points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9))


def layout(scenario: Scenario) -> dict[str, Any]:
    case, lone = scenario.case, bridges(scenario.case)
    points = positions(case).round(4).tolist()
    recurring, attended = scenario.recurring, set(scenario.agent_places)
    return {
        "grid": case.name,
        "preset": scenario.preset,
        "hertz": case.frequency_hz if PRESETS[scenario.preset].angle_in_radians else None,
        "full_models": PRESETS[scenario.preset].full_models,
        "rate": scenario.rate,
        "lockstep": scenario.lockstep,
        "learning": scenario.learning.enabled,
        "colours": MACHINES,
        "favourite": recurring and recurring.on_failover and recurring.on_failover.trip,
        "buses": [
            {"number": number, "at": points[i], "loaded": bool(case.load_pu[:, i].any())}
            for i, number in enumerate(case.buses.tolist())
        ],
        "lines": [
            {"name": case.branch_name(i), "ends": ends, "splits": i in lone}
            for i, ends in enumerate(np.c_[case.branches.start, case.branches.end].tolist())
        ],
        "machines": [
            {
                "name": case.machines.names[i],
                "agent": agent,
                "bus": int(case.machines.at[i]),
                "at": points[case.buses.size + i],
                "local": scenario.local_controller(agent),
            }
            for i, agent in zip(scenario.agent_places, scenario.agent_names, strict=True)
        ],
        "without_agent": [
            {"name": name, "bus": int(case.machines.at[i]), "at": points[case.buses.size + i]}
            for i, name in enumerate(case.machines.names)
            if i not in attended
        ],
    }
