"""The files in an agent's state folder. They outlive the agent, for its restart."""

import json
from pathlib import Path

MODEL_FILE = "model.safetensors"  # the newest averaged model that the guards let pass
NOTES_FILE = "notes.jsonl"  # from the trainer: its refusals, and the updates that it poisoned
POISON_FILE = "poison.json"  # to the trainer, while it is compromised
READY_FILE = "trainer.ready"


def note(state: Path, **fields: object) -> None:
    with (state / NOTES_FILE).open("a", encoding="utf-8") as file:
        file.write(json.dumps(fields) + "\n")
