"""A plug-in is named `module:name`."""

import re
from collections.abc import Sequence

from flcgrid.errors import InputError, suggest


def is_plugin(word: object) -> bool:
    return isinstance(word, str) and bool(re.fullmatch(r"[^\W\d][\w.]*:[^\W\d]\w*", word.strip()))


def chosen(what: str, word: str, built_in: Sequence[str]) -> str:
    """One of `built_in` in any letter case, or a plug-in's name as it is."""
    if is_plugin(word):
        return word.strip().replace(".py:", ":")
    if word.strip().lower() not in built_in:
        hint = f"{suggest(word.strip().lower(), built_in)} " if built_in else ""
        raise InputError(f"there is no {what} '{word}'. {hint}Name your own as module:name.")
    return word.strip().lower()
