"""Reads a scenario file, fills in every default, and refuses one that cannot run."""

import itertools
import json
import os
import re
import tomllib
from collections.abc import Container, Iterable, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from flcgrid.dynamics.presets import PRESETS
from flcgrid.errors import InputError, at, in_words
from flcgrid.learning.choice import card_in
from flcgrid.network.builtin import PAPER_FAULTS
from flcgrid.plugins.given import given_object, model_name
from flcgrid.plugins.load import look_for_edits, search_beside
from flcgrid.plugins.names import is_plugin
from flcgrid.scenario.checks import check, check_event
from flcgrid.scenario.events import Custom, Event
from flcgrid.scenario.failover import ALTERNATIVES, failover_defaults
from flcgrid.scenario.keys import PLACES, Basics, refuse_two_spellings
from flcgrid.scenario.messages import explain
from flcgrid.scenario.runnable import check_runnable
from flcgrid.scenario.schema import MAX_CHARACTERS, NO_FILES, Scenario
from flcgrid.tables import Table

type Source = str | Path | Mapping[str, Any]  # a built-in scenario's name, a file, or its keys

# For a run in one process, which has neither a clock nor links.
SIMULATED = {"lockstep": True, "learning.runtime": "streams"}
MAX_ORDER_CHARACTERS = 10_000
SUPERLINK_ROUND_S = 300.0  # it starts Python for every message
_FILES = {"case": "case_file", "machines": "machines", "model": "learning.model"}
_VERBATIM = (*_FILES, "case_file", "options", "devices")


def find_scenario(name: str) -> Path:
    """A file, or else the name of a scenario that ships with flcgrid."""
    if Path(name).exists() and not Path(name).is_dir():
        return Path(name)
    folder = resources.files("flcgrid.scenarios").iterdir()
    shipped = {Path(file.name).stem: Path(str(file)) for file in folder if ".toml" in file.name}
    if name not in shipped:
        raise InputError(
            f"there is no file {name}. The built-in scenarios are {in_words(sorted(shipped))}."
        )
    return shipped[name]


def scenario_to_run(
    source: Source,
    changes: dict[str, Any] | None = None,
    **overrides: Any,
) -> Scenario:
    """`load_scenario`, also by a built-in name, and with plug-ins looked for beside its file."""
    if isinstance(source, Mapping):
        look_for_edits()
        return load_scenario(source, changes, **overrides)
    search_beside(path := find_scenario(str(source)))
    return load_scenario(path, changes, **overrides)


def load_scenario(
    source: Path | Mapping[str, Any],
    changes: dict[str, Any] | None = None,
    recorded: bool = False,
    **overrides: object,
) -> Scenario:
    """From a file, or from a dictionary with a file's keys.

    `overrides` are flags or keywords, or whole tables. Those that are None count as not given, and
    files among them are named from the working folder. A new duration drops later events.
    `changes` replace any key, named as in `control.fallback` or `events.2.delay_s`.
    One that is `recorded` in a run's folder is only to be read, and need not be fit to run.
    """
    path = source if isinstance(source, Path) else Path("the scenario")
    refuse_two_spellings(overrides)
    given = _by_place(overrides)
    named = {key: file for key, place in _FILES.items() if (file := given.pop(place, None))}
    with at(path.name):
        keys = _read(source) if isinstance(source, Path) else _tidy(dict(source))
        if "case" in keys:
            keys["case_file"] = keys.pop("case")
        _drop_replaced(keys, {*given, *(changes or ())})
        for name, value in ({**(changes or {})} | given).items():
            _change(keys, name, value)
        _follow_model(keys, named.get("model"), path.parent)
    basics = {key: keys[key] for key in Basics.model_fields if key in keys}
    _fill_defaults(keys, _validate(Basics, basics, path.name, given))
    scenario = _validate(Scenario, keys, path.name, given)
    model_given = "model" in scenario.learning.model_fields_set
    if "case" in named:  # the scenario's machines are another grid's
        scenario = scenario.model_copy(update={"machines": None})
    scenario = scenario.with_files(
        {key: _whole(path.parent, file) for key, file in scenario.files.items()}
        | {key: _whole(Path(), file) for key, file in named.items()}
    )
    with at(path.name):
        scenario.check_keys_of_full_models()
    scenario.unloaded_case  # noqa: B018  (read now, so that its errors name its own file)
    learning = scenario.learning
    if not ("model" in named or learning.enabled or model_given):
        # As `simulate` has it, since nothing will be learned.
        scenario = scenario.with_files({"model": scenario.requirements.default()})
    if "duration_s" in given:
        check(scenario.model_copy(update={"duration_s": float("inf")}), path.name)
        events = [event for event in scenario.events if event.at_s < scenario.duration_s]
        scenario = scenario.model_copy(update={"events": events})
    check(scenario, path.name)
    if not recorded:
        check_runnable(scenario, path.name)
    return scenario


