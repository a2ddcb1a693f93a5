"""The offline commands, as typed."""

import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from testbed import FLCGRID, ROOT

import flcgrid
from flcgrid.studies.paper import experiments


def test_simulate_prints_one_object_and_writes_andes_columns(reference, tmp_path):
    line = "simulate --fault F1 --controller none --damping 0 --clear-after 0.1 --duration 3"
    line += " --preset physical"
    command = [
        sys.executable,
        "-X",
        "importtime",
        FLCGRID,
        *line.split(),
        "--json",
        "--csv",
        "a.csv",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    printed = json.loads(done.stdout)
    assert printed.keys() >= {
        "verdict",
        "simulated_s",
        "solve_cpu_s",
        "pa_rmse_pu",
        "pa_rmse_all_pu",
    }
    assert (printed["generators"][0]["name"], printed["generators"][0]["bus"]) == ("G1", 39)
    assert not re.search(r"\| +(torch|flwr|pandas|matplotlib)$", done.stderr, re.MULTILINE)
    ours, expected = pd.read_csv(tmp_path / "a.csv"), pd.read_csv(reference / "ieee39_F1.csv")
    np.testing.assert_allclose(ours[expected.columns], expected, atol=1e-3, rtol=0)
    assert (ours["pu_39"] == 0).all()


def test_a_trip_that_splits_the_grid_says_islanded(run):
    assert run("simulate --fault-bus 16 --trip 16-19").out.startswith("islanded")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate --fault-bus 40", "there is no bus 40"),
        ("simulate --fault-bus 17 --trip 17-19", "no line joins buses 17 and 19"),
        ("simulate --fault F1 --trip 16-17", "give either fault, or fault-bus"),
        ("simulate --fault F9", "there is no fault 'F9'"),
        ("simulate --controller cpf", "Did you mean 'cpfl'?"),
        ("simulate --clear-after -0.1", "clear-after is -0.1, but must be from"),
        ("simulate --duration 1000001", "duration is 1000001, but must be from 0.001 to 1000000."),
        ("simulate --charge 1.0000001", "charge is 1.0000001, but must be from 0 to 1."),
        ("simulate --droop 0.004999999", "droop is 0.004999999, but"),
        (f"simulate --seed {2**63}", f"seed is {2**63}, but must be from 0 to {2**63 - 1}."),
        ("simulate --rate 120.00001 --model shipped", "30 to 120 frames/s, not 120.00001"),
        ("simulate --duration nan", "duration is nan"),
        ("simulate --model none.safetensors", "is not a flcgrid model"),
        ("simulate --csv no/such.csv", "there is no folder no"),
        ("simulate --csv a.csv --duration 1e6", "Raise every."),
        ("simulate --alpha 5", "give both alpha and beta"),
        ("sweep --delay -1", "delay is -1"),
        ("sweep --jobs 0", "jobs is 0"),
        ("train --rounds 0", "rounds is 0"),
        ("train --out .", "it is a folder"),
        ("simulate --controller cpfl --model shipped", "the controller cpfl takes no model"),
        ("simulate --rate 240 --model shipped", "the shipped model is a model for 30 to 120"),
        ("explain --controller flc-paper", "no flc-paper model ships for ieee39 in the detailed"),
        ("explain --at 99", "at is 99, but must be from 0 to 15"),
        ("explain .", "is not a run's folder"),
        ("evidence --seeds 0", "seeds is 0"),
        ("reproduce --seeds 0", "seeds is 0"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(run, line, message):
    printed = run(line, status=2)
    assert printed.out == ""
    (said,) = printed.err.splitlines()
    assert message in said


@pytest.mark.parametrize("name", ["simulate", "train", "up", "experiment", "keys"])
def test_help_gives_defaults_in_plain_brackets(run, name):
    printed = run(f"{name} --help").out
    assert "[default:" in printed
    assert "\\[" not in printed


@pytest.mark.parametrize("name", ["offline", "explain"])
def test_the_examples_in_the_docs_run(run, monkeypatch, name):
    monkeypatch.setattr("flcgrid.studies.samples.NOISES_HZ", (0.0, 0.001))
    page = (ROOT / "docs" / f"{name}.md").read_text()
    lines = re.findall(r"^flcgrid (.*?)(?: +#.*)?$", page, re.MULTILINE)
    assert all(run(line).out for line in lines)
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(example, names := {})
    assert len(lines) >= 3
    assert names["result"].verdict == "stable"


def test_reproduce_puts_every_published_cell_beside_ours(run, monkeypatch, tmp_path):
    # Short runs: this checks the bookkeeping. test_offline.py checks the physics.
    monkeypatch.setattr(experiments, "SETTLING_RUN_S", 4.0)
    monkeypatch.setattr(experiments, "ENERGY_RUN_S", 2.0)
    monkeypatch.setattr("flcgrid.studies.samples.PAPER_DURATION_S", 2.0)
    cells = pd.DataFrame(json.loads(run("reproduce --out paper --seeds 1 --json").out)["cells"])
    assert cells.paper.notna().sum() == 2 * 32 + 32 + 24
    cells = cells.set_index(["table", "quantity", "percent", "fault", "controller"])

    model = tmp_path / "paper" / "flc-paper-seed1.safetensors"
    options = {"preset": "paper", "fault": "F3", "controller": "flc-paper", "model": model}
    energy = flcgrid.simulate(penetration=50, duration=2, **options).by_generator()
    cell = cells.loc["IV", "absorbed_pu_s", 50, "F3", "flc-paper"]
    assert (cell.paper, cell.ours) == (325.28, pytest.approx(energy.absorbed_pu_s.mean()))
    assert cell.difference == pytest.approx(cell.ours - 325.28)
    times = flcgrid.simulate(penetration=70, duration=4, **options).by_generator().settling_s
    for key, group in ((("II", 70), times[:7]), (("III", 30), times[7:])):
        cell = cells.loc[key[0], "settling_s", key[1], "F3", "flc-paper"]
        assert cell.ours == pytest.approx(group.astype(float).fillna(4).mean())
    assert "<svg" in (tmp_path / "paper" / "report.html").read_text()


@pytest.mark.parametrize(("noise_hz", "noted"), [(0.002, False), (0.005, True)])
def test_noise_beyond_a_models_training_is_noted_offline_and_live(run, tmp_path, noise_hz, noted):
    text = f'[realism]\nnoise_hz = {noise_hz}\n[learning]\nmodel = "shipped"'
    (tmp_path / "noisy.toml").write_text(text)
    for line in (f"simulate --noise {noise_hz} --duration 1", "check noisy.toml"):
        assert ("trained with noise of at most 2 mHz" in run(line).err) == noted
