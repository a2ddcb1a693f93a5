"""Prints the tables of docs/policy.md. Trained models are kept in a folder, and used again."""

import argparse
import json
import math
import time
from collections.abc import Sequence
from dataclasses import asdict, fields, replace
from functools import cache
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from unittest.mock import patch

import numba
import numpy as np
from threadpoolctl import threadpool_limits
from validation.grids import case_named

import flcgrid
from flcgrid.control.estimates import Reading
from flcgrid.control.learned_policy import MEMORY, policy_command
from flcgrid.dynamics.detailed.grid import DetailedGrid
from flcgrid.dynamics.detailed.modes import Mode, modes
from flcgrid.learning import evolution
from flcgrid.learning.branches import Place, split
from flcgrid.learning.compiled import compiled_for
from flcgrid.learning.model import INPUTS, Model, load_model
from flcgrid.learning.untrained import speed_feedback
from flcgrid.network.case import Branches, Case
from flcgrid.scenario.options import Control, Study
from flcgrid.sim.closed_loop import Tuning, model_for
from flcgrid.sim.detailed_loop import DetailedLoop
from flcgrid.sim.detailed_modes import controlled_modes
from flcgrid.studies.faults import case_row
from flcgrid.studies.training import file_of

POLICY = Control(controller="flc-policy", model="untrained", delay_s=1 / 60)
CPFL = POLICY.changed(controller="cpfl", model=None)
CASE, UNTRAINED = POLICY.unloaded_case, model_for(POLICY)
FAULTS = split(CASE)
SEEN = FAULTS.training + FAULTS.validation
_NONE, _SLOW = (
    np.zeros((), np.float32),
    [[x in ("speed_slow", "voltage_slow")] for x in INPUTS["flc-policy"]],
)
# Simpler policies are trained as ours is, with some of its weights held still.
HELD = {
    "linear": {"hidden": _NONE, "output": _NONE},
    "two-signal": {"hidden": _NONE, "output": _NONE, "direct": evolution.SPREADS["direct"] * _SLOW},
}
SPEED_FACTORS, ANGLE_FACTORS = (0.25, 0.5, 1, 1.5, 2, 3, 5), (0, 0.3, 1, 2, 4)
STIFF = ((5, 8), (8, 8), (8, 16), (12, 32))  # further pairs of those factors
GAINS = (0.25, 0.35, 0.5, 0.7, 1, 1.4, 2, 3, 4, 6)  # of speed feedback
CONDITIONS: dict[str, dict[str, Any]] = {
    "none": {},
    "load × 0.9": {"load": 0.9},
    "load × 1.1": {"load": 1.1},
    "50 ms of delay": {"delay_s": 0.05},
    "a P-class filter": {"pmu_filter": True},
    "half the storage": {"storage_power_pm": 0.125},
}


class Result(NamedTuple):
    kept: frozenset[Place]
    settling_s: float  # the median. A lost grid never settles
    energy_pu_s: float


def row(*cells: object) -> None:
    print("|", " | ".join(f"{x:.3g}" if isinstance(x, float) else str(x) for x in cells), "|")


def spread(values: Sequence[float]) -> str:
    least, most = min(values), max(values)
    return f"{median(values):.3g}" + f" ({least:.3g}–{most:.3g})" * (least != most)


def over_seeds(name: str, results: Sequence[Result], *more: object) -> None:
    kept, settling_s, energy_pu_s = zip(*results, strict=True)
    row(name, spread([*map(len, kept)]), spread(settling_s), spread(energy_pu_s), *more)


def result(
    control: Control,
    model: Model | Sequence[Model] | None = None,
    places: Sequence[Place] = FAULTS.test,
    tuning: Tuning | None = None,
) -> Result:
    model = model or model_for(control)
    rows = {x: case_row(DetailedLoop(control, x, model, tuning=tuning).run()) for x in places}
    return Result(
        frozenset(place for place, each in rows.items() if each["verdict"] == "stable"),
        median(math.inf if x["settling_s"] is None else x["settling_s"] for x in rows.values()),
        median(each["energy_pu_s"] for each in rows.values()),
    )


