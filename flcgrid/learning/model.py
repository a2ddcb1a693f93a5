"""A model's coefficients and its file. Nothing here needs PyTorch, and nothing is pickled."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from flcgrid.errors import InputError

type ModelKind = Literal["flc", "flc-paper"]
type Coefficients = dict[str, NDArray[np.float32]]  # "hidden" and "output", each C[i, o, d]

DEGREE = 5  # as in the compiled evaluator
INPUTS: dict[ModelKind, tuple[str, ...]] = {
    "flc": ("speed", "net_power", "slope", "earlier_slope", "slope_change"),
    "flc-paper": ("speed", "angle_error", "time"),
}
HIDDEN_NODES: dict[ModelKind, int] = {"flc": 8, "flc-paper": 32}


class ModelCard(BaseModel, frozen=True):
    """What a model is, and what it was trained for."""

    format: Literal[1] = 1
    kind: ModelKind
    inputs: tuple[str, ...]
    scale: tuple[float, ...]  # each input is multiplied by its entry, before the first tanh
    grid: str
    preset: str
    rate: float  # frames/s
    version: int = 0  # the federated round that made it; 0 is untrained


@dataclass(frozen=True)
class Model:
    card: ModelCard
    coefficients: Coefficients

    def __post_init__(self) -> None:
        # The compiled evaluator checks no bounds.
        hidden, output = self.coefficients["hidden"].shape, self.coefficients["output"].shape
        inputs, nodes = len(INPUTS[self.card.kind]), hidden[1] if len(hidden) > 1 else 0
        expected = (inputs, nodes, DEGREE + 1), (nodes, 1, DEGREE + 1), inputs
        if (hidden, output, len(self.card.scale)) != expected:
            raise InputError(
                f"layers of shapes {hidden} and {output} are no {self.card.kind} model."
            )

    @property
    def finite(self) -> bool:
        numbers = (*self.coefficients.values(), np.array(self.card.scale))
        return all(np.isfinite(each).all() for each in numbers)

    def updated(self, coefficients: Coefficients, version: int) -> "Model":
        return Model(self.card.model_copy(update={"version": version}), coefficients)

    def to_bytes(self) -> bytes:
        return save(self.coefficients, metadata={"flcgrid": self.card.model_dump_json()})


def load_model(path: Path) -> Model:
    try:
        with safe_open(path, framework="numpy") as file:
            card = ModelCard.model_validate_json((file.metadata() or {})["flcgrid"])
            layers = {name: file.get_tensor(name) for name in ("hidden", "output")}
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{path} is not a flcgrid model: {error}".splitlines()[0]) from error
    return Model(card, layers)


def untrained_model(kind: ModelKind, grid: str, preset: str, rate: float, seed: int) -> Model:
    inputs = INPUTS[kind]
    scale = (1.0,) * len(inputs)
    card = ModelCard(kind=kind, inputs=inputs, scale=scale, grid=grid, preset=preset, rate=rate)
    return Model(card, untrained_coefficients(kind, seed))


def untrained_coefficients(kind: ModelKind, seed: int) -> Coefficients:
    random = np.random.default_rng(seed)

    def xavier(inputs: int, outputs: int) -> NDArray[np.float32]:
        # Gain √2, with fans counted as PyTorch counts them for a tensor of this shape.
        bound = math.sqrt(2) * math.sqrt(6 / ((inputs + outputs) * (DEGREE + 1)))
        return random.uniform(-bound, bound, (inputs, outputs, DEGREE + 1)).astype(np.float32)

    hidden, output = xavier(len(INPUTS[kind]), HIDDEN_NODES[kind]), xavier(HIDDEN_NODES[kind], 1)
    if kind == "flc":
        # Start from smooth, odd features, and from the observer itself.
        hidden[:, :, np.arange(DEGREE + 1) != 1] = 0
        output[:] = 0
    return {"hidden": hidden, "output": output}
