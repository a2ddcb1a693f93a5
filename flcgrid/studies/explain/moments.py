"""What each agent had at one instant, of a simulated fault or of a live run."""

import math

import numpy as np

from flcgrid.control.closed_loop import FIRST_INPUT
from flcgrid.devices.pmu import ANGLE, SPEED
from flcgrid.errors import InputError
from flcgrid.learning.model import Model, load_model
from flcgrid.results.record.frames import INPUTS_EVERY
from flcgrid.results.report.run import Run
from flcgrid.scenario.known import machines_of
from flcgrid.scenario.options import Study
from flcgrid.sim.closed_loop import place_of, preset_of, trips_alone
from flcgrid.sim.loops import loop_for
from flcgrid.studies.explain.parts import Moment
from flcgrid.tables import check_range


def _frame(at_s: float, rate: float) -> int:
    """The last one sampled by then."""
    return math.floor(at_s * rate + 1e-6)


def simulated(study: Study, model: Model, at_s: float) -> list[Moment]:
    preset = preset_of(study)
    check_range("at", at_s, 0, preset.offline_duration_s)
    frame, rate = _frame(at_s, preset.offline_rate), preset.offline_rate
    run = loop_for(study)(study.changed(duration_s=None), place_of(study), model, kept_frames=1)
    if trips_alone(study):
        run.trip(study)
    run.advance((frame + 0.5) / rate)
    reading = run.loop.reading
    return [
        Moment(
            name=name,
            t_s=frame / rate,
            machine=run.machines[i],
            model=model,
            angle_rad=float(reading[ANGLE, i]),
            speed_pu=float(reading[SPEED, i]),
            observer_pu=float(seen[1]),
            scale_pu=float(seen[2]),
            learned_pu=float(seen[3]),
            inputs=seen[FIRST_INPUT:],
            washout_pu=run.washout_pu(i),
            source="central" if run.controllers[i] == "cpfl" else "local",
        )
        for i, (name, seen) in enumerate(
            zip(run.grid.case.machines.names, run.loop.frames[0], strict=True)
        )
        if i in study.agent_places
    ]


def recorded(run: Run, at_s: float) -> list[Moment]:
    """For the agents that handled that frame, each with the model that it then had."""
    scenario, start = run.scenario, run.scenario.start_model()
    check_range("at", at_s, 0, (run.last_frame() + 1) / scenario.rate)
    t_s = min(_frame(at_s, scenario.rate), run.last_frame()) / scenario.rate
    rows = run.between(t_s, t_s + 0.5 / scenario.rate).dropna(subset="mode")
    if rows["model_inputs"].isna().any():  # an endless run has them for every few frames
        t_s = round(t_s * scenario.rate) // INPUTS_EVERY * INPUTS_EVERY / scenario.rate
        rows = run.between(t_s, t_s + 0.5 / scenario.rate).dropna(subset="mode")
    if rows.empty:
        raise InputError(f"the run has no record of any agent at {t_s:g} s.")
    machines = machines_of(scenario)

    at_bus = scenario.altered_preset.full_models

    def model(version: int) -> Model:
        untouched = version == start.card.version
        return start if untouched else load_model(run.folder.round_model(version))

    return [
        Moment(
            name=row["agent"],
            t_s=t_s,
            machine=machines[row["agent"]],
            model=model(int(row["model_version"])),
            angle_rad=machines[row["agent"]].rest_angle_rad + row["swing_rad"]
            if at_bus
            else row["received_delta_rad"],
            speed_pu=row["received_omega_pu"],
            observer_pu=row["pa_observer_pu"],
            learned_pu=row["pa_model_pu"],
            scale_pu=row["model_scale_pu"],
            inputs=np.array(row["model_inputs"], float),
            washout_pu=row["washout_pu"] if at_bus else None,
            source=row["source"],
        )
        for row in rows.to_dict("records")
    ]
