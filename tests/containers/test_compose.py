"""docker-compose.yml, attacked with Compose's own commands."""

import errno
import json
import os
import re
import shutil
import subprocess
import time

import pytest
import requests
from deployment import outages_in_events
from testbed import AGENTS, FLCGRID, ROOT, Deployment, assert_dated_by_frames, wait_for

from flcgrid.live.launch.containers import ADDRESSES, CPU_SHARES
from flcgrid.live.launch.image import IMAGE

pytestmark = pytest.mark.timeout(900)
USER = 4321  # the checkout's owner, where the tests can choose one


def printed_addresses(run):
    return re.findall(r"attack it at (\S+)", run.compose("logs", "--no-color", "monitor"))


def rejoin(network, container):
    """Once every connection has been given up."""
    time.sleep(5)
    network.connect(container, aliases=["central"])


@pytest.fixture(scope="module")
def run(client, tmp_path_factory):
    checkout = tmp_path_factory.mktemp("checkout")
    shutil.copy(ROOT / "docker-compose.yml", checkout)
    shutil.copytree(ROOT / "scenarios", checkout / "scenarios")
    checkout.chmod(0o755)
    if os.getuid() == 0:
        for path in (checkout, checkout / "scenarios"):
            os.chown(path, USER, USER)
    (checkout / "deploy").symlink_to(ROOT / "deploy")
    run = Deployment(checkout)
    try:
        run.compose("up", "-d", "--no-build")
        run.folder = wait_for(lambda: list(checkout.glob("runs/*")), 300)[0]
        wait_for(lambda: len(run.events("round", clients=10)) >= 12, 300)
        ours = {"label": f"com.docker.compose.project={run.project}"}

        began_unix_s = int(time.time())
        run.compose("kill", "central")
        run.until_on("flc", AGENTS)
        wait_for(lambda: run.events("settled", trip="16-17"))
        (run.url,) = printed_addresses(run)
        restart = {"action": "restart", "target": "central"}
        run.without_token = requests.post(f"http://127.0.0.1:{run.port}/order", json=restart)
        run.offered = requests.post(f"{run.url}order", json=restart).json()
        probe = "import socket; print(socket.socket().connect_ex(('monitor', 7100)))"
        run.from_an_agent = int(run.compose("exec", "-T", "agent-1", "python", "-Ic", probe))
        run.compose(*run.offered["command"].split()[2:])
        run.until_on("cpfl", AGENTS)
        run.containers = [each.attrs for each in client.containers.list(filters=ours)]
        run.networks = [each.attrs for each in client.networks.list(filters=ours)]

        (central,) = client.containers.list(filters=ours | {"name": "central"})
        (network,) = map(client.networks.get, central.attrs["NetworkSettings"]["Networks"])
        for count, attack, undo in (
            (2, central.pause, central.unpause),
            (3, lambda: network.disconnect(central), lambda: rejoin(network, central)),
        ):
            attack()
            wait_for(lambda n=count: len(run.events("silent", target="central")) == n)
            undo()
            wait_for(lambda n=count: len(run.events("back", target="central")) == n)
            run.until_on("cpfl", AGENTS)
        run.shown = requests.get(f"{run.url}state").json()["outages"]
        run.dockers_unix_s = outages_in_events(client, central, began_unix_s)

        run.killed_s = run.now_s()
        run.compose("kill", "agent-3", "fl-server")
        run.until_on("flc", set(AGENTS) - {"agent-3"})
        wait_for(lambda: run.events("silent", target="agent-3"))
        run.compose("start", "agent-3", "fl-server")
        back_s = wait_for(lambda: run.events("ready", run.killed_s, service="agent-3"))[0]["t_s"]
        wait_for(lambda: len(run.switched("cpfl", back_s, back_s + 60)) == 10)
        wait_for(lambda: run.events("round", back_s, clients=10))
        run.ordered = [
            json.loads(
                subprocess.check_output([FLCGRID, "attack", *line.split(), "--json"], cwd=checkout)
            )
            for line in (
                f"freeze agent-5 --for-s 1 --run {run.folder}",
                f"false-pa agent-6 --bias-pm 0.2 --for-s 1 --run {run.folder}",
            )
        ]
        wait_for(lambda: run.events("action", action="resume"))
        run.compose("restart", "monitor")
        wait_for(lambda: len(run.events("console")) == 2)
        run.after_restart = requests.get(f"{run.url}state")
        run.compose("stop")
        run.logs = run.compose("logs", "--no-color")
        yield run
    finally:
        run.compose("down", "--volumes", "--timeout", "1")


def test_the_grid_survives_the_centres_container(run):
    fault = next(each for each in run.summary["faults"] if each["trip"] == "16-17")
    assert (fault["bus"], fault["unseen"], fault["central_share"]) == (16, True, 0)
    assert fault["settling_s"] is not None
    assert fault["pa_rmse_pu"]["model"] < fault["pa_rmse_pu"]["untrained"]


