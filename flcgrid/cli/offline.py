"""`flcgrid simulate`, `sweep`, `train`, `reproduce` and `evidence`."""

import json
import math
import statistics
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from flcgrid.cli.flags import Json, NewFolder, note, note_moved_limits, with_options
from flcgrid.errors import InputError
from flcgrid.plugins.names import is_plugin
from flcgrid.progress import progress_bar
from flcgrid.scenario.options import Comparison, Control, Study, Sweep, Training

if TYPE_CHECKING:
    from flcgrid.learning.model import Model
    from flcgrid.sim.results import Result
    from flcgrid.studies.policy_training import Score

commands = typer.Typer()


def _inputs(study: Study) -> list[Path | str]:
    """The files that a simulation reads, with every module that its plug-ins import."""
    from flcgrid.plugins.load import load
    from flcgrid.plugins.sources import sources_of
    from flcgrid.scenario.targets import items
    from flcgrid.sim.closed_loop import plugins_of

    named: list[object] = [study.case_file, study.machines, study.model]
    for name in filter(is_plugin, (*plugins_of(study), str(study.network), *items(study.devices))):
        load(name)
        named += [each.path for each in sources_of(name.partition(":")[0]).values()]
    named += [getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values())]
    return [each for each in named if isinstance(each, Path | str) and Path(each).is_file()]


def _write_samples(result: "Result", csv: Path | None, plot: Path | None) -> None:
    import numpy as np

    from flcgrid.files import Content, replace_files

    files: dict[Path, Content] = {}
    if csv:
        columns = result.columns()
        table = np.column_stack(list(columns.values()))
        files[csv] = lambda file: np.savetxt(
            file, table, fmt="%.12g", delimiter=",", header=",".join(columns), comments=""
        )
    if plot:
        from flcgrid.results.report.images import figure_bytes

        files[plot] = figure_bytes(result.plot(), plot.suffix[1:].lower())
    replace_files(files)


def _shown(value: float | None, digits: int, otherwise: str = "-") -> str:
    return otherwise if value is None else f"{value:.{digits}f}"


def _what_ran(control: Control) -> str:
    from flcgrid.sim.closed_loop import built_in, model_in_words

    law = built_in(control)
    notes = {"flc": "our extension", "flc-paper": "the paper's network", "flc-policy": "our policy"}
    remark = ""
    if source := model_in_words(control):
        start = {"flc": "the observer", "flc-policy": "speed feedback"}.get(law)
        untrained = f"untrained, so {start}" if start else "UNTRAINED"
        model = {"shipped": "the shipped model", "untrained": untrained}.get(source, source)
        remark = f" ({notes.get(control.controller, f'falling back on {law}')}; {model})"
    return f"{control.preset} preset, {control.penetration:g}% on {control.controller}{remark}"


def _note_noise(control: Control) -> None:
    from flcgrid.dynamics.by_machine import by_machine
    from flcgrid.sim.closed_loop import model_for, preset_of

    noises_hz = by_machine(control.unloaded_case, preset_of(control), "noise_hz", control)
    for text in model_for(control).card.notes_on(max(noises_hz)):
        note(text)


def _note_fallbacks(fallbacks: list[dict[str, Any]], of: str = "") -> None:
    if fallbacks:
        first = "{plugin} FELL BACK at {t_s:.3f} s on {generator}, because {cause}".format(
            **fallbacks[0]
        )
        note(f"{first}. The built-in controller took over {len(fallbacks)} times{of}.")


def _medians(cases: list[dict[str, Any]]) -> str:
    stable = [case for case in cases if case["verdict"] == "stable"]
    settling_s = statistics.median(
        math.inf if case["settling_s"] is None else case["settling_s"] for case in cases
    )
    settling = f"{settling_s:.2f} s" if math.isfinite(settling_s) else "never"
    energy = statistics.median(case["energy_pu_s"] for case in cases)
    off = sum(case["verdict"] == "off-frequency" for case in cases)
    but = f" and on frequency, {off} in step but off frequency" * bool(off)
    return (
        f"{len(stable)} of {len(cases)} in step{but}. "
        f"Medians: settling {settling}, energy {energy:.1f} pu·s"
    )


