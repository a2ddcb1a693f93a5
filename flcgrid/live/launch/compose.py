"""Writes the deployment of a scenario, for Docker Compose or Docker Swarm."""

import hashlib
import json
import os
import shlex
import shutil
from pathlib import Path

import jinja2

from flcgrid import roster
from flcgrid.claims import results_folder
from flcgrid.errors import InputError
from flcgrid.files import write_files
from flcgrid.live.launch.containers import ADDRESSES, CONFINEMENT, CPU_SHARES
from flcgrid.live.launch.image import CHECKOUT, IMAGE, base_image
from flcgrid.live.links.keys import keys_file, provide_keys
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
        services=scenario.processes,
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


def _versioned(name: str, content: bytes) -> str:
    """Swarm refuses to change a config or a secret, so new content needs a new name."""
    return f"{name}-{hashlib.sha256(content).hexdigest()[:12]}"


def _in_scenarios(inputs: dict[str, bytes]) -> dict[str, bytes]:
    return {f"scenarios/{name}": content for name, content in inputs.items()}


def _write_stack(scenario: Scenario, inputs: dict[str, bytes], folder: Path) -> str:
    # Swarm refuses an empty config, and a package's `__init__.py` is often empty.
    inputs = {name: content or b"\n" for name, content in inputs.items()}
    for name, content in inputs.items():
        if len(content) > MOST_CONFIG_BYTES:
            raise InputError(f"{name} is over {MOST_CONFIG_BYTES:,} bytes, which is Swarm's limit.")
    provide_keys(keys := folder / "keys", scenario.service_names, scenario.security)
    holders = [*scenario.launched, roster.OPERATOR] if scenario.security else []
    text = _render(
        "stack.yml.jinja",
        scenario,
        configs={x: _versioned(f"input-{i}", inputs[x]) for i, x in enumerate(inputs, 1)},
        secrets={x: _versioned(x, keys_file(keys, x).read_bytes()) for x in holders},
    )
    write_files(folder, _in_scenarios(inputs) | {"stack.yml": text.encode()})
    stack = shlex.quote(str(folder / "stack.yml"))
    return f"Start it with: docker stack deploy --prune -c {stack} flcgrid"


def _write_project(scenario: Scenario, inputs: dict[str, bytes], folder: Path) -> str:
    files = _in_scenarios(inputs)
    buildable = (CHECKOUT / "deploy").is_dir()
    context = os.path.relpath(CHECKOUT, folder.resolve()) if buildable else None
    # The rest of the checkout's .env may hold secrets, or a preset that overrides the scenario's.
    if buildable and (base := base_image()):
        files[".env"] = f"FLCGRID_BASE_IMAGE={base}\n".encode()
    text = _render(
        "compose.yml.jinja", scenario, scenario_file=f"scenarios/{SCENARIO_FILE}", context=context
    )
    write_files(folder, files | {"docker-compose.yml": text.encode()})
    return f"Start it with: docker compose up, in {folder}"


def write_deployment(scenario: Scenario, out: Path, swarm: bool) -> str:
    """A folder with copies of all that it needs. Returns how to start it."""
    inputs = inputs_of(scenario)
    with results_folder(out, "compose") as folder:
        try:
            return (_write_stack if swarm else _write_project)(scenario, inputs, folder)
        except BaseException:
            shutil.rmtree(folder / "keys", ignore_errors=True)  # they are written before the rest
            raise
