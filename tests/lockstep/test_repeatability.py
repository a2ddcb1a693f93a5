"""The services on simulated time."""

import numpy as np
import pytest
from testbed import AGENTS, EVERYTHING, F3, NO_LEARNING, Up, fault

import flcgrid


@pytest.mark.parametrize(
    ("keys", "options"),
    [
        ({}, {"controller": "cpfl"}),
        (
            {"control": {"controller": "flc"}, "realism": {"noise_hz": 0.001, "delay_s": 0.02}},
            {"noise": 0.001, "delay": 0.02},
        ),
        ({"preset": "physical"}, {"controller": "cpfl", "preset": "physical"}),
        (
            {"rate": 1000, "preset": "paper", "duration_s": 1},
            {"controller": "cpfl", "preset": "paper"},
        ),
    ],
    ids=["cpfl", "flc", "physical", "1 kHz"],
)
def test_it_agrees_with_simulate(tmp_path, keys, options):
    scenario = {"duration_s": 3, "learning": NO_LEARNING, "events": [fault(0.5, **F3)]} | keys
    run = Up(tmp_path, "--lockstep", scenario=scenario).finish()
    rate, duration_s = run.summary["rate"], scenario["duration_s"]
    offline = flcgrid.simulate(fault="F3", duration=duration_s, every=1 / rate, **options)
    live = run.table.pivot(index="frame", columns="agent", values="delta_rad")[AGENTS]
    np.testing.assert_allclose(live, offline.delta_rad[:-1], atol=1e-9, rtol=0)
    assert np.ptp(offline.delta_rad, axis=0).max() > 1e-3


def test_attacks_and_training_repeat_bit_for_bit(tmp_path):
    # At the same time, so that each disturbs the others' timing.
    runs = [Up(tmp_path, "--lockstep", "--seed", seed, scenario=EVERYTHING) for seed in (1, 1, 2)]
    one, same, other = (each.finish() for each in runs)
    assert all(each["confirmed"] for each in one.summary["events"])
    assert one.table.model_version.max() > 5
    assert one.summary["trajectory_sha256"] == same.summary["trajectory_sha256"]
    assert one.summary["trajectory_sha256"] != other.summary["trajectory_sha256"]
    for name in ("model.safetensors", "models/000008.safetensors"):
        assert (one.folder / name).read_bytes() == (same.folder / name).read_bytes()
    assert one.table.equals(same.table)
    for key in ("frames", "faults", "latency_ms", "events", "outages", "switches", "links"):
        assert one.summary[key] == same.summary[key]


def test_a_kill_by_hand_ends_it_since_it_could_not_be_repeated(tmp_path):
    with Up(tmp_path, "--lockstep", scenario={"duration_s": 1e4, "learning": NO_LEARNING}) as run:
        run.until("start")
        run.service("flcgrid agent-3").kill()
        run.finish(1)
    assert "lockstep cannot go on without agent-3" in run.output


def test_a_run_that_ends_between_two_beacons_is_recorded_whole(tmp_path):
    run = Up(tmp_path, "--lockstep", scenario={"duration_s": 0.1, "learning": NO_LEARNING}).finish()
    assert run.table.pa_central_pu.notna().sum() == run.summary["links"]["pmu"]["messages"] == 60
