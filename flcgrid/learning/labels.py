"""Turns the centre's answers, however late, into training samples."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from flcgrid.learning.model import ModelKind

PATIENCE_S = 5.0  # a frame whose answers take longer than this yields no sample
HISTORY_FRAMES = 3  # `flc`'s inputs reach back this far


class Question(NamedTuple):
    """What the model saw at one frame."""

    frame: int
    inputs: tuple[float, ...]
    offset_pu: float
    scale_pu: float
    actuation_delay_s: float  # from sampling until a command takes effect
    disturbed: bool


class Answer(NamedTuple):
    frame: int
    accelerating_pu: float
    switchings: int  # differs between two frames if the network changed between them


class Sample(NamedTuple):
    inputs: tuple[float, ...]
    target: float
    disturbed: bool


class Labeller:
    """Feed it each frame's question, then the answers in frame order."""

    def __init__(self, kind: ModelKind, rate: float) -> None:
        self._kind, self._rate = kind, rate
        self._waiting: dict[int, Question] = {}
        self._previous: Answer | None = None
        self._unswitched_since = 0  # a frame

    def ask(self, question: Question) -> None:
        self._waiting[question.frame] = question
        while (oldest := next(iter(self._waiting))) < question.frame - PATIENCE_S * self._rate:
            del self._waiting[oldest]

    def answer(self, answer: Answer) -> Iterator[Sample]:
        previous, self._previous = self._previous, answer
        if previous is None or previous.switchings != answer.switchings:
            self._unswitched_since = answer.frame
        for question in list(self._waiting.values()):
            wanted = self._instant(question)
            if wanted > answer.frame:
                continue
            del self._waiting[question.frame]
            # Pa jumps at a switching, and nothing local foretells it. Squared, those few errors
            # would drown the swings that the model is there to follow.
            if self._kind == "flc" and question.frame - HISTORY_FRAMES < self._unswitched_since:
                continue
            label = _interpolate(previous, answer, wanted)
            if math.isfinite(label):
                target = (label - question.offset_pu) / question.scale_pu
                yield Sample(question.inputs, target, question.disturbed)

    def _instant(self, question: Question) -> float:
        """The instant, counted in frames, whose Pa the model should give."""
        if self._kind == "flc-paper":
            return question.frame
        # The middle of the time for which this frame's command is in force.
        return question.frame + question.actuation_delay_s * self._rate + 0.5


def _interpolate(before: Answer | None, after: Answer, instant: float) -> float:
    """NaN if an answer next to `instant` is missing."""
    if instant == after.frame:
        return after.accelerating_pu
    if before is None or before.frame != after.frame - 1 or instant < before.frame:
        return math.nan
    share = instant - before.frame
    return (1 - share) * before.accelerating_pu + share * after.accelerating_pu
