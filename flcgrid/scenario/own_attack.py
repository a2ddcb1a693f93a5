"""The user's attacks, as one service carries them out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from inspect import isclass
from typing import Any

from flcgrid.errors import InputError
from flcgrid.plugins.given import ATTACK_METHODS
from flcgrid.plugins.load import check_arguments, in_brief, load
from flcgrid.plugins.seeding import seed_globals
from flcgrid.scenario.events import Custom
from flcgrid.scenario.timeline import Attack, Timeline


@dataclass
class Measurement:
    """One PMU's reading, for an attack to change."""

    angle_rad: float
    speed_pu: float
    terminal_power_pu: float
    # Only the detailed preset measures the rest.
    voltage_pu: float = 1.0
    reactive_power_pu: float = 0.0


def check_attack(event: Custom) -> None:
    made = load(event.plugin, *ATTACK_METHODS)
    check_arguments(event.plugin, **event.options)
    if not isclass(made):  # only what a factory makes can tell
        try:
            made = made(**event.options)
        except Exception as error:
            raise InputError(f"{event.plugin} raised {in_brief(error)}.") from None
        if not any(hasattr(made, method) for method in ATTACK_METHODS):
            raise InputError(
                f"what {event.plugin} makes needs a method named {' or '.join(ATTACK_METHODS)}."
            )


def _may_have(name: str, methods: tuple[str, ...]) -> bool:
    return not isclass(made := load(name)) or any(hasattr(made, each) for each in methods)


class UserAttacks:
    def __init__(self, timeline: Timeline, event: Callable[..., None], *methods: str) -> None:
        self._timeline, self._event = timeline, event
        self._made: dict[int, Any] = {}
        for attack in timeline.attacks:  # now, because making one may take long
            if isinstance(attack.event, Custom) and _may_have(attack.event.plugin, methods):
                seed_globals(timeline.seed, attack.id, *methods)
                with self.guarded(attack, 0.0):
                    self._made[attack.id] = load(attack.event.plugin)(**attack.event.options)

    def __bool__(self) -> bool:
        """Whether any of them is left to act."""
        return bool(self._made)

    def having(self, method: str, t_s: float) -> Iterator[tuple[Attack[Custom], Any]]:
        for attack in self._timeline.of_kind(Custom, t_s) if self._made else ():
            if function := getattr(self._made.get(attack.id), method, None):
                yield attack, function

    @contextmanager
    def guarded(self, attack: Attack[Any], t_s: float) -> Iterator[None]:
        """An attack that raises is over."""
        try:
            yield
        except (Exception, SystemExit) as error:
            self._made.pop(attack.id, None)
            name, cause = attack.event.plugin, f"it raised {in_brief(error)}"
            self._event(
                "fallback", f"the attack {name} is over: {cause}", t_s, plugin=name, cause=cause
            )
