"""Runs the user's functions in a thread of their own, so that they cannot break or hang ours."""

import ctypes
import queue
import reprlib
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from flcgrid.plugins.load import in_brief

OVERRUNS = 3  # in a row, after which a function is given up
HUNG_S = 2.0  # past its deadline, when time is simulated
HEAD_START_S = 0.1  # past its deadline, after which the next function starts beside a late one
LARGEST = 1e9

type Job = tuple[int, Callable[..., Any], tuple[Any, ...]]
type Outcome = tuple[int, complex | str, float]  # a value or a cause, and the seconds that it took
type Convert = Callable[[Any], complex | str]


@dataclass(frozen=True)
class Limit:
    deadline_s: float
    real_time: bool  # otherwise a late value is waited for and used, so that runs repeat


def as_number(value: Any) -> float | str:
    """The number, or why it is none. `float` alone would accept "1.5" and True."""
    if isinstance(value, float):
        return float(value) if abs(value) < LARGEST else f"it gave {value}"
    if not isinstance(value, str | bytes | bool | np.bool | complex | np.complexfloating):
        with suppress(TypeError, ValueError, RuntimeError, OverflowError):
            return as_number(float(value))
    return f"it gave {reprlib.repr(value)} in place of a number"


def as_command(value: Any) -> complex | str:
    """As `as_number`, for Pu or for the pair (Pu, Qu), which becomes Pu + jQu."""
    if not (isinstance(value, tuple) and len(value) == 2):
        return as_number(value)
    active, reactive = map(as_number, value)
    if isinstance(active, str) or isinstance(reactive, str):
        return active if isinstance(active, str) else reactive
    return complex(active, reactive)


def as_truth(value: Any) -> float | str:
    """As `as_number`, for a yes or a no. A function that returns nothing says no."""
    if value is None or isinstance(value, bool | np.bool):
        return float(bool(value))
    number = as_number(value)
    return f"it gave {reprlib.repr(value)} for true or false" if isinstance(number, str) else number


class _Abandoned(SystemExit):
    pass


class _Worker:
    """A thread that takes a frame's jobs at once, since each hand-over costs more than a job."""

    def __init__(self, convert: Convert) -> None:
        self._convert = convert
        self._orders: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._done: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._jobs: deque[Job] = deque()
        self.outcomes: list[Outcome] = []
        self.began_s, self.busy = 0.0, False  # when the current job began
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def _work(self) -> None:
        with suppress(_Abandoned, IndexError):  # its jobs may be taken away at any moment
            self._serve()

    def _serve(self) -> None:
        jobs, convert = self._jobs, self._convert
        while self._orders.get():
            while jobs:
                slot, function, arguments = jobs.popleft()
                self.began_s = began_s = time.perf_counter()
                try:
                    value = convert(function(*arguments))
                except _Abandoned:
                    return
                except BaseException as error:
                    value = f"it raised {in_brief(error)}"
                self.outcomes.append((slot, value, time.perf_counter() - began_s))
            self._done.put(True)

    def start(self, jobs: Sequence[Job]) -> None:
        self.outcomes, self.began_s, self.busy = [], time.perf_counter(), True
        self._jobs.extend(jobs)
        self._orders.put(True)

    def wait(self, wait_s: float) -> bool:
        """True once it has done all its jobs."""
        if self.busy:
            with suppress(queue.Empty):
                self.busy = not self._done.get(timeout=min(wait_s, threading.TIMEOUT_MAX))
        return not self.busy

    def wait_for_each(self, limit_s: float) -> bool:
        """False as soon as one job has taken this long."""
        while not self.wait(max(self.began_s + limit_s - time.perf_counter(), 0)):
            if time.perf_counter() >= self.began_s + limit_s:
                return False
        return True

    def close(self) -> None:
        """It interrupts a job in Python, though not one in compiled code."""
        self._jobs.clear()
        if not self.wait(0) and self._thread.is_alive():
            self.busy = False
            thread = ctypes.c_ulong(self._thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, ctypes.py_object(_Abandoned))
        self._orders.put(False)


