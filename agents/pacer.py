"""Keeps a trainer off the processor while a frame is on its way round the control path.

A low priority is not enough: it counts only within a container, so one agent's trainer would
compete on equal terms with the other agents' control loops.
"""

import signal
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

# Shares of a frame, counted from its arrival at the agent.
REST_FROM, REST_UNTIL = -0.15, 0.3


class Pacer:
    def __init__(self, period_s: float) -> None:
        self._period_s = period_s
        self._arrivals_s: deque[float] = deque(maxlen=12)
        self._frame_s: float | None = None
        self._active = False
        signal.signal(signal.SIGALRM, lambda *_: self._rest())

    def frame_at(self, monotonic_s: float) -> None:
        """A frame arrived. Of the latest few, the least delayed one gives the beat."""
        self._arrivals_s.append(monotonic_s)
        half_s = self._period_s / 2
        leads = (
            (each - monotonic_s + half_s) % self._period_s - half_s for each in self._arrivals_s
        )
        self._frame_s = monotonic_s + min(leads)

    def rest_and_work_s(self, now_s: float) -> tuple[float, float]:
        """How long to rest from now, and then how long to work."""
        if self._frame_s is None:
            return 0.0, self._period_s
        phase = ((now_s - self._frame_s) / self._period_s - REST_FROM) % 1
        rest = max(REST_UNTIL - REST_FROM - phase, 0.0)
        return rest * self._period_s, (1 - phase - rest) * self._period_s

    @contextmanager
    def between_frames(self) -> Iterator[None]:
        """For the main thread, which a timer signal puts to sleep around each frame."""
        self._active = True
        self._rest()
        try:
            yield
        finally:
            self._active = False
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _rest(self) -> None:
        if self._active:
            rest_s, work_s = self.rest_and_work_s(time.monotonic())
            time.sleep(rest_s)
            signal.setitimer(signal.ITIMER_REAL, max(work_s, 1e-4))