def _follow_model(keys: dict[str, Any], flag: str | None, folder: Path) -> None:
    """Without a stated preset, a named model selects its own, and its own controller."""
    learning, control = keys.get("learning"), keys.setdefault("control", {})
    own = learning.get("model") if isinstance(learning, dict) else None
    model = flag or (_whole(folder, own) if isinstance(own, str) else own)
    if "preset" not in keys and isinstance(control, dict) and (card := card_in(model)):
        keys["preset"] = card.preset
        control.setdefault("fallback", card.kind)


def _whole(folder: Path, file: Path | str) -> Path | str:
    if given_object(file):
        return file
    word = str(file).strip().lower()
    return word if word in NO_FILES else os.path.normpath((folder / file).absolute())


def _change(keys: dict[str, Any], name: str, value: object) -> None:
    start, options, option = name.strip().partition("options.")  # whose names keep their case
    name = start.lower() + options + option
    *path, last = PLACES.get(name) or name.split(".")
    if path[:1] == ["agents"] and len(path) == 2:
        last = PLACES.get(last, (last,))[-1]
    table: Any = keys
    for part in path:
        if isinstance(table, dict):
            table = table.setdefault(part, {})
        elif isinstance(table, list) and part.isdecimal() and 1 <= int(part) <= len(table):
            table = table[int(part) - 1]
        else:
            table = None
    if not isinstance(table, dict):
        raise InputError(f"there is nothing to set at {name}. Events count from 1: events.1.at_s")
    table |= {last: value} if "options" in path else _tidy({last: value})


