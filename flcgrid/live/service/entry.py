"""The start and end of a service's process."""

import _thread
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from typing import NoReturn

from flcgrid.errors import InputError, RunError
from flcgrid.live.service.context import Service
from flcgrid.live.service.settings import Settings
from flcgrid.openmp import register_and_remove


def run_service(
    name: str,
    serve: Callable[[Service], None],
    before_threads: Callable[[str, Settings], None] | None = None,
) -> NoReturn:
    """Run `serve`, which returns once `Service.stopping` is set. `before_threads` may fork."""
    die_with_any_thread()
    register_and_remove()
    status = 0
    try:
        settings = Settings.from_environment()
        guests = _guests_of(name, settings)
        if before_threads:
            for each in (name, *guests):
                before_threads(each, settings)
        service = Service(name, settings)
        service.guests += [Service(each, settings, service) for each in guests]
        for number in (signal.SIGTERM, signal.SIGINT):
            # In a thread: the interrupted code may be holding the event's lock.
            signal.signal(number, lambda *_: _thread.start_new_thread(service.stopping.set, ()))
        if service.settings.supervised:
            threading.Thread(target=_follow_launcher, args=(service,), daemon=True).start()
        try:
            serve(service)
        finally:
            service.close()
    except RunError as error:
        print(error, file=sys.stderr)
        status = error.exit_status
    except Exception:
        traceback.print_exc()
        status = 1
    os._exit(status)  # gRPC's threads can hang an ordinary exit


def _guests_of(name: str, settings: Settings) -> tuple[str, ...]:
    """The other services of its process."""
    for host, names in settings.scenario.processes.items():
        if name == host:
            return names[1:]
        if name in names:
            raise InputError(f"{name} runs in the process of {host}, so start that one alone.")
    return ()


def die_with_any_thread() -> None:
    """A service that has lost a thread must not look alive."""

    def crash(failure: threading.ExceptHookArgs) -> None:
        traceback.print_exception(failure.exc_value)
        os._exit(1)

    threading.excepthook = crash


def _follow_launcher(service: Service) -> None:
    """Our input closes when the launcher dies, however it dies."""
    while os.read(0, 1):
        pass
    service.stopping.set()
