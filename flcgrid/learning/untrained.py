"""The models that learning starts from."""

import math

import numpy as np
from numpy.typing import NDArray

from flcgrid.control.constants import DEGREE
from flcgrid.learning.model import (
    ANY_RATE,
    DEGREES,
    HIDDEN_NODES,
    INPUTS,
    POLICY_DEGREE,
    Coefficients,
    Model,
    ModelCard,
    ModelKind,
)
from flcgrid.plugins.names import is_plugin


def untrained_model(
    kind: ModelKind, grid: str, preset: str, rate: float, seed: int, network: str = "chebykan"
) -> Model:
    card = ModelCard(
        kind=kind,
        form=network,
        inputs=tuple(INPUTS[kind]),
        scale=(1.0,) * len(INPUTS[kind]),
        grid=grid,
        preset=preset,
        # Only `flc-paper` looks at no earlier frames.
        rates=ANY_RATE if kind == "flc-paper" else (rate / 2, rate * 2),
    )
    if kind == "flc-policy":
        return Model(card, speed_feedback())
    if is_plugin(network):
        from flcgrid.learning.own_network import first_coefficients  # loads PyTorch

        return Model(card, first_coefficients(card, seed))
    return Model(card, untrained_coefficients(kind, seed, network))


def speed_feedback(gain: float = 1.0, nodes: int = HIDDEN_NODES["flc-policy"]) -> Coefficients:
    """The policy Pu = −gain·tanh(`speed_slow`), in its own units.

    Each hidden node starts as one measurement shifted by the inertia, and reaches no output. So
    the first thing that a node can learn is a curve of its measurement for each kind of machine.
    """
    names = list(INPUTS["flc-policy"])
    direct = np.zeros((len(names), 2), np.float32)
    hidden = np.zeros((len(names), nodes, POLICY_DEGREE + 1), np.float32)
    direct[names.index("speed_slow"), 0] = -gain
    hidden[:, :, 1] = np.eye(len(names), nodes)
    hidden[names.index("inertia"), :, 1] = 0.5
    output = np.zeros((nodes, 2, POLICY_DEGREE + 1), np.float32)
    return {"direct": direct, "hidden": hidden, "output": output}


def safe_policy(like: Model) -> Model:
    """The untrained policy, with this one's card and shape."""
    card, nodes = like.card, like.shapes["output"][0]
    return like.updated(speed_feedback(nodes=nodes), version=0, scale=(1.0,) * len(card.scale))


def untrained_coefficients(kind: ModelKind, seed: int, network: str = "chebykan") -> Coefficients:
    random, degree = np.random.default_rng(seed), DEGREES[network]
    inputs = len(INPUTS[kind])
    # Every network has as many free parameters. The constants of a node's edges count as one.
    free = HIDDEN_NODES[kind] * ((inputs + 1) * DEGREE + 1)
    nodes = math.ceil(free / ((inputs + 1) * degree + 1))

    def xavier(inputs: int, outputs: int) -> NDArray[np.float32]:
        # Gain √2, with fans counted as PyTorch counts them for a tensor of this shape.
        bound = math.sqrt(2) * math.sqrt(6 / ((inputs + outputs) * (degree + 1)))
        return random.uniform(-bound, bound, (inputs, outputs, degree + 1)).astype(np.float32)

    hidden, output = xavier(inputs, nodes), xavier(nodes, 1)
    if kind == "flc":
        # Start from smooth, odd features, and from the observer itself.
        hidden[:], output[:] = 0, 0
        hidden[:, :, 1] = random.normal(0, 0.7 / math.sqrt(inputs), (inputs, nodes))
    return {"hidden": hidden, "output": output}


def before_training(model: Model, seed: int) -> Model:
    """The one that `model = "untrained"` starts from, whichever this run starts from."""
    card = model.card
    if card.kind != "flc-paper" or not card.version:
        return model
    network = card.form if card.form in DEGREES else "chebykan"
    return untrained_model(card.kind, card.grid, card.preset, card.rates[0], seed, network)
