"""The power flow: where it starts, which reactive limits bind, and what each machine gives."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import scipy

from flcgrid.arrays import ComplexArray, FloatArray, IntArray
from flcgrid.errors import InputError, some_of
from flcgrid.network.case import Case, Machines
from flcgrid.network.newton import Solution, dispatch_pu, solve
from flcgrid.network.topology import admittance

MARGIN_PU = 1e-8  # by which a limit or a set point must be passed to count
AT_LIMIT_PU = 2e-4  # files round reactive power to 0.01 Mvar
MAX_ROUNDS = 50  # of changes to the limits that bind
MAX_RELEASES = 3  # a control that keeps returning to its limit then stays there


@dataclass(frozen=True)
class Flow:
    voltage_pu: FloatArray
    angle_rad: FloatArray  # not wrapped
    load_pu: ComplexArray  # with what HVDC converters take
    generated_pu: ComplexArray  # by each machine


@lru_cache(maxsize=2)  # a run solves it for its checks, and again for its plant
def power_flow(case: Case) -> Flow:
    """From the case's own voltages, which may be stale, and failing that from those at no load."""
    y = admittance(case)
    if _widest_angle_rad(case, case.angle_rad) < np.pi / 2:
        try:
            own = case.voltage_pu, case.angle_rad
            return _flow(case, _within_limits(case, y, own, stored_limits(case)))
        except InputError:
            pass
    flat = np.ones(case.buses.size), _no_load_angle_rad(case)
    return _flow(case, _within_limits(case, y, flat, _without_range(case)))


def _widest_angle_rad(case: Case, angle_rad: FloatArray) -> float:
    """Across any branch's impedance. From beyond π/2, Newton's method may find a false solution."""
    branches = case.branches
    across = np.exp(1j * (angle_rad[branches.start] - angle_rad[branches.end])) / branches.tap
    return float(np.abs(np.angle(across)).max())


def _no_load_angle_rad(case: Case) -> FloatArray:
    """The slack's angle at every bus, turned by the phase shifts on the way there."""
    branches, size = case.branches, case.buses.size
    reference_rad, turned = case.angle_rad[case.slack[0]], np.ones(size, complex)
    if np.angle(branches.tap).any():
        series = replace(
            branches,
            impedance_pu=np.abs(branches.impedance_pu).astype(complex),
            start_shunt_pu=0 * branches.start_shunt_pu,
            end_shunt_pu=0 * branches.end_shunt_pu,
            tap=branches.tap / np.abs(branches.tap),
        )
        source = np.zeros(size, complex)
        source[case.slack[0]] = 1
        y = admittance(replace(case, branches=series, shunt_pu=source))
        try:
            turned = np.asarray(scipy.sparse.linalg.splu(scipy.sparse.csc_array(y)).solve(source))
        except RuntimeError:  # singular
            raise InputError(f"the impedances of {case.name} are too far apart.") from None
    angle_rad: FloatArray = reference_rad + np.angle(turned)
    angle_rad[case.slack] = case.angle_rad[case.slack]
    return angle_rad


def _without_range(case: Case) -> IntArray:
    least, most = case.controls.limits_pu
    return np.where(least >= most, 1, 0)


def stored_limits(case: Case) -> IntArray:
    """1 for a control that the case has at its most with too low a voltage, -1 at its least."""
    controls = case.controls
    short_pu = controls.set_point_pu - case.voltage_pu[controls.regulated]
    least, most = np.abs(controls.limits_pu - dispatch_pu(case).imag[controls.at]) < AT_LIMIT_PU
    return np.select([most & (short_pu > 0), least & (short_pu < 0)], [1, -1], _without_range(case))


def _within_limits(
    case: Case,
    y: "scipy.sparse.csr_array[np.complex128]",
    start: tuple[FloatArray, FloatArray],
    limit: IntArray,
) -> Solution:
    """A control that passes a limit stays at it, until it would need less than that."""
    controls, releases = case.controls, np.zeros(limit.size, int)
    least, most = controls.limits_pu
    for _ in range(MAX_ROUNDS):
        solution = solve(case, y, start, limit)
        start = solution.voltage_pu, solution.angle_rad
        reactive_pu, active = solution.supplied_pu.imag[controls.at], limit == 0
        # Where others still hold the voltage, their output says how much is asked of this one.
        per_weight = np.full(case.buses.size, np.nan)
        per_weight[controls.regulated[active]] = (reactive_pu / controls.weight)[active]
        asked_pu = controls.weight * per_weight[controls.regulated]
        short_pu = controls.set_point_pu - solution.voltage_pu[controls.regulated]
        wanting = np.where(np.isnan(asked_pu), short_pu, asked_pu - reactive_pu)
        released = (limit * wanting < -MARGIN_PU) & (least < most) & (releases < MAX_RELEASES)
        over, under = reactive_pu > most + MARGIN_PU, reactive_pu < least - MARGIN_PU
        changed = released | active & (over | under)
        if not changed.any():
            return solution
        releases += released
        limit = np.select([released, active & over, active & under], [0, 1, -1], limit)
    raise InputError(
        f"the power flow of {case.name} does not converge: the machines at bus "
        f"{some_of(case.buses[controls.at[changed]])} keep reaching and leaving their reactive "
        "limits. Check their set points."
    )


def _flow(case: Case, solution: Solution) -> Flow:
    machines, at = case.machines, case.machines.at
    extra = solution.supplied_pu - dispatch_pu(case)
    real_share, reactive_share = (
        weight / np.bincount(at, weight)[at]
        for weight in (machines.slack_weight, machines.rating_pu)
    )
    real_pu = machines.power_pu.real + real_share * extra.real[at]
    reactive_pu = _each_within_limits(
        machines, machines.power_pu.imag + reactive_share * extra.imag[at]
    )
    load_pu, converters = solution.load_pu.copy(), np.setdiff1d(case.controls.at, at)
    load_pu.imag[converters] -= extra.imag[converters]
    return Flow(solution.voltage_pu, solution.angle_rad, load_pu, real_pu + 1j * reactive_pu)


def _each_within_limits(machines: Machines, reactive_pu: FloatArray) -> FloatArray:
    """What one machine cannot give goes to the others of its bus, if they have room for it."""
    least, most = machines.reactive_limits_pu
    beyond = np.abs(reactive_pu - np.clip(reactive_pu, least, most)) > MARGIN_PU
    for bus in np.unique(machines.at[beyond]):
        here = np.flatnonzero(machines.at == bus)
        given, total = reactive_pu[here], reactive_pu[here].sum()
        low, high, rating = least[here], most[here], machines.rating_pu[here]
        if low.sum() - 2 * MARGIN_PU <= total <= high.sum() + 2 * MARGIN_PU:
            # The bus's output is piecewise linear in a common shift by rating.
            shifts = np.sort(np.r_[(low - given) / rating, (high - given) / rating])
            totals = np.clip(given + np.outer(shifts, rating), low, high).sum(axis=1)
            reactive_pu[here] = np.clip(
                given + np.interp(total, totals, shifts) * rating, low, high
            )
    return reactive_pu
