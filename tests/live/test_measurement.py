"""A run in real time, attacked by hand, and measured against a packet capture."""

import json
import re
import shutil
import signal
import subprocess
from collections import Counter
from contextlib import ExitStack

import pytest
from testbed import FLCGRID, Up, act, wait_for

from flcgrid.live.launch import ports


def attack(run, line, status=0):
    command = [FLCGRID, "attack", *line.split(), "--run", run.folder, "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout) if status == 0 else done.stderr


def test_every_kind_of_attack_can_be_ordered_by_hand(tmp_path):
    with Up(tmp_path, scenario={"duration_s": float("inf"), "rate": 20}) as run:
        run.until("start")
        for line in (
            "impair central>agent-3 --delay-s 0.02 --for 2",
            "fault F3 --reclose-after 1",
            "poison agent-2,agent-4 kind=nan",
            "spoof agent-5 --signal=frequency --bias -0.001",
            "end *",
            "freeze central --for-s 0.5",
            "kill agent-7",
            "restart agent-7",
            "trip G10",
        ):
            assert attack(run, line)["confirmed"], line
        assert not attack(run, "resume central --wait 1.5")["confirmed"]
        assert "Did you mean 'delay_s'?" in attack(run, "impair agent-3 --dely-s 1", 2)
        assert "there is no link agent-1/agent-2" in attack(run, "cut agent-1/agent-2", 2)
        run.process.send_signal(signal.SIGINT)
        run.finish()
    events = run.summary["events"]
    assert [each["confirmed"] for each in events] == [True] * 9 + [False]
    assert all(each["by_hand"] for each in events)
    assert (
        "spoof agent-5"
        in run.rows(events[3]["at_s"] + 0.01, events[4]["at_s"] - 0.01).attack.iloc[0]
    )
    assert "no testbed is running" in attack(run, "kill central", 1)


def test_the_bytes_match_a_capture_and_an_injected_delay_is_measured(tmp_path):
    if not shutil.which("tcpdump"):
        pytest.skip("tcpdump is not installed")
    links = ("central>agent-3", "agent-4>plant", "plant>agent-5", "agent-5>central")
    events = [act(0, "impair", link) | {"delay_s": 0.02, "for_s": 5} for link in links[:2]]
    events += [act(5, "impair", link) | {"delay_s": 0.02} for link in links[2:]]
    with ports.reserved(None) as addresses:
        first = int(addresses.monitor.rpartition(":")[2])
    dump = ["tcpdump", "-i", "lo", "-n", "-tt", "-q", "-e", "-l", "-s", "96", "-B", "16384"]
    with ExitStack() as stack:
        output = stack.enter_context((tmp_path / "packets").open("w"))
        capture = subprocess.Popen(
            [*dump, "--immediate-mode", f"tcp portrange {first}-{first + 4}"],
            stdout=output,
            stderr=subprocess.PIPE,
            text=True,
        )
        stack.enter_context(capture)
        stack.callback(capture.terminate)
        if not any("listening" in line for line in capture.stderr):
            pytest.skip("this user may not capture packets")
        scenario = {"duration_s": 10, "rate": 20, "events": events}
        run = Up(tmp_path, "--port", first - 1, scenario=scenario).finish()

    start_s, seen = wait_for(lambda: run.events("start"))[0]["unix_s"], Counter()
    pattern = r"^(\S+) .*length (\d+): \S+\.(\d+) > \S+\.(\d+):"
    for t_s, length, *ends in re.findall(pattern, (tmp_path / "packets").read_text(), re.MULTILINE):
        if float(t_s) >= start_s:
            (port,) = {int(each) - first for each in ends} & set(range(5))
            seen[port] += int(length) - 14  # less Ethernet's header
    wire = {name: each["wire_bytes"] for name, each in run.summary["links"].items()}
    assert wire["pmu"] + wire["command"] + wire["breakers"] == pytest.approx(seen[1], rel=0.05)
    assert wire["pa_query"] == pytest.approx(seen[3], rel=0.05)
    assert wire["learning"] == pytest.approx(seen[4], rel=0.05)
    assert all(each["bytes"] < each["wire_bytes"] for each in run.summary["links"].values())

    def added_ms(agent, hop, from_s):
        """Against the other agents in the same frames, since a delay changes everyone's queues."""
        rows = run.rows(from_s, from_s + 4.9)
        times_ms, own = rows.eval(hop), rows.agent == agent
        return times_ms[own].median() - times_ms[~own].median()

    assert added_ms("agent-3", "query_ms - centre_ms", 0) == pytest.approx(20, abs=1)
    assert added_ms("agent-4", "latency_ms - agent_ms", 0) == pytest.approx(20, abs=1)
    # Held at its sender, a message also escapes the queue of the other nine agents' messages.
    assert added_ms("agent-5", "latency_ms - agent_ms", 5) == pytest.approx(20, abs=3)
    assert added_ms("agent-5", "query_ms - centre_ms", 5) == pytest.approx(20, abs=3)
    assert all(each["cpu_s"] > 0 < each["memory_mb"] for each in run.summary["services"].values())
