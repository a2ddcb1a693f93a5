"""examples/own_everything.toml, and a plug-in against `simulate`."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from testbed import EXAMPLES, FLCGRID, NO_LEARNING, ROOT, Up, fault

import flcgrid
from flcgrid.learning.model import load_model


@pytest.mark.parametrize("preset", ["detailed", "physical"])
def test_every_kind_of_plug_in_acts_and_the_run_needs_none_of_the_originals(tmp_path, preset):
    own = shutil.copytree(EXAMPLES, tmp_path / "own")
    run = Up(tmp_path, own / "own_everything.toml", "--preset", preset).finish()
    assert not run.summary["fallbacks"]
    assert all(each["confirmed"] for each in run.summary["events"])
    assert len(run.switched("flc", 4, 5)) == 3
    assert run.rows(4, 5).lie_score_pm.max() < 0.1  # so ours would have let it pass
    if preset == "physical":  # where a PMU reads the rotor's angle, so that a lie shows directly
        late = run.rows(9.9, 10).groupby("agent").last()
        assert list(np.sign((late.received_delta_rad - late.delta_rad).round(6))) == [1, -1, 0]
    assert load_model(run.folder / "model.safetensors").card.form == "own_learning:Net"
    assert (run.table.pa_model_pu != run.table.pa_observer_pu).any()
    shutil.rmtree(own)
    moved = run.folder.rename(tmp_path / "moved")
    subprocess.run([FLCGRID, "report", moved], check=True)
    subprocess.run([FLCGRID, "check", moved / "scenario.toml"], check=True)

    # A stranger's folder may name a network without a model, which only an import could supply.
    (moved / "trap.py").write_text("open('imported', 'w')")
    scenario = (moved / "scenario.toml").read_text().replace("own_learning:Net", "trap:Net")
    (moved / "scenario.toml").write_text(scenario.replace("start.safetensors", "untrained"))
    done = subprocess.run([FLCGRID, "report", "."], cwd=moved, capture_output=True, text=True)
    assert "names the plug-in trap:Net" in done.stderr
    assert not (moved / "imported").exists()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_controller_runs_live_as_it_does_in_simulate(tmp_path, monkeypatch):
    shutil.copy(EXAMPLES / "own_controller.py", tmp_path)
    grid = {
        "case": str(ROOT / "tests/grids/awkward.raw"),
        "machines": str(ROOT / "tests/grids/awkward.dyr"),
    }
    scenario = {"duration_s": 2, "lockstep": True, "learning": NO_LEARNING, **grid}
    scenario |= {"control": {"controller": "own_controller:Damper"}}
    scenario |= {"agents": {"agent-2": {"controller": "own_controller:damper"}}}
    run = Up(
        tmp_path, scenario=scenario | {"events": [fault(0.5, bus=300, trip="100-300:2")]}
    ).finish()
    monkeypatch.setattr(sys, "path", [*sys.path, str(EXAMPLES)])
    study = {"fault_bus": 300, "trip": "100-300:2", "duration": 2, "every": 1 / 60}
    offline = flcgrid.simulate(controller="own_controller:Damper", **study, **grid)
    live = run.table.pivot(index="frame", columns="agent", values="delta_rad")
    np.testing.assert_allclose(live, offline.delta_rad[:-1], atol=1e-9)
