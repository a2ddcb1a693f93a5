"""The compiled evaluator of models: the twin of `flcgrid.learning.chebykan`, and of formulas."""

from typing import NamedTuple

from flcgrid.arrays import FloatArray, IntArray
from flcgrid.control.constants import DEGREE
from flcgrid.devices.elementary import tanh
from flcgrid.jit import kernel


class Weights(NamedTuple):
    """The models of some machines. A network has no terms, and a formula has no nodes.

    The hidden node is each layer's last axis, along which the work vectorises.
    """

    literal: bool  # they are `flc-paper`
    policy: bool  # they are `flc-policy`, which has two outputs and estimates no Pa
    model_of: IntArray  # for each machine
    at_rest: FloatArray  # [machine, output], in a steady state
    input_scale: FloatArray  # [model, input]
    hidden: FloatArray  # [model, input, degree, node]
    output: FloatArray  # [model, output, degree, node]
    direct: FloatArray  # [model, output, input]: a policy's linear term
    terms: FloatArray  # [model, term]
    powers: IntArray  # [model, term, input]
    squashed: FloatArray  # scratch, like `nodes`, so each thread needs weights of its own
    nodes: FloatArray


@kernel
def _edge(coefficients: FloatArray, i: int, node: int, x: float) -> float:
    """Σ_d C_d·T_d(x), by Clenshaw's recurrence."""
    near, far = coefficients[i, DEGREE, node], 0.0
    for d in range(1, DEGREE):
        near, far = (coefficients[i, DEGREE - d, node] - far) + 2 * x * near, near
    return float(coefficients[i, 0, node] - far + x * near)


@kernel
def _first_layer(weights: Weights, model: int, inputs: FloatArray) -> None:
    """Fill in `weights.squashed` and `weights.nodes`."""
    squashed, nodes, hidden = weights.squashed, weights.nodes, weights.hidden[model]
    for i in range(inputs.size):
        squashed[i] = tanh(weights.input_scale[model, i] * inputs[i])
    for o in range(nodes.size):
        nodes[o] = 0.0
    for i in range(inputs.size):
        x = squashed[i]
        for o in range(nodes.size):
            nodes[o] += _edge(hidden, i, o, x)


@kernel
def evaluate_pair(weights: Weights, machine: int, inputs: FloatArray) -> tuple[float, float]:
    """A policy's two outputs: the layers of `evaluate`, beside a term linear in each tanh x_i."""
    model, squashed, nodes = weights.model_of[machine], weights.squashed, weights.nodes
    output, direct, first, second = weights.output[model], weights.direct[model], 0.0, 0.0
    _first_layer(weights, model, inputs)
    for o in range(nodes.size):
        nodes[o] = tanh(nodes[o])
    for o in range(nodes.size):
        first += _edge(output, 0, o, nodes[o])
        second += _edge(output, 1, o, nodes[o])
    for i in range(inputs.size):
        first += direct[0, i] * squashed[i]
        second += direct[1, i] * squashed[i]
    return first, second


@kernel
def evaluate(weights: Weights, machine: int, inputs: FloatArray) -> float:
    """Two layers of y_o = Σ_i Σ_d C[i, o, d]·T_d(tanh x_i), or Σ_k c_k·Π_i (tanh x_i)^p[k, i]."""
    model, squashed, nodes, total = weights.model_of[machine], weights.squashed, weights.nodes, 0.0
    output = weights.output[model]
    _first_layer(weights, model, inputs)
    for o in range(nodes.size):
        nodes[o] = _edge(output, 0, o, tanh(nodes[o]))
    for o in range(nodes.size):
        total += nodes[o]
    for k in range(weights.terms.shape[1]):
        term = weights.terms[model, k]
        for i in range(inputs.size):
            for _ in range(weights.powers[model, k, i]):
                term *= squashed[i]
        total += term
    return total


@kernel
def evaluate_rows(weights: Weights, rows: FloatArray, outputs: FloatArray) -> None:
    for row in range(outputs.size):
        outputs[row] = evaluate(weights, 0, rows[row])
