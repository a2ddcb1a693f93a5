"""What a run's summary says is true of the whole run, or is null."""

import json
import signal
import subprocess
import time
from contextlib import suppress

import pytest
from testbed import FLCGRID, NO_LEARNING, ROOT, TRIANGLE, Up, act, fault

import flcgrid

SMALL = TRIANGLE | {"learning": NO_LEARNING, "lockstep": True}
TRIP = fault(0.5, bus=5, trip="4-5")
OF_THE_GRID = ("energy_pu_s", "peak_speed_pu", "frequency_hz", "storage_left_on", "verdict")


def summary_again(run, keep=lambda event: event):
    """From a record whose events have been changed."""
    path = run.folder / "events.jsonl"
    events = filter(None, map(keep, map(json.loads, path.read_text().splitlines())))
    path.write_text("".join(json.dumps(each) + "\n" for each in events))
    (run.folder / "summary.json").unlink()
    for _ in range(2):
        subprocess.run([FLCGRID, "report", run.folder], check=True, capture_output=True)
    return json.loads((run.folder / "summary.json").read_text())


def as_in_the_first_release(event):
    return None if event["kind"] == "lost" else {k: x for k, x in event.items() if k != "outcome"}


def test_a_grid_that_runs_away_is_off_frequency(tmp_path):
    step = {"at_s": 1, "action": "load-step", "bus": 5, "power_pu": 4}
    keys = {"preset": "physical", "duration_s": 12, "rate": 20, "events": [step]}
    run = Up(tmp_path, scenario=SMALL | keys).finish()
    told = run.summary
    assert told["verdict"] == "off-frequency"
    assert told["frequency_hz"]["final"] == told["frequency_hz"]["min"] < 58.2
    assert told["storage_left_on"] == pytest.approx(1)
    assert "went off frequency at" in run.output
    assert "storage still carries up to 100% of its rating" in run.output
    assert "MATPOWER files give no frequency" in (run.folder / "report.html").read_text()

    of_table = summary_again(run, as_in_the_first_release)
    assert of_table["verdict"] == "off-frequency"
    assert of_table["losses"][0]["t_s"] == pytest.approx(told["losses"][0]["t_s"], abs=0.1)
    for key in OF_THE_GRID[:-1]:
        assert of_table[key] == pytest.approx(told[key], rel=0.01)


@pytest.mark.filterwarnings("ignore:MATPOWER files give no frequency")
def test_a_gap_in_the_record_changes_no_figure(tmp_path):
    whole, blip, gone = (
        Up(tmp_path, scenario=SMALL | {"duration_s": 6, "events": [TRIP, *more]}).finish()
        for more in ([], [act(2, "kill", "monitor") | {"for_s": 0.1}], [act(2, "kill", "monitor")])
    )
    offline = flcgrid.simulate(**TRIANGLE, controller="cpfl", fault_bus=5, trip="4-5", duration=6)
    for key in ("energy_pu_s", "frequency_hz", "storage_left_on"):
        assert whole.summary[key] == pytest.approx(getattr(offline, key))
    for run in (blip, gone):
        assert run.summary["gaps"]
        assert [run.summary[x] for x in OF_THE_GRID] == [whole.summary[x] for x in OF_THE_GRID]
        (met,) = run.summary["faults"]
        assert met["settling_s"] == whole.summary["faults"][0]["settling_s"]
        assert (met["central_share"], met["pa_rmse_pu"]["model"]) == (None, None)
    assert blip.summary["links"] == whole.summary["links"]
    assert (gone.summary["cpu_s"], gone.summary["links"]["pmu"]["bytes"]) == (None, None)
    assert "CPU time not recorded" in gone.output
    of_table = summary_again(blip, as_in_the_first_release)
    assert [of_table[key] for key in OF_THE_GRID[:-1]] == [None] * 4


def test_overlapping_faults_settle_as_one_and_agents_are_counted_once(tmp_path):
    events = [
        TRIP,
        fault(0.6, bus=4),
        fault(0.62, bus=6, clear_after_s=0.01),
        act(1, "kill", "central") | {"for_s": 1},
        act(3.5, "cut", "central>agent-1") | {"for_s": 0.2},
    ]
    keys = {"preset": "physical", "duration_s": 6, "events": events}
    run = Up(tmp_path, scenario=SMALL | keys).finish()
    first, second, last = (each["settling_s"] for each in run.summary["faults"])
    outside = run.table[run.table.omega_pu.abs() > 0.02 / 60]
    assert (first, second) == (None, None)
    assert last == pytest.approx(outside.t_s.max() - 0.62, abs=1 / 60)
    assert "3 agents on FLC within 50 ms. Back at 2.00 s; 3 on CPFL within 1.0 s" in run.output


def test_an_exit_is_dated_at_its_frame(tmp_path):
    scenario = SMALL | {"duration_s": 3, "agents": {"agent-1": {"controller": "exits:Exit"}}}
    run = Up(tmp_path, scenario=scenario, env={"PYTHONPATH": str(ROOT / "tests/plugins")}).finish(1)
    (outage,) = run.summary["outages"]
    assert (outage["cause"], outage["from_s"]) == ("exit", round(61 / 60, 6))


def test_a_monitor_that_is_far_behind_is_waited_for(tmp_path):
    with Up(tmp_path, scenario=SMALL | {"duration_s": 100, "rate": 10}) as run:
        run.until("start")
        (monitor := run.service("flcgrid monitor")).suspend()
        run.until("end")
        give_up_s = time.monotonic() + 7  # for so long it gets next to no processor time
        while time.monotonic() < give_up_s and monitor.is_running():
            with suppress(Exception):
                monitor.send_signal(signal.SIGSTOP)
            time.sleep(0.001)
        with suppress(Exception):
            monitor.resume()
        run.finish()
    assert run.table.pa_central_pu.notna().sum() == run.summary["frames"]["sent"] == 3000
    assert run.summary["cpu_s"] > 0


def test_the_largest_scenario_runs(tmp_path):
    brief = {"action": "spoof", "target": "agent-1", "bias": 0.001, "for_s": 1e-4}
    events = [brief | {"at_s": number / 5000} for number in range(10_000)]
    run = Up(tmp_path, scenario=SMALL | {"duration_s": 2, "rate": 10, "events": events}).finish()
    assert (run.folder / "scenario.toml").stat().st_size > 1_000_000
    assert sum(each["confirmed"] for each in run.summary["events"]) == 20
