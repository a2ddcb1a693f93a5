"""Services die and freeze. The rate is low, so that a busy machine does not decide these tests."""

import os
import signal
import time

import numpy as np
import pytest
from testbed import (
    AGENTS,
    F3,
    NO_LEARNING,
    TRIANGLE,
    Up,
    act,
    assert_dated_by_frames,
    assert_fails_over,
    assert_hands_back,
    fault,
    wait_for,
)

from flcgrid.learning.model import load_model

OTHERS = [name for name in AGENTS if name != "agent-3"]
QUICK = {"rate": 20, "control": {"recovery_frames": 10}}
BRISK = {"round_every_s": 0.3, "steps": 2}


def outages(target):
    """Killed from 2 to 4 s, and frozen from 7 to 9 s."""
    actions = zip((2, 4, 7, 9), ("kill", "restart", "freeze", "resume"), strict=True)
    return [act(at_s, action, target) for at_s, action in actions]


def run_with(tmp_path, events, **keys):
    scenario = QUICK | {"duration_s": 11, "events": events} | keys
    run = Up(tmp_path, scenario=scenario).finish()
    assert all(event["confirmed"] for event in run.summary["events"])
    assert (run.summary["status"], run.summary["verdict"]) == ("finished", "stable")
    return run


def test_the_centre_dies_and_freezes(tmp_path):
    run = run_with(tmp_path, [*outages("central"), fault(2.5, **F3, reclose_after_s=4)])
    for action in ("kill", "freeze"):
        assert_fails_over(run, run.acted_s(action, "central"), AGENTS)
    assert_hands_back(run, run.ready_s("central", 4), AGENTS)
    assert_hands_back(run, run.acted_s("resume", "central"), AGENTS)
    assert run.rows(2.2, 4).pa_central_pu.isna().all()


def test_an_agent_dies_and_freezes(tmp_path):
    events = [fault(0.2, bus=4, trip="4-14"), *outages("agent-3")]
    run = run_with(tmp_path, events, learning=BRISK | {"round_timeout_s": 0.7})
    for action in ("kill", "freeze"):
        at_s = run.acted_s(action, "agent-3")
        assert_fails_over(run, at_s, OTHERS)
        before, after = (
            run.rows(at_s + x, at_s + y, ["agent-3"]).storage_pu
            for x, y in ((-1, -0.1), (0.5, 1.9))
        )
        assert np.ptp(after) < 1e-4 < 1e-3 < np.ptp(before)  # all that is left is its recharge
        rounds = run.events("round", at_s + 0.2)
        assert [each["clients"] for each in rounds[:2]] == [9, 9]
    assert run.events("angles", absent=["agent-3"])

    ready_s = run.ready_s("agent-3", 4)
    assert_hands_back(run, ready_s, AGENTS)
    assert run.switched("cpfl", 9, 11).keys() >= set(OTHERS)
    before = run.rows(0, 2, ["agent-3"]).model_version.max()
    assert max(before, 1) <= run.rows(ready_s, 7, ["agent-3"]).model_version.min()
    assert run.events("round")[-1]["clients"] == 10
    assert run.summary["frames"]["agent_down"] >= 4 * 20 - 2


def test_the_flower_server_and_the_monitor_die(tmp_path):
    events = [act(2, "kill", "fl-server"), act(3, "restart", "fl-server")]
    events += [act(6, "kill", "monitor"), act(7, "restart", "monitor")]
    run = run_with(tmp_path, events, learning=BRISK)
    assert run.summary["switches"] == []
    assert run.summary["links"]["command"]["messages"] == pytest.approx(11 * 20 * 10, rel=0.01)

    rounds = run.summary["learning"]["rounds"]
    before = max(each["round"] for each in rounds if each["t_s"] < 3)
    after = min(each["round"] for each in rounds if each["t_s"] > 3)
    # The kill may fall between a round's checkpoint and its line in the record.
    assert 1 < before < after <= before + 2
    kept = load_model(run.folder / "model.safetensors")
    assert kept.card.version == run.table.model_version.max() > before

    (gap,) = run.summary["gaps"]
    assert 2 < gap["from_s"] < gap["to_s"] < 7
    assert len(run.table) + run.summary["frames"]["unrecorded"] == 11 * 20 * 10
    assert "The record has a gap" in (run.folder / "report.html").read_text()


def test_the_plant_freezes_and_then_dies(tmp_path):
    events = [act(1, "freeze", "plant"), act(2, "resume", "plant"), act(3, "kill", "plant")]
    run = Up(tmp_path, scenario=QUICK | {"learning": NO_LEARNING, "events": events}).finish(1)
    assert "flcgrid: the plant died" in run.output
    assert (run.summary["status"], run.summary["verdict"]) == ("failed", None)
    assert run.summary["plant_stalled_s"] == pytest.approx(1, abs=0.3)
    assert [x["cause"] for x in run.events("stall") if x["stall_s"] > 0.7] == ["plant"]
    assert list(run.table.frame.unique()) == list(range(run.table.frame.max() + 1))
    assert 2 < run.table.t_s.max() < 3.2
    assert "<svg" in (run.folder / "report.html").read_text()


