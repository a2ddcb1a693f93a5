"""Time, for the services that keep it and for those that follow."""

import time
from collections import deque
from typing import Protocol


class Clock(Protocol):
    """Deadlines and latencies are read from one of these, never from `time` directly."""

    def now_s(self) -> float: ...


class RealTime:
    def now_s(self) -> float:
        return time.monotonic()  # NTP may step the wall clock


class PlantTime:
    """The run's time, extrapolated from the plant's latest word. It is 0 before the first frame."""

    def __init__(self) -> None:
        self._offsets_s: deque[float] = deque(maxlen=3)
        self.offset_s: float | None = None  # from this host's monotonic clock

    def heard(self, t_s: float) -> None:
        offset_s = t_s - time.monotonic()
        if self.offset_s is not None and offset_s < self.offset_s - 0.1:
            self._offsets_s.clear()  # the plant stood still
        self._offsets_s.append(offset_s)
        self.offset_s = max(self._offsets_s)  # the word that was least delayed

    def now_s(self) -> float:
        return 0.0 if self.offset_s is None else time.monotonic() + self.offset_s
