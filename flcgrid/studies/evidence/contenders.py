"""Each controller of the comparison, trained or tuned on one seed's training faults alone."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from typing import Any

import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.learning.model import Model
from flcgrid.scenario.options import Control, Training
from flcgrid.sim.closed_loop import Tuning
from flcgrid.sim.loops import Loop, loop_for
from flcgrid.sim.results import Result
from flcgrid.studies.samples import training_faults
from flcgrid.studies.training import RECIPES, Recipe, curriculum, learn, start_model

SMOOTHINGS_S = (0.0, *np.geomspace(0.002, 0.1, 15).tolist())
LEADS = (0.0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5, 2.0)
GAIN_FACTORS = (0.25, 0.5, 1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 16.0)
STRAIGHT = 1e-3  # an input scale at which tanh is a straight line


@dataclass(frozen=True)
class Contender:
    controller: str
    models: list[Model] = field(default_factory=list)  # none, one for all, or one for each agent
    tuning: Tuning = field(default_factory=dict)
    calibrated: bool = False  # each agent finds its PMU's gain at rest, where Pe is Pm

    def run(self, control: Control, place: tuple[int, str]) -> Loop:
        tuning = dict(self.tuning)
        if self.calibrated:
            tuning["power_gain"] = _at_rest(control).pmus.power_gain.tolist()
        control, models = control.changed(controller=self.controller), self.models or [_blank()]
        if len(models) > 1:  # a machine without an agent needs one too, and never uses it
            own = dict(zip(control.agent_places, models, strict=True))
            models = [
                own.get(i, models[0]) for i in range(len(control.unloaded_case.machines.names))
            ]
        return loop_for(control)(control, place, models, tuning=tuning).run()


@cache
def _blank() -> Model:
    return start_model(Training())


def _at_rest(control: Control) -> Loop:
    return loop_for(control)(control, None, _blank())


def rehearse(contender: Contender, control: Control) -> list[Result]:
    """The training faults under the test's conditions, each with noise that no test has."""
    return [
        Result.of(contender.run(control.changed(seed=1000 * (control.seed + 1) + i), place))
        for i, place in enumerate(training_faults(control))
    ]


def _tuned(start: Contender, choices: dict[str, tuple[float, ...]], control: Control) -> Contender:
    """For each machine, the choice with the least Pa error."""
    size, tried = (
        len(control.unloaded_case.machines.names),
        list(itertools.product(*choices.values())),
    )

    def squared_errors(values: tuple[float, ...]) -> FloatArray:
        tuning = {name: [value] * size for name, value in zip(choices, values, strict=True)}
        results = rehearse(replace(start, tuning=tuning), control)
        errors = np.array([[x.pa_rmse_pu or 0.0 for x in result.generators] for result in results])
        lost = sum(result.verdict != "stable" for result in results)
        return np.asarray(np.square(errors).sum(axis=0) + 1e6 * lost)

    best = np.array(tried)[np.argmin([squared_errors(each) for each in tried], axis=0)]
    return replace(start, tuning=dict(zip(choices, best.T.tolist(), strict=True)))


def _tuned_dpfl(control: Control) -> Contender:
    """The gains that keep most faults in step, and then settle soonest."""
    usual = _at_rest(control).machines

    def score(contender: Contender) -> tuple[int, float]:
        results = rehearse(contender, control)
        lost = sum(each.verdict != "stable" for each in results)
        return lost, float(np.median([each.settling_s or math.inf for each in results]))

    def scaled(a: float, b: float) -> Contender:
        gains = {"alpha": [a * m.alpha for m in usual], "beta": [b * m.beta for m in usual]}
        return Contender("dpfl", tuning=gains)

    return min(itertools.starmap(scaled, itertools.product(GAIN_FACTORS, repeat=2)), key=score)


def _linear(control: Control) -> Contender:
    """Least squares on `flc`'s inputs, for each machine and for the test's own noise and delay."""
    options = Training(
        **control.grid_keys, seed=control.seed, noise_hz=control.noise_hz, delay_s=control.delay_s
    )
    start = start_model(options)
    inputs = len(start.card.inputs)

    def fitted(rows: FloatArray) -> Model:
        slopes = np.linalg.lstsq(rows[:, : inputs - 1], rows[:, -1])[0]  # the noise is constant
        formula = {"terms": slopes / STRAIGHT, "powers": np.eye(inputs - 1, inputs)}
        tensors = {name: each.astype(np.float32) for name, each in formula.items()}
        return start.updated(tensors, form="formula", scale=(STRAIGHT,) * inputs)

    return Contender("flc", [fitted(rows) for rows in curriculum(options, start)])


@lru_cache(maxsize=1)
def learned(how: str, seed: int, recipe: Recipe, **grid: Any) -> Contender:
    """`how` is "flc" (federated), "local", "pooled" or "mlp". All see the same samples."""
    options = Training(**grid, seed=seed, network="mlp" if how == "mlp" else "chebykan")
    start = start_model(options)
    samples = curriculum(options, start)
    groups = {
        "local": list(samples[:, None]),
        "pooled": [samples.reshape(1, -1, samples.shape[-1])],
    }.get(how, [samples])
    return Contender("flc", [learn(start, each, recipe, seed).model for each in groups])


def _learned(how: str, control: Control) -> Contender:
    return learned(how, control.seed, RECIPES[how], **control.grid_keys)


def _as_it_is(contender: Contender) -> Callable[[Control], Contender]:
    return lambda _: contender


OBSERVER, FLC = "observer, tuned", "flc, federated"
CONTENDERS: dict[str, Callable[[Control], Contender]] = {
    "none": _as_it_is(Contender("none")),
    "cpfl": _as_it_is(Contender("cpfl")),
    "dpfl": _as_it_is(Contender("dpfl")),
    "dpfl, tuned": _tuned_dpfl,
    "observer, speed alone": lambda control: Contender(
        "observer", tuning={"jump_pu": [math.inf] * len(control.unloaded_case.machines.names)}
    ),
    "observer": _as_it_is(Contender("observer")),
    OBSERVER: partial(_tuned, Contender("observer"), {"smoothing_s": SMOOTHINGS_S}),
    "observer with lead, tuned": partial(
        _tuned, Contender("observer"), {"smoothing_s": SMOOTHINGS_S, "lead": LEADS}
    ),
    "terminal": _as_it_is(Contender("terminal")),
    "terminal, tuned": partial(_tuned, Contender("terminal", calibrated=True), {"lead": LEADS}),
    "linear residual": _linear,
    "mlp, federated": partial(_learned, "mlp"),
    "flc, local": partial(_learned, "local"),
    "flc, pooled": partial(_learned, "pooled"),
    FLC: partial(_learned, "flc"),
}
