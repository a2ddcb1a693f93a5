"""The default scenario, as `make demo` runs it."""

import hashlib

import numpy as np
import pytest
from testbed import AGENTS, Up, assert_hands_back

import flcgrid
from flcgrid.learning.model import load_model

pytestmark = pytest.mark.slow  # tests/containers tells the same story in every run


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return Up(tmp_path_factory.mktemp("demo")).finish()


def test_the_grid_survives_the_centre_on_what_it_learned(run):
    summary = run.summary
    assert (summary["status"], summary["verdict"]) == ("finished", "stable")
    assert all(event["confirmed"] for event in summary["events"])
    killed_s = run.acted_s("kill", "central")
    rounds = [each for each in summary["learning"]["rounds"] if each["t_s"] < killed_s]
    assert sum(each["clients"] == 10 for each in rounds) >= 20

    *taught, test = summary["faults"]
    assert len({each["trip"] for each in taught}) == 6
    assert all(each["settling_s"] for each in taught)
    assert (test["bus"], test["trip"], test["unseen"]) == (16, "16-17", True)
    assert test["settling_s"] < 7
    assert test["pa_rmse_pu"]["model"] < test["pa_rmse_pu"]["untrained"] / 2
    during = run.rows(test["at_s"], test["at_s"] + 5).dropna(subset="command_pu")
    assert set(during["mode"]) == {"flc"}
    assert set(during.source) == {"local"}
    assert_hands_back(run, run.ready_s("central", killed_s), AGENTS)


def test_the_folder_holds_the_whole_record(run):
    table, rounds = run.table, run.summary["learning"]["rounds"]
    assert len(table) == run.summary["frames"]["sent"] == 65 * 60 * 10
    assert (table.t_s == table.frame / 60).all()
    assert table["mode"].notna().sum() == table.command_pu.notna().sum()
    assert load_model(run.folder / "model.safetensors").card.version == table.model_version.max()
    assert len(list(run.folder.glob("models/*"))) == len(rounds)
    assert table.model_version.iloc[0] == 0
    assert "switching to local control (flc)" in (run.folder / "logs/agent-7.log").read_text()
    assert set(run.rows(48.5, 57.5).attack) == {"kill central"}
    assert set(run.rows(0, 47.9).attack) == {""}
    trajectory = table[["delta_rad", "omega_pu"]].to_numpy().tobytes(order="C")
    assert run.summary["trajectory_sha256"] == hashlib.sha256(trajectory).hexdigest()


def test_the_summary_agrees_with_the_table(run):
    table, summary = run.table, run.summary
    assert summary["frames"]["from_central"] == (table.source == "central").sum()
    assert summary["frames"]["late"] == (table.latency_ms > 1000 / 60).sum()
    p99 = summary["latency_ms"]["pmu_to_command"]["p99"]
    assert p99 == pytest.approx(table.latency_ms.quantile(0.99), abs=1e-3)
    answered = table.dropna(subset="pa_central_pu")
    assert answered.lie_score_pm.max() < 0.02

    fault, rows = summary["faults"][-1], run.rows(50, 57.99)
    last_outside_s = rows[rows.omega_pu.abs() > 0.02 / 60].t_s.max()
    assert fault["settling_s"] == pytest.approx(last_outside_s - 50, abs=1 / 60)
    error = (rows.pa_model_pu - rows.pa_in_force_pu)[~rows.near_switching]
    assert fault["pa_rmse_pu"]["model"] == pytest.approx((error**2).mean() ** 0.5)


def test_each_link_is_counted(run):
    table, links = run.table, run.summary["links"]
    assert links["pmu"]["messages"] == len(table)
    assert links["command"]["messages"] == pytest.approx(table.command_pu.notna().sum(), abs=20)
    answers = table.pa_central_pu.notna().sum()
    assert links["pa_query"]["messages"] == pytest.approx(2 * answers, rel=0.01)
    updates = sum(each["clients"] for each in run.summary["learning"]["rounds"])
    assert links["learning"]["messages"] == pytest.approx(2 * updates, abs=60)
    assert links["learning"]["bytes"] > links["learning"]["messages"] * 1440 * 4 * 0.95


def test_its_model_works_offline_and_its_commands_can_be_split(run):
    learned, observer = (
        flcgrid.simulate(fault="F2", model=model).pa_rmse_pu
        for model in (run.folder / "model.safetensors", "untrained")
    )
    assert learned < observer / 2
    for at_s, source in ((17.5, "central"), (50.3, "local")):
        split, rows = flcgrid.split_commands(at_s, run.folder), run.rows(at_s, at_s + 0.01)
        assert source in set(split.source)
        assert list(split.model_version) == list(rows.dropna(subset="mode").model_version)
        total = split.loc[:, "damping":"washout"].sum(axis=1)
        np.testing.assert_allclose(total, split.command_pu, atol=1e-5)
    np.testing.assert_allclose(total, rows.command_pu.dropna(), atol=1e-5)


def test_the_report_opens_with_the_answer(run):
    page = (run.folder / "report.html").read_text()
    assert "<h1>The grid stayed in step</h1>" in page
    assert page.count("<svg") == 6
    for text in (page, run.output):
        assert "bus 16 at 50 s, unseen, without the centre: settled in" in text
