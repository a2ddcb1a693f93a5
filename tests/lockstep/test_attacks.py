"""Each attack's effect on the table, in lockstep, where it is exact."""

import json
import math
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli_w
from testbed import AGENTS, F3, FLCGRID, NO_LEARNING, Up, act, fault

from flcgrid.learning.model import load_model
from flcgrid.learning.replay import read_samples


def brief(at_s, action, target, **keys):
    return act(at_s, action, target) | {"for_s": 0.5} | keys


def lockstep(folder, events, duration_s, **keys):
    scenario = {"duration_s": duration_s, "learning": NO_LEARNING, "events": events}
    return Up(folder, "--lockstep", scenario=scenario | keys).finish()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    events = [
        brief(1, "cut", "central>agent-3"),
        brief(2, "cut", "agent-3>central"),
        brief(3, "impair", "central>agent-4", delay_s=0.02),
        brief(4, "impair", "agent-5>plant", delay_s=0.004, jitter_s=0.002),
        brief(5, "impair", "agent-6>plant", loss=0.5),
        brief(6, "impair", "agent-7>plant", bandwidth_bps=16_000),
        brief(7, "spoof", ["agent-1", "agent-2"], signal="frequency", bias=0.001, ramp=0.002),
        brief(8, "spoof", "agent-8", clock_shift_s=1e-5),
        brief(9, "replay", "agent-8", window_s=0.25),
        brief(10, "false-pa", "agent-9", bias_pm=0.15),
        brief(11, "false-breakers", "central", open=["21-22"]),
        {"at_s": 13, "action": "load-step", "bus": 16, "power_pu": 1.0},
        act(14, "storage-out", "agent-4"),
        act(14.5, "end", "agent-4"),
        brief(15, "spoof", "agent-1", bias=0),
        brief(15, "cut", "agent-1/fl-server"),
    ]
    keys = {"preset": "physical", "control": {"recovery_frames": 12}}  # its readings are exact
    return lockstep(tmp_path_factory.mktemp("attacks"), events, 16, **keys)


def during(run, at_s, agents=AGENTS):
    return run.rows(at_s, at_s + 0.49, agents)


def test_an_attack_is_confirmed_only_by_its_effect(run):
    assert [each["confirmed"] for each in run.summary["events"]] == [True] * 14 + [False] * 2
    assert "No effect  spoof agent-1 at 15 s" in run.output
    assert set(during(run, 10).attack) == {"false-pa agent-9"}
    assert set(run.rows(10.5, 10.9).attack) == {""}


def test_a_cut_works_in_one_direction(run):
    for at_s, agents in ((1, ["agent-3"]), (2, AGENTS)):
        assert run.switched("flc", at_s, at_s + 0.5).keys() == set(agents)
        assert set(during(run, at_s, agents).source) == {"local"}
    cut = run.summary["events"][1]
    assert (cut["switched"], cut["until_s"]) == (10, 2.5)
    assert cut["failover_s"] == pytest.approx(3.75 / 60, abs=1e-5)
    assert cut["recovery_s"] == pytest.approx(11 / 60, abs=1e-5)
    query = run.summary["latency_ms"]["pa_query"]
    assert (query["lost"], query["late"], query["p99_with_lost"]) == (30 + 300, 30, None)


def test_delay_jitter_loss_and_bandwidth_are_what_was_asked(run):
    np.testing.assert_allclose(during(run, 3, ["agent-4"]).query_ms, 20)
    jittered = during(run, 4, ["agent-5"]).latency_ms
    assert 2 <= jittered.min() < 3 < 5 < jittered.max() <= 6
    lost = during(run, 5, ["agent-6"]).command_pu.isna().sum()
    assert (
        8 < lost == run.summary["links"]["command"]["lost"] == run.summary["frames"]["uncommanded"]
    )
    # A command is 16 bytes.
    np.testing.assert_allclose(during(run, 6, ["agent-7"]).latency_ms, 8)


def test_a_spoofed_pmu_is_off_by_what_was_asked(run):
    rows = during(run, 7)
    error_hz = 60 * (rows.received_omega_pu - rows.omega_pu)
    expected = rows.agent.isin(["agent-1", "agent-2"]) * (0.001 + 0.002 * (rows.t_s - 7))
    np.testing.assert_allclose(error_hz, expected, atol=1e-12)
    rows = during(run, 8, ["agent-8"])
    np.testing.assert_allclose(rows.received_delta_rad - rows.delta_rad, 2 * math.pi * 60e-5)
    recorded = run.rows(8.75, 8.99, ["agent-8"]).omega_pu
    assert list(during(run, 9, ["agent-8"]).received_omega_pu) == 2 * list(recorded)


def test_an_agent_leaves_a_lying_centre_within_200_ms(run):
    rows = during(run, 10, ["agent-9"])
    np.testing.assert_allclose(rows.pa_central_pu - rows.pa_true_pu, 0.15 * 8.3)
    (switch,) = run.events("switch", 10, to="flc", service="agent-9")[:1]
    assert switch["cause"] == "the centre's answers are implausible"
    assert run.switched("flc", 10, 10.2).keys() == {"agent-9"}
    assert set(rows[rows.lie_score_pm > 0.1].source) == {"local"}
    assert (during(run, 11).eval("abs(pa_central_pu - pa_true_pu)")).max() > 1


