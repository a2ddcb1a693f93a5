"""Services as local processes."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing import Pipe
from pathlib import Path

from flcgrid.errors import RunError
from flcgrid.live.launch.outside import joining_file
from flcgrid.live.launch.process import Processes, Starter
from flcgrid.live.links.addresses import Addresses
from flcgrid.live.links.keys import provide_keys
from flcgrid.live.running import announced
from flcgrid.live.service.environment import QUIET_ENVIRONMENT
from flcgrid.plugins.names import is_plugin
from flcgrid.results.record.folder import RunFolder
from flcgrid.scenario.schema import Scenario

CONTROL_MODULES = [
    "flcgrid.live.service.warm_up",
    "flcgrid.agents.process",
    "flcgrid.live.service.entry",
]


class _Forked:
    def __init__(self, requests: socket.socket, service: str, *streams: int) -> None:
        self._answers, its_end = Pipe(duplex=False)
        try:
            with its_end:
                socket.send_fds(requests, [service.encode()], [*streams, its_end.fileno()])
            self.pid: int = self._answers.recv()
        except (OSError, EOFError):
            raise RunError("the fork server has died. See logs/fork-server.log") from None

    def wait(self) -> int:
        with self._answers, suppress(EOFError):
            return int(self._answers.recv())
        return 1


@contextmanager
def _fork_server(modules: list[str], environment: dict[str, str], log: Path) -> Iterator[Starter]:
    requests, its_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with its_end, log.open("ab") as output:
        server = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.fork_server", *modules],
            stdin=its_end.fileno(),
            stdout=output,
            stderr=output,
            env=environment,
            process_group=0,  # out of reach of Ctrl-C, which the launcher handles
        )
    with requests, server:
        try:
            yield partial(_Forked, requests)
        finally:
            server.kill()


@contextmanager
def process_runtime(
    folder: RunFolder,
    run_id: str,
    addresses: Addresses,
    scenario: Scenario,
    say: Callable[[str], None],
) -> Iterator[Processes]:
    with ExitStack() as stack:
        state = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="flcgrid-")))
        stack.callback(folder.console_url.unlink, missing_ok=True)
        inherited = {
            key: text for key, text in os.environ.items() if not key.startswith("FLCGRID_")
        }
        environment = inherited | QUIET_ENVIRONMENT | addresses.to_environment()
        environment |= {
            "FLCGRID_SUPERVISED": "1",
            "FLCGRID_RUN_ID": run_id,
            "FLCGRID_SCENARIO": str(folder.scenario.resolve()),
            "FLCGRID_OUT": str(folder.path.resolve()),
            "FLCGRID_OUT_ON_HOST": str(folder.path),
            "FLCGRID_KEYS": str(state / "keys"),
            "FLCGRID_STATE": str(state),
        }
        modules = CONTROL_MODULES + ["flcgrid.agents.rounds"] * scenario.learning.enabled
        modules += ["torch"] * is_plugin(scenario.learning.network)
        starter = stack.enter_context(_fork_server(modules, environment, folder.log("fork-server")))
        provide_keys(state / "keys", scenario.service_names, scenario.security)
        for agent in scenario.outside:
            stack.callback(folder.joining(agent).unlink, missing_ok=True)  # it holds secrets
            joining_file(scenario, agent, addresses, state / "keys", folder.joining(agent))
            say(f"Waiting for an outside {agent}, to be started with {folder.joining(agent)}")
        stack.enter_context(announced(folder.path, addresses, state / "keys"))
        yield Processes(starter)
