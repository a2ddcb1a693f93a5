"""Several agents in one process."""

import os
import subprocess
import sys

import tomli_w
import yaml
from testbed import AGENTS, EVERYTHING, FLCGRID, Up


def test_sharing_changes_nothing_in_the_record(tmp_path):
    runs = [
        Up(tmp_path, "--lockstep", scenario=EVERYTHING | {"agents_per_process": count})
        for count in (1, 5)
    ]
    apart, shared = (each.finish() for each in runs)
    assert "Running 14 services as 8 processes" in shared.output
    assert shared.table.equals(apart.table)
    for key in ("trajectory_sha256", "frames", "events", "outages", "switches", "links"):
        assert shared.summary[key] == apart.summary[key]


def test_a_container_holds_the_keys_of_its_own_agents_and_no_others(tmp_path):
    (path := tmp_path / "shared.toml").write_text(tomli_w.dumps({"agents_per_process": 4}))
    for folder, flags in (("project", []), ("stack", ["--swarm"])):
        subprocess.run([FLCGRID, "compose", path, "--out", tmp_path / folder, *flags], check=True)
    project = yaml.safe_load((tmp_path / "project/docker-compose.yml").read_text())["services"]
    stack = yaml.safe_load((tmp_path / "stack/stack.yml").read_text())
    assert [name for name in project if name in AGENTS] == AGENTS[::4]
    assert project["agent-5"]["volumes"][1:] == [f"keys-{x}:/keys/{x}:ro" for x in AGENTS[4:8]]
    secrets = stack["services"]["agent-5"]["secrets"]
    assert [x["target"] for x in secrets] == [f"/keys/{x}/{x}.json" for x in AGENTS[4:8]]
    assert {x["source"] for x in secrets} <= stack["secrets"].keys()


def test_an_agent_that_another_hosts_is_not_started_twice(tmp_path):
    (path := tmp_path / "shared.toml").write_text("agents_per_process = 4\nsecurity = false")
    done = subprocess.run(
        [sys.executable, "-m", "flcgrid.agents", "agent-6"],
        env=os.environ | {"FLCGRID_SCENARIO": str(path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert "agent-6 runs in the process of agent-5" in done.stderr
