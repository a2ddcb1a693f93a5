"""The fields that the readers of events rely on. Other kinds and other fields pass unchecked."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from flcgrid.errors import in_words

LARGEST = 1e15  # of any time or count


class Field(NamedTuple):
    expected: str
    accepts: Callable[[object], bool]
    required: bool = True


def _or_null(field: Field, required: bool = True) -> Field:
    return Field(f"{field.expected} or null", lambda x: x is None or field.accepts(x), required)


def _one_of(*words: str) -> Field:
    return Field(in_words(words, "or"), lambda x: x in words)


def _table(expected: str, **fields: Field) -> Field:
    return Field(expected, lambda x: isinstance(x, dict) and not _first_problem(x, fields))


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < LARGEST


def _is_text(value: object) -> bool:
    return isinstance(value, str)


_NUMBER = Field("a number", _is_number)
_COUNT = Field("a whole number", lambda x: type(x) is int and 0 <= x < LARGEST)
_TEXT = Field("text", _is_text)
_TEXTS = Field("a list of texts", lambda x: isinstance(x, list | tuple) and all(map(_is_text, x)))
_HARDWARE = _table(
    "a description of the machine",
    processor=_TEXT,
    cores=_COUNT,
    memory_gb=_NUMBER,
    system=_TEXT,
    runtime=_TEXT,
)
_FIGURE = Field("a number", lambda x: type(x) is float or _is_number(x))  # of any size
_OUTCOME = _table(
    "the grid's figures",
    energy_pu_s=_FIGURE,
    recharged_pu_s=_FIGURE,
    peak_speed_pu=_FIGURE,
    frequency_hz=_table("three frequencies", min=_FIGURE, max=_FIGURE, final=_FIGURE),
    storage_left_on=_or_null(_FIGURE),
    storage_exhausted=_TEXTS,
    load_lost_mw=_FIGURE._replace(required=False),
    generation_lost_mw=_FIGURE._replace(required=False),
    unsolved_s=_FIGURE._replace(required=False),
)
_PLACE = {"at_s": _NUMBER, "bus": _COUNT}

GUARDS = ("finite", "shape", "error", "untested", "trial")
_EVERY_KIND = {
    "kind": _TEXT,
    "t_s": _NUMBER,
    "unix_s": _NUMBER,
    "service": _TEXT,
    "message": _TEXT,
    "number": _COUNT._replace(required=False),
}
_BY_KIND: dict[str, dict[str, Field]] = {
    "action": {
        "action": _TEXT,
        "at_s": _NUMBER,
        "target": _TEXT,
        "done_s": _or_null(_NUMBER, required=False),
    },
    "back": {"since_s": _NUMBER._replace(required=False)},
    "effect": {"id": _COUNT},
    "end": {
        "status": _one_of("finished", "stopped", "failed"),
        "frames": _COUNT,
        "trajectory": _or_null(_TEXT, required=False),
        "outcome": _OUTCOME._replace(required=False),
    },
    "fallback": {"plugin": _TEXT, "cause": _TEXT},
    "fault": _PLACE | {"trip": _or_null(_TEXT)},
    "launch": {
        "version": _TEXT._replace(required=False),
        "hardware": _or_null(_HARDWARE, required=False),
    },
    "lost": {"verdict": _one_of("unstable", "islanded", "off-frequency")},
    "order": {"id": _COUNT, "event": _table("an object")},
    "overrun": {"plugin": _TEXT},
    "refusal": {"guard": _one_of(*GUARDS)},
    "round": {"round": _COUNT, "clients": _COUNT, "loss": _or_null(_FIGURE), "seconds": _NUMBER},
    "settled": _PLACE | {"settling_s": _or_null(_NUMBER)},
    "silent": {
        "since_s": _NUMBER,
        "dated_by": _one_of("frames", "heartbeats")._replace(required=False),
    },
    "stall": {"stall_s": _NUMBER},
    "start": {"notes": _TEXTS._replace(required=False)},
    "steal": {"stolen_s": _NUMBER},
    "switch": {"to": _one_of("flc", "cpfl"), "cause": _TEXT},
    "trip": _PLACE | {"id": _COUNT, "trip": _or_null(_TEXT), "generator": _or_null(_TEXT)},
}


def problem_in(event: object) -> str | None:
    """Why a line's JSON value is no event, if it is none."""
    if not isinstance(event, dict):
        return "it is not a JSON object"
    return _first_problem(event, _EVERY_KIND) or _first_problem(
        event, _BY_KIND.get(event["kind"], {})
    )


def _first_problem(values: Mapping[str, object], fields: Mapping[str, Field]) -> str | None:
    for name, field in fields.items():
        if name not in values:
            if field.required:
                return f"it has no {name}"
        elif not field.accepts(values[name]):
            return f"its {name} is {values[name]!r:.40}, but must be {field.expected}"
    return None