def test_outages_by_hand_are_dated_by_frames_and_docker_agrees(run):
    outages = [each for each in run.summary["outages"] if each["service"] == "central"]
    told = run.events("silent", target="central")
    for outage, event, dockers_s in zip(outages, told, run.dockers_unix_s.values(), strict=True):
        assert_dated_by_frames(run, outage)
        assert -0.05 < dockers_s - (event["unix_s"] - event["t_s"] + outage["from_s"]) < 2
        assert outage["switched"]
        assert 0 < outage["failover_s"] < 0.2
        assert outage["recovery_s"] > 0.5
    assert re.fullmatch(r"central silent at .* on FLC within \d+ ms. Back at .*", run.shown[0])
    assert "<h2>Outages</h2>" in (run.folder / "report.html").read_text()


def test_a_killed_agent_puts_nine_on_flc_and_returns_with_its_model(run):
    (outage,) = [each for each in run.summary["outages"] if each["service"] == "agent-3"]
    assert_dated_by_frames(run, outage)
    rows = run.rows(outage["from_s"] + 1, outage["to_s"] - 0.5).dropna(subset="mode")
    assert set(rows["mode"]) == {"flc"}
    assert set(rows.agent) == set(AGENTS) - {"agent-3"}
    assert run.rows(outage["to_s"], outage["to_s"] + 1, ["agent-3"]).model_version.min() >= 12


def test_a_killed_flower_server_resumes_from_its_checkpoint(run):
    numbers = [each["round"] for each in run.summary["learning"]["rounds"]]
    assert numbers == sorted(set(numbers))
    assert "resuming after round" in run.events("ready", service="fl-server")[1]["message"]


def test_flcgrid_attack_acts_without_a_launcher(run):
    assert [each["confirmed"] for each in run.ordered + run.summary["events"]] == [True] * 4
    frozen = run.summary["events"][0]
    assert run.rows(frozen["t_s"] + 0.2, frozen["t_s"] + 0.8, ["agent-5"]).command_pu.isna().all()


def test_the_console_shows_the_command_that_it_cannot_run_and_no_agent_reaches_it(run):
    assert run.offered["command"] == "docker compose restart central"
    assert run.from_an_agent == errno.ECONNREFUSED


def test_the_consoles_token_is_needed_outlives_the_monitor_and_is_not_recorded(run):
    token = re.fullmatch(rf"http://127.0.0.1:{run.port}/(\w{{32}})/", run.url)[1]
    assert (run.without_token.status_code, run.after_restart.status_code) == (403, 200)
    files = [each for each in run.folder.rglob("*") if each.is_file()]
    assert not [each for each in files if token.encode() in each.read_bytes()]


def test_the_logs_tell_the_story(run):
    for line in (
        "switching to local control (flc)",
        "central has gone silent",
        "fault cleared by tripping line 16-17",
        "the grid held: it settled",
        "handing back to CPFL",
        "no query from agent-3",
        f"the report is runs/{run.folder.name}/report.html",
    ):
        assert line in run.logs
    assert "Traceback" not in run.logs
    assert run.summary["status"] == "stopped"


def test_containers_are_confined_and_healthy(run):
    assert not run.events("unhealthy")
    assert len(run.containers) == 14
    assert sorted(network["Internal"] for network in run.networks) == [False, True]
    for container in run.containers:
        service = container["Config"]["Labels"]["com.docker.compose.service"]
        assert container["Config"]["User"] == "10001"
        assert not any("docker.sock" in mount["Source"] for mount in container["Mounts"])
        keys = [
            each["Destination"] for each in container["Mounts"] if "/keys" in each["Destination"]
        ]
        assert keys == [f"/keys/{service}"]
        assert len(container["NetworkSettings"]["Networks"]) == 1 + (service == "monitor")
        bindings = (container["HostConfig"]["PortBindings"] or {}).values()
        assert [each[0]["HostIp"] for each in bindings] == ["127.0.0.1"] * (service == "monitor")
        # `flcgrid up --runtime docker` must measure the same deployment.
        assert container["HostConfig"]["CpuShares"] == CPU_SHARES.get(service, 0)
        assert container["HostConfig"]["DnsOptions"] == ["timeout:1", "attempts:1"]
        addresses = {"=".join(pair) for pair in ADDRESSES.to_environment().items()}
        assert addresses <= set(container["Config"]["Env"])


def test_the_image_is_under_2_gb(client, run):
    assert client.images.get(run.containers[0]["Image"]).attrs["Size"] < 2e9


def test_the_image_imports_from_its_bundle_unless_a_package_has_changed(client):
    loader = "python -c 'import psutil._common as x; print(type(x.__loader__).__name__)'"
    script = f"{loader}; touch /opt/flcgrid/lib/*.12/site-packages/psutil/__init__.py; {loader}"
    options = {"user": "root", "network_mode": "none", "remove": True}
    options["tmpfs"] = {"/var/lib/flcgrid": ""}  # or its volume would stay behind
    output = client.containers.run(IMAGE, ["sh", "-c", script], **options)
    assert output.split() == [b"BundledLoader", b"SourceFileLoader"]


def test_the_checkouts_owner_can_read_and_delete_the_results(run):
    owner = {"user": USER, "group": USER, "extra_groups": []} if os.getuid() == 0 else {}
    script = "cat runs/*/*.* runs/*/frames.parquet/* 2>&1 | grep -ac denied; rm -r runs"
    done = subprocess.run(["sh", "-c", script], cwd=run.checkout, capture_output=True, **owner)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"0\n", b"")
