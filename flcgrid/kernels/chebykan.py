"""The ChebyKAN's compiled evaluator: the twin of `flcgrid.learning.chebykan`."""

import math

from flcgrid.arrays import FloatArray
from flcgrid.kernels import kernel


@kernel
def _edge(coefficients: FloatArray, i: int, o: int, x: float) -> float:
    """Σ_d C[i, o, d]·T_d(x), by Clenshaw's recurrence."""
    near = far = 0.0
    for d in range(coefficients.shape[2] - 1, 0, -1):
        near, far = coefficients[i, o, d] + 2 * x * near - far, near
    return float(coefficients[i, o, 0] + x * near - far)


@kernel
def evaluate(hidden: FloatArray, output: FloatArray, inputs: FloatArray) -> float:
    """Two layers of y_o = Σ_i Σ_d C[i, o, d]·T_d(tanh x_i), ending in one value."""
    squashed = inputs.copy()
    for i in range(inputs.size):
        squashed[i] = math.tanh(inputs[i])
    total = 0.0
    for o in range(hidden.shape[1]):
        node = 0.0
        for i in range(inputs.size):
            node += _edge(hidden, i, o, squashed[i])
        total += _edge(output, o, 0, math.tanh(node))
    return total
