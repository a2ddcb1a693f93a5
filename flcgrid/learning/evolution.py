"""An agent's share of a round of `flc-policy`, by antithetic evolution strategies.

The estimate of the gradient is that of Salimans et al. (2017). It is divided by the spread of the
costs' differences, much as in the augmented random search of Mania, Guy and Recht (2018).
"""

from statistics import fmean

import numpy as np

from flcgrid.learning.model import Coefficients, Model
from flcgrid.learning.twin import Contingency, Course, Twin

HORIZON_S = 4.0  # of a rollout
CLEARINGS = (0.7, 1.4)  # the range of a fault's length, times the usual one
ENERGY_PRICE = 0.7  # seconds of settling for a second of all storage at its rating
TAIL_S, TAIL_WEIGHT = 0.5, 10.0  # storage that is still on at the end would stay on for long
SWING_WEIGHT = 0.05
LOSS_COST = 3.0  # for each second that a lost grid had left
# How far a trial moves each tensor. T_d is d² times as steep as T_1 at its ends, and T_0 is even.
SPREADS = {
    "direct": np.array(0.1, np.float32),
    "hidden": np.array([0.01, 0.03, 0.01, 0.005], np.float32),
    "output": np.array([0.0, 0.05, 0.04, 0.03], np.float32),
}
STEP = 4000.0  # times the learning rate, so that the usual 0.001 suits a policy too
MOST_DIFFERENCE = 2.0  # times the median, since one lost grid would drown the other pairs


def cost(course: Course) -> float:
    """A smooth settling time in seconds, plus a price on storage."""
    # The largest speed from each frame on. Settling is the time for which it is above 1.
    squared = np.maximum.accumulate(course.speed_bands[::-1]) ** 2
    unsettled = squared**2 / (1 + squared**2) + SWING_WEIGHT * np.log1p(squared)
    share = course.storage_share
    tail = 0.0 if course.lost_s else share[-max(round(TAIL_S / course.frame_s), 1) :].sum()
    total = unsettled.sum() + ENERGY_PRICE * (share.sum() + TAIL_WEIGHT * tail)
    return float(total * course.frame_s + LOSS_COST * course.lost_s)


def drawn(twin: Twin, random: np.random.Generator) -> Contingency:
    card = twin.card
    return Contingency(
        card.faults[random.integers(len(card.faults))],
        card.preset.clear_after_s * random.uniform(*CLEARINGS),
        int(random.choice(card.delay_frames)),
        int(random.integers(2**62)),
    )


def evolve(
    twin: Twin, start: Model, pairs: int, learning_rate: float, random: np.random.Generator
) -> tuple[Coefficients, float]:
    """One step from `start`, on twice `pairs` rollouts. Returns the result, and their mean cost."""
    layers = start.coefficients
    nudges = {
        name: SPREADS[name] * random.standard_normal((pairs, *layers[name].shape), np.float32)
        for name in SPREADS
    }

    def both_ways(pair: int, contingency: Contingency) -> list[float]:
        tried = ({k: x + sign * nudges[k][pair] for k, x in layers.items()} for sign in (1, -1))
        return [cost(twin.roll_out(Model(start.card, x), contingency, HORIZON_S)) for x in tried]

    costs = np.array([both_ways(pair, drawn(twin, random)) for pair in range(pairs)])
    differences = costs[:, 0] - costs[:, 1]
    typical = float(np.median(abs(differences))) or 1.0
    votes = np.clip(differences / typical, -MOST_DIFFERENCE, MOST_DIFFERENCE)
    steps = STEP * learning_rate / pairs * votes
    moved = {name: x - np.tensordot(steps, nudges[name], 1) for name, x in layers.items()}
    return {name: x.astype(np.float32) for name, x in moved.items()}, fmean(costs.flat)
