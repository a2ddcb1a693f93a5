"""`flcgrid attack`."""

import json
import re
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from flcgrid.cli.flags import Json
from flcgrid.errors import InputError

commands = typer.Typer()

_TIMES = ("at", "for", "delay", "jitter", "window", "clock_shift", "clear_after", "reclose_after")


def _key_of_target(action: str, target: str) -> str:
    if action == "trip":
        return "line" if re.match(r"\s*\d+\s*[-–]", target) else "generator"
    return "bus" if action in ("fault", "load-step") else "target"


def event_of(action: str, words: list[str]) -> dict[str, Any]:
    """The target, then `--delay-s 0.05`, `--delay 0.05` or `delay_s=0.05` for each key."""
    event: dict[str, Any] = {"action": action.strip().lower()}
    for place, word in enumerate(words):
        previous = words[place - 1] if place else ""
        if previous.startswith("--") and "=" not in previous and not word.startswith("--"):
            key, value = previous, word
        elif word.startswith("--") or "=" in word:
            key, given, value = word.partition("=")
            value = value if given else "true"  # a switch, unless a value follows
        elif place == 0:
            key, value = _key_of_target(event["action"], word), word
        else:
            raise InputError(f"'{word}' belongs to no key. Write keys as in --delay-s 0.05.")
        key = key.lstrip("-").lower().replace("-", "_")
        event[f"{key}_s" if key in _TIMES else key] = value
    return event


@commands.command(context_settings={"ignore_unknown_options": True})
def attack(
    action: Annotated[
        str,
        typer.Argument(
            help="kill, restart, freeze, resume, cut, impair, spoof, replay, false-breakers, "
            "false-pa, poison, fault, trip, load-step, storage-out, or end."
        ),
    ],
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="TARGET [--KEY VALUE]...", help="As in a scenario's event."),
    ] = None,
    run: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run's folder, if several are running.")
    ] = None,
    port: Annotated[int | None, typer.Option(help="Or one of its ports.")] = None,
    wait: Annotated[float, typer.Option(help="Seconds to wait for the effect.")] = 10.0,
    as_json: Json = False,
) -> None:
    """Attack a running testbed, as in: attack impair agent-3/central --delay-s 0.05"""
    from flcgrid.live.running import find_testbed
    from flcgrid.results.record.effects import Effects
    from flcgrid.results.record.events import EventReader

    asked, testbed = event_of(action, words or []), find_testbed(run, port)
    receipt = testbed.send(asked)
    if receipt["error"]:
        raise InputError(receipt["error"])
    path, event = testbed.events(receipt["run_id"]), receipt["event"]
    reader, effects, give_up_s = EventReader(path), Effects(), time.monotonic() + wait
    seen = None
    while not seen and path.exists() and time.monotonic() < give_up_s:
        time.sleep(0.1)
        effects.add(reader.new())
        seen = effects.of(receipt["id"], event)
    if as_json:
        effect = seen["message"] if seen else None
        print(json.dumps(event | {"confirmed": seen is not None, "effect": effect}))
    elif seen:
        print(f"{seen['t_s']:.2f} s  confirmed: {seen['message']}")
    else:
        where = "no effect has been seen yet" if path.exists() else "its effect is not shown here"
        print(f"ordered for {event['at_s']:.2f} s, but {where}. The run's summary will tell.")
