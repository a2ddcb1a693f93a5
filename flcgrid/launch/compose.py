"""Writes the deployment of a scenario, for Docker Compose or Docker Swarm."""

import json
import os
from pathlib import Path

import jinja2

from flcgrid import roster
from flcgrid.errors import InputError
from flcgrid.files import results_folder, write_files
from flcgrid.launch.containers import ADDRESSES, CONFINEMENT, CPU_SHARES
from flcgrid.launch.image import CHECKOUT, IMAGE
from flcgrid.links.keys import provide_keys
from flcgrid.scenario.inputs import SCENARIO_FILE, inputs_of
from flcgrid.scenario.schema import Scenario

MOST_CONFIG_BYTES = 500_000  # Swarm's limit


def _quoted(text: object) -> str:
    """For YAML, and so that Compose substitutes nothing."""
    return json.dumps(str(text)).replace("$", "$$")


def _render(template: str, scenario: Scenario, **values: object) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["quoted"] = _quoted
    return templates.get_template(template).render(
        values,
        image=IMAGE,
        services=scenario.launched,
        everyone=scenario.service_names,
        addresses=ADDRESSES.to_environment(),
        shares=CPU_SHARES,
        confinement=CONFINEMENT,
        roster=roster,
    )


def fits_checkout(scenario: Scenario, path: Path) -> bool:
    """The checkout's scenarios/ holds all that it needs."""
    folder, inputs = CHECKOUT / "scenarios", inputs_of(scenario)
    needed = [path, *scenario.files.values()]
    needed += [folder / x.partition("/")[2] for x in inputs if x.startswith("plugins/")]
    inside = all(each.exists() and each.resolve().is_relative_to(folder) for each in needed)
    return inside and path.name.replace("-", "_").removesuffix(".toml").isidentifier()


def for_checkout(scenario: Scenario, path: Path) -> str:
    name = path.resolve().relative_to(CHECKOUT)
    return _render("compose.yml.jinja", scenario, scenario_file=name, context=".")


def write_deployment(scenario: Scenario, out: Path, swarm: bool) -> str:
    """A folder with copies of all that it needs. Returns how to start it."""
    inputs = inputs_of(scenario)
    for name, content in inputs.items() if swarm else ():
        if len(content) > MOST_CONFIG_BYTES:
            raise InputError(f"{name} is over {MOST_CONFIG_BYTES:,} bytes, which is Swarm's limit.")
    folder = results_folder(out, "compose")
    write_files(folder / "scenarios", inputs)
    if swarm:
        provide_keys(folder / "keys", scenario.service_names, scenario.security)
        text = _render("stack.yml.jinja", scenario, inputs=list(inputs), secure=scenario.security)
        (folder / "stack.yml").write_text(text, encoding="utf-8")
        return f"Start it with: docker stack deploy -c {folder / 'stack.yml'} flcgrid"
    buildable = (CHECKOUT / "deploy").is_dir()
    context = os.path.relpath(CHECKOUT, folder.resolve()) if buildable else None
    text = _render(
        "compose.yml.jinja", scenario, scenario_file=f"scenarios/{SCENARIO_FILE}", context=context
    )
    (folder / "docker-compose.yml").write_text(text, encoding="utf-8")
    if (CHECKOUT / ".env").exists():  # it names the image's base
        (folder / ".env").write_bytes((CHECKOUT / ".env").read_bytes())
    return f"Start it with: docker compose up, in {folder}"
