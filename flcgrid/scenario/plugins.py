"""Loads every plug-in of a scenario that is about to run."""

from flcgrid.learning.choice import IN_A_SCENARIO, refuse_unnamed_network
from flcgrid.learning.own_strategy import check_strategy
from flcgrid.plugins.load import check_arguments, load, local_files
from flcgrid.plugins.names import is_plugin
from flcgrid.plugins.output import printing_to_stderr
from flcgrid.scenario.events import Custom
from flcgrid.scenario.own_attack import check_attack
from flcgrid.scenario.schema import Scenario
from flcgrid.scenario.targets import items


@printing_to_stderr()
def plugin_files(scenario: Scenario) -> dict[str, bytes]:
    """Those that are not installed. It refuses a plug-in that could not run."""
    own = [x for x in map(scenario.choice, scenario.agent_names) if is_plugin(x.local)]
    for choice in own:
        from flcgrid.control.own_controller import check_controller  # loads numba

        check_controller(choice.local, choice.options)
    if detector := scenario.control.detector:
        load(detector, "suspect")
        check_arguments(detector, "the machine")
    attacks = [event for event in scenario.events if isinstance(event, Custom)]
    for event in attacks:
        check_attack(event)
    if is_plugin(strategy := scenario.learning.strategy):
        check_strategy(strategy)
    start = scenario.start_model()
    refuse_unnamed_network(start, scenario.learning.network, IN_A_SCENARIO)
    if start.runs_in_torch:
        from flcgrid.learning.own_network import module_of  # loads PyTorch

        module_of(start)
    others = detector, strategy, start.card.form, *items(scenario.devices)
    named = dict.fromkeys([*(x.local for x in own), *(x.plugin for x in attacks), *others])
    return local_files(name for name in named if name and is_plugin(name))
