"""A run's scenario, with everything that was done to it by hand."""

import json
from collections.abc import Iterator
from pathlib import Path

from flcgrid import roster
from flcgrid.errors import InputError
from flcgrid.files import replace_file
from flcgrid.record.events import Event as Line
from flcgrid.record.folder import RunFolder
from flcgrid.record.outages import Outages
from flcgrid.scenario.checks import Course, steps_of
from flcgrid.scenario.events import Event, ServiceEvent, target_of
from flcgrid.scenario.load import load_scenario, read_event


def _from_outside(lines: list[Line], until_s: float) -> Iterator[Event]:
    """Such as `docker compose kill`."""
    for each in Outages(lines).all():
        if each.cause in ("exit", "silent") and each.service != roster.PLANT:
            for action, t_s in (("kill", each.from_s), ("restart", each.to_s)):
                if t_s < until_s:
                    fields = {"action": action, "at_s": round(t_s, 2), "target": each.service}
                    yield ServiceEvent.model_validate(fields)


def save_by_hand(folder: RunFolder) -> Path:
    """Into the run's folder, beside the files that it names."""
    scenario, lines = load_scenario(folder.scenario), folder.read_events()
    ordered = [read_event(json.dumps(x["event"])) for x in lines if x["kind"] == "order"]
    # Each keeps its number, on which its random draws depend.
    events = [*scenario.events, *ordered, *_from_outside(lines, scenario.duration_s)]
    course, notes = Course(scenario), ""
    kept: dict[int, list[Event]] = {number: [] for number in range(1, len(events) + 1)}
    for number, step in steps_of(events):
        try:
            course.take(step)
            kept[number].append(step)
        except InputError as error:
            notes += f"# Left out: {step.action} {target_of(step)}, because {error}\n"
    whole = [
        [event] if len(steps) == len(steps_of([event])) else steps
        for event, steps in zip(events, kept.values(), strict=True)
    ]
    again = scenario.model_copy(update={"events": [step for each in whole for step in each]})
    replace_file(folder.by_hand, (notes + again.to_toml(beside=folder.path)).encode())
    return folder.by_hand
