"""Rolls a policy out in an agent's twin of the grid."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.control import rollout
from flcgrid.control.learned_policy import MEMORY
from flcgrid.control.tuning import controller_parameters
from flcgrid.dynamics.detailed.grid import DetailedGrid
from flcgrid.dynamics.detailed.integrator import WEIGHT
from flcgrid.dynamics.detailed.plant import DetailedPlant
from flcgrid.dynamics.plant import Fault
from flcgrid.jit import typed_once
from flcgrid.learning.branches import Place
from flcgrid.learning.compiled import compiled_for
from flcgrid.learning.model import Model
from flcgrid.learning.twin_files import TwinCard, read_twin

LOOSER = 100.0  # than the plant's, a twin's tolerance for a step. Its parameters err far more

_run = typed_once(rollout.run)


class Contingency(NamedTuple):
    place: Place
    clear_after_s: float
    delay_frames: int
    seed: int  # of the PMUs' noise


class Course(NamedTuple):
    """Each array has an entry for each frame after the fault's start, until the grid is lost."""

    speed_bands: FloatArray  # the largest |ω| of any machine, over the band of settling
    storage_share: FloatArray  # the sum of every unit's |Pu|, over that of their ratings
    frame_s: float
    lost_s: float  # the time that was left when the grid was lost, or 0


class Twin(DetailedPlant):
    def __init__(self, grid: DetailedGrid, card: TwinCard) -> None:
        super().__init__(grid, card.preset, card.realism)
        self.card, self._rate = card, card.preset.offline_rate
        self._machines = controller_parameters(grid.dispatch, card.preset, self._rate, card.realism)
        self._parameters, self._scratch = np.array(self._machines), (*self.measure(0),)

    def roll_out(self, model: Model, contingency: Contingency, duration_s: float) -> Course:
        """Every agent runs the model. The fault begins after one frame at rest."""
        (bus, line), clear_after_s, delay_frames, seed = contingency
        size, frames = len(self._machines), 1 + math.ceil(duration_s * self._rate)
        self.t_s, self._has_rested, self.pmus = 0.0, False, self.pmus._replace(seed=seed)
        self._agenda.clear()
        self.reset()
        self.happenings.clear()
        self._stepper.rows[WEIGHT] /= LOOSER
        self._weights = compiled_for([model], self._machines)
        self._rollout = kept = rollout.Rollout(
            rate=self._rate,
            parameters=self._parameters,
            memory=np.zeros((size, MEMORY)),
            on_the_way=np.zeros((delay_frames + 1, 2, size)),
            sampled=np.zeros(1, np.int64),
            record=np.zeros((2, frames)),
            inputs=np.zeros(len(model.card.inputs)),
            measured=self._scratch,
        )
        frame_s, case = 1 / self._rate, self.case
        at = case.bus_index(bus), case.branch_index(line)
        self.schedule(Fault(*at, at_s=frame_s, clear_s=frame_s + clear_after_s))
        self.advance((frames - 0.5) * frame_s)
        sampled = int(kept.sampled[0])
        speed_pu, storage_pu = kept.record[:, 1:sampled]
        speed_bands, share = speed_pu / self._watch.band_pu, storage_pu / self.rating_pu.sum()
        return Course(speed_bands, share, frame_s, (frames - sampled) * frame_s)

    def _step(self, to_s: float, idle: bool) -> None:
        _run(self._stepped, self.pmus, self._weights, self._rollout, (self.t_s, to_s))


_twins: dict[Path, Twin] = {}


def twin_in(state: Path) -> Twin:
    """That of an agent's state folder. It is read once, and kept for as long as the folder is."""
    if state not in _twins:
        for gone in [each for each in list(_twins) if not each.exists()]:
            _twins.pop(gone, None)
        _twins[state] = Twin(*read_twin(state))
    return _twins[state]
