"""Loads every plug-in of a scenario that is about to run."""

from inspect import signature

from flcgrid.errors import InputError
from flcgrid.plugins.attack import METHODS
from flcgrid.plugins.load import load, local_files
from flcgrid.plugins.names import is_plugin
from flcgrid.scenario.events import Custom
from flcgrid.scenario.schema import Scenario


def plugin_files(scenario: Scenario) -> dict[str, bytes]:
    """Those that are not installed. It refuses a plug-in that could not run."""
    controllers = set(filter(is_plugin, map(scenario.local_controller, scenario.agent_names)))
    for name in controllers:
        from flcgrid.plugins.controller import check_controller  # loads numba

        check_controller(name)
    if detector := scenario.control.detector:
        load(detector, "suspect")
    attacks = [event for event in scenario.events if isinstance(event, Custom)]
    for event in attacks:
        try:
            signature(load(event.plugin, *METHODS)).bind(**event.options)
        except TypeError as error:
            raise InputError(f"the options do not fit {event.plugin}: {error}.") from None
    others = detector, scenario.learning.strategy, scenario.start_model().card.form
    named = [*controllers, *(each.plugin for each in attacks), *others]
    return local_files(name for name in named if name and is_plugin(name))
