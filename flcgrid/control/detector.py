"""Checks the centre's answers against the agent's own measurement of Pa."""

from collections import deque

WINDOW_S = 0.185  # 11 frames at 60 frames/s
# Honest answers can differ hugely for a frame or two at a switching.
MOST_COUNTED_PM = 0.3


class Detector:
    """The score is the size of the mean difference over the window, as a share of Pm.

    It compares with the terminal power, since the observer's own noise and lag take up most of
    the margin between an honest answer and a lie of 0.15 Pm.
    """

    def __init__(self, size_pu: float, rate: float) -> None:
        self._size_pu = size_pu
        self.frames = max(int(WINDOW_S * rate), 4)
        self._differences_pm = deque([0.0] * self.frames, maxlen=self.frames)

    def score_pm(self, answer_pu: float, own_pu: float) -> float:
        difference = (answer_pu - own_pu) / self._size_pu
        self._differences_pm.append(min(max(difference, -MOST_COUNTED_PM), MOST_COUNTED_PM))
        return abs(sum(self._differences_pm)) / self.frames


class Quarantine[T]:
    """Holds each answer back until the next `frames` have shown that no lie had begun with it."""

    def __init__(self, frames: int, distrust_frames: int) -> None:
        self._frames, self._distrust_frames = frames, distrust_frames
        self._held: deque[T] = deque()
        self._to_discard = 0

    def release(self, answer: T, suspect: bool) -> list[T]:
        if suspect:
            self._held.clear()
            self._to_discard = self._distrust_frames
        elif self._to_discard:
            self._to_discard -= 1
        else:
            self._held.append(answer)
        return [self._held.popleft()] if len(self._held) > self._frames else []