def test_storage_carries_a_load_step_unless_it_is_out(run):
    carried = run.rows(13.95, 13.95).storage_pu.sum()
    assert 0.5 < carried < 1.2
    rows = run.rows(13.5, 13.99)
    np.testing.assert_allclose(rows.pa_central_pu, rows.pa_true_pu, atol=1e-12)
    out = run.rows(14.02, 14.5, ["agent-4"])
    assert (out.storage_pu == 0).all()
    assert out.command_pu.abs().mean() > 0.01
    assert (run.rows(14.55, 15, ["agent-4"]).storage_pu != 0).all()


def test_suspect_answers_never_become_labels(tmp_path):
    events = [act(1, "false-pa", "*") | {"bias_pm": 0.15, "for_s": 2}, act(5, "freeze", "central")]
    scenario = {"duration_s": 1e4, "learning": {"round_every_s": 1e4}, "events": events}
    with Up(tmp_path, "--lockstep", "--preset", "physical", scenario=scenario) as run:
        run.until("action")
        state = run.service("flcgrid agent-3").environ()["FLCGRID_STATE"]
        (path,) = Path(state).glob("*/agent-3/samples.npy")
        targets = read_samples(path).training[:, -1]
    # A lie of 0.15 Pm would be a target of 11.
    assert np.abs(targets).max() < 1
    assert 60 < len(targets) < 120


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "harm"), [("physical", 3), ("detailed", 1.5)])
def test_poison_reaches_the_mean_but_neither_the_median_nor_a_guarded_agent(tmp_path, preset, harm):
    kinds = zip((2, 5, 8, 9), ("random", "sign-flip", "backdoor", "nan"), strict=True)
    events = [act(0, "poison", f"agent-{number}") | {"kind": kind} for number, kind in kinds]
    events += [fault(0.2, bus=4, trip="4-14"), act(4, "kill", "central"), fault(4.1, **F3)]

    def error(strategy, guarded):
        learning = {"round_every_s": 0.25, "strategy": strategy, "learning_rate": 0.005}
        keys = {"preset": preset, "learning": learning, "guards": {"error": guarded}}
        run = lockstep(tmp_path, events, 6, **keys)
        assert all(each["confirmed"] for each in run.summary["events"])
        assert run.summary["services"]["fl-server"]["dropped"]["non_finite"] > 15
        assert load_model(run.folder / "model.safetensors").finite
        errors = run.summary["faults"][-1]["pa_rmse_pu"]
        return errors["model"] / errors["untrained"]

    assert error("fedavg", guarded=False) > harm
    assert error("fedavg", guarded=True) < 1.5  # the guard judged it on another fault
    assert error("median", guarded=False) < 1


def test_an_experiment_resumes_and_gives_one_tidy_table(tmp_path):
    events = [act(0, "impair", "central>*") | {"delay_s": 0}, fault(0.1, **F3)]
    scenario = {"duration_s": 1, "learning": NO_LEARNING, "realism": {"noise_hz": 0.001}}
    (tmp_path / "s.toml").write_text(tomli_w.dumps(scenario | {"events": events}))

    def experiment(delays):
        line = (
            f"experiment s.toml --out e --seeds 2 --jobs 2 --json --vary events.1.delay_s={delays}"
        )
        printed = subprocess.check_output([FLCGRID, *line.split()], cwd=tmp_path)
        return pd.DataFrame(json.loads(printed)["rows"]).set_index(["metric", "events.1.delay_s"])

    experiment("0.005")
    done, torn = sorted(tmp_path.glob("e/runs/*/summary.json"))
    torn.unlink()
    written_ns = done.stat().st_mtime_ns
    table = experiment("0.005,0.02")
    assert (done.stat().st_mtime_ns, torn.exists()) == (written_ns, True)
    assert list(table.loc["pa_query_p50_ms", "mean"]) == [5, 20]
    assert list(table.loc["from_central_share", "mean"]) == [1, 0]
    assert list(table.loc["settling_s", "missing"]) == [2, 2]
    a, b = pd.read_csv(tmp_path / "e/runs.csv").pa_rmse_pu[:2]
    assert table.ci_high["pa_rmse_pu", "0.005"] == pytest.approx(
        (a + b + 12.706 * abs(a - b)) / 2, rel=1e-4
    )
    assert table.ci_low["held", "0.02"] == pytest.approx(0.3424, abs=1e-4)
    assert (tmp_path / "e/settling_s.pdf").exists()


@pytest.mark.slow
def test_a_run_starts_from_an_offline_model_and_refuses_what_bad_training_makes_of_it(tmp_path):
    events = [fault(0.2, bus=4, trip="4-14"), act(5, "kill", "central"), fault(5.5, **F3)]
    learning = {"round_every_s": 0.3, "steps": 2, "learning_rate": 1}
    scenario = {"rate": 30, "duration_s": 8, "events": events, "learning": learning}
    run = Up(tmp_path, "--lockstep", "--model", "shipped", scenario=scenario).finish()
    start = load_model(run.folder / "start.safetensors")
    assert run.table.model_version.iloc[0] == start.card.version > 0
    assert len({each["service"] for each in run.events("refusal", guard="error")}) > 5
    assert "times as much as the observer" in (run.folder / "logs/agent-2.log").read_text()
    assert "as worse than the observer" in run.output
    error = run.summary["faults"][-1]["pa_rmse_pu"]
    assert run.summary["verdict"] == "stable"
    assert (
        error["model"] < 1.2 * error["untrained"]
    )  # 1.1 on its own samples, which are of another fault
