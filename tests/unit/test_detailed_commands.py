"""The detailed preset through the commands and the Python API."""

import json

import numpy as np
import pandas as pd
import pytest
from testbed import EXAMPLES, TRIANGLE

import flcgrid
from flcgrid.errors import InputError
from flcgrid.scenario.load import load_scenario

DETAILED = {"duration": 5}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_the_csv_agrees_with_andes(run, reference, cases, tmp_path):
    files = f"--case {cases}/ACTIVSg200.RAW --machines {cases}/ACTIVSg200_dynamics.dyr"
    fault = "--fault-bus 14 --trip 14-121 --duration 5 --clear-after 0.1 --fault-reactance 0.01"
    run(f"simulate --controller none {files} {fault} --every 0.005 --csv a.csv")
    expected = pd.read_csv(reference / "activsg200_bus14.csv", index_col="t")
    ours = pd.read_csv(tmp_path / "a.csv", index_col="t").loc[expected.index]
    assert len(ours.filter(like="qu_").columns) == len(expected.filter(like="v_").columns)
    ours = ours[expected.columns]
    angles, references = (
        x.filter(like="delta").sub(x.filter(like="delta").mean(axis=1), axis=0)
        for x in (ours, expected)
    )
    pd.testing.assert_frame_equal(angles, references, atol=0.02, rtol=0)
    pd.testing.assert_frame_equal(ours.filter(like="v_"), expected.filter(like="v_"), atol=0.01)


def test_a_fault_that_is_fatal_without_control_is_survived_without_the_centre():
    verdicts = [
        flcgrid.simulate(fault="F3", controller=each, **DETAILED).verdict
        for each in ("none", "cpfl", "flc")
    ]
    assert verdicts == ["unstable", "stable", "stable"]


def test_readings_have_a_millihertz_of_noise_unless_told_otherwise():
    usual, stated, quiet = (
        flcgrid.simulate(fault="none", **DETAILED, **each).storage_pu
        for each in ({}, {"noise": 0.001}, {"noise": 0})
    )
    np.testing.assert_array_equal(usual, stated)
    assert np.abs(quiet).max() < 1e-6 < 1e-3 < usual.std()


@pytest.mark.parametrize("trip", [{"trip": "21-22"}, {"trip_generator": "g3"}])
def test_a_trip_without_a_fault_comes_at_half_a_second(trip):
    result = flcgrid.simulate(controller="none", **DETAILED, **trip)
    moved = result.t_s[np.abs(result.omega_pu).max(axis=1) > 1e-7]
    assert moved[0] == 0.51
    assert result.voltage_pu.min() > 0.85
    assert result.generation_lost_mw == pytest.approx(650 if "trip_generator" in trip else 0)


def test_relays_say_what_was_lost(run):
    line = "simulate --controller none --fault F3 --duration 3"
    assert json.loads(run(f"{line} --json").out)["generation_lost_mw"] == 0
    assert "1,210 MW of generation were lost" in run(f"{line} --relays").out  # G6 and G7


def test_only_the_chosen_machines_have_agents():
    table = flcgrid.simulate(agents_at=["G2", "agent-9"], **DETAILED).by_generator()
    assert list(table.index[table.controller != "none"]) == ["G2", "G9"]
    assert list(table.index[table.variation_pu > 0]) == ["G2", "G9"]


def test_an_unknown_model_is_refused_unless_it_is_left_out_or_given(run, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    run("write-psse grid.raw")
    assert "exists" in run("write-psse grid", 2).err
    known = (dyr := tmp_path / "grid.dyr").read_text()
    line = "simulate --case grid.raw --machines grid.dyr --duration 1"
    dyr.write_text(f"{known}30 'PSS4B' 1 0.5 /\n")
    assert "PSS4B" in run(line, 2).err
    assert "PSS4B" in run(f"{line} --leave-out pss4b").err
    dyr.write_text(f"{known}30 'PIEXC' 1 20 5 0.05 -5 5 /\n")
    assert "PIEXC" in run(f"{line} --leave-out IEEET1", 2).err
    run(f"{line} --leave-out IEEET1 --devices own_device:PIEXC")


def test_a_sweep_has_the_rows_that_simulate_gives():
    options = TRIANGLE | DETAILED | {"controller": "cpfl", "constant_current": 0.5}
    table = flcgrid.sweep(**options)
    alone = flcgrid.simulate(fault_bus=table.fault_bus[3], trip=table.trip[3], **options)
    assert (table.energy_pu_s[3], table.load_lost_mw[3]) == (alone.energy_pu_s, 0)
    plain = flcgrid.sweep(**options | {"constant_current": 0})
    assert (plain.energy_pu_s != table.energy_pu_s).all()


def test_the_modes_of_kundurs_grid_are_those_of_andes(run, cases, reference):
    files = f"--case {cases}/kundur.raw --machines {cases}/kundur_full.dyr"
    found = pd.DataFrame(json.loads(run(f"modes {files} --json").out)["modes"])
    swings = found.query("rotor_share > 0.5 and frequency_hz > 0.3")
    expected = pd.read_csv(reference / "kundur_full_modes.csv")
    theirs = (expected.iloc[:, 0] + 1j * expected.iloc[:, 1]).to_numpy()
    assert len(swings) == 3
    for value in swings["real"] + 1j * swings["imaginary"]:
        assert np.abs(theirs - value).min() < 0.05  # docs/validation.md explains the difference


def test_a_controller_damps_the_modes(run):
    free, controlled = (flcgrid.modes(controller=each) for each in ("none", "dpfl"))
    assert controlled.damping_ratio.min() > 2 * free.damping_ratio.min() > 0
    assert f"{len(free)} modes without control, of which none grows" in run("modes").out


@pytest.mark.parametrize(
    ("preset", "kind"), [("detailed", "flc"), ("paper", "flc"), ("paper", "flc-paper")]
)
def test_a_named_model_selects_its_own_preset_and_controller(tmp_path, preset, kind):
    trained = flcgrid.train(preset=preset, controller=kind, rounds=1, steps=1, **TRIANGLE)
    trained.save(path := tmp_path / "model.safetensors")
    options = TRIANGLE | {"fault_bus": 5, "duration": 2}
    stated = flcgrid.simulate(model=path, preset=preset, controller=kind, **options)
    for model in (path, trained):
        result = flcgrid.simulate(model=model, **options)
        np.testing.assert_array_equal(result.delta_rad, stated.delta_rad)
    with pytest.raises(InputError, match=f"for the preset {preset}, not physical"):
        flcgrid.simulate(model=path, preset="physical", **options)
    if preset == "paper":
        scenario = load_scenario(TRIANGLE | {"rate": 1000, "learning": {"model": str(path)}})
        assert (scenario.preset, scenario.control.fallback) == (preset, kind)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate --preset physical --relays", "relays needs the detailed preset"),
        ("simulate --preset physical --trip-generator G3", "only in the detailed preset"),
        ("simulate --storage inf", "unlimited storage needs the physical preset"),
        ("simulate --storage-lag 1e-9", "at least 0.001 s"),
        ("simulate --fault F1 --trip-generator G3", "give only one of them"),
        ("simulate --trip-generator G11", "there is no generator 'G11'"),
        ("simulate --constant-power 0.6 --constant-current 0.6", "at most 1"),
        ("simulate --trip 21-22 --critical-clearing", "needs a fault"),
        ("modes --preset paper", "there is no preset with modes 'paper'"),
    ],
)
def test_what_cannot_be_done_is_refused(run, line, message):
    assert message in run(line, 2).err
