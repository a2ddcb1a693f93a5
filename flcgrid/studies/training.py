"""Federated training on simulated faults, without the live testbed."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.claims import new_file
from flcgrid.files import replace_file
from flcgrid.learning.model import Model, ModelKind
from flcgrid.learning.own_strategy import check_strategy
from flcgrid.learning.untrained import untrained_model
from flcgrid.plugins.load import look_for_edits
from flcgrid.plugins.names import is_plugin
from flcgrid.plugins.output import printing_to_stderr
from flcgrid.progress import Progress
from flcgrid.results.notebook import as_html
from flcgrid.scenario.choices import own_training
from flcgrid.scenario.keys import LocalTraining
from flcgrid.scenario.options import Training
from flcgrid.sim.closed_loop import preset_of
from flcgrid.studies.samples import DELAYS_S, NOISES_HZ, training_faults, training_samples

if TYPE_CHECKING:
    from flcgrid.studies.policy_training import Checkpoint, Score

PAPER_ROUNDS = 20
HALVINGS = 5  # of `flc`'s learning rate, from the first round to the last


@dataclass(frozen=True)
class Recipe:
    rounds: int
    steps: int
    learning_rate: float
    scale: tuple[float, ...] | None = None  # of the inputs
    start_gain: float = 1.0  # times the usual first coefficients


# `benchmarks/recipe_search.py` chose the learning rates, and `literal_search.py` the last recipe.
RECIPES: dict[str, Recipe] = {
    "flc": Recipe(rounds=150, steps=20, learning_rate=5e-3),
    "mlp": Recipe(rounds=150, steps=20, learning_rate=2e-2, start_gain=2.0),
    "local": Recipe(rounds=150, steps=20, learning_rate=1e-2),
    "pooled": Recipe(rounds=15, steps=2000, learning_rate=1e-2),  # as many steps as ten agents take
    "flc-paper": Recipe(PAPER_ROUNDS, 10, 3e-3, scale=(10.0, 0.1, 1.0), start_gain=0.01),
}


def file_of(path: Path, agent: str) -> Path:
    """An agent that learns alone has its own, such as model.agent-3.safetensors."""
    return path.with_stem(f"{path.stem}.{agent}") if agent else path


@dataclass(frozen=True)
class Trained:
    model: Model  # of agents that learn alone, the first one's
    losses: tuple[float, ...]  # each round's mean squared error or mean cost, before it trained
    scores: "tuple[Score, ...]" = ()  # of a policy's checkpoints
    alone: Mapping[str, Model] = field(default_factory=dict)  # each agent's, if they learn so

    def save(self, path: Path | str, replace: bool = False) -> None:
        """Write the model's file. A different file of that name is kept, unless `replace`."""
        for agent, model in (self.alone or {"": self.model}).items():
            file, content = file_of(Path(path), agent), model.to_bytes()
            same = file.is_file() and file.read_bytes() == content
            with nullcontext() if replace or same else new_file(file):
                replace_file(file, content)

    def _repr_html_(self) -> str:
        card, losses = self.model.card, self.losses
        return as_html(
            (
                ("Model", f"{card.kind} ({card.form}) for {card.grid}, {card.preset} preset"),
                ("Loss", f"from {losses[0]:.3g} to {losses[-1]:.3g} in {len(losses)} rounds"),
                ("Trained on", f"faults on the lines {', '.join(card.trained_on or ())}"),
            )
        )


def start_model(options: Training) -> Model:
    preset, network = preset_of(options), options.network
    kind = cast("ModelKind", options.controller or preset.fallback)
    rate, lines = preset.offline_rate, dict.fromkeys(trip for _, trip in training_faults(options))
    blank = untrained_model(
        kind, options.unloaded_case.name, options.preset, rate, options.seed, network
    )

    def span(given: float | None, usual: tuple[float, ...]) -> tuple[float, float]:
        fixed = given is not None or options.preset == "paper"
        return (given or 0.0,) * 2 if fixed else (min(usual), max(usual))

    return blank.updated(
        trained_on=tuple(lines),
        noise_hz=span(options.given().get("noise_hz"), NOISES_HZ),
        delay_s=span(options.given().get("delay_s"), DELAYS_S),
    )


def curriculum(options: Training, start: Model) -> FloatArray:
    """The states under the centre and, for `flc`, those that it meets before it has learned."""
    controllers = ("cpfl", "observer") if start.card.kind == "flc" else ("cpfl",)
    return np.concatenate([training_samples(options, start, each) for each in controllers], axis=1)


def learn(
    start: Model,
    samples: FloatArray,
    recipe: Recipe,
    seed: int,
    progress: Progress | None = None,
    options: Training | None = None,
) -> Trained:
    """`samples` has an entry for each agent. `options` have the strategy and agents' own keys."""
    from flcgrid.learning.federation import federate  # loads Flower and PyTorch

    options = options or Training()
    layers = {name: np.float32(recipe.start_gain) * x for name, x in start.coefficients.items()}
    config: dict[str, bool | float | int | str] = {
        **options.strategy_config,
        "seed": seed,
        "steps": recipe.steps,
        "learning-rate": recipe.learning_rate,
        "half-life": options.given().get("half_life_rounds", recipe.rounds / HALVINGS),
    }
    own = {
        options.agent_names.index(x) + 1: own_training(options.agents, x) for x in options.agents
    }
    start = start.updated(layers, scale=recipe.scale or start.card.scale)
    return Trained(*federate(start, samples, recipe.rounds, config, progress, own))


def train(
    options: Training, progress: Progress | None = None, checkpoint: "Checkpoint | None" = None
) -> Trained:
    """Train a model by federated learning: on the centre's answers, or a policy in twins."""
    look_for_edits()
    if is_plugin(options.strategy):
        check_strategy(options.strategy)  # before the samples, which take long
    if options.controller == "flc-policy":
        from flcgrid.studies.policy_training import train_policy  # loads Flower

        with printing_to_stderr() if is_plugin(options.strategy) else nullcontext():
            models, losses, scores = train_policy(options, progress, checkpoint)
        first = next(iter(models.values()))
        return Trained(first, losses, scores, models if options.mode == "alone" else {})
    start = start_model(options)
    kind = start.card.kind
    usual = RECIPES["mlp" if (kind, options.network) == ("flc", "mlp") else kind]
    recipe = replace(
        usual,
        rounds=options.rounds or (PAPER_ROUNDS if options.preset == "paper" else usual.rounds),
        **options.given(LocalTraining),
    )
    own = is_plugin(options.strategy) or start.runs_in_torch
    with printing_to_stderr() if own else nullcontext():
        samples = curriculum(options, start)
        return learn(start, samples, recipe, options.seed, progress, options)
