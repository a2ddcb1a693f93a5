"""Services on hosts of their own: network namespaces on a bridge, and a one-node swarm."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack

import psutil
import pytest
import tomli_w
from testbed import EXAMPLES, FLCGRID, TRIANGLE, Deployment, Results, act, fault, wait_for

from flcgrid import roster

pytestmark = [pytest.mark.timeout(900), pytest.mark.slow]
THREE = roster.agent_names(3)
SCENARIO = {"duration_s": 16, "rate": 20, **TRIANGLE}
SCENARIO["control"] = {"fallback": "own.law:Damper"}
SCENARIO["events"] = [fault(1, bus=5), act(3, "kill", "central") | {"for_s": 2}, fault(4, bus=6)]


def sh(line):
    return subprocess.check_output(line.split(), text=True)


@pytest.fixture
def scenario(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/__init__.py").touch()  # Swarm takes no empty config
    shutil.copy(EXAMPLES / "own_controller.py", tmp_path / "own/law.py")
    (tmp_path / "own.toml").write_text(tomli_w.dumps(SCENARIO))
    return tmp_path / "own.toml"


def assert_ran(run):
    summary = run.summary
    assert (summary["status"], summary["verdict"], summary["fallbacks"]) == (
        "finished",
        "stable",
        [],
    )
    assert all(each["confirmed"] for each in summary["events"])
    assert sorted(run.switched("flc", 3, 4)) == sorted(run.switched("cpfl", 5, 16)) == THREE
    assert run.events("round", clients=3)
    assert summary["frames"]["unrecorded"] == 0


class Hosts:
    """A network namespace for each service, on a bridge in one more."""

    def __init__(self, stack, scenario, scratch):
        self._stack, self._scratch, self._hub = stack, scratch, f"flc{uuid.uuid4().hex[:6]}"
        self._addresses = {x: f"10.77.0.{i}" for i, x in enumerate(roster.service_names(THREE), 1)}
        owners = {"MONITOR": "monitor", "PLANT": "plant", "BEACON": "plant"}
        owners |= {"CENTRAL": "central", "FL_SERVER": "fl-server"}
        self._shared = {"FLCGRID_SCENARIO": str(scenario), "FLCGRID_RUNS": str(scratch / "runs")}
        for port, (key, name) in enumerate(owners.items(), 9000):
            self._shared[f"FLCGRID_{key}_ADDRESS"] = f"{self._addresses[name]}:{port}"
        sh(f"{FLCGRID} keys {scratch}/keys {scenario}")
        self._add_namespace(self._hub)
        sh(f"ip -n {self._hub} link add switch up type bridge")
        self.keepers = {}
        for name in self._addresses:
            shutil.copytree(scratch / "keys" / name, scratch / name / name)
            self.start(name)

    def _add_namespace(self, space):
        sh(f"ip netns add {space}")
        self._stack.callback(sh, f"ip netns delete {space}")

    def start(self, name):
        self._add_namespace(space := f"{self._hub}-{uuid.uuid4().hex[:6]}")
        sh(f"ip -n {self._hub} link add {name} up master switch type veth peer eth0 netns {space}")
        address, own = self._addresses[name], self._scratch / name
        for command in (f"address add {address}/24 dev eth0", "link set eth0 up", "link set lo up"):
            sh(f"ip -n {space} {command}")
        alone = {"FLCGRID_BIND": address, "FLCGRID_KEYS": own, "FLCGRID_STATE": own / "state"}
        command = ["ip", "netns", "exec", space, sys.executable, "-m", "flcgrid.keeper", name]
        keeper = subprocess.Popen(command, env=os.environ | self._shared | alone)
        self.keepers[name] = self._stack.enter_context(keeper)
        self._stack.callback(keeper.terminate)

    def vanish(self, name):
        """Its cable goes first, so that nobody hears its sockets close."""
        sh(f"ip -n {self._hub} link delete {name}")
        keeper = psutil.Process(self.keepers[name].pid)
        for each in (keeper, *keeper.children(recursive=True)):
            each.kill()


@pytest.fixture
def hosts(tmp_path):
    if os.getuid() or not shutil.which("ip"):
        pytest.skip("namespaces need root and iproute2")
    with ExitStack() as stack:
        yield lambda scenario: Hosts(stack, scenario, tmp_path)


def test_each_service_in_a_network_namespace_of_its_own(hosts, scenario, tmp_path):
    assert [each.wait(200) for each in hosts(scenario).keepers.values()] == [0] * 7
    assert_ran(Results(next(tmp_path.glob("runs/*"))))


def test_services_reconnect_to_each_host_that_vanishes_and_is_replaced(hosts, scenario, tmp_path):
    scenario.write_text(tomli_w.dumps(SCENARIO | {"duration_s": float("inf"), "events": []}))
    testbed = hosts(scenario)
    run = Results(wait_for(lambda: list(tmp_path.glob("runs/*")))[0])
    wait_for(lambda: run.events("round", clients=3))
    for name in ("central", "fl-server", "agent-2", "monitor"):
        testbed.vanish(name)
        testbed.start(name)
        ready_s = wait_for(lambda x=name: run.events("ready", service=x)[1:], 60)[0]["t_s"]
        wait_for(lambda t_s=ready_s: run.events("round", t_s, clients=3), 60)
        if name in ("central", "agent-2"):
            wait_for(lambda t_s=ready_s: len(run.switched("cpfl", t_s, t_s + 60)) == 3, 60)
    testbed.vanish("plant")
    testbed.start("plant")
    (folder,) = wait_for(lambda: set(tmp_path.glob("runs/*")) - {run.folder}, 60)
    wait_for(lambda: Results(folder).events("round", clients=3), 60)


def test_a_deployment_of_another_grid_runs_under_compose(client, scenario, tmp_path):
    sh(f"{FLCGRID} compose {scenario} --out {tmp_path}/deployment")
    deployment = Deployment(tmp_path / "deployment")
    try:
        deployment.compose("up", "--no-build")
    finally:
        deployment.compose("down", "--volumes", "--timeout", "1")
    assert_ran(Results(next(tmp_path.glob("deployment/runs/*"))))


def test_a_stack_runs_on_a_swarm_of_one_node_in_place_of_an_earlier_one(client, scenario, tmp_path):
    if client.info()["Swarm"]["LocalNodeState"] != "inactive":
        pytest.skip("this engine is in a swarm that is not the test's")
    name = f"flcgridtest{uuid.uuid4().hex[:8]}"
    for folder, changes in (("earlier", {"events": []}), ("stack", {})):
        scenario.write_text(tomli_w.dumps(SCENARIO | {"duration_s": 45} | changes))
        sh(f"{FLCGRID} compose {scenario} --swarm --out {tmp_path}/{folder}")

    def deploy(folder):
        sh(f"docker stack deploy --prune --resolve-image never -c {folder}/stack.yml {name}")

    def output(service):
        running = client.containers.list(filters={"name": f"{name}_{service}"}, ignore_removed=True)
        return "".join(each.logs().decode() for each in running)

    def remove_volumes():
        for volume in client.volumes.list(filters={"label": f"com.docker.stack.namespace={name}"}):
            wait_for(
                lambda volume=volume: (
                    not client.containers.list(True, filters={"volume": volume.name}, sparse=True)
                )
            )
            volume.remove()

    with ExitStack() as stack:
        sh("docker swarm init --advertise-addr 127.0.0.1 --listen-addr 127.0.0.1")
        stack.callback(remove_volumes)
        stack.callback(sh, "docker swarm leave --force")
        deploy(tmp_path / "earlier")
        wait_for(lambda: "streaming" in output("plant"), 300)
        earlier = {x.id for x in client.containers.list(filters={"name": name}, sparse=True)}
        deploy(tmp_path / "stack")
        wait_for(lambda: earlier.isdisjoint(x.id for x in client.containers.list(sparse=True)))
        assert wait_for(lambda: re.search(r"attack it at \S+:7100/\w{32}/", output("monitor")))

        def ended():
            time.sleep(2)
            tasks = sh(f"docker stack ps --no-trunc --format json {name}").splitlines()
            assert not [task for task in map(json.loads, tasks) if task["Error"]]
            return any('"Complete' in task and "_monitor." in task for task in tasks)

        def handed_back():
            return not ended() and "handing back" in output("agent-1")

        wait_for(handed_back, 300)
        assert "ordered for" in sh(f"{FLCGRID} attack cut agent-1/fl-server --for-s 2 --run /runs")
        central = {"service": f"{name}_central"}
        (task,) = client.api.tasks(central | {"desired-state": "running"})
        sh(f"docker service scale --detach {name}_central=0")
        # Swarm starts no new task while it still lists the stopped one.
        wait_for(lambda: task["ID"] not in [each["ID"] for each in client.api.tasks(central)])
        sh(f"docker service scale --detach {name}_central=1")
        wait_for(ended, 400)
        monitor = client.containers.list(all=True, filters={"name": f"{name}_monitor"})[0]
        sh(f"docker cp {monitor.id}:/runs {tmp_path}/runs")
    assert_ran(run := Results(max(tmp_path.glob("runs/*"))))
    back_s = run.events("ready", service="central")[2]["t_s"]
    assert sorted(run.switched("cpfl", back_s, 45)) == THREE
