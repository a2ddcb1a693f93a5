"""Trains `flc-policy` in the agents' twins, and scores it on faults that no twin has."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np

from flcgrid import roster
from flcgrid.dynamics.realism import Realism
from flcgrid.learning.branches import Place, split
from flcgrid.learning.choice import UNTRAINED, ModelRequirements
from flcgrid.learning.federation import federate_folders
from flcgrid.learning.flower_adapter import Config
from flcgrid.learning.model import Model
from flcgrid.learning.server_app import Round
from flcgrid.learning.trial import Trial
from flcgrid.learning.twin import twin_in
from flcgrid.progress import Progress
from flcgrid.scenario.choices import own_training
from flcgrid.scenario.options import Control, Setting, Training
from flcgrid.sim.closed_loop import preset_of
from flcgrid.sim.detailed_loop import DetailedLoop
from flcgrid.sim.twins import USUAL_DELAY_S, delays_s, give_twin
from flcgrid.studies.faults import case_row
from flcgrid.workers import cores, in_parallel

ROUNDS, HALVINGS = 100, 3  # of the learning rate, from the first round to the last
PAIRS, LEAST_PAIRS = 60, 2  # of rollouts in a round: of all agents together, and of each
LEARNING_RATES = {"federated": 1e-3, "alone": 5e-4, "pooled": 1e-3}
CHECKPOINTS = 5


@dataclass(frozen=True)
class Score:
    """After a round. The faults are the validation set's, run on the plant for 15 s."""

    round: int
    rollouts: int  # so far, for each agent
    exchanged_bytes: int  # so far, of the weights that each agent has sent and received
    faults: int
    stable: int
    settling_s: float | None  # the median. None if half of the faults never settle
    energy_pu_s: float | None  # the median. None on a grid too small to have validation faults
    failed_trials: int  # the number of twins in whose safety trial the policy fails


# The models to keep so far, by their agents' names if they learn alone, and the newest score.
type Checkpoint = Callable[[Mapping[str, Model], Score], None]


def rows_on(
    control: Control, models: Model | Sequence[Model], places: Sequence[Place]
) -> list[dict[str, Any]]:
    """As a sweep's, for these faults. `models` may be one for each machine."""
    return in_parallel(
        lambda place: case_row(DetailedLoop(control, place, models).run()), places, None, None
    )


def medians(rows: Sequence[Mapping[str, Any]]) -> tuple[int, float | None, float | None]:
    """How many stay stable, the settling time and the energy. A lost grid never settles."""
    if not rows:
        return 0, None, None
    settling_s = median(math.inf if x["settling_s"] is None else x["settling_s"] for x in rows)
    return (
        sum(each["verdict"] == "stable" for each in rows),
        settling_s if math.isfinite(settling_s) else None,
        median(each["energy_pu_s"] for each in rows),
    )


def _start(options: Training, realism: Realism) -> Model:
    case, rate = options.unloaded_case, preset_of(options).offline_rate
    blank = ModelRequirements("flc-policy", case.name, options.preset, rate, options.network)
    return blank.load(UNTRAINED, options.seed).updated(
        trained_on=tuple(dict.fromkeys(line for _, line in split(case).training)),
        noise_hz=(realism.noise_hz,) * 2,
        delay_s=(min(delays_s(realism)), max(delays_s(realism))),
    )


def train_policy(
    options: Training, progress: Progress | None = None, checkpoint: Checkpoint | None = None
) -> tuple[dict[str, Model], tuple[float, ...], tuple[Score, ...]]:
    """The models, each round's mean cost, and every checkpoint's score.

    A model is the last checkpoint that has passed all its safety trials, if any has.
    """
    given, mode, preset = options.given(), options.mode, preset_of(options)
    realism = Realism(**{"noise_hz": preset.usual_noise_hz} | options.given(Realism))
    start, places = _start(options, realism), options.agent_places
    control = Control(
        **{"delay_s": USUAL_DELAY_S} | options.given(Setting), controller="flc-policy"
    )
    validation, rounds = split(options.unloaded_case).validation, options.rounds or ROUNDS
    pairs = given.get("steps", max(math.ceil(PAIRS / len(places)), LEAST_PAIRS))
    recipe: Config = {
        **options.strategy_config,
        "steps": pairs * len(places) if mode == "pooled" else pairs,
        "learning-rate": given.get("learning_rate", LEARNING_RATES[mode]),
        "half-life": given.get("half_life_rounds", rounds / HALVINGS),
    }
    own = {roster.number_of(x): own_training(options.agents, x) for x in options.agents}
    numbers = [place + 1 for place in places]
    groups = [[each] for each in numbers] if mode == "alone" else [numbers]
    due = {math.ceil(rounds * k / CHECKPOINTS) for k in range(1, CHECKPOINTS + 1)}
    done, scores = defaultdict[int, list[Round]](list), list[Score]()

    owners, passed = options.agent_names if mode == "alone" else [""], dict[str, Model]()

    def kept_after(number: int) -> dict[str, Model]:
        return dict(zip(owners, (each.model for each in done[number]), strict=True)) | passed

    def score(number: int) -> Score:
        everyone, failures = [start] * len(control.unloaded_case.units), 0
        random = np.random.default_rng((options.seed, number))
        for owner, group, finished in zip(owners, groups, done[number], strict=True):
            trials = (Trial(twin_in(folders[each]), start, random) for each in group)
            failures += (failed := sum(bool(each.failure(finished.model)) for each in trials))
            if not failed:
                passed[owner] = finished.model
            for each in group:
                everyone[each - 1] = finished.model
        weights = sum(each.nbytes for each in start.coefficients.values())
        return Score(
            number,
            2 * pairs * number,
            2 * weights * number * (mode == "federated"),
            len(validation),
            *medians(rows_on(control, everyone, validation)),
            failures,
        )

    def on_round(finished: Round) -> None:
        done[number := finished.model.card.version].append(finished)
        if number in due and len(done[number]) == len(groups):
            scores.append(score(number))
            if checkpoint:
                checkpoint(kept_after(number), scores[-1])
        if progress:
            progress(sum(map(len, done.values())) / (rounds * len(groups)))

    with tempfile.TemporaryDirectory(prefix="flcgrid-") as scratch, cores() as pool:
        folders = {number: Path(scratch, str(number)) for number in (*numbers, 0)}
        for number, folder in folders.items():
            if number or mode == "pooled":
                folder.mkdir()
                give_twin(folder, options, preset, realism, number - 1 if number else None)
        for group in groups:
            clients = {1: folders[0]} if mode == "pooled" else {x: folders[x] for x in group}
            federate_folders(start, clients, rounds, recipe, on_round, own, pool.map)
    losses = tuple(fmean(each.loss for each in done[number]) for number in sorted(done))
    return kept_after(rounds), losses, tuple(scores)
