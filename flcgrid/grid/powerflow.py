"""Newton-Raphson power flow in polar form, without reactive limits."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from flcgrid.arrays import ComplexArray, FloatArray
from flcgrid.errors import InputError, in_words
from flcgrid.grid.case import Case
from flcgrid.grid.network import admittance

TOLERANCE_PU = 1e-11  # or what rounding allows, beside a very short line
MAX_ITERATIONS = 30
LEAST_VOLTAGE_PU = 0.3  # below it lies the equations' other, collapsed solution


@dataclass(frozen=True)
class Flow:
    voltage_pu: FloatArray
    angle_rad: FloatArray  # not wrapped
    load_pu: ComplexArray
    generated_pu: ComplexArray  # by each machine


def power_flow(case: Case) -> Flow:
    """From the case's own voltages, which may be stale, and failing that from a flat start."""
    try:
        return _newton(case, case.voltage_pu.copy(), case.angle_rad.copy())
    except InputError:
        flat_rad = np.full(case.buses.size, case.angle_rad[case.slack])
        return _newton(case, np.where(case.held, case.voltage_pu, 1.0), flat_rad)


def _newton(case: Case, magnitude: FloatArray, angle: FloatArray) -> Flow:
    y, machines, size = admittance(case), case.machines, case.buses.size
    dispatch = np.zeros(size, complex)
    np.add.at(dispatch, machines.at, machines.power_pu)
    free_angle, free_magnitude = np.delete(np.arange(size), case.slack), np.flatnonzero(~case.held)
    tolerance = max(TOLERANCE_PU, 5e-15 * np.abs(y.data).max())
    constant, by_current, by_impedance = case.load_pu
    closest = np.array([np.inf])
    for _ in range(MAX_ITERATIONS):
        voltage = np.asarray(magnitude * np.exp(1j * angle), np.complex128)
        power = voltage * (y @ voltage).conj()
        load = constant + (by_current + by_impedance * magnitude) * magnitude
        error = power + load - dispatch
        mismatch = np.r_[error.real[free_angle], error.imag[free_magnitude]]
        if not (worst := np.abs(mismatch).max(initial=0)) < 1e9:
            break
        if worst < tolerance:
            _refuse_collapse(case, magnitude)
            # The machines of a bus share what it must give beyond their dispatch, by rating.
            share = machines.rating_pu / np.bincount(machines.at, machines.rating_pu)[machines.at]
            return Flow(magnitude, angle, load, machines.power_pu + share * error[machines.at])
        closest = mismatch if worst < np.abs(closest).max() else closest
        # S_i = Σ_k T_ik with T_ik = V_i·conj(Y_ik·V_k), so both derivatives follow from T.
        terms = sparse.diags_array(voltage) @ y.conj() @ sparse.diags_array(voltage.conj())
        own = sparse.diags_array(np.asarray(power))
        of_load = sparse.diags_array((by_current + 2 * by_impedance * magnitude) * magnitude)
        by_angle = sparse.csr_array(1j * (own - terms))[:, free_angle]
        by_log_magnitude = sparse.csr_array(own + terms + of_load)[:, free_magnitude]
        both = sparse.csr_array(sparse.hstack([by_angle, by_log_magnitude]))
        jacobian = sparse.vstack([both.real[free_angle], both.imag[free_magnitude]], format="csc")
        try:
            correction = np.asarray(splu(jacobian).solve(mismatch))
        except RuntimeError:  # singular
            break
        angle[free_angle] -= correction[: free_angle.size]
        magnitude[free_magnitude] *= 1 - correction[free_angle.size :]
    numbers = case.buses[np.r_[free_angle, free_magnitude]]
    places = (
        f"bus {numbers[i]} is off by {abs(closest[i]):.3g} pu of "
        f"{'real' if i < free_angle.size else 'reactive'} power"
        for i in np.argsort(-np.abs(closest))[:3]
    )
    raise InputError(
        f"the power flow of {case.name} does not converge: {in_words(places)} at its best. "
        "Check the loads, the dispatch and the branches there."
    )


def _refuse_collapse(case: Case, magnitude: FloatArray) -> None:
    if magnitude.min() < LEAST_VOLTAGE_PU:
        raise InputError(
            f"the power flow of {case.name} finds only a collapsed state, with "
            f"{magnitude.min():.2f} pu at bus {case.buses[magnitude.argmin()]}."
        )
