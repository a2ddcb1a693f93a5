"""Reactive limits, remote regulation, and the stored state of a solved case."""

import re

import numpy as np
import powerio
import pytest
from gridfiles import RAW, M, assert_same_flow, edited, flow, notes, read, with_records
from hypothesis import given
from hypothesis import strategies as st

import flcgrid
from flcgrid.network.files.read import read_case
from flcgrid.network.powerflow import power_flow
from flcgrid.network.topology import admittance

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
EAST = "2,'1',50,0.0,999,-999,1.0,0,"
LIMITED = edited(RAW, EAST, "2,'1',50,0.0,10,-10,1.03,0,")


def solved_matpower(most_mvar=10, set_point_pu=1.03):
    """The solution of `LIMITED`, as a .m file stores it."""
    solved = flow(LIMITED)
    second, third = (
        f"{solved.voltage_pu[i]:.5f} {np.degrees(solved.angle_rad[i]):.4f}" for i in (1, 2)
    )
    text = edited(M, "2 2 0 0 0 0 1 1 0", f"2 2 0 0 0 0 1 {second}")
    text = edited(text, "30 0 0 1 1 0", f"30 0 0 1 {third}")
    return edited(text, "2 50 0 999 -999 1 ", f"2 50 10 {most_mvar} -10 {set_point_pu} ")


def test_limits_hold_in_a_raw_file_but_not_in_a_matpower_file():
    as_load_bus = edited(M, "2 2 0 0", "2 1 0 0", "2 50 0", "2 50 10")
    assert_same_flow(LIMITED, as_load_bus)
    assert flow(edited(M, "2 50 0 999 -999 1 ", "2 50 0 10 -10 1.03 ")).voltage_pu[1] == 1.03


def test_the_swing_bus_has_no_limits():
    assert_same_flow(edited(RAW, "100,0.0,999,-999", "100,0.0,1,-1"), RAW)


def test_each_machine_of_a_bus_keeps_to_its_own_limits():
    text = edited(RAW, EAST, "2,'2',25,0,2,-2,1.0,0,200\n2,'1',25,0.0,999,-999,1.0,0,")
    total = flow(RAW).generated_pu[1].imag
    assert flow(text).generated_pu.imag[1:] == pytest.approx([0.02, total - 0.02])


def test_a_renewable_machine_may_hold_a_power_factor():
    text = edited(RAW, "200,0\n0 / end of gen", "200,0,1,1,0,1,0,1,0,1,3,0.8\n0 / end of gen")
    assert flow(text).generated_pu[1] == pytest.approx(0.5 + 0.375j)


def with_third_machine(east, north):
    """Each is its QT, QB, VS and IREG. The new one takes three times the other's part."""
    return with_records(
        edited(RAW, EAST, f"2,'1',50,0.0,{east},"),
        bus="4,'NORTH',230.0,2,1,1,1,1.0,0.0",
        generator=f"4,'1',20,0,{north},100,0,0.3,0,0,1,1,300",
        branch="4,3,'1',0,0.05\n4,2,'1',0,0.08",
    )


def test_machines_that_regulate_one_remote_bus_share_it_by_their_percentages():
    solved = flow(with_third_machine("999,-999,1.01,3", "999,-999,1.01,3"))
    assert solved.voltage_pu[2] == 1.01
    assert solved.generated_pu[2].imag == pytest.approx(3 * solved.generated_pu[1].imag)
    solved = flow(with_third_machine("999,-999,1.01,3", "5,-5,1.01,3"))
    assert (solved.voltage_pu[2], solved.generated_pu[2].imag) == pytest.approx((1.01, 0.05))


CONTROL = st.tuples(st.integers(0, 60), st.integers(-60, 0), st.integers(96, 104))


@given(CONTROL, CONTROL)
def test_a_machine_holds_its_voltage_or_is_at_the_limit_that_explains_why_not(east, north):
    case = read(with_third_machine(*(f"{x[0]},{x[1]},{x[2] / 100},0" for x in (east, north))))
    solved = power_flow(case)
    for machine, bus, (most, least, percent) in ((1, 1, east), (2, 3, north)):
        mvar, short = (
            100 * solved.generated_pu[machine].imag,
            percent / 100 - solved.voltage_pu[bus],
        )
        assert least - 1e-5 <= mvar <= most + 1e-5
        assert abs(short) < 1e-7 or mvar == pytest.approx(most if short > 0 else least, abs=1e-5)
    voltage = solved.voltage_pu * np.exp(1j * solved.angle_rad)
    taken = voltage * (admittance(case) @ voltage).conj() + solved.load_pu
    np.testing.assert_allclose(taken, np.insert(solved.generated_pu, 2, 0), atol=1e-7)


