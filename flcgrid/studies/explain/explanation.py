"""What a model has learned: its functions, its inputs by importance, and a formula."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np

from flcgrid import release
from flcgrid.arrays import FloatArray
from flcgrid.files import write_files
from flcgrid.learning.compiled import outputs
from flcgrid.learning.model import INPUTS, Model
from flcgrid.results.notebook import as_html
from flcgrid.results.report.images import figure_bytes
from flcgrid.results.report.style import STYLE, render, to_svg
from flcgrid.scenario.options import Study, Training
from flcgrid.sim.closed_loop import preset_of
from flcgrid.sim.results import Result
from flcgrid.studies.explain import figures, formula
from flcgrid.studies.explain.parts import moving_inputs, shapley_values
from flcgrid.studies.samples import samples_of, taught, test_faults, training_samples

FITTED_ROWS, RANKED_ROWS = 40_000, 1500
TEST_S = {"detailed": 8.0, "physical": 8.0, "paper": 30.0}


@dataclass(frozen=True)
class Explanation:
    folder: Path
    ranking: dict[str, float]  # each input's share of the mean absolute Shapley value
    formula: Model
    text: str
    latex: str
    formula_error: float  # RMS difference from the model on the test faults, over the model's RMS
    pa_rmse_pu: dict[str, float]  # in closed loop on those faults
    in_step: dict[str, int]

    def summary(self) -> dict[str, Any]:
        card, shown = self.formula.card, vars(self).items()
        return {key: value for key, value in shown if key not in ("folder", "formula")} | {
            "terms": len(self.formula.coefficients["terms"]),
            "scale": dict(zip(card.inputs, card.scale, strict=True)),
            "formula_file": str(self.folder / "formula.safetensors"),
            "report": str(self.folder / "report.html"),
        }

    def _repr_html_(self) -> str:
        shares = ", ".join(f"{name} {share:.0%}" for name, share in self.ranking.items())
        error = f"{self.formula_error:.0%} of the model's output"
        lines = ("Inputs", shares), ("Formula", self.text), ("Its error", error)
        return as_html((*lines, ("Symbols", self.legend), ("Folder", self.folder)))

    @property
    def legend(self) -> str:
        card = self.formula.card
        scaled = (f"{s:g} × {name}" for name, s in zip(card.inputs, card.scale, strict=True))
        meaning = "P̂a = observer + scale × f, limited" if card.kind == "flc" else "P̂a = f"
        which = "that input" if set(card.scale) == {1.0} else ", ".join(scaled)
        return f"{meaning}. Each name stands for the tanh of {which}"


def _its_data(model: Model, study: Study) -> FloatArray:
    """The inputs that it meets in faults like those of its training, in a seeded order."""
    card = model.card
    noise, delay = (low if low == high else None for low, high in (card.noise_hz, card.delay_s))
    options = Training(
        **study.grid_keys,
        rate=study.rate,
        seed=study.seed,
        noise_hz=noise,
        delay_s=delay,
        storage_power_pm=preset_of(study).storage_power_pm,  # weak storage would rule the fit
    )
    # `flc` on the observer's states, which any model, however bad, can be shown on.
    samples = training_samples(options, model, "observer" if card.kind == "flc" else "cpfl")
    inputs = samples[:, :, :-1].reshape(-1, len(card.inputs))
    return inputs[np.random.default_rng(study.seed).permutation(len(inputs))[:FITTED_ROWS]]


def explain_model(model: Model, study: Study, folder: Path) -> Explanation:
    inputs, names = _its_data(model, study), moving_inputs(model)
    parts = shapley_values(model, inputs[:RANKED_ROWS])
    sizes = np.abs(parts[:, : len(names)]).mean(axis=0)
    ranking = {names[i]: float(sizes[i] / (sizes.sum() or 1)) for i in np.argsort(-sizes)}
    pruned = model if model.card.form == "formula" else formula.prune(model, inputs)

    test = study.changed(duration_s=study.duration_s or TEST_S[study.preset])
    runs = {
        name: [
            taught(test.changed(controller=law), place, each)
            for place in test_faults(study.unloaded_case, model.card.trained_on or ())
        ]
        for name, law, each in (
            ("observer", "observer", model),
            ("model", study.controller, model),
            ("formula", study.controller, pruned),
        )
    }
    met = np.concatenate([np.vstack(list(samples_of(r, model.card.kind))) for r in runs["model"]])
    wanted = outputs(model, met[:, :-1])
    difference = np.linalg.norm(outputs(pruned, met[:, :-1]) - wanted)
    errors = {name: [Result.of(r).pa_rmse_pu or 0.0 for r in each] for name, each in runs.items()}
    done = Explanation(
        folder=folder,
        ranking=ranking,
        formula=pruned,
        text=formula.as_text(pruned),
        latex=formula.as_latex(pruned),
        formula_error=float(difference / (np.linalg.norm(wanted) or 1)),
        pa_rmse_pu={name: float(np.sqrt(np.mean(np.square(x)))) for name, x in errors.items()},
        in_step={name: sum(r.verdict == "stable" for r in each) for name, each in runs.items()},
    )
    _write(done, model, test, inputs, parts)
    return done


def _write(
    done: Explanation, model: Model, test: Study, inputs: FloatArray, parts: FloatArray
) -> None:
    files = {"formula.safetensors": done.formula.to_bytes()}
    with matplotlib.rc_context(STYLE):
        drawn = {"effects": figures.effects(model, inputs[: len(parts)], parts)}
        if model.card.form != "formula":
            drawn["edges"] = figures.edges(model, inputs)
        for name, figure in drawn.items():
            files[f"{name}.pdf"] = figure_bytes(figure, "pdf", dpi=200)
        svg = {name: to_svg(figure) for name, figure in drawn.items()}
    page = render(
        "explanation.html",
        done=done,
        card=model.card,
        meanings=INPUTS[model.card.kind],
        test=test,
        svg=svg,
        version=release.VERSION,
    )
    for name, text in {
        "formula.txt": f"# {done.legend}.\n{done.text}",
        "formula.tex": done.latex,
        "results.json": json.dumps(done.summary(), indent=2),
        "report.html": page,
    }.items():
        files[name] = (text + "\n").encode()
    write_files(done.folder, files)
