"""The files in an agent's state folder. They outlive the agent, for its restart."""

import json
from dataclasses import asdict
from pathlib import Path

from flcgrid.files import append_text
from flcgrid.learning.guards import Guards

MODEL_FILE = "model.safetensors"  # the newest averaged model that the guards let pass
NOTES_FILE = "notes.jsonl"  # from the trainer: its refusals, failures and poisoned updates
POISON_FILE = "poison.json"  # to the trainer, while it is compromised
READY_FILE = "trainer.ready"
TWIN_FILE = "twin.json"  # for `flc-policy`, beside the twin.raw and twin.dyr of its grid


def note(state: Path, **fields: object) -> None:
    append_text(state / NOTES_FILE, json.dumps(fields) + "\n")


def node_config(number: int, guards: Guards, state: Path) -> dict[str, bool | float | int | str]:
    """For the client app of the agent with this number."""
    switches = {f"guard-{guard}": on for guard, on in asdict(guards).items()}
    return {"state": str(state), "number": number, **switches}