def test_a_pause_by_hand_and_a_stall_of_the_machine_are_told_apart_in_an_endless_run(tmp_path):
    scenario = QUICK | TRIANGLE | {"duration_s": float("inf"), "learning": NO_LEARNING}

    def suspend(processes, for_s):
        for each in processes:
            each.suspend()
        time.sleep(for_s)
        for each in processes:
            each.resume()

    with Up(tmp_path, scenario=scenario | {"events": [fault(3, bus=5)]}) as run:
        run.until("fault")
        suspend([run.service("flcgrid central")], 2)
        run.until("back")
        wait_for(lambda: len(run.events("switch", to="cpfl")) >= 3)
        suspend(run.processes(), 1)
        wait_for(lambda: [x for x in run.events("stall") if x["stall_s"] > 0.8])
        run.process.terminate()
        run.finish()
    (outage,) = run.summary["outages"]
    assert_dated_by_frames(run, outage)
    assert outage["to_s"] - outage["from_s"] == pytest.approx(2, abs=0.3)
    assert (outage["switched"], outage["failover_s"]) == (3, pytest.approx(0.1625, abs=0.03))
    assert outage["recovery_s"] == pytest.approx(0.5, abs=0.3)
    assert run.summary["machine_stalls"]["longest_s"] == pytest.approx(1, abs=0.3)
    assert "Machine    It stalled" in run.output
    assert run.summary["rounded"]
    assert len(run.table) == run.summary["frames"]["sent"]


def test_an_endless_run_stops_at_its_size_with_everything_recorded(tmp_path):
    scenario = TRIANGLE | {"duration_s": float("inf"), "max_size_mb": 0.04, "rate": 20}
    run = Up(tmp_path, scenario=scenario | {"learning": BRISK}).finish(1)
    assert "its folder has reached 0.04 MB. For a longer run, raise max_size_mb" in run.output
    assert 0 < len(run.table) == run.summary["frames"]["sent"]


@pytest.mark.slow
def test_kills_by_hand_are_recorded_and_a_trainer_comes_back(tmp_path):
    with Up(tmp_path, scenario=QUICK | {"duration_s": 8}) as run:
        run.until("round", clients=10)
        assert not any(
            "torch" in each.path for each in run.service("flcgrid agent-1").memory_maps()
        )
        trainer = run.service("flcgrid trainer of agent-1")
        assert os.sched_getscheduler(trainer.pid) == os.SCHED_IDLE
        trainer.kill()
        run.service("flcgrid central").send_signal(signal.SIGKILL)
        wait_for(lambda: run.events("trainer"))
        run.finish()
    assert [(each["service"], each["cause"]) for each in run.summary["outages"]] == [
        ("central", "exit")
    ]
    assert_dated_by_frames(run, run.summary["outages"][0])
    assert run.events("round")[-1]["clients"] == 10
    assert set(run.rows(7, 8)["mode"]) == {"flc"}


@pytest.mark.slow
def test_the_paper_preset_runs_the_papers_network(tmp_path):
    events = [fault(0.5, bus=17, trip="17-18"), act(4, "kill", "central")]
    scenario = {"duration_s": 5, "events": events, "learning": {"round_every_s": 0.5}}
    run = Up(tmp_path, "--preset", "paper", scenario=scenario).finish()
    model = load_model(run.folder / "model.safetensors")
    assert (model.card.kind, model.coefficients["hidden"].shape) == ("flc-paper", (3, 32, 6))
    assert (run.rows(0, 0.75).storage_pu == 0).all()
    rows = run.rows(4.5, 5, ["agent-2"]).dropna(subset="command_pu")
    assert rows.model_version.min() > 0
    rest_rad = run.rows(0, 0, ["agent-2"]).delta_rad.item()
    law = -rows.pa_model_pu - 0.5 * rows.omega_pu - 0.005 * (rows.delta_rad - rest_rad)
    assert rows.command_pu.to_numpy() == pytest.approx(law.to_numpy())


@pytest.mark.slow
def test_the_options_for_realism_act_live(tmp_path):
    realism = {"noise_hz": 0.001, "delay_s": 0.1, "centre_lag_s": 0.5}
    scenario = QUICK | {"duration_s": 2, "learning": NO_LEARNING, "realism": realism}
    scenario |= {"preset": "physical"}  # whose centre is exact
    run = Up(tmp_path, scenario=scenario | {"events": [fault(0.5, **F3)]}).finish()
    noise_hz = 60 * (run.table.received_omega_pu - run.table.omega_pu)
    assert noise_hz.std() == pytest.approx(0.001, rel=0.2)
    assert (run.rows(0, 0.1).storage_pu == 0).all()
    assert (run.rows(0.3, 0.5).storage_pu != 0).all()
    for from_s, to_s, right in ((0.5, 0.6, False), (1.2, 2, True)):
        rows = run.rows(from_s, to_s).dropna(subset="pa_central_pu")
        assert set(rows.pa_central_pu == rows.pa_true_pu) == {right}
