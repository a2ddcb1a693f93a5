"""In lockstep, one turn carries the messages of all the agents that share a process."""

from collections.abc import Sequence

from flcgrid.wire.grid_pb2 import Turn


def joined(frame: int, parts: Sequence[Turn]) -> Turn:
    """The first part becomes the whole."""
    turn = parts[0]
    turn.frame = frame
    turn.guests.extend(parts[1:])
    return turn


def parts_of(turn: Turn) -> tuple[Turn, ...]:
    return turn, *turn.guests
