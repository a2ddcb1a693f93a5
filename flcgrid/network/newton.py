"""Newton-Raphson on the power flow's equations in polar form, for one set of reactive limits."""

from dataclasses import dataclass

import numpy as np
import scipy

from flcgrid.arrays import ComplexArray, FloatArray, IntArray
from flcgrid.errors import InputError, in_words
from flcgrid.network.case import Case

TOLERANCE_PU = 1e-11  # or what rounding allows, beside a very short line
MAX_ITERATIONS = 30
LEAST_VOLTAGE_PU = 0.3  # below it lies the equations' other, collapsed solution


@dataclass(frozen=True)
class Solution:
    """One entry for each bus."""

    voltage_pu: FloatArray
    angle_rad: FloatArray
    load_pu: ComplexArray
    supplied_pu: ComplexArray  # what the bus's load and its branches take together


def dispatch_pu(case: Case) -> ComplexArray:
    """The scheduled power of each bus's machines."""
    dispatch = np.zeros(case.buses.size, complex)
    np.add.at(dispatch, case.machines.at, case.machines.power_pu)
    return dispatch


def _reactive_equations(case: Case, active: IntArray) -> "tuple[IntArray, scipy.sparse.csr_array]":
    """The bus of each equation, and the matrix that takes the buses' mismatches to it.

    A bus balances its reactive power unless it regulates. Of those that regulate one bus, the
    first is free, and the others keep in proportion to it.
    """
    controls, size = case.controls, case.buses.size
    at, weight = controls.at[active], controls.weight[active]
    _, first, group = np.unique(controls.regulated[active], return_index=True, return_inverse=True)
    leader = first[group]
    proportion = scipy.sparse.csr_array(
        (weight / weight[leader], (at, at[leader])), shape=(size, size)
    )
    buses = np.delete(np.arange(size), at[first])
    return buses, scipy.sparse.csr_array(scipy.sparse.eye_array(size) - proportion)[buses]


def solve(
    case: Case,
    y: "scipy.sparse.csr_array[np.complex128]",
    start: tuple[FloatArray, FloatArray],
    limit: IntArray,
    iterations: int = MAX_ITERATIONS,
) -> Solution:
    """From the voltages and angles in `start`.

    `limit` is -1 for a voltage control at its least reactive power, 1 at its most, and else 0.
    """
    controls, size, active = case.controls, case.buses.size, np.flatnonzero(limit == 0)
    magnitude, angle, scheduled = start[0].copy(), start[1].copy(), dispatch_pu(case)
    magnitude[controls.regulated[active]] = controls.set_point_pu[active]
    scheduled.imag[controls.at] = np.choose(limit + 1, np.insert(controls.limits_pu, 1, 0, axis=0))
    free_angle = np.delete(np.arange(size), case.slack)
    free_magnitude = np.delete(np.arange(size), controls.regulated[active])
    reactive_buses, reactive = _reactive_equations(case, active)
    tolerance = max(TOLERANCE_PU, 5e-15 * np.abs(y.data).max())
    constant, by_current, by_impedance = case.load_pu
    closest = np.array([np.inf])
    for _ in range(iterations):
        voltage = np.asarray(magnitude * np.exp(1j * angle), np.complex128)
        power = voltage * (y @ voltage).conj()
        load = constant + (by_current + by_impedance * magnitude) * magnitude
        error = power + load - scheduled
        mismatch = np.r_[error.real[free_angle], reactive @ error.imag]
        if not (worst := np.abs(mismatch).max(initial=0)) < 1e9:
            break
        if worst < tolerance:
            _refuse_collapse(case, magnitude)
            return Solution(magnitude, angle, load, power + load)
        closest = mismatch if worst < np.abs(closest).max() else closest
        # S_i = Σ_k T_ik with T_ik = V_i·conj(Y_ik·V_k), so both derivatives follow from T.
        terms = (
            scipy.sparse.diags_array(voltage) @ y.conj() @ scipy.sparse.diags_array(voltage.conj())
        )
        own = scipy.sparse.diags_array(np.asarray(power))
        of_load = scipy.sparse.diags_array((by_current + 2 * by_impedance * magnitude) * magnitude)
        by_angle = scipy.sparse.csr_array(1j * (own - terms))[:, free_angle]
        by_log_magnitude = scipy.sparse.csr_array(own + terms + of_load)[:, free_magnitude]
        both = scipy.sparse.csr_array(scipy.sparse.hstack([by_angle, by_log_magnitude]))
        jacobian = scipy.sparse.vstack([both.real[free_angle], reactive @ both.imag], format="csc")
        try:
            correction = np.asarray(scipy.sparse.linalg.splu(jacobian).solve(mismatch))
        except RuntimeError:  # singular
            break
        angle[free_angle] -= correction[: free_angle.size]
        magnitude[free_magnitude] *= 1 - correction[free_angle.size :]
    numbers = case.buses[np.r_[free_angle, reactive_buses]]
    places = (
        f"bus {numbers[i]} is off by {abs(closest[i]):.3g} pu of "
        f"{'real' if i < free_angle.size else 'reactive'} power"
        for i in np.argsort(-np.abs(closest))[: min(3, numbers.size)]
    )
    limits = " and the machines' reactive limits" * bool(limit.any())
    raise InputError(
        f"the power flow of {case.name} does not converge: {in_words([*places] or ['it fails'])} "
        f"at its best. Check the loads, the dispatch and the branches there{limits}."
    )


def _refuse_collapse(case: Case, magnitude: FloatArray) -> None:
    if magnitude.min() < LEAST_VOLTAGE_PU:
        raise InputError(
            f"the power flow of {case.name} finds only a collapsed state, with "
            f"{magnitude.min():.2f} pu at bus {case.buses[magnitude.argmin()]}."
        )
