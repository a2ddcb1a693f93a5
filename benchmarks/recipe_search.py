"""Chooses the recipe of each learner that `flcgrid evidence` compares, in the same way.

First the learning rate, and then the size of the first coefficients. The score is the closed-loop
Pa error on seed 0's training branches, with fresh noise.
"""

import math
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from statistics import fmean

from flcgrid.scenario.options import Control
from flcgrid.studies.evidence.contenders import learned, rehearse
from flcgrid.studies.evidence.trials import CLEARING_S, TEST
from flcgrid.studies.training import RECIPES, Recipe

LEARNING_RATES = (1e-3, 2e-3, 5e-3, 1e-2, 2e-2, 5e-2)
START_GAINS = (0.5, 2.0, 4.0, 8.0)


def score(how: str, recipe: Recipe) -> float:
    test = Control(**TEST, preset="physical", clear_after=CLEARING_S["physical"], seed=0)
    results = rehearse(learned(how, 0, recipe, preset="physical"), test)
    error = math.sqrt(fmean((each.pa_rmse_pu or 0) ** 2 for each in results))
    print(f"{how:<8}{recipe.learning_rate:<8g}{recipe.start_gain:<5g}{error:.4f} pu", flush=True)
    return error


def main() -> None:
    with ProcessPoolExecutor() as pool:
        for how in ("flc", "local", "pooled", "mlp"):
            tried = [replace(RECIPES[how], learning_rate=x, start_gain=1.0) for x in LEARNING_RATES]
            scores = dict(zip(tried, pool.map(partial(score, how), tried), strict=True))
            tried = [
                replace(min(scores, key=scores.__getitem__), start_gain=x) for x in START_GAINS
            ]
            scores |= zip(tried, pool.map(partial(score, how), tried), strict=True)
            print(f"The best for {how}: {min(scores, key=scores.__getitem__)}")


if __name__ == "__main__":
    main()
