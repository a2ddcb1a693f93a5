"""Services as local processes."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from flcgrid import roster
from flcgrid.links.addresses import Addresses
from flcgrid.record.folder import RunFolder
from flcgrid.service.settings import QUIET_ENVIRONMENT


class Process:
    def __init__(self, service: str, environment: dict[str, str]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", roster.module_of(service), service],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            text=True,
            errors="replace",
            # A group, so that signals reach an agent's trainer too. Not a session: Linux shares
            # the processor evenly among sessions, whatever their priorities.
            process_group=0,
        )
        self._lock = threading.Lock()

    def lines(self) -> Iterator[str]:
        assert self._process.stdout
        with self._process.stdout as output:
            yield from output

    def wait(self) -> int:
        assert self._process.stdin
        with self._lock, self._process.stdin:
            status = self._process.wait()
        return status if status >= 0 else 128 - status

    def terminate(self) -> None:
        with self._lock:
            if self._process.returncode is None:
                os.kill(self._process.pid, signal.SIGTERM)

    def kill(self) -> None:
        self._signal_group(signal.SIGKILL)

    def freeze(self) -> None:
        self._signal_group(signal.SIGSTOP)

    def resume(self) -> None:
        self._signal_group(signal.SIGCONT)

    def frozen(self) -> bool:
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(self._process.pid).status() == psutil.STATUS_STOPPED
        return False

    def _signal_group(self, number: signal.Signals) -> None:
        # Only until the process is reaped: after that, its id may belong to someone else.
        with self._lock, suppress(ProcessLookupError):
            if self._process.returncode is None:
                os.killpg(self._process.pid, number)


class Processes:
    def __init__(self, environment: dict[str, str]) -> None:
        self._environment = environment

    def start(self, service: str) -> Process:
        return Process(service, self._environment)


@contextmanager
def process_runtime(folder: RunFolder, run_id: str, addresses: Addresses) -> Iterator[Processes]:
    state = folder.path.resolve() / ".state"
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("FLCGRID_")}
    own = {
        "FLCGRID_SUPERVISED": "1",
        "FLCGRID_RUN_ID": run_id,
        "FLCGRID_SCENARIO": str(folder.scenario.resolve()),
        "FLCGRID_OUT": str(folder.path.resolve()),
        "FLCGRID_STATE": str(state),
    }
    try:
        yield Processes(inherited | QUIET_ENVIRONMENT | addresses.to_environment() | own)
    finally:
        shutil.rmtree(state, ignore_errors=True)
