"""Who a service is on its links, and what it lets in."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter
from typing import Any

from google.protobuf.message import DecodeError, Message

from flcgrid.control.constants import LARGEST
from flcgrid.errors import Reason
from flcgrid.live.links.keys import Keys

FRAME_BYTES = 65_536  # the most in any message of the control path
BREAKERS_BYTES = 1_000_000  # but for the plant's to the centre, which may hold a large grid's PMUs


@dataclass(frozen=True)
class MessageValidator:
    name: str
    keys: Keys | None  # None: security is off
    dropped: Counter[str] = field(default_factory=Counter)

    def drop(self, reason: Reason) -> None:
        self.dropped[reason] += 1

    def decode[M: Message](
        self, kind: type[M], payload: bytes, most: int = FRAME_BYTES
    ) -> M | None:
        """None for a message that is dropped."""
        if len(payload) > most:
            self.drop("oversized")
            return None
        try:
            message = kind.FromString(payload)
        except DecodeError:
            self.drop("malformed")
            return None
        if most <= BREAKERS_BYTES and not _finite(message):
            self.drop("non_finite")
            return None
        return message


def _finite(message: Message) -> bool:
    numbers, lists = _fields_of(message.DESCRIPTOR)
    sizes = list(map(abs, numbers(message))) if numbers else [0.0]
    if not max(sizes) < LARGEST or math.isnan(sum(sizes)):
        return False
    return not lists or all(_finite(each) for name in lists for each in name(message))


@cache
def _fields_of(kind: Any) -> tuple[Callable[..., Any] | None, list[Callable[..., Any]]]:
    """Getters for all of its real numbers at once, and for each of its lists of messages."""
    numbers, lists, to_do = [], [], [("", kind)]
    for prefix, described in to_do:
        for each in described.fields:
            if each.message_type and each.is_repeated:
                lists.append(prefix + each.name)
            elif each.message_type:
                to_do.append((f"{prefix}{each.name}.", each.message_type))
            elif each.type in (each.TYPE_DOUBLE, each.TYPE_FLOAT):
                numbers.append(prefix + each.name)
    # A getter gives a tuple only for two names or more.
    getter = attrgetter(*numbers, *numbers[: len(numbers) == 1]) if numbers else None
    return getter, list(map(attrgetter, lists))
