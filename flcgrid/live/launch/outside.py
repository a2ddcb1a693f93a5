"""What an outside program needs to know, to take an agent's place."""

import json
from dataclasses import asdict
from pathlib import Path

from flcgrid.live.links.addresses import Addresses
from flcgrid.live.links.keys import load_keys, write_secret
from flcgrid.scenario.schema import Scenario


def joining_file(
    scenario: Scenario, agent: str, addresses: Addresses, keys: Path, path: Path
) -> None:
    from flcgrid.control.washout import WASHOUT  # loads numba
    from flcgrid.scenario.known import machines_of

    machine = machines_of(scenario)[agent]
    known = "inertia_s", "damping_pu", "mechanical_pu", "rest_angle_rad", "alpha", "beta"
    own = load_keys(keys, agent)
    content = {
        "agent": agent,
        "plant": addresses.plant,
        "central": addresses.central,
        "rate": scenario.rate,
        "deadline_s": scenario.control.deadline_s,
        "machine": {name: getattr(machine, name) for name in (*known, "angle_rate")},
        "washout": None
        if machine.on_rotor
        else WASHOUT._asdict() | {"rating_pu": machine.rating_pu},
        "keys": own and asdict(own),
    }
    write_secret(path, json.dumps(content, indent=2))
