"""What release 0.1.0 wrote still opens. The files in tests/released are never made anew."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.io import loadmat
from testbed import FLCGRID, ROOT, Results, Up

import flcgrid

RELEASED = ROOT / "tests" / "released"
THEN = Results(RELEASED / "run")


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(RELEASED / "run", tmp_path / "run")


def command(folder, line):
    subprocess.run([FLCGRID, *line.split()], cwd=folder.parent, check=True)


def test_its_run_is_reported_with_the_figures_that_it_had(copy):
    command(copy, "report run --export figures")
    now = Results(copy).summary
    for key in (
        *("version", "hardware", "status", "verdict", "trajectory_sha256", "energy_pu_s"),
        *("peak_speed_pu", "frames", "switches", "events", "latency_ms", "learning"),
    ):
        assert now[key] == THEN.summary[key], key
    for key in ("faults", "outages"):
        for gained, had in zip(now[key], THEN.summary[key], strict=True):
            assert gained.items() >= had.items()
    assert (copy / "report.html").read_text().count("<svg") >= 4
    assert pd.read_csv(copy.parent / "figures/faults.csv").settling_s[0] == 1.456


def test_its_table_exports_whole(copy):
    command(copy, "export run t.csv")
    command(copy, "export run t.mat")
    text = pd.read_csv(copy.parent / "t.csv")
    np.testing.assert_array_equal(text.omega_pu, THEN.table.omega_pu)
    np.testing.assert_array_equal(loadmat(copy.parent / "t.mat")["omega_pu"].ravel(), text.omega_pu)


def test_its_run_is_explained(copy, tmp_path):
    parts = flcgrid.split_commands(2.6, copy)
    rows = THEN.table[THEN.table.frame == 156]
    np.testing.assert_allclose(parts.command_pu, rows.command_pu, atol=1e-9)
    explained = flcgrid.explain_model(copy, tmp_path / "explained", duration=1)
    assert sum(explained.ranking.values()) == pytest.approx(1)
    assert json.loads((explained.folder / "results.json").read_text())["terms"] >= 1


@pytest.mark.parametrize("name", ["trained.safetensors", "run/model.safetensors"])
def test_its_models_control(name):
    trained = flcgrid.simulate(fault="F3", model=RELEASED / name)
    untrained = flcgrid.simulate(fault="F3", model="untrained", preset="physical")
    assert trained.verdict == "stable"
    assert trained.pa_rmse_pu != untrained.pa_rmse_pu


def test_its_scenario_runs_again_and_is_compared_with_its_run(copy, tmp_path):
    again = Up(tmp_path, copy / "scenario.toml").finish()
    assert again.summary["frames"] == THEN.summary["frames"]
    assert len(again.summary["learning"]["rounds"]) == 5
    np.testing.assert_allclose(again.table.delta_rad, THEN.table.delta_rad, atol=1e-3)
    command(copy, f"report run {again.folder}")
    assert "seed" in (tmp_path / "comparison.html").read_text()
