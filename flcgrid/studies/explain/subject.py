"""The two questions that can be asked of a model's file, a shipped model or a run's folder."""

import math
from pathlib import Path
from typing import Any

from flcgrid.claims import results_folder
from flcgrid.control.law import storage_command
from flcgrid.errors import InputError
from flcgrid.learning.choice import SHIPPED, UNTRAINED, model_in
from flcgrid.learning.model import Model, ModelCard
from flcgrid.plugins.names import is_plugin
from flcgrid.results.record.folder import RunFolder
from flcgrid.results.report.run import Run
from flcgrid.scenario.options import Study
from flcgrid.sim.closed_loop import model_for, plugins_of, preset_of
from flcgrid.studies.explain import moments
from flcgrid.studies.explain.explanation import Explanation, explain_model
from flcgrid.studies.explain.parts import split


def _run_of(study: Study) -> Run | None:
    named = str(study.model or SHIPPED)
    is_run = named not in (SHIPPED, UNTRAINED) and Path(named).is_dir()
    return Run.open(RunFolder(Path(named))) if is_run else None


def _refuse_unreadable(card: ModelCard) -> None:
    if card.kind == "flc-policy":
        raise InputError(
            "explain reads the models that estimate Pa, and flc-policy estimates none."
        )
    if is_plugin(card.form):
        raise InputError(f"explain reads flcgrid's own networks, and this model is {card.form}.")


def _subject(study: Study) -> tuple[Study, Model]:
    """A file says itself which controller, preset and rates it is for."""
    if own := next(filter(is_plugin, (*plugins_of(study), study.network)), None):
        raise InputError(f"explain reads flcgrid's own controllers and networks, and not {own}.")
    if run := _run_of(study):
        study = study.changed(model=run.folder.model, **run.scenario.grid_keys)
    if study.model is None or str(study.model) in (SHIPPED, UNTRAINED):
        study = study.changed(model=study.model or SHIPPED)
    else:
        card = model_in(study.model).card
        _refuse_unreadable(card)
        study = study.changed(controller=card.kind, preset=card.preset)
        if (
            study.rate is None
            and not card.rates[0] <= preset_of(study).offline_rate <= card.rates[1]
        ):
            study = study.changed(rate=math.sqrt(math.prod(card.rates)))
    _refuse_unreadable((model := model_for(study)).card)
    return study, model


def explain(study: Study, out: Path | str | None = None) -> Explanation:
    """Draw a model's functions, rank its inputs and prune it to a formula, in a new folder."""
    study, model = _subject(study)
    with results_folder(out, "explain") as folder:
        return explain_model(model, study, folder)


def split_commands(study: Study, at_s: float) -> list[dict[str, Any]]:
    """Each agent's command at an instant of a live run, or else of the simulated fault."""
    run = _run_of(study)
    if run and (study.fault or study.fault_bus):
        raise InputError("a run has its own faults. To simulate one, name the run's model file.")
    if run:
        _refuse_unreadable(run.scenario.start_model().card)
    found = moments.recorded(run, at_s) if run else moments.simulated(*_subject(study), at_s)
    return [
        {
            "name": each.name,
            "t_s": each.t_s,
            "source": each.source,
            "model_version": each.model.card.version,
            "command_pu": storage_command(
                each.learned_pu, each.speed_pu, each.angle_rad, each.machine
            )
            - (each.washout_pu or 0.0),
            "parts_pu": split(each),
        }
        for each in found
    ]
