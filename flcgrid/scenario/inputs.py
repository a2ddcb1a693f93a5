"""All that a scenario needs in order to run, as files that can be carried elsewhere."""

from pathlib import Path

from flcgrid.errors import InputError
from flcgrid.learning.choice import UNTRAINED
from flcgrid.network.files.read import BUILT_IN
from flcgrid.network.powerflow import power_flow
from flcgrid.plugins.load import PLUGINS
from flcgrid.plugins.names import is_plugin
from flcgrid.scenario.plugins import plugin_files
from flcgrid.scenario.schema import MAX_CHARACTERS, Scenario

SCENARIO_FILE, START_FILE = "scenario.toml", "start.safetensors"


def inputs_of(scenario: Scenario) -> dict[str, bytes]:
    """By their names in one folder. What could not run is refused, before anything starts."""
    power_flow(scenario.case)
    if scenario.preset == "detailed" and scenario.case_file != BUILT_IN:
        from flcgrid.scenario.full_models import detailed_grid  # loads every device's equations

        detailed_grid(scenario, scenario.altered_preset, scenario.realism)
    if scenario.devices:  # whoever reads the run loads no plug-in, and could not tell
        scenario = scenario.model_copy(update={"agents_at": ",".join(scenario.agent_names)})
    files = {f"{PLUGINS}/{name}": content for name, content in plugin_files(scenario).items()}
    files[START_FILE] = scenario.start_model().to_bytes()
    copies: dict[str, Path | str] = {}
    for key, path in scenario.files.items():
        if key != "model":
            name = copies[key] = f"grid/{path.name}"
            files[name] = path.read_bytes()
    if scenario.learning.model != UNTRAINED or is_plugin(scenario.learning.network):
        copies["model"] = START_FILE
    if len(text := scenario.with_files(copies).to_toml()) > MAX_CHARACTERS:
        raise InputError(
            f"with its defaults filled in, the scenario has {len(text):,} characters, and the "
            f"limit is {MAX_CHARACTERS:,}."
        )
    return {SCENARIO_FILE: text.encode()} | files
