"""The summary's verdict, frequency and storage figures. None of them rests on part of a run."""

from dataclasses import asdict, fields
from typing import Any

import numpy as np
import pandas as pd

from flcgrid.dynamics.by_machine import by_machine
from flcgrid.dynamics.outcome import LEFT_ON_S, Outcome, Verdict, frequency_of, left_on, overall
from flcgrid.dynamics.presets import OFF_FREQUENCY_S
from flcgrid.results.report.run import Run

FIELDS = (*(each.name for each in fields(Outcome)), "peak_speed_pu")
OF_FULL_MODELS = ("load_lost_mw", "generation_lost_mw", "unsolved_s")


class GridFigures:
    """The plant gives them as the run ends. Without that they come from a table without gaps."""

    def __init__(self, run: Run) -> None:
        self._run, self._scenario = run, run.scenario
        self._preset = run.scenario.altered_preset
        self._told = next((x["outcome"] for x in run.of_kind("end") if "outcome" in x), None)
        # The table has no rows for a machine without an agent, and a tripped one's stand still.
        every = len(run.scenario.agent_places) == run.scenario.case.machines.at.size
        trips = (each.get("generator") or each.get("generators") for each in run.events)
        self._all_recorded = (
            every and not any(trips) and run.scenario.case.machines.synchronous.all()
        )
        self._energy_pu_s = self._peak_speed_pu = 0.0
        self._mean_speeds_pu = [np.empty(0)]

    def add(self, part: pd.DataFrame) -> None:
        if self._told is None and self._all_recorded:
            inertia_s = self._scenario.case.machines.inertia_s
            speeds_pu = part["omega_pu"].to_numpy().reshape(-1, inertia_s.size)
            self._mean_speeds_pu.append(np.average(speeds_pu, axis=1, weights=inertia_s))
            self._peak_speed_pu = max(self._peak_speed_pu, float(abs(speeds_pu).max()))
            self._energy_pu_s += float(part["storage_pu"].abs().sum()) / self._scenario.rate

    def figures(self, whole: bool) -> dict[str, Any]:
        """`whole`: the table has every frame."""
        if self._told is not None:
            return {name: self._told.get(name) for name in (*FIELDS, *OF_FULL_MODELS)}
        speeds_pu = np.concatenate(self._mean_speeds_pu)
        if not (whole and speeds_pu.size):
            return dict.fromkeys((*FIELDS, *OF_FULL_MODELS))
        extremes_pu = speeds_pu.min(), speeds_pu.max(), speeds_pu[-1]
        outcome = Outcome(
            energy_pu_s=self._energy_pu_s,
            recharged_pu_s=None,
            frequency_hz=frequency_of(self._scenario.case.frequency_hz, *extremes_pu),
            storage_left_on=self._left_on(speeds_pu.size),
            storage_exhausted=None,
        )
        peak = {"peak_speed_pu": self._peak_speed_pu}
        return asdict(outcome) | peak | dict.fromkeys(OF_FULL_MODELS)

    def losses(self, whole: bool) -> list[dict[str, Any]]:
        """The plant's. A record of release 0.1 has none for the frequency, but its table tells."""
        losses = [{"t_s": x["t_s"], "verdict": x["verdict"]} for x in self._run.of_kind("lost")]
        speeds_pu, rate = np.concatenate(self._mean_speeds_pu), self._scenario.rate
        if whole and not losses and speeds_pu.size:
            frames = np.arange(speeds_pu.size)
            within = np.where(abs(speeds_pu) <= self._preset.off_frequency_pu, frames, 0)
            off = frames[frames - np.maximum.accumulate(within) > OFF_FREQUENCY_S * rate]
            losses += [{"t_s": int(frame) / rate, "verdict": "off-frequency"} for frame in off[:1]]
        return losses

    def verdict(self, whole: bool) -> Verdict | None:
        """Without the run's end, nobody can say that the grid held."""
        losses = self.losses(whole)
        return overall(x["verdict"] for x in losses) if losses or self._run.of_kind("end") else None

    def _left_on(self, instants: int) -> float | None:
        rate, case = self._scenario.rate, self._scenario.case
        limits_pm = by_machine(self._scenario.case, self._preset, "storage_power_pm")
        if np.isinf(limits_pm).all():
            return None
        rows = self._run.between((instants - 0.5) / rate - LEFT_ON_S, instants / rate)
        mean_pu = rows["storage_pu"].to_numpy().reshape(-1, case.machines.at.size).mean(axis=0)
        from flcgrid.scenario.known import machines_of  # loads numba

        return left_on(
            mean_pu, np.array([x.rating_pu for x in machines_of(self._scenario).values()])
        )