def trained(folder: Path, name: str, seed: int, **grid: Any) -> list[Model]:
    """`name` is a mode, or one of `HELD`. Agents that learn alone have a model each."""
    file = folder / f"{grid['case_file'].name + '-' if grid else ''}{name}-{seed}.safetensors"
    if not file.with_suffix(".json").exists():
        began_s, mode = time.process_time(), "federated" if name in HELD else name
        with patch.dict(evolution.SPREADS, HELD.get(name, {})):
            done = flcgrid.train(controller="flc-policy", mode=mode, seed=seed, **grid)
        done.save(file, replace=True)
        notes = {"cpu_s": time.process_time() - began_s, "scores": list(map(asdict, done.scores))}
        file.with_suffix(".json").write_text(json.dumps(notes))
    return [load_model(file_of(file, x)) for x in (POLICY.agent_names if name == "alone" else [""])]


def against_centre(folder: Path, seeds: range) -> None:
    row(
        "controller",
        "kept",
        "settling, s",
        "energy, pu·s",
        "kept at 250 ms",
        "lost that cpfl keeps",
    )
    results: dict[str, list[list[Result]]] = {}
    for name in ("cpfl", "untrained", "federated"):
        control = CPFL if name == "cpfl" else POLICY
        results[name] = usual, slow = [
            [
                result(
                    control.changed(seed=seed, clear_after=clear_s),
                    trained(folder, name, seed) if name == "federated" else None,
                )
                for seed in seeds
            ]
            for clear_s in (0.15, 0.25)
        ]
        pairs = zip([*usual, *slow], [x for each in results["cpfl"] for x in each], strict=True)
        lost = [sorted(centre.kept - ours.kept) for ours, centre in pairs]
        over_seeds(name, usual, spread([len(each.kept) for each in slow]), lost)
    ratios = [np.divide(a[1:], b[1:]) for a, b in zip(usual, results["cpfl"][0], strict=True)]
    row("ratio to cpfl", "", *map(spread, np.transpose(ratios).tolist()))


def paired(folder: Path, seeds: range) -> None:
    """Fault by fault, among those that both controllers keep."""
    row("seed", "faults", "sooner", "on less energy", "later")
    for seed in seeds:
        runs = (
            (POLICY.changed(seed=seed), trained(folder, "federated", seed)),
            (CPFL.changed(seed=seed), None),
        )
        pairs = {x: [result(a, b, [x]) for a, b in runs] for x in FAULTS.test}
        both = {x: (ours, its) for x, (ours, its) in pairs.items() if ours.kept and its.kept}
        sooner = sum(ours.settling_s < its.settling_s for ours, its in both.values())
        cheaper = sum(ours.energy_pu_s < its.energy_pu_s for ours, its in both.values())
        times_s = {x: (ours.settling_s, its.settling_s) for x, (ours, its) in both.items()}
        row(seed, len(both), sooner, cheaper, {k: x for k, x in times_s.items() if x[0] >= x[1]})


def learners(folder: Path, seeds: range) -> None:
    row("learner", "kept", "settling, s", "energy, pu·s", "CPU, s", "failed trials", "curve")
    for name in ("federated", "pooled", "alone", *HELD):
        results = [result(POLICY.changed(seed=x), trained(folder, name, x)) for x in seeds]
        notes = [json.loads((folder / f"{name}-{x}.json").read_text()) for x in seeds]
        curve = [
            f"{at[0]['round']}: {median(x['settling_s'] or math.inf for x in at):.2f} s, "
            f"{median(x['energy_pu_s'] for x in at):.1f} pu·s, {at[0]['exchanged_bytes']} B"
            for at in zip(*(each["scores"] for each in notes), strict=True)
        ]
        failed = spread([each["scores"][-1]["failed_trials"] for each in notes])
        over_seeds(name, results, spread([each["cpu_s"] for each in notes]), failed, curve)