@commands.command()
@with_options
def simulate(
    study: Study,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the samples.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw them: .png, .svg or .pdf.")
    ] = None,
    critical_clearing: Annotated[
        bool, typer.Option("--critical-clearing", help="Also find the critical clearing time.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Simulate one fault, as fast as possible."""
    from flcgrid.dynamics.outcome import frequency_remark, loss_remarks, storage_remarks
    from flcgrid.results.outputs import check_outputs
    from flcgrid.sim.closed_loop import place_of, trips_alone
    from flcgrid.studies import faults as studies

    if csv or plot:
        check_outputs({"--csv": csv, "--plot": plot}, _inputs(study))
    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"cannot draw {plot}: its name must end in .png, .svg or .pdf.")
    with progress_bar() as progress:
        result = studies.simulate(study if csv or plot else study.changed(every=math.inf), progress)
        clearing = studies.critical_clearing(study, progress) if critical_clearing else None
    note_moved_limits(study)
    _note_noise(study)
    _note_fallbacks(result.summary()["fallbacks"])
    _write_samples(result, csv, plot)
    if as_json:
        print(json.dumps(result.summary() | (asdict(clearing) if clearing else {})))
        return

    settled = (
        "not settled" if result.settling_s is None else f"settled in {result.settling_s:.3f} s"
    )
    outcome = settled if place_of(study) or trips_alone(study) else "with no fault"
    remarks = "".join(f"; {x}" for of in (loss_remarks, storage_remarks) for x in of(vars(result)))
    print(f"{result.verdict}, {outcome}{remarks}: {result.simulated_s:g} s, {_what_ran(study)}")
    print(f"Frequency {frequency_remark(result.frequency_hz)}")
    if abs(supplied := result.recharged_pu_s or 0) >= 0.001:
        verb = "took {:.3f} pu·s from" if supplied > 0 else "gave {:.3f} pu·s to"
        print(f"To return to half full, idle storage {verb} outside the grid".format(abs(supplied)))
    print()
    names = max(4, *(len(each.name) for each in result.generators))
    laws = max(10, *(len(each.controller) for each in result.generators))
    print(
        f"{'bus':>{names + 7}}  {'controller':<{laws}}  settling (s)  injected (pu·s)  "
        "absorbed (pu·s)  variation (pu)"
    )
    for each in result.generators:
        print(
            f"{each.name:<{names}}{each.bus:>7}  {each.controller:<{laws}}"
            f"{_shown(each.settling_s, 3):>14}"
            f"{each.injected_pu_s:>17.3f}{each.absorbed_pu_s:>17.3f}{each.variation_pu:>16.3f}"
        )
    if result.pa_rmse_all_pu is not None:
        errors = _shown(result.pa_rmse_pu, 4), _shown(result.pa_rmse_all_pu, 4)
        print("\nPa error {} pu, or {} pu with the frames at switchings".format(*errors))
    if clearing:
        again = ", ".join(f"{each:g}" for each in clearing.stable_again_s)
        critical = _shown(clearing.critical_clearing_s, 3, "over 1")
        horizon = f"to stay in step for {clearing.clearing_horizon_s:g} s"
        print(f"\nCritical clearing time {critical} s, {horizon}")
        if again:
            print(f"Stable again at {again} s")


@commands.command()
@with_options
def sweep(options: Sweep, as_json: Json = False) -> None:
    """Simulate every single-branch fault, from both ends."""
    from flcgrid.dynamics.outcome import WORTH_TELLING
    from flcgrid.sim.closed_loop import model_in_words
    from flcgrid.studies import faults as studies

    with progress_bar() as progress:
        cases = studies.sweep(options, progress)
    note_moved_limits(options)
    _note_noise(options)
    _note_fallbacks([each for case in cases for each in case["fallbacks"]], " in the sweep")
    if as_json:
        print(json.dumps({"cases": cases, "model": model_in_words(options)}))
        return
    words = max(9, *(len(case["verdict"]) for case in cases))
    width = max(5, *(len(case["trip"]) for case in cases)) + 2
    print(
        f"   bus  {'trip':<{width}}{'verdict':<{words}} settling (s)  energy (pu·s)  Pa error (pu)"
    )
    for case in cases:
        print(
            "{fault_bus:>6}  {trip:<{width}}{verdict:<{words}}".format(
                **case, width=width, words=words
            )
            + f"{_shown(case['settling_s'], 3):>13}{case['energy_pu_s']:>15.2f}"
            + f"{_shown(case['pa_rmse_pu'], 4):>15}"
        )
    print(f"\n{_what_ran(options)}\n{_medians(cases)}")
    if exhausted := sum(bool(case["storage_exhausted"]) for case in cases):
        print(f"Storage was exhausted in {exhausted} cases")
    if left := [x for case in cases if (x := case["storage_left_on"] or 0) > WORTH_TELLING]:
        print(
            f"Storage still carries power in {len(left)} cases, up to {max(left):.0%} of its rating"
        )
    for key, what in (("load_lost_mw", "Load"), ("generation_lost_mw", "Generation")):
        if lost := [x for case in cases if (x := case.get(key))]:
            print(f"{what} was lost in {len(lost)} cases, up to {max(lost):,.0f} MW")
    if unsolved := sum(bool(case.get("unsolved_s")) for case in cases):
        print(f"The network had NO SOLUTION for some time in {unsolved} cases")
    if 0 < len(unseen := [case for case in cases if case["unseen"]]) < len(cases):
        print(f"On lines that the model never saw, {_medians(unseen)}")


def _score_in_words(score: "Score") -> str:
    held_out = (
        f"{score.stable} of {score.faults} held-out faults in step, median settling "
        f"{_shown(score.settling_s, 2, 'never')} s and energy {_shown(score.energy_pu_s, 1)} pu·s; "
    )
    trials = f"FAILS {score.failed_trials}" if score.failed_trials else "passes all"
    return f"round {score.round}: {held_out * bool(score.faults)}{trials} of the safety trials"


@commands.command()
@with_options
def train(
    options: Training,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="A new file.")] = Path(
        "model.safetensors"
    ),
    as_json: Json = False,
) -> None:
    """Train a model by federated learning, without the live testbed."""
    from flcgrid.claims import new_file
    from flcgrid.files import replace_file
    from flcgrid.studies import training

    def checkpoint(models: "Mapping[str, Model]", score: "Score") -> None:
        for agent, model in models.items():
            replace_file(files[agent], model.to_bytes())
        print(_score_in_words(score), file=sys.stderr, flush=True)

    owners = options.agent_names if options.mode == "alone" else [""]
    files = {agent: training.file_of(out, agent) for agent in owners}
    with ExitStack() as claims:
        for file in files.values():
            claims.enter_context(new_file(file))
        trained = training.train(options, claims.enter_context(progress_bar()), checkpoint)
        trained.save(out, replace=True)
    kind, losses, (first, *others) = trained.model.card.kind, trained.losses, files.values()
    if as_json:
        printed: dict[str, object] = {"model": str(first), "controller": kind, "losses": losses}
        if trained.scores:
            models = list(map(str, files.values()))
            printed |= {"models": models, "scores": list(map(asdict, trained.scores))}
        print(json.dumps(printed))
    else:
        version = trained.model.card.version
        print(
            f"{first}{f' and {len(others)} more' * bool(others)}: {kind} after {version} rounds, "
            f"loss from {losses[0]:.3g} to {losses[version - 1]:.3g}"
        )


@commands.command()
def reproduce(
    out: NewFolder = None,
    seeds: Annotated[int, typer.Option(help="How many times to train the paper's network.")] = 3,
    as_json: Json = False,
) -> None:
    """Write the paper's tables and figure beside ours."""
    from flcgrid.studies.paper.reproduce import reproduce as run

    done = run(out, seeds)
    if as_json:
        print(json.dumps(done.summary()))
    else:
        print(*done.findings, f"Tables and figure: {done.folder / 'report.html'}", sep="\n")


@commands.command()
@with_options
def evidence(
    grid: Comparison,
    out: NewFolder = None,
    seeds: Annotated[int, typer.Option(help="How many times to train and tune everything.")] = 5,
    jobs: Annotated[int | None, typer.Option(help="Cores to use. The default is all.")] = None,
    as_json: Json = False,
) -> None:
    """Compare flc with tuned baselines and simpler learners, in one table."""
    from flcgrid.studies.evidence.compare import compare

    done = compare(out, seeds, jobs, **grid.given())
    if as_json:
        print(json.dumps(done.summary()))
    else:
        print(done.comparison.to_string(), "", *done.findings, sep="\n")
        print(f"Both tables: {done.folder / 'report.html'}")
