"""Hands each averaged model to the control loop, if the guards let it pass."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from flcgrid.errors import InputError
from flcgrid.files import replace_file
from flcgrid.learning.guards import LEAST_SAMPLES, WORST_RATIO, Guards
from flcgrid.learning.model import Coefficients, Model, load_model
from flcgrid.learning.state import MODEL_FILE, note
from flcgrid.learning.training import mean_squared_error, scaled
from flcgrid.learning.untrained import safe_policy

type Failure = Callable[[Model], str | None]  # why a policy fails its safety trial, if it does


class Refusal(NamedTuple):
    guard: str
    reason: str


def judge(
    offered: Coefficients,
    current: Model,
    kept_aside: NDArray[np.float32],
    guards: Guards,
    failure: Failure | None = None,
) -> Refusal | None:
    """`kept_aside` are disturbance samples, since calm ones prove nothing."""
    try:
        model = Model(current.card, offered)
    except InputError:
        return Refusal("shape", "its tensors make no network")  # guard or not, it cannot run
    if (guards.shape or model.runs_in_torch) and model.shapes != current.shapes:
        return Refusal("shape", f"its tensors have the shapes {model.shapes}")
    if not model.finite:
        return Refusal("finite", "it is not finite") if guards.finite else None
    if failure and (reason := failure(model)):
        return Refusal("trial", reason)
    # `flc-paper` is run as the paper has it. No such model comes near the observer.
    if not guards.error or model.card.kind != "flc":
        return None
    if len(kept_aside) < LEAST_SAMPLES:
        return Refusal("untested", "there has been no disturbance to test it on")
    error = mean_squared_error(model, scaled(kept_aside, model.card)) ** 0.5
    observers = float(np.mean(np.square(kept_aside[:, -1]))) ** 0.5  # the target is its error
    if error <= WORST_RATIO * observers:
        return None
    ratio = error / max(observers, 1e-30)
    return Refusal("error", f"it errs {ratio:.3g} times as much as the observer")


def adopt(
    offered: Coefficients,
    version: int,
    state: Path,
    kept_aside: NDArray[np.float32],
    guards: Guards,
    failure: Failure | None = None,
) -> Model:
    """Returns the model to train from: the one offered, unless training could not mend it."""
    current = load_model(state / MODEL_FILE)
    refusal = judge(offered, current, kept_aside, guards, failure)
    untested = refusal and refusal.guard == "untested" and not current.runs_in_torch
    if untested and _same(offered, current.coefficients):
        refusal, offered = None, current.coefficients  # nobody has learned anything yet
    if refusal:
        if failure and current.card.version and (reason := failure(current)):
            also = f". Model {current.card.version} is given up for speed feedback, since {reason}"
            refusal = refusal._replace(reason=refusal.reason + also)
            replace_file(state / MODEL_FILE, safe_policy(current).to_bytes())
        note(state, version=version, **refusal._asdict())
        if refusal.guard in ("shape", "finite"):
            return current
    model = current.updated(offered, version=version)
    if not refusal:
        replace_file(state / MODEL_FILE, model.to_bytes())
    return model


def _same(one: Coefficients, other: Coefficients) -> bool:
    """But for the rounding of a mean."""
    return all(
        tensor.shape == other[name].shape and np.allclose(tensor, other[name], rtol=1e-3)
        for name, tensor in one.items()
    )
