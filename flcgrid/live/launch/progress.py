"""What `flcgrid up` shows while a run goes on."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from flcgrid.results.record.events import Event
from flcgrid.scenario.schema import Scenario

_STYLES = dict.fromkeys(("fault", "trip", "disconnected"), "yellow") | dict.fromkeys(
    ("action", "effect", "exit", "lost", "fallback"), "bold red"
)


class Progress:
    def __init__(self, scenario: Scenario, bar: bars.Progress) -> None:
        self._bar, self._agents = bar, scenario.agent_names
        self._task = bar.add_task(
            "starting", total=None if scenario.endless else scenario.duration_s
        )
        self._local = {name for name in self._agents if scenario.choice(name).controller != "cpfl"}
        self._round = 0

    def at(self, t_s: float) -> None:
        on_centre = len(self._agents) - len(self._local)
        text = f"{t_s:6.1f} s   {on_centre} of {len(self._agents)} on CPFL   round {self._round}"
        self._bar.update(self._task, completed=t_s, description=text)

    def console(self, url: str) -> None:
        self._bar.console.print(f"Watch and attack it at {url}", style="bold")

    def stopping(self) -> None:
        self._bar.update(self._task, description="stopping")

    def event(self, event: Event) -> None:
        kind, service = event["kind"], event["service"]
        self._round = event.get("round", self._round)
        if kind == "switch" and event["to"] == "cpfl":
            self._local.discard(service)
        elif kind in ("switch", "watchdog"):
            self._local.add(event.get("agent") or service)
        if not event.get("quiet") and (event["t_s"] or kind != "ready"):
            line = f"{event['t_s']:7.2f} s  {service:<9}  {event['message']}"
            self._bar.console.print(line, style=_STYLES.get(kind))


@contextmanager
def show_progress(scenario: Scenario, console: Console) -> Iterator[Progress]:
    # Redraws are few, because they share the processor with what is being measured.
    with bars.Progress(
        bars.BarColumn(),
        bars.TextColumn("{task.description}"),
        console=console,
        transient=True,
        refresh_per_second=2,
    ) as bar:
        yield Progress(scenario, bar)