class Watched:
    """Each slot is one function. `tell` hears of a slot that is given up, and why.

    `missed` hears of each frame that went without a value because it was late.
    """

    def __init__(
        self,
        limit: Limit,
        tell: Callable[[int, str], None],
        missed: Callable[[], None] = lambda: None,
        convert: Convert = as_number,
    ) -> None:
        self._limit, self._tell, self._missed, self._convert = limit, tell, missed, convert
        self._functions: dict[int, Callable[..., Any]] = {}
        self._overruns: dict[int, int] = {}
        self.given_up: set[int] = set()
        self._start_worker()

    def _start_worker(self) -> None:
        self._worker = _Worker(self._convert)
        self.close = weakref.finalize(self, self._worker.close)

    def make(self, slot: int, maker: Callable[[], Callable[..., Any]]) -> None:
        """Sets a slot's function. One that has been given up stays so."""
        if slot not in self.given_up:
            self._overruns[slot] = 0
            try:
                self._functions[slot] = maker()
            except (Exception, SystemExit) as error:
                self.give_up(slot, f"setting it up raised {in_brief(error)}")

    def __call__(self, arguments: Sequence[tuple[int, tuple[Any, ...]]]) -> dict[int, complex]:
        """The values of the slots that gave one."""
        functions, given_up, values = self._functions, self.given_up, {}
        batch = [(i, functions[i], x) for i, x in arguments if i in functions and i not in given_up]
        if not batch:
            return {}
        outcomes = self._in_time(batch) if self._limit.real_time else self._awaited(batch)
        for slot, value, seconds in outcomes:
            if isinstance(value, str):
                self.give_up(slot, value)
            elif seconds <= self._limit.deadline_s:
                self._overruns[slot], values[slot] = 0, value
            elif not self._overran(slot):
                values[slot] = value
        return values

    def _in_time(self, batch: list[Job]) -> list[Outcome]:
        worker = self._worker
        stale = worker.outcomes if worker.busy and worker.wait(0) else ()  # an earlier frame's
        if failures := [each for each in stale if isinstance(each[1], str)]:
            return failures
        if not worker.busy:
            worker.start(batch)
            if worker.wait(self._limit.deadline_s):
                return worker.outcomes
        self._missed()
        for slot, *_ in batch:
            self._overran(slot)
        if self.given_up >= self._functions.keys():
            self.close()
        return []

    def _awaited(self, batch: list[Job]) -> list[Outcome]:
        self._worker.start(batch)
        if self._worker.wait_for_each(self._limit.deadline_s + HUNG_S):
            return self._worker.outcomes
        done = self._worker.outcomes[: len(batch) - 1]
        self.close()
        self._start_worker()
        self._missed()
        hung, *others = batch[len(done) :]
        return [*done, self._hung(hung), *self._side_by_side(others)]

    def _side_by_side(self, jobs: list[Job]) -> Iterator[Outcome]:
        """Where one has hung the others may too, and a wait for each in turn would add up."""
        deadline_s, workers = self._limit.deadline_s, list[_Worker]()
        try:
            for job in jobs:
                workers.append(_Worker(self._convert))
                workers[-1].start([job])
                workers[-1].wait(deadline_s + HEAD_START_S)
            for job, worker in zip(jobs, workers, strict=True):
                in_time = worker.wait_for_each(deadline_s + HUNG_S)
                yield worker.outcomes[0] if in_time else self._hung(job)
                worker.close()
        finally:
            for worker in workers:
                worker.close()

    def _hung(self, job: Job) -> Outcome:
        return job[0], self._late, HUNG_S

    @property
    def _late(self) -> str:
        return f"it overran its deadline of {1000 * self._limit.deadline_s:.3g} ms"

    def _overran(self, slot: int) -> bool:
        """True if that was once too often."""
        self._overruns[slot] += 1
        if self._overruns[slot] >= OVERRUNS:
            self.give_up(slot, self._late)
        return slot in self.given_up

    def give_up(self, slot: int, cause: str) -> None:
        if slot not in self.given_up:
            self.given_up.add(slot)
            self._tell(slot, cause)
