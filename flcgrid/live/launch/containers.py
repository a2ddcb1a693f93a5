"""Services as containers, set up as docker-compose.yml sets them up."""

import os
import socket
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import docker
import psutil
from docker.errors import APIError, DockerException
from docker.models.containers import Container
from docker.utils.socket import frames_iter

from flcgrid import roster
from flcgrid.errors import RunError
from flcgrid.live.launch.image import IMAGE
from flcgrid.live.links.addresses import Addresses
from flcgrid.live.links.keys import provide_keys
from flcgrid.live.running import PLANT_LABEL
from flcgrid.live.service import start
from flcgrid.live.service.environment import IMAGE_USER, QUIET_ENVIRONMENT
from flcgrid.plugins.load import PLUGINS
from flcgrid.results.record.folder import RunFolder
from flcgrid.scenario.schema import Scenario

ADDRESSES = Addresses(
    console="console:7100",  # the monitor's name on a network that it alone joins
    monitor="monitor:7101",
    plant="plant:7102",
    beacon="plant:7103",
    central="central:7104",
    fl_server="fl-server:7105",
)
# `nice` does not reach across containers. The others keep Docker's 1024: with less, a busy
# machine would starve the monitor, and cost rows.
CPU_SHARES = {roster.PLANT: 8192, roster.CENTRAL: 8192, roster.FL_SERVER: 128}
CONFINEMENT = {
    "cap_drop": ["ALL"],
    "security_opt": ["no-new-privileges:true"],
    # A dead peer's name must fail quickly, and not be asked of a resolver outside.
    "dns": ["127.0.0.1"],
    "dns_search": ["."],
    "dns_opt": ["timeout:1", "attempts:1"],
}
RUN_LABEL, _LAUNCHER_LABEL = "flcgrid.run", "flcgrid.launcher"


class Life:
    """A container from one start to its end. A restart keeps the container, and so its state."""

    def __init__(self, container: Container) -> None:
        self._container = container
        # Attached before the start, so that no line is missed. If we die, the service's input ends.
        streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
        self._socket: Any = container.attach_socket(params=streams)
        container.start()

    def lines(self) -> Iterator[str]:
        partial = {1: b"", 2: b""}
        for stream, data in frames_iter(self._socket, tty=False):  # type: ignore[no-untyped-call]
            *whole, partial[stream] = (partial[stream] + data).split(b"\n")
            yield from (line.decode(errors="replace") for line in whole)

    def wait(self) -> int:
        self._socket._response.close()
        with suppress(APIError):
            return int(self._container.wait()["StatusCode"])
        return 137  # it was removed from outside

    def terminate(self) -> None:
        with suppress(APIError):
            self._container.kill("SIGTERM")

    def kill(self) -> None:
        with suppress(APIError):
            self._container.kill()

    def freeze(self) -> None:
        with suppress(APIError):
            self._container.pause()

    def resume(self) -> None:
        with suppress(APIError):
            self._container.unpause()

    def frozen(self) -> bool:
        with suppress(APIError):
            self._container.reload()
        return self._container.status == "paused"


