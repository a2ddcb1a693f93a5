"""The attacks that change the grid itself: load steps and storage outages."""

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.dynamics.plant import Plant
from flcgrid.roster import agent_name, number_of
from flcgrid.scenario.events import LoadStep, StorageOut
from flcgrid.scenario.timeline import Attack, Timeline


class GridAttacks:
    def __init__(self, plant: Plant, timeline: Timeline) -> None:
        self._plant, self._timeline = plant, timeline
        self._in_force: object = None
        self._outages: list[Attack[StorageOut]] = []

    def forget(self) -> None:
        """The plant has been reset, so what is in force must be applied again."""
        self._in_force = None

    def apply(self, t_s: float) -> bool:
        """True if a load was switched."""
        plant, timeline = self._plant, self._timeline
        if (in_force := timeline.in_force(t_s)) is self._in_force:
            return False
        self._in_force, self._outages = in_force, timeline.of_kind(StorageOut, t_s)
        plant.disable_storage({number_of(x) - 1 for out in self._outages for x in out.agents})
        steps = timeline.of_kind(LoadStep, t_s)
        loads = tuple((plant.case.bus_index(each.event.bus), each.event.power_pu) for each in steps)
        if loads == plant.topology.loads:
            return False
        before_pu = plant.electrical_pu().sum()
        plant.switch_loads(loads)
        if change_pu := plant.electrical_pu().sum() - before_pu:
            for step in steps:
                timeline.confirm(step.id, f"the machines' output moved by {change_pu:+.2f} pu", t_s)
        return True

    def confirm_outages(self, storage_pu: FloatArray, t_s: float) -> None:
        for attack in self._outages:
            ignored = abs(self._plant.command_pu) > np.maximum(1e-6, 100 * abs(storage_pu))
            names = (agent_name(machine + 1) for machine in np.flatnonzero(ignored).tolist())
            if name := next((each for each in names if each in attack.agents), None):
                effect = f"{name}'s storage gave none of what it was told to"
                self._timeline.confirm(attack.id, effect, t_s)
