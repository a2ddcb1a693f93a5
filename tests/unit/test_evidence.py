"""The comparison's bookkeeping, on short runs. test_shipped.py checks what it finds."""

from dataclasses import replace

import numpy as np
import pytest

import flcgrid
from flcgrid.studies.evidence import contenders, trials
from flcgrid.studies.training import RECIPES


def test_every_contender_gets_a_row_that_a_sweep_confirms(tmp_path, monkeypatch):
    monkeypatch.setitem(trials.TEST, "duration_s", 1.0)
    monkeypatch.setattr("flcgrid.studies.samples.NOISES_HZ", (0.001,))
    monkeypatch.setattr("flcgrid.studies.samples.DURATION_S", 1.5)
    for name in ("SMOOTHINGS_S", "LEADS", "GAIN_FACTORS"):
        monkeypatch.setattr(contenders, name, getattr(contenders, name)[::4])
    for name, recipe in RECIPES.items():
        monkeypatch.setitem(RECIPES, name, replace(recipe, rounds=2, steps=2))
    done = flcgrid.compare(tmp_path, seeds=1, preset="physical")
    assert list(done.comparison.index) == list(contenders.CONTENDERS)
    assert len(done.robustness) == 9

    model = tmp_path / "flc-federated-seed1.safetensors"
    sweep = flcgrid.sweep(model=model, clear_after=0.25, delay=0.02, noise=0.001, duration=1)
    row = done.by_seed.loc["flc, federated", "test", "unseen", 1]
    unseen = sweep[sweep.unseen]
    assert row.in_step == len(unseen) == 48
    assert row.energy_pu_s == unseen.energy_pu_s.median()
    assert row.pa_rmse_pu == pytest.approx(np.sqrt((unseen.pa_rmse_pu**2).mean()))
    errors = done.by_seed.xs(("no noise", "unseen", 1), level=[1, 2, 3]).pa_rmse_pu
    assert errors["terminal, tuned"] < errors["terminal"]
    assert errors["linear residual"] < errors["observer, tuned"] <= errors["observer"]
    assert done.findings[0] in (tmp_path / "report.html").read_text()
