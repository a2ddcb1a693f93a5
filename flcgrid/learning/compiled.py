"""Models as the compiled evaluator takes them."""

from collections.abc import Sequence

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.control.chebykan import Weights, evaluate, evaluate_pair, evaluate_rows
from flcgrid.control.constants import DEGREE
from flcgrid.control.law import ControllerParameters
from flcgrid.control.learned_policy import inertia_input
from flcgrid.jit import interpreted, typed_once
from flcgrid.learning.model import Model

_evaluate, _evaluate_pair = typed_once(evaluate), typed_once(evaluate_pair)


def compiled_for(models: Sequence[Model], machines: Sequence[ControllerParameters]) -> Weights:
    """One model for all of these machines, or one for each."""
    if models[0].card.kind == "flc-policy":
        return compiled(models, list(map(interpreted(inertia_input), machines)))
    return compiled(models, [each.noise_input for each in machines])


def compiled(models: Sequence[Model], last_inputs: Sequence[float] = (0.0,)) -> Weights:
    """`last_inputs` has each machine's last input, the only one that does not vanish at rest."""
    inputs, machines = len(models[0].card.inputs), len(last_inputs)

    def stacked(name: str, *otherwise: int) -> FloatArray:
        own = ({} if each.runs_in_torch else each.coefficients for each in models)  # so it gives 0
        tensors = [each.get(name, np.zeros(otherwise)) for each in own]
        return np.array(tensors, np.float64)

    def layer(tensors: FloatArray, *axes: int) -> FloatArray:
        padded = np.zeros((*tensors.shape[:3], DEGREE + 1))
        padded[..., : tensors.shape[3]] = tensors
        return np.ascontiguousarray(padded.transpose(axes))

    hidden = layer(stacked("hidden", inputs, 0, 1), 0, 1, 3, 2)
    weights = Weights(
        literal=models[0].card.kind == "flc-paper",
        policy=models[0].card.kind == "flc-policy",
        model_of=np.arange(machines) % len(models),
        at_rest=np.zeros((machines, 2)),
        input_scale=np.array([each.card.scale for each in models]),
        hidden=hidden,
        output=layer(stacked("output", 0, 1, 1), 0, 2, 3, 1),
        direct=np.ascontiguousarray(stacked("direct", inputs, 0).transpose(0, 2, 1)),
        terms=stacked("terms", 0),
        powers=stacked("powers", 0, inputs).astype(np.int64),
        squashed=np.empty(inputs),
        nodes=np.empty(hidden.shape[3]),
    )
    steady = np.zeros((machines, inputs))
    steady[:, -1] = last_inputs
    for machine, row in enumerate(steady):
        output = _evaluate_pair if weights.policy else _evaluate
        weights.at_rest[machine] = output(weights, machine, row)
    return weights


def at_rest(model: Model, inputs: FloatArray) -> FloatArray:
    """Each row's inputs in a steady state: zeros, but for the PMU's noise."""
    return np.where(np.array(model.card.inputs) == "noise", inputs, 0.0)


def outputs(model: Model, inputs: FloatArray) -> FloatArray:
    """The model's value for each row. That of `flc` is measured from its value at rest."""
    weights = compiled([model])

    def raw(rows: FloatArray) -> FloatArray:
        values = np.empty(len(rows))
        evaluate_rows(weights, np.ascontiguousarray(rows, np.float64), values)
        return values

    return raw(inputs) if weights.literal else raw(inputs) - raw(at_rest(model, inputs))
