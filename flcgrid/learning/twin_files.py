"""Makes an agent's twin of the grid, as files in its state folder. Its trainer reads only those."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from flcgrid.devices.plants.read import read_detailed
from flcgrid.devices.plants.units import with_units
from flcgrid.devices.plants.write import write_psse
from flcgrid.devices.zip_load import LoadShares
from flcgrid.dynamics.detailed.grid import DetailedGrid
from flcgrid.dynamics.presets import Preset
from flcgrid.dynamics.realism import Realism
from flcgrid.errors import InputError, RunError
from flcgrid.files import replace_file
from flcgrid.learning.state import TWIN_FILE
from flcgrid.network.case import Case, Device

ERROR = 0.2  # the largest, as a share of the true value
GAINS = ("D", "K", "KA", "KF", "R")  # of machines, exciters and governors
ATTEMPTS = 20  # at a twin that has a power flow, and starts at rest


class TwinCard(BaseModel, frozen=True, ser_json_inf_nan="constants"):
    """What an agent is told besides the grid."""

    preset: Preset  # with the storage, the frame rate and the usual clearing time
    realism: Realism  # the PMUs' rated noise and filter, and storage's lag
    agents: tuple[int, ...]
    loads: tuple[tuple[float, float], tuple[float, float]]  # as in `LoadShares`
    devices: tuple[str, ...]  # the user's own models
    delay_frames: tuple[int, ...]  # each rollout draws one
    faults: tuple[tuple[int, str], ...]  # those of its area: the bus, and the line that trips


def mistaken(case: Case, random: np.random.Generator) -> Case:
    """Each impedance, inertia, time constant and main gain is wrong by up to `ERROR`.

    A machine's reactances share one error, which keeps them in their order.
    """

    def wrong(device: Device) -> Device:
        fields, is_machine = device.model.fields, device.model.kind == "machine"
        shared, *own = random.uniform(1 - ERROR, 1 + ERROR, 1 + len(fields)).tolist()
        factors = (
            shared if is_machine and name[0] == "X" else x if unit == "s" or name in GAINS else 1
            for (name, unit, _), x in zip(fields, own, strict=True)
        )
        numbers = (x * factor for x, factor in zip(device.numbers, factors, strict=True))
        return replace(device, numbers=tuple(numbers))

    impedance_pu = case.branches.impedance_pu
    impedance_pu = impedance_pu * random.uniform(1 - ERROR, 1 + ERROR, impedance_pu.size)
    units = [replace(each, devices=tuple(map(wrong, each.devices))) for each in case.units]
    return with_units(
        replace(case, branches=replace(case.branches, impedance_pu=impedance_pu)), units
    )


def write_twin(state: Path, case: Case, card: TwinCard, random: np.random.Generator) -> None:
    for _ in range(ATTEMPTS):
        write_psse(mistaken(case, random), (state / TWIN_FILE).with_suffix(""))
        try:
            _grid(state, card)
        except (InputError, RunError) as error:
            cause = error
        else:
            replace_file(state / TWIN_FILE, card.model_dump_json().encode())
            return
    raise InputError(
        f"no twin of {case.name} with errors of up to {ERROR:.0%} would start, "
        f"in {ATTEMPTS} attempts. The last failed thus: {cause}"
    )


def read_twin(state: Path) -> tuple[DetailedGrid, TwinCard]:
    card = TwinCard.model_validate_json((state / TWIN_FILE).read_bytes())
    return _grid(state, card), card


def _grid(state: Path, card: TwinCard) -> DetailedGrid:
    raw, dyr = (str((state / TWIN_FILE).with_suffix(each)) for each in (".raw", ".dyr"))
    case = read_detailed(raw, dyr, models=card.devices)
    return DetailedGrid(case, card.agents, LoadShares(*card.loads))
