"""Several agents in one process, in real time."""

import signal
import subprocess

from testbed import AGENTS, FLCGRID, Up, act, wait_for


def test_each_agent_keeps_its_own_links_and_none_is_killed_with_another(tmp_path):
    events = [act(1, "cut", "central>agent-2") | {"for_s": 1}]
    events += [act(6, "cut", "plant>agent-4") | {"for_s": 1}]
    scenario = {"duration_s": float("inf"), "rate": 10, "agents_per_process": 5, "events": events}
    with Up(tmp_path, scenario=scenario) as run:
        run.until("round", clients=10)
        line = [FLCGRID, "attack", "kill", "agent-1", "--run", run.folder]
        refusal = subprocess.run(line, capture_output=True, text=True)
        wait_for(lambda: run.events("round", 10))
        run.process.send_signal(signal.SIGINT)
        run.finish()
    assert "agent-1 shares its process with other agents" in refusal.stderr
    assert run.switched("flc", 1, 2).keys() == run.switched("cpfl", 2, 6).keys() == {"agent-2"}
    others = run.rows(1.5, 1.9).query("agent != 'agent-2'")
    assert set(others.source) == {"central"}
    commanded = run.rows(6.2, 6.8).groupby("agent").command_pu.count()
    assert set(commanded.index[commanded > 0]) == set(AGENTS) - {"agent-4"}
    assert run.summary["frames"]["unrecorded"] == 0
    assert all(each["cpu_s"] is not None for each in run.summary["services"].values())
