"""Gives an agent its twin of the grid, offline and in a scenario alike."""

from pathlib import Path

import numpy as np

from flcgrid.dynamics.presets import Preset
from flcgrid.dynamics.realism import Realism
from flcgrid.learning.branches import of_area, split
from flcgrid.learning.twin_files import TwinCard, write_twin
from flcgrid.scenario.full_models import detailed_grid
from flcgrid.scenario.keys import Modelled
from flcgrid.scenario.targets import items

# A policy learns gains that are barely stable at its longest delay, so that lies well beyond 50 ms.
DELAYS_S = (0.0, 1 / 30, 1 / 20, 1 / 15)  # two thirds of the rollouts have one of these
USUAL_DELAY_S = 1 / 60  # the others have the run's own, or this if it has none


def delays_s(realism: Realism) -> tuple[float, ...]:
    return (*DELAYS_S, *[realism.delay_s or USUAL_DELAY_S] * 2)


def give_twin(
    state: Path, keys: Modelled, preset: Preset, realism: Realism, place: int | None
) -> None:
    """To the agent at this machine. None stands for one trainer that has every training fault."""
    case, agents = detailed_grid(keys, preset, realism).case, keys.agent_places
    faults = split(case).training
    card = TwinCard(
        preset=preset,
        realism=realism,
        agents=agents,
        loads=((keys.constant_current,) * 2, (keys.constant_power,) * 2),
        devices=tuple(items(keys.devices)),
        delay_frames=tuple(round(each * preset.offline_rate) for each in delays_s(realism)),
        faults=tuple(faults if place is None else of_area(case, faults, agents, place)),
    )
    number = 0 if place is None else place + 1
    write_twin(state, case, card, np.random.default_rng((keys.seed, number, *b"twin")))
