"""One service under the launcher's care: its lives, its output, and the actions on it."""

import json
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

from flcgrid.launch.runtime import Handle, Runtime
from flcgrid.links.clock import PlantTime
from flcgrid.record.events import Event, make_event
from flcgrid.roster import LAUNCHER, ServiceAction

CONFIRM_S = 5.0  # how long an action may take to show

_PAST = {"kill": "killed", "restart": "restarted", "freeze": "froze", "resume": "resumed"}


@dataclass(frozen=True)
class Printed:
    """A line that is no event, such as part of a traceback."""

    service: str
    line: str


@dataclass(frozen=True)
class Exited:
    service: str
    status: int
    asked: bool  # the launcher ended it
    was_ready: bool
    last_line: str


type News = Event | Printed | Exited


@dataclass
class _Life:
    handle: Handle
    asked: bool = False
    ended: threading.Event = field(default_factory=threading.Event)


class Supervised:
    """`submit` runs this service's actions in order, beside those of the other services."""

    def __init__(self, name: str, runtime: Runtime, tell: Callable[[News], None]) -> None:
        self.name, self._runtime, self._tell = name, runtime, tell
        self._life: _Life | None = None
        self._worker = ThreadPoolExecutor(1, thread_name_prefix=name)

    def submit(self, job: Callable[[], None], run_time: PlantTime) -> Future[None]:
        def guarded() -> None:
            try:
                job()
            except Exception as error:
                message = f"{self.name}: {error}"
                self._tell(make_event(LAUNCHER, "failure", message, run_time.now_s(), fatal=True))

        return self._worker.submit(guarded)

    def start(self) -> None:
        self._life = _Life(self._runtime.start(self.name))
        threading.Thread(target=self._watch, args=(self._life,), daemon=True).start()

    @property
    def responsive(self) -> bool:
        life = self._life
        return life is not None and not life.ended.is_set() and not life.handle.frozen()

    def submit_action(self, action: ServiceAction, at_s: float, run_time: PlantTime) -> None:
        """Carry it out, and tell of it. In lockstep it takes no time."""

        def job() -> None:
            began_s, clock_s = run_time.now_s(), time.monotonic()
            confirmed = self._act(action)
            done_s = round(began_s + time.monotonic() - clock_s, 6)
            began_s, done_s = (at_s, at_s) if run_time.stepped else (began_s, done_s)
            message = f"{_PAST[action] if confirmed else f'could not {action}'} {self.name}"
            details = {"action": action, "at_s": at_s, "target": self.name, "done_s": done_s}
            self._tell(
                make_event(LAUNCHER, "action", message, began_s, confirmed=confirmed, **details)
            )

        self.submit(job, run_time)

    def _act(self, action: ServiceAction) -> bool:
        """True once the action's effect has been seen."""
        life = self._life
        alive = life is not None and not life.ended.is_set()
        if action == "restart":
            self.stop(patience_s=0)
            self.start()
            return True
        if life is None or not alive:
            return False
        if action == "kill":
            self.stop(patience_s=0)
            return life.ended.is_set()
        if life.handle.frozen() == (action == "freeze"):
            return False
        (life.handle.freeze if action == "freeze" else life.handle.resume)()
        give_up_s = time.monotonic() + CONFIRM_S
        while life.handle.frozen() != (action == "freeze"):
            if time.monotonic() > give_up_s:
                return False
            time.sleep(0.002)
        return True

    def stop(self, patience_s: float) -> None:
        """Ask the service to end, and kill it if it has not within `patience_s`."""
        life = self._life
        if life is None or life.ended.is_set():
            return
        life.asked = True
        if patience_s:
            if life.handle.frozen():
                life.handle.resume()  # so that it can hand in its last rows
            life.handle.terminate()
        if not life.ended.wait(patience_s):
            if patience_s:
                self._tell(
                    Printed(self.name, f"killed, after {patience_s:g} s of asking it to stop")
                )
            life.handle.kill()
            life.ended.wait(CONFIRM_S)

    def _watch(self, life: _Life) -> None:
        ready, last_line = False, ""
        for line in life.handle.lines():
            if event := _event_in(line):
                ready |= event["kind"] == "ready"
                self._tell(event)
            elif line.strip():
                last_line = line.strip()
                self._tell(Printed(self.name, line.rstrip()))
        self._tell(Exited(self.name, life.handle.wait(), life.asked, ready, last_line))
        life.ended.set()


def _event_in(line: str) -> Event | None:
    with suppress(ValueError):
        if isinstance(event := json.loads(line), dict) and "kind" in event:
            return event
    return None