def newcomer(folder: Path, seeds: range) -> None:
    """Each agent in turn holds the untrained policy, or that of a federation which lacked it."""
    row("newcomer", "untrained: settling, s", "energy", "with the others' model", "energy")
    for seed, place in zip(seeds, np.random.default_rng(0).permutation(10), strict=False):
        name, file = POLICY.agent_names[place], folder / f"without-{place + 1}.safetensors"
        if not file.exists():
            absent: Any = {name: {"trains": False}}
            flcgrid.train(controller="flc-policy", seed=seed, agents=absent).save(file)
        others, control = load_model(file), POLICY.changed(seed=seed)
        before = [UNTRAINED if i == place else others for i in range(10)]
        row(name, *result(control, before)[1:], *result(control, others)[1:])


def _front(tried: dict[Any, Result]) -> list[Any]:
    """The settings that none beats in both settling and energy, the quickest first."""
    front, least_pu_s = [], math.inf
    for setting, each in sorted(tried.items(), key=lambda x: x[1][1:]):
        if each.energy_pu_s < least_pu_s:
            front.append(setting)
            least_pu_s = each.energy_pu_s
    return front


@cache
def _speed_feedbacks() -> dict[float, Result]:
    return {x: result(POLICY, UNTRAINED.updated(speed_feedback(x)), SEEN) for x in GAINS}


def baselines(*_: object) -> None:
    """Each is tuned on the plant itself, on the training and validation faults."""
    row("law", "gains", "kept", "settling, s", "energy, pu·s")
    machines = DetailedLoop(POLICY, None, UNTRAINED).machines

    def gains(speed: float, angle: float) -> Tuning:
        return {
            "alpha": [speed * each.alpha for each in machines],
            "beta": [angle * each.beta for each in machines],
        }

    for law in ("cpfl", "dpfl", "observer"):
        control = CPFL.changed(controller=law)
        factors = *product(SPEED_FACTORS, ANGLE_FACTORS), *STIFF
        for best in _front({x: result(control, None, SEEN, gains(*x)) for x in factors}):
            kept, *figures = result(control, tuning=gains(*best))
            row(law, best, len(kept), *figures)
    for gain in _front(_speed_feedbacks()):
        kept, *figures = result(POLICY, UNTRAINED.updated(speed_feedback(gain)))
        row("speed feedback", gain, len(kept), *figures)


def conditions(folder: Path, _: range) -> None:
    """The first seed's policy, and then the speed feedback that keeps most, and settles soonest."""
    gain = min((-len(x.kept), x.settling_s, gain) for gain, x in _speed_feedbacks().items())[-1]
    both = trained(folder, "federated", 1)[0], UNTRAINED.updated(speed_feedback(gain))
    row(f"policy / gain {gain}", "kept", "settling, s", "lost that speed feedback keeps")
    dead = {f"{x} dead": {"agents": {x: {"controller": "none"}}} for x in POLICY.agent_names}
    for name, change in (CONDITIONS | dead).items():
        ours, its = (result(POLICY.changed(**change), model) for model in both)
        settling = f"{ours.settling_s:.2f} / {its.settling_s:.2f}"
        row(name, f"{len(ours.kept)} / {len(its.kept)}", settling, sorted(its.kept - ours.kept))
    for model in both:
        trips = (
            flcgrid.simulate(model=model, delay_s=1 / 60, trip_generator=x)
            for x in CASE.machines.names
        )
        row("each generator's trip", *(each.verdict for each in trips))


def _without(case: Case, line: str) -> Case:
    gone = case.branch_index(line)
    kept = (np.delete(getattr(case.branches, each.name), gone) for each in fields(Branches))
    return replace(case, branches=Branches(*kept))