class Containers:
    def __init__(
        self,
        client: docker.DockerClient,
        folder: RunFolder,
        run_id: str,
        keys: Path,
        console: str,
        scenario: Scenario,
    ) -> None:
        """`console` is the host's address for it, or empty."""
        self._console, self._services = console, scenario.processes
        self._client, self._folder, self._run_id, self._keys = client, folder, run_id, keys
        self._labels = {RUN_LABEL: run_id, _LAUNCHER_LABEL: _launcher(os.getpid())}
        self._network = f"flcgrid-{run_id}"
        self._containers: dict[str, Container] = {}
        client.networks.create(self._network, internal=True, labels=self._labels)
        # Containers run as the user, who then owns the results, but never as root.
        self._user = f"{os.getuid()}:{os.getgid()}"
        if os.getuid() == 0:
            self._user = f"{IMAGE_USER}:{IMAGE_USER}"
            for path in (folder.path, *folder.path.rglob("*"), *keys.rglob("*")):
                os.chown(path, IMAGE_USER, -1)

    def start(self, service: str) -> Life:
        try:
            if service not in self._containers:
                self._containers[service] = self._create(service)
            return Life(self._containers[service])
        except DockerException as error:
            raise RunError(f"Docker could not start {service}: {error}") from None

    def _create(self, service: str) -> Container:
        folder = self._folder
        inputs = folder.scenario, folder.start_model, folder.path / "grid", folder.path / PLUGINS
        mounts = [_bind(x, f"/etc/flcgrid/{x.name}", read_only=True) for x in inputs if x.exists()]
        mounts += [
            _bind(self._keys / x, f"/keys/{x}", read_only=True) for x in self._services[service]
        ]
        found_by = (
            {PLANT_LABEL: str(self._folder.path.resolve())} if service == roster.PLANT else {}
        )
        out = f"/runs/{self._folder.path.resolve().name}"
        published = {}
        if service == roster.MONITOR:
            mounts.append(_bind(self._folder.path, out, read_only=False))
            if self._console:
                published = {ADDRESSES.console.partition(":")[2]: tuple(self._console.split(":"))}
        own = {
            "FLCGRID_SUPERVISED": "1",
            "FLCGRID_RUN_ID": self._run_id,
            "FLCGRID_SCENARIO": "/etc/flcgrid/scenario.toml",
            "FLCGRID_OUT": out,
            "FLCGRID_OUT_ON_HOST": str(self._folder.path),
            "FLCGRID_CONSOLE_ADDRESS": ADDRESSES.console if published else "",
            "FLCGRID_CONSOLE_URL": f"http://{self._console}/",
        }
        api: Any = self._client.api  # its type stubs are wrong about networks
        created = api.create_container(
            IMAGE,
            ["python", *start.command(service)],
            name=f"{self._network}-{service}",
            labels=self._labels | found_by,
            user=self._user,
            stdin_open=True,
            ports=list(published),
            environment=QUIET_ENVIRONMENT | ADDRESSES.to_environment() | own,
            host_config=api.create_host_config(
                network_mode=self._network,
                mounts=mounts,
                log_config={"type": "none"},  # the run's folder has the logs
                port_bindings=published,
                cpu_shares=CPU_SHARES.get(service, 1024 * len(self._services[service])),
                **CONFINEMENT,
            ),
            networking_config=api.create_networking_config(
                {self._network: api.create_endpoint_config(aliases=[service])}
            ),
        )
        if published:  # an internal network cannot publish a port
            bridge = self._client.networks.create(f"{self._network}-console", labels=self._labels)
            bridge.connect(created["Id"], aliases=[ADDRESSES.console.partition(":")[0]])
        return self._client.containers.get(created["Id"])


def _bind(source: "os.PathLike[str]", target: str, read_only: bool) -> docker.types.Mount:
    return docker.types.Mount(target, os.path.realpath(source), type="bind", read_only=read_only)


def _launcher(pid: int) -> str:
    return f"{socket.gethostname()}:{pid}"


def _remove(client: docker.DockerClient, run_id: str) -> None:
    def remove(container: Container) -> None:
        with suppress(APIError):  # another launcher is removing it
            container.remove(force=True, v=True)

    ours: dict[str, Any] = {"label": f"{RUN_LABEL}={run_id}"}
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(remove, client.containers.list(all=True, filters=ours, sparse=True)))
    for network in client.networks.list(filters=ours):
        with suppress(APIError):
            network.remove()


def _remove_orphans(client: docker.DockerClient) -> None:
    """A launcher that was killed outright leaves its containers stopped, but not removed."""
    for network in client.networks.list(filters={"label": _LAUNCHER_LABEL}):
        labels = network.attrs["Labels"]
        pid = int(labels[_LAUNCHER_LABEL].rpartition(":")[2])
        if labels[_LAUNCHER_LABEL] == _launcher(pid) and not psutil.pid_exists(pid):
            _remove(client, labels[RUN_LABEL])


@contextmanager
def container_runtime(
    client: docker.DockerClient, folder: RunFolder, run_id: str, scenario: Scenario, console: str
) -> Iterator[Containers]:
    _remove_orphans(client)
    keys = tempfile.TemporaryDirectory(prefix="flcgrid-")
    try:
        provide_keys(Path(keys.name), scenario.service_names, scenario.security)
        yield Containers(client, folder, run_id, Path(keys.name), console, scenario)
    except DockerException as error:
        raise RunError(f"Docker refused: {error}") from None
    finally:
        _remove(client, run_id)
        keys.cleanup()
        folder.console_url.unlink(missing_ok=True)
