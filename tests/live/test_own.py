"""A user's grid and plug-ins in the live testbed, and an agent that is not ours."""

import shutil
import subprocess
import sys

import pytest
from testbed import EXAMPLES, NO_LEARNING, ROOT, TRIANGLE, Up, fault, wait_for


def test_plug_ins_that_raise_or_hang_cost_no_frame(tmp_path):
    shutil.copy(ROOT / "tests/plugins/faulty.py", tmp_path)
    laws = {"agent-1": "faulty:Raises", "agent-2": "faulty:Spins", "agent-3": "faulty:Observer"}
    scenario = {"duration_s": 3, "rate": 20, "learning": NO_LEARNING, **TRIANGLE}
    scenario |= {"agents": {name: {"controller": law} for name, law in laws.items()}}
    run = Up(tmp_path, scenario=scenario | {"events": [fault(0.5, bus=5)]}).finish()
    causes = {each["service"]: each["cause"][:16] for each in run.summary["fallbacks"]}
    assert causes == {"agent-1": "it raised ZeroDi", "agent-2": "it overran its d"}
    assert run.summary["overruns"]["faulty:Spins"] >= 3
    assert "Fell back  faulty:Spins was given up in agent-2" in run.output
    assert (run.summary["frames"]["uncommanded"], run.summary["verdict"]) == (0, "stable")
    assert run.table.groupby("agent").command_pu.min().max() < -0.1


def test_neighbours_talk_in_real_time_over_links_that_are_counted_and_cut(tmp_path):
    shutil.copy(ROOT / "tests/plugins/talking.py", tmp_path)
    scenario = {"duration_s": 3, "rate": 20, "learning": NO_LEARNING, **TRIANGLE}
    scenario |= {"control": {"controller": "talking:Count"}}
    cut = {"at_s": 1.5, "action": "cut", "target": "agent-2>agent-1"}
    run = Up(tmp_path, scenario=scenario | {"events": [cut]}).finish()
    heard = {
        (agent, from_s): round(1000 * run.rows(from_s, from_s + 1, [agent]).command_pu.mean())
        for agent in ("agent-1", "agent-2")
        for from_s in (0.3, 1.8)
    }
    assert list(heard.values()) == [2, 1, 2, 2]
    link, sent = run.summary["links"]["neighbours"], 2 * 3 * 60
    assert 0.9 * sent < link["messages"] <= sent
    assert 25 <= link["lost"] <= 30
    assert "kB/s on the wire\n" in run.output


@pytest.mark.parametrize("preset", ["detailed", "physical"])
def test_an_outside_agent_joins_by_the_protos_alone(tmp_path, preset):
    options = "--rate", 20, "--duration", 3, "--preset", preset
    with Up(tmp_path, EXAMPLES / "outside_agent.toml", *options) as run:
        wait_for(lambda: "Waiting for an outside agent-2" in run.output)
        command = [sys.executable, "-X", "importtime", EXAMPLES / "outside_agent.py"]
        outside = subprocess.run([*command, run.folder / "agent-2.json"], capture_output=True)
        run.finish()
    assert outside.returncode == 0
    assert b" flcgrid" not in outside.stderr
    rows = run.rows(0.5, 3, ["agent-2"])
    assert (rows.source == "central").mean() > 0.9
    assert rows["mode"].isna().all()
    assert run.summary["verdict"] == "stable"
    assert not (run.folder / "agent-2.json").exists()
