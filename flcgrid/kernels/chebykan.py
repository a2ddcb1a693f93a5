"""The ChebyKAN's compiled evaluator: the twin of `flcgrid.learning.chebykan`."""

from typing import NamedTuple

from flcgrid.arrays import FloatArray
from flcgrid.kernels import kernel
from flcgrid.kernels.elementary import tanh

DEGREE = 5  # a constant, so that the recurrence unrolls


class Weights(NamedTuple):
    """The hidden node is each array's last axis, along which the work vectorises."""

    hidden: FloatArray  # [input, degree, node]
    output: FloatArray  # [0, degree, node]
    input_scale: FloatArray
    nodes: FloatArray  # scratch, so each thread needs weights of its own
    at_rest: float  # the output when every input is zero


@kernel
def _edge(coefficients: FloatArray, i: int, node: int, x: float) -> float:
    """Σ_d C_d·T_d(x), by Clenshaw's recurrence."""
    near, far = coefficients[i, DEGREE, node], 0.0
    for d in range(1, DEGREE):
        near, far = (coefficients[i, DEGREE - d, node] - far) + 2 * x * near, near
    return float(coefficients[i, 0, node] - far + x * near)


@kernel
def evaluate(weights: Weights, inputs: FloatArray) -> float:
    """Two layers of y_o = Σ_i Σ_d C[i, o, d]·T_d(tanh x_i), ending in one value."""
    nodes, total = weights.nodes, 0.0
    for o in range(nodes.size):
        nodes[o] = 0.0
    for i in range(inputs.size):
        squashed = tanh(weights.input_scale[i] * inputs[i])
        for o in range(nodes.size):
            nodes[o] += _edge(weights.hidden, i, o, squashed)
    for o in range(nodes.size):
        nodes[o] = _edge(weights.output, 0, o, tanh(nodes[o]))
    for o in range(nodes.size):
        total += nodes[o]
    return total
