"""Impairs links, message by message: this is not TCP's loss, and nothing is sent again."""

import math
import random
import threading
from typing import Any

from flcgrid.scenario.events import Cut, Impair
from flcgrid.scenario.timeline import Attack, Timeline

LONGEST_QUEUE_S = 1.0  # a link that is short of bandwidth drops what would wait longer to start


class Meter:
    """Payload: serialised messages, without the transport's framing. One end counts them."""

    def __init__(self) -> None:
        self.messages = 0
        self.bytes = 0
        self.lost = 0  # messages, to an impairment
        self._lock = threading.Lock()

    def count(self, size: int, messages: int = 1) -> None:
        with self._lock:
            self.messages += messages
            self.bytes += messages * size


class Shaper:
    """One direction of one link. Like TCP, it keeps messages in order."""

    def __init__(self, ends: tuple[str, str], timeline: Timeline, seed: int, meter: Meter) -> None:
        self._ends, self._timeline, self._seed, self._meter = ends, timeline, seed, meter
        self._free_s = self._last_s = -math.inf
        self._name = ">".join(ends)
        self._attacks: tuple[object, list[Attack[Any]]] = None, []  # all in force, and ours

    def arrival_s(self, number: int, t_s: float, sent_s: float, size: int) -> float:
        """When a message arrives, on the clock of `sent_s`: infinity if it is lost.

        `t_s` is the run's time at its frame. Its fate depends on the seed and its `number` alone.
        """
        arrives_s = sent_s
        if (in_force := self._timeline.in_force(t_s)) is not self._attacks[0]:
            on_links = (x for x in in_force if isinstance(x.event, Cut | Impair))
            self._attacks = in_force, [each for each in on_links if each.covers(self._ends)]
        for attack in self._attacks[1]:
            event, link, before_s = attack.event, self._name, arrives_s
            if isinstance(event, Impair):
                chance = random.Random(f"{self._seed} {event.draws or attack.id} {link} {number}")
                arrives_s = self._impaired(event, chance, arrives_s, size)
            if isinstance(event, Cut) or arrives_s == math.inf:
                self._meter.lost += 1
                self._timeline.confirm(attack.id, f"a message on {link} was lost", t_s)
                return math.inf
            if arrives_s > before_s and not self._timeline.is_confirmed(attack.id):
                effect = f"a message on {link} was held for {1000 * (arrives_s - before_s):.1f} ms"
                self._timeline.confirm(attack.id, effect, t_s)
        if arrives_s > self._last_s:
            self._last_s = arrives_s
        return self._last_s

    def _impaired(self, event: Impair, chance: random.Random, sent_s: float, size: int) -> float:
        if chance.random() < event.loss:
            return math.inf
        if event.bandwidth_bps:
            if self._free_s - sent_s > LONGEST_QUEUE_S:
                return math.inf
            sent_s = self._free_s = max(sent_s, self._free_s) + 8 * size / event.bandwidth_bps
        return sent_s + max(event.delay_s + event.jitter_s * chance.uniform(-1, 1), 0.0)
