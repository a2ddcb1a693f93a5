"""Who a service is on its links, and what it lets in."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from google.protobuf.message import DecodeError, Message

from flcgrid.links.keys import Keys

type Reason = Literal["malformed", "oversized", "non_finite", "unauthorised"]

FRAME_BYTES = 65_536  # the most in any message of the control path
LARGEST = 1e12  # a number beyond this would overflow a few steps later


@dataclass(frozen=True)
class Gate:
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
        if most == FRAME_BYTES and not _finite(message):
            self.drop("non_finite")
            return None
        return message


def _finite(message: Message) -> bool:
    for described, value in message.ListFields():
        if type(value) is float and not -LARGEST < value < LARGEST:
            return False
        inner = (value if described.is_repeated else (value,)) if described.message_type else ()
        if not all(map(_finite, inner)):
            return False
    return True
