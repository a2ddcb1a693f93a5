"""Training samples from simulated faults: what the agents would have gathered live."""

import itertools
import math
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.control.closed_loop import FIRST_INPUT
from flcgrid.dynamics.outcome import IN_STEP
from flcgrid.errors import InputError
from flcgrid.learning.labels import blind_frames, frames_ahead
from flcgrid.learning.model import Model, ModelKind
from flcgrid.network.builtin import PAPER_FAULTS, TEST_LINES, is_ieee39
from flcgrid.network.case import Case
from flcgrid.network.topology import fault_places
from flcgrid.scenario.options import Control, Setting, Training
from flcgrid.sim.closed_loop import preset_of
from flcgrid.sim.loops import Loop, loop_for

PAPER_DURATION_S = 100.0  # of F1, as the paper trains
DURATION_S = 7.0  # of each of the other training faults
MOST_BRANCHES = 11  # and at most a third of those that can be lost
MOST_MACHINES = 20  # for each so many more, the samples are thinned, to bound their memory
# Unless the options fix them, each fault is run with each noise, and with drawn times.
NOISES_HZ = (0.0, 0.0, 0.0, 0.0003, 0.0005, 0.001, 0.001, 0.001, 0.0015, 0.002)
DELAYS_S = (0.0, 0.03)
CLEARINGS_S = (0.1, 0.27)
# Some runs without noise have weak storage, for swings as wide as the worst unseen fault brings.
WEAK_SHARE, WEAK_STORAGE_PM = 0.3, (0.1, 0.3)


def training_faults(setting: Setting) -> list[tuple[int, str]]:
    """Never on the lines of IEEE 39's test faults F2 to F5."""
    case = setting.unloaded_case
    if setting.preset == "paper" and is_ieee39(case):
        return [PAPER_FAULTS["F1"]]
    if not (places := fault_places(case, avoid=TEST_LINES if is_ieee39(case) else ())):
        raise InputError(
            "there are no faults to learn from: the loss of any branch splits this grid."
        )
    trips = list(dict.fromkeys(trip for _, trip in places))
    count = min(math.ceil(len(trips) / 3), MOST_BRANCHES)
    chosen = set(np.random.default_rng(setting.seed).choice(trips, count, replace=False))
    return [place for place in places if place[1] in chosen][
        : 1 if setting.preset == "paper" else None
    ]


def test_faults(case: Case, trained_on: Collection[str]) -> list[tuple[int, str]]:
    """F2 to F5, or on another grid four that are spread over the lines not `trained_on`."""
    if is_ieee39(case):
        return [place for place in PAPER_FAULTS.values() if place[1] in TEST_LINES]
    places = [place for place in fault_places(case) if place[1] not in trained_on]
    return places[:: math.ceil(len(places) / 4) or 1]


def _controls(options: Training, controller: str) -> Iterator[tuple[Control, tuple[int, str]]]:
    given = options.given(Setting)
    if options.preset == "paper":
        control = Control(**given, controller=controller, duration_s=PAPER_DURATION_S)
        yield control, training_faults(options)[0]
        return
    random = np.random.default_rng((options.seed, *controller.encode()))
    for place, noise in itertools.product(training_faults(options), NOISES_HZ):
        drawn: dict[str, Any] = {
            "noise_hz": noise,
            "delay_s": random.uniform(*DELAYS_S),
            "clear_after": random.uniform(*CLEARINGS_S),
        }
        if random.random() < WEAK_SHARE and not noise:
            drawn["storage_power_pm"] = random.uniform(*WEAK_STORAGE_PM)
        control = Control(**drawn | given, controller=controller, duration_s=DURATION_S)
        yield control.changed(seed=int(random.integers(2**62))), place


def taught(control: Control, place: tuple[int, str], model: Model) -> Loop:
    """A run that keeps what the model saw in every frame."""
    preset = preset_of(control)
    frames = math.ceil(preset.offline_duration_s * preset.offline_rate - 1e-6)
    return loop_for(control)(control, place, model, kept_frames=frames).run()


def samples_of(run: Loop, kind: ModelKind) -> FloatArray:
    """[agent, sample, (inputs..., target)], labelled as `Labeller` does it frame by frame."""
    rate, seen = run.preset.offline_rate, run.loop.frames[:, run.agent_places]
    frames = np.arange(len(seen))
    instants = frames + frames_ahead(kind, run.realism.delay_s, rate)
    kept, blind = instants <= frames[-1], blind_frames(kind, rate)
    told_s = np.array([run.fault.at_s, run.fault.clear_s]) + run.realism.centre_lag_s
    for switched in (0, *np.ceil(told_s * rate - 1e-7)) if blind else ():
        kept &= (instants <= switched - 1) | (frames >= switched + blind)
    answers, observed, scale = seen[:, :, :3].transpose(2, 1, 0)
    kept &= scale.all(axis=0)  # 0: the model was not in use
    labels = np.array([np.interp(instants, frames, each) for each in answers])
    target = (labels - observed) / np.where(kept, scale, 1) if kind == "flc" else labels
    return np.dstack([seen[:, :, FIRST_INPUT:].transpose(1, 0, 2), target])[:, kept]


def training_samples(options: Training, model: Model, controller: str = "cpfl") -> FloatArray:
    """The samples of all training faults, with every machine on `controller`.

    An agent that controls locally goes on asking the centre, so it learns from those states too.
    """
    runs = (taught(control, place, model) for control, place in _controls(options, controller))
    every = math.ceil(len(options.agent_places) / MOST_MACHINES)
    samples = [
        samples_of(run, model.card.kind)[:, i % every :: every].copy()
        for i, run in enumerate(runs)
        if run.verdict in IN_STEP
    ]
    if not samples:
        raise InputError(
            f"with these options {controller} loses every training fault: nothing to learn."
        )
    return np.concatenate(samples, axis=1)
