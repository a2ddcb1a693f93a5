"""Newton-Raphson power flow in polar form, without reactive limits."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from flcgrid.arrays import ComplexArray
from flcgrid.errors import RunError
from flcgrid.grid.case import Case
from flcgrid.grid.network import admittance

TOLERANCE_PU = 1e-11
MAX_ITERATIONS = 30


def bus_voltages(case: Case) -> ComplexArray:
    y, machines = admittance(case), case.machines
    scheduled = -case.load_pu
    np.add.at(scheduled, machines.at, machines.power_pu)
    magnitude, angle = np.ones(case.buses.size), np.zeros(case.buses.size)
    magnitude[machines.at] = machines.voltage_pu
    free_angle = np.delete(np.arange(case.buses.size), case.slack)
    free_magnitude = np.delete(np.arange(case.buses.size), machines.at)

    for _ in range(MAX_ITERATIONS):
        voltage = np.asarray(magnitude * np.exp(1j * angle), np.complex128)
        power = voltage * (y @ voltage).conj()
        error = power - scheduled
        mismatch = np.r_[error.real[free_angle], error.imag[free_magnitude]]
        if np.abs(mismatch).max() < TOLERANCE_PU:
            return voltage
        # S_i = Σ_k T_ik with T_ik = V_i·conj(Y_ik·V_k), so both derivatives follow from T.
        terms = sparse.diags_array(voltage) @ y.conj() @ sparse.diags_array(voltage.conj())
        own = sparse.diags_array(np.asarray(power))
        by_angle = sparse.csr_array(1j * (own - terms))[:, free_angle]
        by_log_magnitude = sparse.csr_array(own + terms)[:, free_magnitude]
        both = sparse.csr_array(sparse.hstack([by_angle, by_log_magnitude]))
        jacobian = sparse.vstack([both.real[free_angle], both.imag[free_magnitude]], format="csc")
        correction = np.asarray(spsolve(jacobian, mismatch))
        angle[free_angle] -= correction[: free_angle.size]
        magnitude[free_magnitude] *= 1 - correction[free_angle.size :]

    worst = int(np.abs(mismatch).argmax())
    bus = case.buses[np.r_[free_angle, free_magnitude][worst]]
    raise RunError(
        f"the power flow does not converge: bus {bus} is off by {abs(mismatch[worst]):.3g} pu."
    )
