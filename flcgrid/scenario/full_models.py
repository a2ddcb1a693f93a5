"""The grid with full models that a scenario or an offline command asks for."""

import math
from functools import lru_cache

from flcgrid.devices.plants.altered import with_damping, with_droop
from flcgrid.devices.zip_load import LoadShares
from flcgrid.dynamics.detailed.grid import DetailedGrid
from flcgrid.dynamics.presets import Preset
from flcgrid.dynamics.realism import Realism
from flcgrid.dynamics.swing import GOVERNOR_S
from flcgrid.network.case import Case
from flcgrid.scenario.keys import Modelled


def detailed_grid(keys: Modelled, preset: Preset, realism: Realism) -> DetailedGrid:
    case = keys.unloaded_case.loaded(realism.load)
    shared_pu = preset.damping_pu if preset.damping_for_all else math.nan
    damping_pu = [shared_pu] * len(case.units)
    for place, own in preset.by_machine.items():
        if own.get("damping_for_all", preset.damping_for_all):
            damping_pu[place] = own.get("damping_pu", preset.damping_pu) or 0.0
    loads = LoadShares((keys.constant_current,) * 2, (keys.constant_power,) * 2)
    return _grid(case, keys.agent_places, loads, tuple(damping_pu), realism.droop)


@lru_cache(maxsize=4)
def _grid(
    case: Case,
    agents: tuple[int, ...],
    loads: LoadShares,
    damping_pu: tuple[float, ...],
    droop: float,
) -> DetailedGrid:
    if droop:
        case = with_droop(case, droop, GOVERNOR_S)
    if not all(map(math.isnan, damping_pu)):
        case = with_damping(case, damping_pu)
    return DetailedGrid(case, agents, loads)
