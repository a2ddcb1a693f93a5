"""A model's coefficients and its file. Nothing here needs PyTorch, and nothing is pickled."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from flcgrid.control.constants import DEGREE
from flcgrid.errors import InputError, in_words
from flcgrid.plugins.names import is_plugin

type ModelKind = Literal["flc", "flc-paper", "flc-policy"]
# A perceptron with one hidden layer is a ChebyKAN of degree 1: T0 is its bias, and T1 its weight.
DEGREES = {"chebykan": DEGREE, "mlp": 1}
# A network has "hidden" and "output", each C[i, o, d]. A formula has "terms" and "powers"[k, i].
# A policy is a network with two outputs, and has the linear term "direct"[i, o] too.
type Coefficients = dict[str, NDArray[np.float32]]

INPUTS: dict[ModelKind, dict[str, str]] = {
    "flc": {
        "trend": "the observer's slope, times the time until the command is in force",
        "unsmoothed": "the observer's first filter less its second",
        "fast_rise": "the observer less a fast average of itself",
        "medium_rise": "a fast average of the observer less a medium one",
        "slow_rise": "a medium average of the observer less a slow one",
        "swing": "the observer less its average over 0.5 s",
        "speed": "the speed deviation ω",
        "acceleration": "M·dω/dt, averaged",
        "noise": "the PMU's rated noise, as it bears on this machine",
    },
    "flc-paper": {
        "speed": "the speed deviation ω",
        "angle_error": "Δδ",
        "time": "seconds since the first frame",
    },
    "flc-policy": {
        "speed_fast": "the shaft's speed less its average over 0.05 s",
        "speed_medium": "the shaft's speed less its average over 0.3 s",
        "speed_slow": "the shaft's speed less its average over 2 s",
        "power_fast": "the machine's power less its average over 0.1 s",
        "power_slow": "the machine's power less its average over 1 s",
        "voltage_fast": "the terminal voltage less its average over 0.05 s",
        "voltage_medium": "the terminal voltage less its average over 0.5 s",
        "voltage_slow": "the terminal voltage less its average over 10 s",
        "inertia": "the machine's inertia, against that of a typical machine of its size",
    },
}
HIDDEN_NODES: dict[ModelKind, int] = {"flc": 24, "flc-paper": 32, "flc-policy": 8}
POLICY_DEGREE = 3
ANY_RATE = (1.0, 10_000.0)
MAX_BYTES = 1_000_000  # of a file
MAX_POWER = 16


def kind_for(controllers: Collection[str]) -> ModelKind:
    """That of the one model which a run with these controllers has."""
    if len(used := [kind for kind in INPUTS if kind in controllers]) > 1:
        raise InputError(f"some agents use {used[0]} and some {used[1]}, but a run has one model.")
    return used[0] if used else "flc"


class ModelCard(BaseModel, frozen=True):
    """What a model is, and what it was trained for."""

    format: Literal[1] = 1
    kind: ModelKind
    form: str = "chebykan"  # or "mlp", "formula", or a PyTorch module as "module:name"
    inputs: tuple[str, ...]
    scale: tuple[float, ...]  # each input is multiplied by its entry, before the first tanh
    grid: str
    preset: str
    rates: tuple[float, float]  # the least and most frames/s
    noise_hz: tuple[float, float] = (0.0, 0.0)  # the least and most in its training
    delay_s: tuple[float, float] = (0.0, 0.0)
    version: int = 0  # the federated round that made it; 0 is untrained
    trained_on: tuple[str, ...] | None = ()  # the faulted lines. A live run's server does not know

    def notes_on(self, noise_hz: float) -> list[str]:
        """Beyond the noise that it has met, `flc` can be worse than the observer."""
        beyond = self.kind == "flc" and self.version and noise_hz > self.noise_hz[1]
        met = f"the model was trained with noise of at most {1000 * self.noise_hz[1]:g} mHz."
        return [met] if beyond else []


@dataclass(frozen=True)
class Model:
    card: ModelCard
    coefficients: Coefficients

    def __post_init__(self) -> None:
        # The compiled evaluator checks no bounds.
        card, inputs = self.card, tuple(INPUTS[self.card.kind])
        if card.inputs != inputs or len(card.scale) != len(inputs):
            raise InputError(f"its inputs are not those of {card.kind}: {in_words(inputs)}.")
        if self.runs_in_torch:
            if card.kind != "flc":
                raise InputError(f"{card.form} can be the network of flc, but not of {card.kind}.")
            return
        if card.form not in (*DEGREES, "formula"):
            raise InputError(f"its form {card.form!r:.40} is unknown.")
        if card.kind == "flc-policy":
            if card.form != "chebykan":
                raise InputError(f"the network of flc-policy is a chebykan, not {card.form}.")
            nodes, degrees = max((*self.shapes.get("output", ())[:1], 1)), POLICY_DEGREE + 1
            expected: dict[str, tuple[int, ...]] = {
                "direct": (len(inputs), 2),
                "hidden": (len(inputs), nodes, degrees),
                "output": (nodes, 2, degrees),
            }
        elif card.form == "formula":
            terms = math.prod(self.shapes.get("terms", ()))
            expected = {"terms": (terms,), "powers": (terms, len(inputs))}
        else:
            degrees = DEGREES[card.form] + 1
            nodes = math.prod(self.shapes.get("output", ())) // degrees
            if self.shapes.get("output", ())[:1] == (0,):
                raise InputError("it has no hidden nodes.")
            expected = {"hidden": (len(inputs), nodes, degrees), "output": (nodes, 1, degrees)}
        if self.shapes != expected:
            raise InputError(f"tensors of shapes {self.shapes} are no {card.form} for {card.kind}.")
        if not np.isin(self.coefficients.get("powers", 0), range(MAX_POWER + 1)).all():
            raise InputError(f"its powers are not whole numbers from 0 to {MAX_POWER}.")

    @property
    def runs_in_torch(self) -> bool:
        return is_plugin(self.card.form)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: tensor.shape for name, tensor in self.coefficients.items()}

    @property
    def finite(self) -> bool:
        numbers = (*self.coefficients.values(), np.array(self.card.scale))
        return all(np.isfinite(each).all() for each in numbers)

    def updated(self, coefficients: Coefficients | None = None, **card: object) -> "Model":
        return Model(self.card.model_copy(update=card), coefficients or self.coefficients)

    def to_bytes(self) -> bytes:
        tensors = {name: np.ascontiguousarray(each) for name, each in self.coefficients.items()}
        return save(tensors, metadata={"flcgrid": self.card.model_dump_json()})


def load_model(path: Path) -> Model:
    try:
        if not path.is_file():
            raise InputError("there is no such file.")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_BYTES:,} bytes.")
        with safe_open(path, framework="numpy") as file:
            if "flcgrid" not in (metadata := file.metadata() or {}):
                raise InputError("its metadata has no key 'flcgrid'.")
            card, names = ModelCard.model_validate_json(metadata["flcgrid"]), file.keys()
            return Model(card, {name: file.get_tensor(name).astype(np.float32) for name in names})
    except ValidationError as error:
        problem = error.errors()[0]
        cause = f"in its card, {'.'.join(map(str, problem['loc']))}: {problem['msg']}."
        if problem["loc"] == ("format",):
            cause = f"its format is {problem['input']!r:.20}, and this release reads format 1."
    except (OSError, SafetensorError, TypeError, InputError) as error:
        cause = str(error).splitlines()[0]
    raise InputError(f"{path} is not a flcgrid model: {cause}")
