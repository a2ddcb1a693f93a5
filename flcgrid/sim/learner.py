"""An agent's dealings with its trainer, which go through the files of its state folder."""

import json
from dataclasses import replace
from pathlib import Path

from flcgrid.files import replace_file
from flcgrid.learning.model import Model, load_model
from flcgrid.learning.state import MODEL_FILE, NOTES_FILE, POISON_FILE, TWIN_FILE
from flcgrid.results.record.events import EventReader
from flcgrid.scenario.events import Poison
from flcgrid.sim.actor import Actor
from flcgrid.sim.agents import AgentGroup


class Learner:
    """For one life of one agent. Nothing here waits for the trainer, or imports PyTorch."""

    def __init__(self, actor: Actor, state: Path, group: AgentGroup, i: int) -> None:
        self._actor, self._state, self._group, self._i = actor, state, group, i
        if not (state / MODEL_FILE).exists():
            replace_file(state / MODEL_FILE, actor.scenario.start_model().to_bytes())
        if (scenario := actor.scenario).model_kind == "flc-policy" and not (
            state / TWIN_FILE
        ).exists():
            from flcgrid.sim.twins import give_twin  # loads every device's model

            preset = replace(scenario.altered_preset, offline_rate=scenario.rate)
            give_twin(state, scenario, preset, scenario.realism, scenario.number_of(actor.name) - 1)
        for name in (NOTES_FILE, POISON_FILE):
            (state / name).unlink(missing_ok=True)
        self._notes, self._refusing, self._poison = EventReader(state / NOTES_FILE), "", b""
        self._content = b""
        self.new_model()

    def new_model(self) -> Model | None:
        """The one that the guards have let pass since the last call, if any. It becomes `model`."""
        if (content := (self._state / MODEL_FILE).read_bytes()) == self._content:
            return None
        self._content, self._refusing = content, ""
        self.model = load_model(self._state / MODEL_FILE)
        return self.model

    def pass_on_poison(self, t_s: float) -> None:
        """Tell the trainer whether it is compromised."""
        poison = b""
        for attack in self._actor.timeline.of_kind(Poison, t_s):
            if self._actor.name in attack.agents:
                fields = attack.event.model_dump(include={"kind", "scale"})
                poison = json.dumps(fields | {"id": attack.id}).encode()
        if poison != self._poison:
            replace_file(self._state / POISON_FILE, poison)
            self._poison = poison

    def read_notes(self) -> None:
        """Record what the trainer has refused, dropped or poisoned."""
        actor = self._actor
        for each in self._notes.new():
            if "dropped" in each:
                actor.drop(each["dropped"])
            elif "network_failed" in each:
                self._group.give_up_network(self._i, each["network_failed"])
            elif "attack" in each:
                effect = f"{actor.name} sent a poisoned update for model {each['version']}"
                actor.timeline.confirm(each["attack"], effect)
            else:
                kept = self.model.card.version
                message = f"refused model {each['version']} and keeps {kept}: {each['reason']}"
                again, self._refusing = each["guard"] == self._refusing, each["guard"]
                details = {"version": each["version"], "guard": each["guard"], "quiet": again}
                actor.event("refusal", message, **details)