def test_a_solved_matpower_case_keeps_the_limits_that_it_was_solved_with():
    assert_same_flow(solved_matpower(), LIMITED)
    assert "solution is kept: the machines at bus 2 are at a reactive" in notes(solved_matpower())


def test_a_solved_case_changes_smoothly_with_its_load():
    case = read(solved_matpower())
    voltages = [power_flow(case.loaded(share)).voltage_pu for share in (1, 1.001)]
    assert 0 < np.abs(voltages[0] - voltages[1]).max() < 1e-4


def test_a_set_point_that_was_changed_in_a_solved_case_holds():
    text = solved_matpower(most_mvar=99, set_point_pu=1.02)
    assert flow(text).voltage_pu[1] == 1.02
    assert "not kept, because the set points at bus 2 differ" in notes(text)


def test_a_case_that_was_solved_without_limits_keeps_its_state():
    solved, text = flow(RAW), edited(RAW, EAST, "2,'1',50,0.0,1,-1,1.0,0,")
    for bus, name in ((1, "EAST',230.0,2"), (2, "TOWN',230.0,1")):
        state = f"{solved.voltage_pu[bus]:.5f},{np.degrees(solved.angle_rad[bus]):.4f}"
        text = edited(text, f"{name},1,1,1,1.0,0.0", f"{name},1,1,1,{state}")
    assert_same_flow(text, RAW)
    assert re.search("bus 2 are beyond their reactive limits", notes(text))


@pytest.mark.parametrize(
    "name",
    [
        "ieee14.raw",
        "kundur.raw",
        "240busWECC_2018_PSS33.raw",
        "ACTIVSg200.RAW",
        "ACTIVSg2000.RAW",
        "case_ACTIVSg200.m",
    ],
)
def test_a_solved_public_case_keeps_its_state(cases, name):
    solved, buses = (
        power_flow(read_case(cases / name, typical=True)),
        powerio.parse(cases / name).value.buses,
    )
    np.testing.assert_allclose(solved.voltage_pu, [bus["vm"] for bus in buses], atol=5e-5, rtol=0)
    np.testing.assert_allclose(
        np.degrees(solved.angle_rad), [bus["va"] for bus in buses], atol=0.01
    )


def test_the_notes_on_a_grid_are_in_its_result():
    run = flcgrid.simulate(case=read(solved_matpower()), preset="physical", duration=1.0)
    assert any("solution is kept" in note for note in run.notes)


def test_a_stale_output_at_a_limit_does_not_hide_a_changed_set_point():
    """The stored voltages need 10 Mvar, so a limit of 7 cannot be what explains them."""
    for limits in ("7 7 -10", "0 0 0", "99 0 0"):
        assert flow(edited(solved_matpower(), "10 10 -10", limits)).voltage_pu[1] == 1.03


def test_the_rounding_of_a_small_machines_limit_does_not_move_its_bus():
    """Behind 20 pu, its 0.074 Mvar are written as 0.07, which alone would cost 8e-4 pu."""
    small = (
        "];\nmpc.branch = [",
        "4 0.2 {} {} -1 1.06 1 1 1 0;\n];\nmpc.branch = [\n3 4 0 20 0 0 0 0 0 0 1 0 0;",
    )
    spur = "4 {} 0 0 0 0 1 {} 13 1 1.1 0.9;\n];\nmpc.gen"
    exact = flow(
        edited(M, "];\nmpc.gen", spur.format(1, "1 0"), small[0], small[1].format(0.074, 1))
    )
    states = [
        f"{v:.6f} {np.degrees(a):.5f}"
        for v, a in zip(exact.voltage_pu, exact.angle_rad, strict=True)
    ]
    text = edited(
        M, "];\nmpc.gen", spur.format(2, states[3]), small[0], small[1].format(0.07, 0.07)
    )
    text = edited(
        text,
        "2 2 0 0 0 0 1 1 0",
        f"2 2 0 0 0 0 1 {states[1]}",
        "30 0 0 1 1 0",
        f"30 0 0 1 {states[2]}",
    )
    np.testing.assert_allclose(flow(text).voltage_pu, exact.voltage_pu, atol=1e-5)


def test_the_clearing_time_of_a_solved_case_is_that_of_its_stored_state(cases):
    """With its machines back at their set points, beyond their limits, it would be 289 ms."""
    files = {"case": cases / "ieee14.raw", "machines": cases / "ieee14.dyr"}
    found = flcgrid.critical_clearing(**files, preset="physical", controller="none", fault_bus=2)
    assert found.critical_clearing_s == pytest.approx(0.314)
