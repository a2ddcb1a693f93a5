"""Makes a command's flags from the schema."""

import sys
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer
from pydantic.fields import FieldInfo

from flcgrid.errors import InputError, exact
from flcgrid.scenario.keys import PLACES, TABLES
from flcgrid.scenario.options import Setting
from flcgrid.tables import Table

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else.")]
NewFolder = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A new folder.  [default: one in runs/]")
]

type Command = Callable[..., None]

_KEY = "key_"  # before a field's name, to keep it apart from the command's own parameters
_OPPOSITES = {"lockstep": "real-time"}  # of the others, no-<flag>
_SET = Parameter(
    "assignments",
    Parameter.KEYWORD_ONLY,
    default=typer.Option(
        None,
        "--set",
        metavar="KEY=VALUE",
        help="Any key of a scenario, such as agents.agent-3.noise_hz=0.002. Repeatable.",
    ),
    annotation=list[str] | None,
)


def note(text: str) -> None:
    print(f"flcgrid: note: {text}", file=sys.stderr)


def note_moved_limits(setting: Setting) -> None:
    """They are known only once every device has been started."""
    if setting.preset == "detailed":
        from flcgrid.scenario.full_models import detailed_grid
        from flcgrid.sim.closed_loop import preset_of

        grid = detailed_grid(setting, preset_of(setting), setting)
        for text in grid.notes[len(grid.case.notes) :]:
            note(text)


def with_options(command: Command) -> Command:
    """Turn the first parameter, an offline command's options, into a flag for each field."""
    table = next(iter(signature(command).parameters.values())).annotation

    def options(given: dict[str, Any], assignments: dict[str, Any]) -> Table:
        for key, value in assignments.items():
            _assign(given, key, value)
        made: Table = table(**given)
        for text in made.unloaded_case.notes:  # type: ignore[attr-defined]
            note(text)
        return made

    shown = table.model_fields.keys() - set(table.OWN_DEFAULTS)
    return _with_flags(command, [*_flags(table, shown)], options)


def with_scenario_flags(*without: str) -> Callable[[Command], Command]:
    """Give a command a flag for each key of a scenario. Its first parameter gets those in use."""
    every = (each for table in TABLES for each in _flags(table, set()))
    flags = [each for each in every if each.name.removeprefix(_KEY) not in without]
    return lambda command: _with_flags(command, flags, lambda given, others: given | others)


def _with_flags(
    command: Command, flags: list[Parameter], first: Callable[[Any, Any], object]
) -> Command:
    def call(assignments: list[str] | None, **values: Any) -> None:
        typed = ((x.name.removeprefix(_KEY), values.pop(x.name)) for x in flags)
        given = {name: value for name, value in typed if value is not None}
        if options := given.pop("options", None):
            given["options"] = _assigned("--option", options)
        command(first(given, _assigned("--set", assignments or [])), **values)

    _, *own = signature(command).parameters.values()
    parameters = [*(each.replace(kind=Parameter.KEYWORD_ONLY) for each in own), *flags, _SET]
    vars(call)["__signature__"] = signature(command).replace(parameters=parameters)
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    call.__name__, call.__doc__ = command.__name__, command.__doc__
    return call


def _flags(table: type[Table], with_default: set[str]) -> Iterator[Parameter]:
    """Each is None unless it is typed, so that the schema alone has the defaults."""
    for name, field in table.model_fields.items():
        if not (text := field.description):
            continue
        keyword, kind = field.alias or name, _typed_as(field)
        flag, metavar = f"--{keyword.replace('_', '-')}", None
        if kind is bool:
            flag += f"/--{_OPPOSITES.get(name, f'no-{flag[2:]}')}"
        elif keyword == "options":
            flag, metavar = "--option", "KEY=VALUE"
        elif name in with_default and field.default is not None:
            text += f"  [default: {exact(field.default)}]"
        option = typer.Option(None, flag, help=text, metavar=metavar, show_default=False)
        yield Parameter(_KEY + name, Parameter.KEYWORD_ONLY, default=option, annotation=kind | None)


def _typed_as(field: FieldInfo) -> Any:
    if get_origin(field.annotation) is dict:
        return list[str]
    parts = field.annotation, *get_args(field.annotation)
    return next((each for each in parts if each in (bool, int, float)), str)


def _assigned(flag: str, texts: list[str]) -> dict[str, Any]:
    """Each value is read as in a scenario file. Text needs no quotes."""
    assigned: dict[str, Any] = {}
    for text in texts:
        key, sign, value = (part.strip() for part in text.partition("="))
        if not (key and sign):
            raise InputError(f"{flag} {text} gives no value. Write it as KEY=VALUE.")
        assigned[key] = value
        with suppress(tomllib.TOMLDecodeError):
            assigned[key] = tomllib.loads(f"value = {value}")["value"]
    return assigned


def _assign(options: dict[str, Any], key: str, value: object) -> None:
    """The offline options have no tables but `agents` and `options`."""
    *path, last = key.split(".")
    if tuple(path[:1]) in TABLES.values():
        path = path[1:]
    for part in path:
        options = options.setdefault(part, {})
        if not isinstance(options, dict):
            raise InputError(f"there is nothing to set at {key}.")
    options[last if path else PLACES.get(last, (last,))[-1]] = value
