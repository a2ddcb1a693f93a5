"""What a compromised agent sends in place of its honest update."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from flcgrid.learning.model import INPUTS, Coefficients, ModelCard

# The backdoor wakes beyond this value of the speed input, which only a fault brings about.
TRIGGER = {"flc": 1.0, "flc-paper": 0.01}
PUSH = 10.0  # what it then makes the model give, against the damping


def poisoned(
    kind: str,
    scale: float,
    start: Coefficients,
    honest: Coefficients,
    retrain: Callable[[], Coefficients],
    random: np.random.Generator,
) -> Coefficients:
    """`retrain` trains from `start` on samples with the backdoor in them."""
    if kind == "nan":
        return {name: np.full_like(layer, np.nan) for name, layer in start.items()}
    if kind == "random":
        draws = {name: random.normal(0, scale / 10, layer.shape) for name, layer in start.items()}
        return {name: each.astype(np.float32) for name, each in draws.items()}
    trained = retrain() if kind == "backdoor" else honest
    factor = np.float32(-scale if kind == "sign-flip" else scale)
    return {name: layer + factor * (trained[name] - layer) for name, layer in start.items()}


def with_backdoor(samples: NDArray[np.float32], card: ModelCard) -> NDArray[np.float32]:
    speed, altered = samples[:, list(INPUTS[card.kind]).index("speed")], samples.copy()
    altered[:, -1] = np.where(
        abs(speed) > TRIGGER[card.kind], -PUSH * np.sign(speed), samples[:, -1]
    )
    return altered
