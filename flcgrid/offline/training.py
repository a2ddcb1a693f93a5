"""Federated training on simulated faults, without the live testbed."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import cast

import numpy as np

from flcgrid.errors import InputError
from flcgrid.files import replace_file
from flcgrid.grid.case import PAPER_FAULTS, TEST_LINES
from flcgrid.grid.fleet import machine_constants
from flcgrid.grid.network import fault_places
from flcgrid.kernels.control import residual_scale
from flcgrid.learning.labels import Answer, Labeller, Question, Sample
from flcgrid.learning.model import Model, ModelKind, untrained_model
from flcgrid.learning.replay import SAMPLES_FILE, write_samples
from flcgrid.offline.loop import ClosedLoop, Progress, preset_of, the_grid
from flcgrid.offline.options import Control, Setting, Training

PAPER_DURATION_S = 100.0  # of F1, as the paper trains
DURATION_S = 4.0  # of each of the other training faults
BRANCHES = 11  # a third of those that can be lost


@dataclass(frozen=True)
class Recipe:
    steps: int
    learning_rate: float
    scale: tuple[float, ...] | None = None  # of the inputs
    start_gain: float = 1.0  # times the usual first coefficients


# `benchmarks/literal_search.py` chose the second, on F1 alone.
RECIPES: dict[ModelKind, Recipe] = {
    "flc": Recipe(steps=10, learning_rate=1e-3),
    "flc-paper": Recipe(steps=10, learning_rate=3e-3, scale=(10.0, 0.1, 1.0), start_gain=0.01),
}


@dataclass(frozen=True)
class Trained:
    model: Model
    losses: tuple[float, ...]  # each round's mean squared error, before it trained

    def save(self, path: Path | str) -> None:
        replace_file(Path(path), self.model.to_bytes())


def training_faults(setting: Setting) -> list[tuple[int, str]]:
    """Never on the lines of the test faults F2 to F5."""
    if setting.preset == "paper":
        return [PAPER_FAULTS["F1"]]
    places = fault_places(the_grid().case, avoid=TEST_LINES)
    trips = list(dict.fromkeys(trip for _, trip in places))
    chosen = set(np.random.default_rng(setting.seed).choice(trips, BRANCHES, replace=False))
    return [place for place in places if place[1] in chosen]


def _samples(run: ClosedLoop, kind: ModelKind, machine: int) -> Iterator[Sample]:
    """One agent's samples, labelled as they would be live."""
    rate, delay_s = run.preset.offline_rate, run.realism.delay_s
    constants, labeller = machine_constants(run.grid, run.preset, machine), Labeller(kind, rate)
    scale = residual_scale(constants, 1 / rate) if kind == "flc" else 1.0
    told_s = np.array([run.fault.at_s, run.fault.clear_s]) + run.realism.centre_lag_s
    lessons = run.loop.lessons[:, machine]
    switchings = np.searchsorted(told_s, np.arange(len(lessons)) / rate + 1e-9).tolist()
    for frame, (answer, observed, *inputs) in enumerate(lessons.tolist()):
        offset = observed if kind == "flc" else 0.0
        labeller.ask(Question(frame, tuple(inputs), offset, scale, delay_s, True))
        yield from labeller.answer(Answer(frame, answer, switchings[frame]))


@contextmanager
def lessons(setting: Setting, kind: ModelKind) -> Iterator[list[Path]]:
    """For each agent, a folder with its samples from the training faults under CPFL."""
    shared = {each.name: getattr(setting, each.name) for each in fields(Setting)}
    duration_s = PAPER_DURATION_S if setting.preset == "paper" else DURATION_S
    control = Control(**shared, controller="cpfl", duration=duration_s)
    blank = untrained_model(kind, setting.case, setting.preset, 1.0, 0)
    runs = [
        ClosedLoop(control, place, blank, teaching=True).run() for place in training_faults(setting)
    ]
    runs = [run for run in runs if run.verdict == "stable"]
    if not runs:
        raise InputError("with these options CPFL loses every training fault: nothing to learn.")
    with tempfile.TemporaryDirectory(prefix="flcgrid-") as scratch:
        folders = [Path(scratch, name) for name in the_grid().case.machines.names]
        for machine, folder in enumerate(folders):
            folder.mkdir()
            samples = (sample for run in runs for sample in _samples(run, kind, machine))
            write_samples(folder / SAMPLES_FILE, samples)
        yield folders


def learn(
    options: Training,
    kind: ModelKind,
    recipe: Recipe,
    folders: list[Path],
    progress: Progress | None,
) -> Trained:
    from flcgrid.offline.federation import federate  # loads Flower and PyTorch

    rate = preset_of(options).offline_rate
    blank = untrained_model(kind, options.case, options.preset, rate, options.seed)
    start = Model(
        blank.card.model_copy(update={"scale": recipe.scale or blank.card.scale}),
        {name: np.float32(recipe.start_gain) * layer for name, layer in blank.coefficients.items()},
    )
    config: dict[str, bool | float | int | str] = {
        "seed": options.seed,
        "steps": options.steps or recipe.steps,
        "learning-rate": options.learning_rate or recipe.learning_rate,
    }
    return Trained(*federate(start, folders, options.rounds, config, progress))


def train(options: Training, progress: Progress | None = None) -> Trained:
    """Train a model by federated learning, on the centre's answers during simulated faults."""
    kind = cast("ModelKind", options.controller or preset_of(options).fallback)
    with lessons(options, kind) as folders:
        return learn(options, kind, RECIPES[kind], folders, progress)
