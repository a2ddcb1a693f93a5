"""A result tells the whole truth about the frequency and the storage."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from testbed import TRIANGLE

import flcgrid
from flcgrid.dynamics.reduction import ReducedGrid
from flcgrid.errors import InputError
from flcgrid.network.files.read import read_case

pytestmark = pytest.mark.filterwarnings("ignore:MATPOWER files give no frequency")
TEXTBOOK = {"preset": "physical"}
SMALL = TEXTBOOK | TRIANGLE | {"fault_bus": 5, "trip": "4-5", "controller": "cpfl"}
INERTIA_S = np.array([6.0 * 2.5, 4.5 * 2.5, 3.5 * 1.5])


def test_a_grid_that_runs_away_in_step_is_off_frequency(run):
    result = json.loads(run("simulate --preset physical --fault F3 --duration 3000 --json").out)
    assert (result["verdict"], result["settling_s"]) == ("off-frequency", None)
    assert result["frequency_hz"]["max"] >= result["frequency_hz"]["final"] > 61.8
    assert "G6" in result["storage_exhausted"]
    headline = run("simulate --preset physical --fault F3 --duration 3000").out.splitlines()[0]
    assert headline.startswith("off-frequency, not settled; storage was exhausted at G1")


def test_off_frequency_takes_three_percent_for_a_whole_second():
    options = TRIANGLE | {"controller": "none", "fault_bus": 5, "fault_reactance": 0.3}
    options |= {"clear_after": 100, "damping": 0.5}
    long = flcgrid.simulate(**options, duration=30, every=1e-3)
    mean_pu = np.average(long.omega_pu, axis=1, weights=INERTIA_S)
    beyond_s = long.t_s[abs(mean_pu) > 0.03][0]
    verdicts = [flcgrid.simulate(**options, duration=beyond_s + x).verdict for x in (0.99, 1.01)]
    assert verdicts == ["stable", "off-frequency"]
    extremes_hz = 60 * (1 + np.array([mean_pu.min(), mean_pu.max(), mean_pu[-1]]))
    assert list(long.frequency_hz.values()) == pytest.approx(extremes_hz, abs=1e-9)
    paper = flcgrid.simulate(**options, preset="paper", duration=20)
    assert paper.frequency_hz["final"] > 62
    assert (paper.verdict, paper.storage_left_on) == ("stable", None)
    # Critical clearing times go by loss of step alone.
    light = options | {"clear_after": None, "damping": 0, "fault_reactance": 1e-5, "fault_bus": 4}
    clearing_s = flcgrid.critical_clearing(**light, duration=2.5).critical_clearing_s
    at, after = (light | {"clear_after": clearing_s + x, "duration": 2.5} for x in (0, 0.001))
    assert flcgrid.simulate(**at).verdict == "off-frequency"
    assert flcgrid.simulate(**after).verdict == "unstable"


def test_a_sweep_does_not_count_a_grid_off_frequency_as_held(run):
    line = "sweep --case {case} --machines {machines} --controller none --damping 0".format(
        **TRIANGLE
    )
    cases = json.loads(run(f"{line} --duration 120 --json").out)["cases"]
    off = sum(case["verdict"] == "off-frequency" for case in cases)
    held = sum(case["verdict"] == "stable" for case in cases)
    assert off
    assert all(case.keys() >= {"frequency_hz", "storage_left_on"} for case in cases)
    printed = run(f"{line} --duration 120").out
    assert f"{held} of 6 in step and on frequency, {off} in step but off frequency" in printed


def test_the_headline_says_that_storage_is_left_on(run):
    result = flcgrid.simulate(fault="F3", controller="cpfl", **TEXTBOOK)
    assert result.storage_left_on == pytest.approx(188 / 325, abs=0.005)  # G6's, in MW
    assert result.storage_exhausted == []
    assert (
        "; storage still carries up to 58% of its rating"
        in run("simulate --preset physical --fault F3").out
    )
    assert "storage" not in run("simulate --preset physical --fault-bus 22").out.splitlines()[0]


@pytest.mark.parametrize("duration", [0.9, 1.2, 1.757])
def test_storage_left_on_is_the_mean_over_the_last_second(duration):
    result = flcgrid.simulate(**SMALL, duration=duration, rate=100, every=1e-3)
    mean_pu = result.storage_pu[1:][-1000:].mean(axis=0)
    limit_pu = 0.5 * ReducedGrid(read_case(*TRIANGLE.values(), False, None)).mechanical_pu
    assert result.storage_left_on == pytest.approx(max(abs(mean_pu) / limit_pu), abs=5e-4)


def test_an_empty_unit_is_not_recharged_while_it_discharges():
    result = flcgrid.simulate(fault="F1", duration=6000, every=math.inf, **TEXTBOOK)
    g1 = result.generators[0]
    assert g1.charge < 0.001
    assert 0 <= g1.recharged_pu_s < 20  # in the moments when nothing is asked of it
    assert g1.injected_pu_s - g1.absorbed_pu_s == pytest.approx(300 + g1.recharged_pu_s, abs=0.6)


def test_an_idle_unit_returns_towards_half_full_and_the_supply_is_reported(run):
    result = flcgrid.simulate(**TEXTBOOK, **TRIANGLE, charge=0.2, duration=60)
    assert [each.charge for each in result.generators] == pytest.approx([0.21] * 3)
    assert result.generators[2].recharged_pu_s == pytest.approx(0.02 * 0.5 * 60)
    assert (
        "idle storage took 6.2"
        in run("simulate --preset physical --fault none --charge 0.2 --duration 10").out
    )


@given(
    storage=st.sampled_from([0, 0.05, 0.5, 100]),
    storage_energy=st.sampled_from([0.1, 1, 60]),
    storage_lag=st.sampled_from([0, 0.02, 1]),
    charge=st.floats(0, 1),
    noise=st.sampled_from([0, 0.001]),
)
def test_storage_conserves_energy_and_keeps_its_limits(**options):
    result = flcgrid.simulate(**SMALL, **options, duration=8)
    assert 0 <= result.charge.min() <= result.charge.max() <= 1
    assert abs(result.storage_pu[:, 2]).max() <= options["storage"] + 1e-9
    west = result.generators[2]  # its Pm is 1 pu
    stored_pu_s = options["storage_energy"] * (west.charge - options["charge"])
    taken_pu_s = west.absorbed_pu_s - west.injected_pu_s + west.recharged_pu_s
    assert stored_pu_s == pytest.approx(taken_pu_s, abs=1e-7)


def test_the_power_limit_tapers_over_the_last_tenth():
    result = flcgrid.simulate(**SMALL, charge=0.95, duration=0.55)
    assert result.storage_pu[-1, 2] == pytest.approx(-0.5 * (1 - result.charge[-1, 2]) / 0.1, 1e-3)


def test_governors_leave_a_machine_that_consumes_power_at_rest(tmp_path):
    text = Path(TRIANGLE["case"]).read_text()
    (tmp_path / "pump.m").write_text(text.replace("3 100 0 100", "3 -40 0 100"))
    assert text != (tmp_path / "pump.m").read_text()
    options = TRIANGLE | {"case": tmp_path / "pump.m", "controller": "none", "droop": 0.05}
    assert abs(flcgrid.simulate(**options, duration=5).omega_pu).max() < 1e-12


@given(
    every=st.sampled_from([1e-4, 7e-4, 0.001, 1 / 60, 0.3]),
    pmu_filter=st.booleans(),
    delay=st.sampled_from([0, 0.0203]),
    storage_lag=st.sampled_from([0, 0.05]),
    rate=st.sampled_from([60, 1000]),
    preset=st.sampled_from(["detailed", "physical"]),
)
def test_recording_never_changes_a_run(every, **options):
    options = SMALL | options | {"duration": 0.9, "controller": "observer"}
    recorded, not_recorded = (flcgrid.simulate(**options, every=x) for x in (every, math.inf))
    one, other = (each.summary() | {"solve_cpu_s": 0} for each in (recorded, not_recorded))
    assert one == other


def test_a_sample_within_a_step_is_as_exact_as_one_at_its_end():
    fine = flcgrid.simulate(**SMALL, duration=1, every=2.5e-4).omega_pu
    assert np.ptp(fine[2040:2044], axis=0).min() > 1e-7
    np.testing.assert_allclose(fine[2042], fine[[2040, 2044]].mean(axis=0), atol=1e-8)


def test_the_pmu_filter_spans_its_window_however_many_steps_fall_in_it():
    options = SMALL | {"pmu_filter": True, "frequency": 10, "duration": 1.5, "delay": 3e-5}
    coarse, fine = (flcgrid.simulate(**options, rate=x).delta_rad for x in (2000, 10_000))
    np.testing.assert_allclose(fine, coarse, atol=1e-3)


def test_a_fault_that_would_never_begin_is_refused(run):
    assert "cleared only at 0.65 s" in run("sweep --duration 0.3", 2).err
    assert (
        "begins only at 0.5 s" in run("simulate --preset physical --fault F3 --duration 0.5", 2).err
    )
    assert run("simulate --duration 0.3").out.startswith("stable, with no fault")
    with pytest.raises(InputError, match=r"cleared only at 2\.5 s"):
        flcgrid.sweep(duration=2, clear_after=2)