def at_rest(folder: Path, _: range) -> None:
    """What storage still gives after 60 s, and the modes, with each branch out in turn."""
    (model,), places = trained(folder, "federated", 1), [*SEEN, *FAULTS.test]
    lines, control, left = dict.fromkeys(x for _, x in places), POLICY.changed(duration_s=60.65), []
    trips = [Study(trip=x) for x in lines] + [Study(trip_generator=x) for x in CASE.machines.names]
    for each in [*places, *trips]:
        loop = DetailedLoop(control, each if isinstance(each, tuple) else None, model)
        if isinstance(each, Study):
            loop.trip(each)
        if loop.run(until_lost=True).verdict == "stable":
            reactive = max(abs(loop.reactive_command_pu) / loop.rating_pu)
            left.append((loop.outcome().storage_left_on, reactive))
    row("stable runs, and the most left on: active, reactive", len(left), *np.max(left, axis=0))

    def least(found: list[Mode]) -> tuple[float, ...]:
        swings = [each.damping_ratio for each in found if each.rotor_share > 0.5]
        slow = [each.damping_ratio for each in found if each.frequency_hz < 0.3]
        return found[0].damping_ratio, min(swings), min(slow)

    row(
        "least damping",
        "without: any",
        "rotors",
        "under 0.3 Hz",
        "with: any",
        "rotors",
        "under 0.3 Hz",
    )
    for line in ("", *lines):
        grid = DetailedGrid(_without(CASE, line) if line else CASE)
        row(line or "at rest", *least(modes(grid)), *least(controlled_modes(POLICY, model, grid)))


def other_grids(folder: Path, _: range, cases: Path, names: Sequence[str]) -> None:
    """On at most 20 test faults that are spread over the grid."""
    for name in names:
        case = case_named(cases, name)
        test, grid = split(case).test, {"case_file": case}
        places = test[:: math.ceil(len(test) / 20)]
        for law, control in (
            ("cpfl", CPFL),
            ("untrained", POLICY),
            ("IEEE 39's", POLICY.changed(model="shipped", other_grid=True)),
            ("trained", POLICY),
        ):
            model = trained(folder, "federated", 1, **grid) if law == "trained" else None
            kept, *figures = result(control.changed(**grid), model, places)
            row(name, law, f"{len(kept)} of {len(places)}", *figures)


def inference(folder: Path, _: range) -> None:
    """One agent's whole frame, from its reading to its command, in a compiled loop."""

    def repeat(machine: Any, weights: Any, speeds: Any) -> complex:
        memory, inputs, total = np.zeros(MEMORY), np.zeros(weights.squashed.size), 0j
        for speed in speeds:
            reading = Reading(0.0, 0.0, speed, 0.0, 6.5 + 500 * speed, 0.0, 1 + 20 * speed, 0.0)
            total += policy_command(memory, reading, machine, 1 / 60, weights, 0, inputs)
        return total

    machine, compiled = DetailedLoop(POLICY, None, UNTRAINED).machines[2], numba.njit(repeat)
    weights = compiled_for(trained(folder, "federated", 1), [machine])
    speeds, times_us = np.random.default_rng(0).normal(0, 0.002, 1_000_000), list[float]()
    while len(times_us) < 6:
        began_s = time.process_time()
        compiled(machine, weights, speeds)
        times_us.append(1e6 * (time.process_time() - began_s) / speeds.size)
    row("one inference, µs", spread(times_us[1:]))


if __name__ == "__main__":
    every = against_centre, paired, learners, newcomer, baselines, conditions, at_rest, inference
    tables = {each.__name__.replace("_", "-"): each for each in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=[*tables, "other-grids"])
    parser.add_argument("--models", type=Path, default=Path("runs/policies"))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--cases", type=Path, default=Path("../shared/cases"))
    parser.add_argument("--grids", nargs="+", default=["kundur", "ACTIVSg200"])
    given = parser.parse_args()
    given.models.mkdir(parents=True, exist_ok=True)
    with threadpool_limits(1):
        for table in given.tables:
            shared = given.models, range(1, given.seeds + 1)
            if table in tables:
                tables[table](*shared)
            else:
                other_grids(*shared, given.cases, given.grids)