def _by_place(overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Under names such as `realism.noise_hz`. A table's keys replace the scenario's one by one."""
    given: dict[str, Any] = {}
    for name, value in overrides.items():
        if isinstance(value, Mapping):
            place = "control.options" if name == "options" else name
            given |= _by_place({f"{place}.{key}": x for key, x in value.items()})
        elif value is not None:
            given[".".join(PLACES.get(name, (name,)))] = value
    if model := given.get(_FILES["model"]):
        given[_FILES["model"]] = _model_name(model)
    return given


def _model_name(model: object) -> str:
    try:
        return model_name(model)
    except ValueError as error:
        raise InputError(str(error)) from None


def _drop_replaced(keys: dict[str, Any], names: Iterable[str]) -> None:
    """A new key replaces the scenario's other way to say it, as a bandwidth does alpha and beta."""
    places = {".".join(PLACES.get(name, (name,))) for name in names}
    ways = (
        ((key,), x) for key, x in (ALTERNATIVES | {"bandwidth_rad_s": ("alpha", "beta")}).items()
    )
    for one, other in itertools.chain(*map(itertools.permutations, ways)):
        if places & {f"control.{key}" for key in one} and isinstance(keys.get("control"), dict):
            keys["control"] = {key: x for key, x in keys["control"].items() if key not in other}


class _Events(Table):
    events: list[Event]


_EVENT: TypeAdapter[Event] = TypeAdapter(Event)


def read_event(text: str) -> Event:
    """One that has been checked before."""
    return _EVENT.validate_json(text)


def load_event(text: str, scenario: Scenario, at_s: float) -> Event:
    """An event in JSON, for a running scenario. `at_s` is its default time."""
    if len(text) > MAX_ORDER_CHARACTERS:
        raise InputError(f"an order has at most {MAX_ORDER_CHARACTERS:,} characters.")
    try:
        json.dumps(given := json.loads(text), ensure_ascii=False).encode()
        keys = {"at_s": at_s} | _tidy(given)
        if keys.get("action") == "fault":
            keys.setdefault("clear_after_s", PRESETS[scenario.preset].clear_after_s)
            if place := PAPER_FAULTS.get(str(keys.get("bus")).upper()):
                keys = {"trip": place[1]} | keys | {"bus": place[0]}
        (event,) = _Events.model_validate({"events": [keys]}).events
    except ValidationError as error:
        raise InputError(explain(error, _Events)[1]) from None
    except UnicodeEncodeError:
        raise InputError("the order is not valid text. Type it in UTF-8.") from None
    except (ValueError, TypeError, RecursionError):
        raise InputError("an order must be one JSON object.") from None
    if isinstance(event, Custom):
        raise InputError("a custom attack runs code, so only a scenario file can name it.")
    check_event(scenario, event)
    return event


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
        if len(text) > MAX_CHARACTERS:
            raise InputError(f"it is larger than the limit of {MAX_CHARACTERS:,} characters.")
        keys: dict[str, Any] = _tidy(tomllib.loads(text))
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        where = re.search(r"at line (\d+)", str(error))
        line = f": {text.split('\n')[int(where[1]) - 1]!r:.80}" if where else ""
        raise InputError(f"it is not valid TOML. {error}{line}.") from None
    except RecursionError:
        raise InputError("its tables or lists are nested too deeply.") from None
    if not keys:
        raise InputError("it is empty. A scenario can be as short as: duration_s = 30")
    return keys


def _tidy(value: Any) -> Any:
    """Letter case and surrounding spaces mean nothing, but in names of files and code."""
    match value:
        case dict():
            names = [str(key).strip().lower() for key in value]
            if len(set(names)) < len(names):
                twice = next(name for name in names if names.count(name) > 1)
                raise InputError(f"the key '{twice}' is given twice, in different letter case.")
            pairs = zip(names, value.values(), strict=True)
            return {
                x: y if x in _VERBATIM and not isinstance(y, Path) else _tidy(y) for x, y in pairs
            }
        case Path():
            return str(value)
        case list() | tuple():
            return [_tidy(each) for each in value]
        case str() if is_plugin(value):
            return value
        case str() | bool():  # as a word, `true` still sets a switch but is no longer the number 1
            return str(value).strip().lower()
    return value


def _validate[T: Basics](
    table: type[T], keys: dict[str, Any], source: str, given: Container[str]
) -> T:
    try:
        return table.model_validate(keys, by_alias=False, by_name=True)
    except ValidationError as error:
        place, cause = explain(error, table)
        if all(".".join(map(str, each["loc"])) in given for each in error.errors()):
            raise InputError(f"command line: {cause}") from None
        raise InputError(f"{source}{place and ', '}{place}: {cause}") from None


def _fill_defaults(keys: dict[str, Any], basics: Basics) -> None:
    """Add the defaults that depend on other keys. Whatever is misshapen is left to validation."""

    def fill(table: object, **defaults: object) -> None:
        if isinstance(table, dict):
            table |= defaults | table

    preset, rate = PRESETS[basics.preset], basics.rate
    control = keys.setdefault("control", {})
    fill(
        control,
        fallback=preset.fallback,
        deadline_s=0.75 / rate,
        **failover_defaults(control if isinstance(control, dict) else (), rate),
        watchdog_s=max(0.1, 4 / rate),
    )
    if (
        isinstance(learning := keys.get("learning"), dict)
        and learning.get("runtime") == "superlink"
    ):
        fill(learning, round_timeout_s=SUPERLINK_ROUND_S)
    if preset.usual_noise_hz:
        fill(keys.setdefault("realism", {}), noise_hz=preset.usual_noise_hz)
    fill(keys.get("recurring"), clear_after_s=preset.clear_after_s)
    for event in keys["events"] if isinstance(keys.get("events"), list) else ():
        if isinstance(event, dict) and event.get("action") == "fault":
            fill(event, clear_after_s=preset.clear_after_s)
