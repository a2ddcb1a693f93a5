"""Notices services that fall silent and that return, and dates both by the frames they served."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from flcgrid import roster
from flcgrid.arrays import FloatArray

SILENT_AFTER_S = 1.0
PLANT_SILENT_AFTER_S = 5.0
CATCH_UP_S = 2.0  # after our own absence, backlogs arrive in no particular order
ROWS_DUE_S = 1.0  # by when a frame's rows have come, even behind those of a missed frame
# A service may report for this long after its last frame, and still be dated by that. The command
# that ends it can hold up the frames first, and its clock runs on while the plant's stands still.
LINGER_S = 0.3


class Change(NamedTuple):
    service: str
    kind: str  # "silent" or "back"
    since_s: float
    dated_by: str


class Liveness:
    """A service is judged on the run's time, against the plant. The plant is judged on ours."""

    def __init__(self, now_s: float, rate: float, lockstep: bool = False) -> None:
        self._rate, self._lockstep = rate, lockstep  # then nobody but the plant can fall behind
        self._linger_s = max(LINGER_S, 2 / rate)
        self._heard_s: dict[str, float] = {}  # on the run's time
        self._served: dict[str, float] = {}  # the newest frame
        self.silent_s: dict[str, float] = {}  # since when
        self._returns: dict[str, Change] = {}  # the earliest sign of each so far
        # The latest long stretch without each one's reports, and without its frames.
        self._unheard: dict[str, tuple[float, float]] = {}
        self._unserved: dict[str, tuple[float, float]] = {}
        self._told_s: dict[str, float] = {}  # the end of the latest outage that has been told
        self.ended: set[str] = set()  # they have made their last report
        self._plant_heard_at_s = self._checked_at_s = now_s
        self._judge_from_s = now_s + CATCH_UP_S

    @property
    def _plant_s(self) -> float:
        return self._heard_s.get(roster.PLANT, 0.0)

    def heard(self, service: str, t_s: float, last: bool, now_s: float) -> None:
        before_s, self._heard_s[service] = self._heard_s.get(service, t_s), t_s
        if t_s - before_s > SILENT_AFTER_S:
            self._unheard[service] = before_s, t_s
        if service == roster.PLANT:
            if now_s - self._plant_heard_at_s > SILENT_AFTER_S:  # it may be we who were cut off
                self._judge_from_s = now_s + CATCH_UP_S
            self._plant_heard_at_s = now_s
        self.ended = self.ended | {service} if last else self.ended - {service}
        # One that was cut off first sends the reports that it made meanwhile.
        if self._lockstep or t_s > self._plant_s - SILENT_AFTER_S / 2:
            self._sign_of_return(service, max(t_s, self._plant_s), "heartbeats")

    def served(self, service: str, frames: FloatArray, delays_ms: FloatArray) -> None:
        """Until an agent's command for each of these frames came, or the centre's answer."""
        came = np.isfinite(delays_ms) & (frames <= (self._plant_s + ROWS_DUE_S) * self._rate)
        frames, delays_s = frames[came], delays_ms[came] / 1000
        if not frames.size or self._lockstep:
            return
        # A centre that resumes first answers the old frames that have waited for it.
        late = delays_s > 1 / self._rate
        running_s = frames / self._rate + np.where(late, delays_s, -0.5 / self._rate)
        newest = self._served.get(service, frames[0])
        self._served[service] = max(newest, float(frames.max()))
        before = np.maximum.accumulate(np.r_[newest, frames[:-1]])
        after_gap = (frames > before + 1) & (running_s > before / self._rate + SILENT_AFTER_S)
        for i in np.flatnonzero(after_gap):
            self._unserved[service] = self._between(before[i]), float(running_s[i])
        anew = frames / self._rate > self.silent_s.get(service, math.inf) + SILENT_AFTER_S / 2
        if anew.any():
            self._sign_of_return(service, float(running_s[anew].min()), "frames")

    def _between(self, frame: float) -> float:
        """The time midway between this frame and the next."""
        return round((float(frame) + 0.5) / self._rate, 6)

    def _sign_of_return(self, service: str, t_s: float, dated_by: str) -> None:
        earlier = self._returns.get(service)
        if service in self.silent_s and not (earlier and earlier.since_s <= t_s):
            self._returns[service] = Change(service, "back", round(t_s, 6), dated_by)

    def returns(self, all_in: bool = False) -> Iterator[Change]:
        """Those that no row can date earlier any more, as none can once they are `all_in`."""
        for service, change in list(self._returns.items()):
            if all_in or service == roster.PLANT or self._plant_s > change.since_s + ROWS_DUE_S:
                del self._returns[service], self.silent_s[service]
                self._told_s[service] = change.since_s
                yield change

    def silences(self, now_s: float) -> Iterator[Change]:
        """The new ones."""
        if now_s - self._checked_at_s > SILENT_AFTER_S:
            self._judge_from_s = now_s + CATCH_UP_S
        self._checked_at_s = now_s
        if now_s < self._judge_from_s or not self._plant_s:
            return
        yield from self._overlooked()
        for service in sorted(self._heard_s.keys() - self.silent_s.keys() - {roster.MONITOR}):
            change = self._last_sign(service)
            silent = self._plant_s - change.since_s > SILENT_AFTER_S and not self._lockstep
            if service == roster.PLANT:
                silent = now_s - self._plant_heard_at_s > PLANT_SILENT_AFTER_S
            if silent:
                self.silent_s[service] = change.since_s
                yield change

    def _overlooked(self) -> Iterator[Change]:
        """Silences that came and went while we were too busy to judge."""
        for service in sorted(self._unserved.keys() & self._unheard.keys() - self.silent_s.keys()):
            from_s, to_s = self._unserved[service]
            quiet_from_s, quiet_to_s = self._unheard[service]
            lost_from_s, lost_to_s = self._unheard.get(roster.PLANT, (0.0, 0.0))
            silent = from_s - SILENT_AFTER_S < quiet_from_s < from_s + self._linger_s < quiet_to_s
            ours = lost_from_s < to_s and from_s < lost_to_s  # the plant's reports are missing too
            if silent and not ours and self._told_s.get(service, -1.0) < from_s:
                self.silent_s[service] = from_s
                self._sign_of_return(service, min(to_s, quiet_to_s), "frames")
                yield Change(service, "silent", from_s, "frames")

    def _last_sign(self, service: str) -> Change:
        """Frames date it, unless it had stopped serving them while it still reported."""
        heard_s, frame = self._heard_s[service], self._served.get(service, -math.inf)
        if heard_s < frame / self._rate + self._linger_s:
            return Change(service, "silent", self._between(frame), "frames")
        return Change(service, "silent", heard_s, "heartbeats")
