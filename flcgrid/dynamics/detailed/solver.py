"""Solves Y·V = I at the nodes, which are the buses where a device injects or measures."""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from flcgrid.arrays import ComplexArray, FloatArray, IntArray
from flcgrid.jit import kernel, summing_kernel

DENSE_GAIN = 3  # an entry of a sparse factor costs about this many of a dense matrix

type Indices = NDArray[np.uint32]  # numba need not check these for a sign


class Triangle(NamedTuple):
    """The rows of a triangular factor, without its diagonal."""

    starts: Indices
    columns: Indices
    values: ComplexArray


class Solver(NamedTuple):
    """Either the nodes' impedance matrix, or the factors of all of Y. The other form is empty."""

    resistance: FloatArray
    reactance: FloatArray
    lower: Triangle
    upper: Triangle
    inverse_pivots: ComplexArray
    places: Indices  # [of its current or of its voltage, node] in the factors


def _triangle(part: "scipy.sparse.csr_array[np.complex128]") -> Triangle:
    return Triangle(part.indptr.astype(np.uint32), part.indices.astype(np.uint32), part.data)


def solver_of(factors: "scipy.sparse.linalg.SuperLU[np.complex128]", nodes: IntArray) -> Solver:
    """In whichever form is quicker."""
    size = factors.shape[0]
    if nodes.size**2 > DENSE_GAIN * (factors.nnz + 4 * size):
        return Solver(
            np.empty((0, 0)),
            np.empty((0, 0)),
            _triangle(scipy.sparse.csr_array(scipy.sparse.tril(factors.L, -1))),
            _triangle(scipy.sparse.csr_array(scipy.sparse.triu(factors.U, 1))),
            1 / factors.U.diagonal(),
            np.array([factors.perm_r[nodes], factors.perm_c[nodes]], np.uint32),
        )
    injected = np.zeros((size, nodes.size), complex, order="F")
    injected[nodes, np.arange(nodes.size)] = 1
    impedance = factors.solve(injected)[nodes]
    none = Triangle(np.empty(0, np.uint32), np.empty(0, np.uint32), np.empty(0, complex))
    parts = np.ascontiguousarray(impedance.real), np.ascontiguousarray(impedance.imag)
    return Solver(*parts, none, none, none.values, np.empty((2, 0), np.uint32))


@summing_kernel
def _multiply(solver: Solver, current: FloatArray, voltage: ComplexArray) -> None:
    for i in range(voltage.size):
        real = imaginary = 0.0
        for k in range(voltage.size):
            r, x = solver.resistance[i, k], solver.reactance[i, k]
            real += r * current[0, k] - x * current[1, k]
            imaginary += r * current[1, k] + x * current[0, k]
        voltage[i] = complex(real, imaginary)


@kernel
def _less_row(factor: Triangle, row: int, work: ComplexArray) -> complex:
    total: complex = work[row]
    for k in range(factor.starts[row], factor.starts[row + 1]):
        total -= factor.values[k] * work[factor.columns[k]]
    return total


@kernel
def solve(solver: Solver, current: FloatArray, work: ComplexArray, voltage: ComplexArray) -> None:
    """`current` is [real or imaginary, node], and `work` has an entry for each bus."""
    if solver.resistance.size:
        _multiply(solver, current, voltage)
        return
    for row in range(work.size):
        work[row] = 0
    for node in range(voltage.size):
        work[solver.places[0, node]] = complex(current[0, node], current[1, node])
    for row in range(work.size):
        work[row] = _less_row(solver.lower, row, work)
    for row in range(work.size - 1, -1, -1):
        work[row] = _less_row(solver.upper, row, work) * solver.inverse_pivots[row]
    for node in range(voltage.size):
        voltage[node] = work[solver.places[1, node]]
