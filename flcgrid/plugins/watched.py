"""Runs the user's functions in a thread of their own, so that they cannot break or hang ours."""

import ctypes
import math
import queue
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from flcgrid.plugins.load import in_brief

OVERRUNS = 3  # in a row, after which a function is given up
HUNG_S = 2.0  # past its deadline, when time is simulated

type Job = tuple[int, Callable[..., Any], tuple[Any, ...]]
type Outcome = tuple[int, float | str, float]  # a value or a cause, and the seconds that it took


@dataclass(frozen=True)
class Limit:
    deadline_s: float
    real_time: bool  # otherwise a late value is waited for and used, so that runs repeat


def _work(
    jobs: "queue.SimpleQueue[list[Job] | None]", done: "queue.SimpleQueue[list[Outcome]]"
) -> None:
    while batch := jobs.get():
        outcomes: list[Outcome] = []
        for slot, function, arguments in batch:
            began_s, value = time.perf_counter(), ""
            try:
                number = float(function(*arguments))
                value = "" if abs(number) < 1e9 else f"it gave {number}"
            except _Abandoned:
                return
            except BaseException as error:
                value = f"it raised {in_brief(error)}"
            outcomes.append((slot, value or number, time.perf_counter() - began_s))
        done.put(outcomes)


class _Abandoned(SystemExit):
    pass


class Watched:
    """Each slot is one function. `tell` hears of a slot that is given up, and why.

    `missed` hears of each frame that went without a value because it was late.
    """

    def __init__(
        self,
        limit: Limit,
        tell: Callable[[int, str], None],
        missed: Callable[[], None] = lambda: None,
    ) -> None:
        self._limit, self._tell, self._missed = limit, tell, missed
        self._functions: dict[int, Callable[..., Any]] = {}
        self._overruns: dict[int, int] = {}
        self._jobs: queue.SimpleQueue[list[Job] | None] = queue.SimpleQueue()
        self._done: queue.SimpleQueue[list[Outcome]] = queue.SimpleQueue()
        self._thread = threading.Thread(target=_work, args=(self._jobs, self._done), daemon=True)
        self._thread.start()
        self._busy = False
        self.close = weakref.finalize(self, self._jobs.put, None)

    def make(self, slot: int, maker: Callable[[], Callable[..., Any]]) -> None:
        """Sets a slot's function. One that has been given up stays so."""
        if slot in self._functions or slot not in self._overruns:
            self._overruns[slot] = 0
            try:
                self._functions[slot] = maker()
            except (Exception, SystemExit) as error:
                self._give_up(slot, f"setting it up raised {in_brief(error)}")

    def __call__(self, arguments: Sequence[tuple[int, tuple[Any, ...]]]) -> dict[int, float]:
        """The values of the slots that gave one."""
        limit, functions = self._limit, self._functions
        batch = [(slot, functions[slot], each) for slot, each in arguments if slot in functions]
        if not batch:
            return {}
        wait_s = limit.deadline_s if limit.real_time else limit.deadline_s * len(batch) + HUNG_S
        self._busy = self._busy and self._take(0) is None  # a value from an earlier frame is stale
        if not self._busy:
            self._jobs.put(batch)
        if self._busy or (outcomes := self._take(wait_s)) is None:
            self._busy = True
            self._missed()
            for slot, *_ in batch:
                self._overran(slot, 1 if limit.real_time else OVERRUNS)
            if not functions:  # which ends a loop in Python, though not one in compiled code
                thread = ctypes.c_ulong(self._thread.ident or 0)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_Abandoned))
            return {}
        for slot, _, seconds in outcomes:
            if seconds > limit.deadline_s:
                self._overran(slot, 1)
            else:
                self._overruns[slot] = 0
        return {slot: x for slot, x, _ in outcomes if slot in functions and not isinstance(x, str)}

    def _take(self, wait_s: float) -> list[Outcome] | None:
        with suppress(queue.Empty):
            outcomes = self._done.get(timeout=wait_s if wait_s < math.inf else None)
            for slot, value, _ in outcomes:
                if isinstance(value, str):
                    self._give_up(slot, value)
            return outcomes
        return None

    def _overran(self, slot: int, times: int) -> None:
        self._overruns[slot] += times
        if self._overruns[slot] >= OVERRUNS and slot in self._functions:
            self._give_up(
                slot, f"it overran its deadline of {1000 * self._limit.deadline_s:.3g} ms"
            )

    def _give_up(self, slot: int, cause: str) -> None:
        self._functions.pop(slot, None)
        self._tell(slot, cause)
