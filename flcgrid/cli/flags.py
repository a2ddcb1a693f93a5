"""Makes a command's flags from its dataclass of options."""

import sys
from collections.abc import Callable
from dataclasses import fields
from inspect import Parameter, signature
from pathlib import Path
from typing import Annotated, Any

import typer

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object, and nothing else.")]
NewFolder = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A new folder.  [default: one in runs/]")
]

_AS_TYPED: dict[str, Any] = {
    "case": str,
    "machines": Path | None,
    "model": Path | None,
}  # no unions


def note(text: str) -> None:
    print(f"flcgrid: note: {text}", file=sys.stderr)


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Turn the first parameter, a dataclass of options, into a flag for each of its fields."""
    first, *own = signature(command).parameters.values()
    shared = fields(first.annotation)

    def call(**values: Any) -> None:
        options = first.annotation(**{each.name: values.pop(each.name) for each in shared})
        for text in options.read().notes:
            note(text)
        command(options, **values)

    flags = [
        Parameter(
            each.name,
            Parameter.KEYWORD_ONLY,
            default=typer.Option(
                each.default, f"--{each.name.replace('_', '-')}", help=each.metadata["help"]
            ),
            annotation=_AS_TYPED.get(each.name, each.type),
        )
        for each in shared
    ]
    parameters = [*flags, *(each.replace(kind=Parameter.KEYWORD_ONLY) for each in own)]
    vars(call)["__signature__"] = signature(command).replace(parameters=parameters)
    call.__annotations__ = {each.name: each.annotation for each in parameters}
    call.__name__, call.__doc__ = command.__name__, command.__doc__
    return call
