"""summary.json. docs/results.md defines every field."""

import math
from collections import Counter
from typing import Any

import numpy as np

from flcgrid import release, roster
from flcgrid.arrays import BoolArray
from flcgrid.learning.branches import split
from flcgrid.network.builtin import PAPER_FAULTS, is_ieee39
from flcgrid.results.record.events import Event
from flcgrid.results.record.outages import any_between
from flcgrid.results.report.attacks import outcomes
from flcgrid.results.report.latency import HOPS
from flcgrid.results.report.run import Run
from flcgrid.results.report.tally import Stretch, Tally
from flcgrid.results.report.usage import usage

type Summary = dict[str, Any]

FORMAT = 1


def summarise(run: Run, tally: Tally) -> Summary:
    scenario = run.scenario
    status, instants = _status(run), _instants(run, tally)
    ended, started = run.of_kind("end"), run.of_kind("start")
    duration_s = ended[-1]["t_s"] if ended else instants / scenario.rate
    launched_unix_s = min((event["unix_s"] for event in run.events), default=0.0)
    launch = next(iter(run.of_kind("launch")), {})
    gaps = _gaps(tally.recorded, instants)
    summary = {
        "format": FORMAT,
        "version": launch.get("version", release.VERSION),
        "hardware": launch.get("hardware"),
        "status": status,
        "failure": next((event["message"] for event in run.of_kind("failure")), None),
        "verdict": tally.grid.verdict(whole=not gaps),
        "case": scenario.case.name,
        "notes": list(
            started[0].get("notes", scenario.case.notes) if started else scenario.case.notes
        ),
        "preset": scenario.preset,
        "seed": scenario.seed,
        "rate": scenario.rate,
        "lockstep": scenario.lockstep,
        "security": scenario.security,
        "local_controllers": {
            name: scenario.local_controller(name) for name in scenario.agent_names
        },
        "duration_s": duration_s,
        "startup_s": round(started[0]["unix_s"] - launched_unix_s, 3) if started else None,
        "wall_s": round(ended[-1]["unix_s"] - started[0]["unix_s"], 3)
        if ended and started
        else None,
        "plant_stalled_s": round(sum(event["stall_s"] for event in run.of_kind("stall")), 3),
        "machine_stalls": _machine_stalls(run),
        "rounded": bool(run.of_kind("rounded")),
        "trajectory_sha256": ended[-1].get("trajectory") if ended else None,
        **tally.grid.figures(whole=not gaps),
        "frames": _frames(run, tally, instants, gaps),
        "gaps": [{"from_s": a / scenario.rate, "to_s": (b + 1) / scenario.rate} for a, b in gaps],
        "switches": [
            {"agent": event["service"], **_pick(event, "t_s", "to", "cause")}
            for event in run.of_kind("switch")
        ],
        "fallbacks": [
            _pick(x, "service", "plugin", "t_s", "cause") for x in run.of_kind("fallback")
        ],
        "overruns": dict(Counter(event["plugin"] for event in run.of_kind("overrun"))),
        "faults": _faults(run, tally, gaps),
        "trips": _trips(run),
        "losses": tally.grid.losses(whole=not gaps),
        **outcomes(run),
        "latency_ms": {hop: tally.latencies.spread(hop) for hop in HOPS},
        **usage(run),
        "learning": {
            "model": scenario.model_kind,
            "strategy": scenario.learning.strategy,
            "refusals": dict(Counter(event["guard"] for event in run.of_kind("refusal"))),
            "rounds": [
                _pick(event, "round", "t_s", "clients", "loss", "seconds")
                for event in run.of_kind("round")
            ],
        },
    }
    return dict(_finite(summary))


def _machine_stalls(run: Run) -> dict[str, Any]:
    stalls = [each for each in run.of_kind("stall") if each.get("cause") == "machine"]
    longest = max(stalls, key=lambda each: each["stall_s"], default=None)
    return {
        "count": len(stalls),
        "total_s": round(sum(each["stall_s"] for each in stalls), 3),
        "longest_s": longest and round(longest["stall_s"], 3),
        "longest_at_s": longest and longest["t_s"],
        "stolen_s": round(sum(each["stolen_s"] for each in run.of_kind("steal")), 2),
    }


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity, which a diverging loss or error can be."""
    match value:
        case dict():
            return {key: _finite(each) for key, each in value.items()}
        case list():
            return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _pick(event: Event, *keys: str) -> dict[str, Any]:
    return {key: event[key] for key in keys}


def _status(run: Run) -> str:
    ended = run.of_kind("end")
    plant_gone = any(each.service == roster.PLANT and math.isinf(each.to_s) for each in run.outages)
    if run.of_kind("failure") or (plant_gone and not ended):
        return "failed"
    return str(ended[-1]["status"]) if ended else "unfinished"


def _instants(run: Run, tally: Tally) -> int:
    """How many times the plant sampled."""
    if ended := run.of_kind("end"):
        return int(ended[-1]["frames"])
    return tally.recorded[-1][1] + 1 if tally.recorded else 0


def _gaps(recorded: list[Stretch], instants: int) -> list[Stretch]:
    firsts = [0, *(last + 1 for _, last in recorded)]
    lasts = [*(first - 1 for first, _ in recorded), instants - 1]
    return [(first, last) for first, last in zip(firsts, lasts, strict=True) if first <= last]


def _frames(run: Run, tally: Tally, instants: int, gaps: list[Stretch]) -> dict[str, int]:
    rate, agents = run.scenario.rate, len(run.scenario.agent_names)
    missed = {"uncommanded": 0, "agent_down": 0}
    for agent, stretches in tally.without_command.items():
        outages = [each for each in run.outages if each.service == agent]
        for first, last in stretches:
            down = any_between(outages, first / rate, (last + 1) / rate)
            missed["agent_down" if down else "uncommanded"] += last - first + 1
    return {
        "sent": instants * agents,
        "from_central": tally.from_central,
        "late": tally.late,
        **missed,
        "unrecorded": agents * sum(last - first + 1 for first, last in gaps),
    }


def _lost_estimates(run: Run, tally: Tally) -> list[Stretch]:
    """Where an agent commanded, but its half of the rows never reached the table.

    An outside agent reports none, and one that goes down takes its last rows with it.
    """
    rate, lost = run.scenario.rate, []
    for agent in tally.without_estimate.keys() - set(run.scenario.outside):
        outages = [each for each in run.outages if each.service == agent]
        lost += [
            (first, last)
            for first, last in tally.without_estimate[agent]
            if not any_between(outages, first / rate, (last + 2) / rate)
        ]
    return lost


def _settling_s(run: Run, of_trips: bool) -> dict[tuple[float, int], float | None]:
    """By each disturbance's time and bus."""
    settled = (each for each in run.of_kind("settled") if ("generator" in each) == of_trips)
    return {(each["at_s"], each["bus"]): each["settling_s"] for each in settled}


def _trips(run: Run) -> list[dict[str, Any]]:
    settling = _settling_s(run, of_trips=True)
    return [
        {"at_s": each["at_s"], "line": each["trip"], "generator": each["generator"]}
        | {"settling_s": settling.get((each["at_s"], each["bus"]))}
        for each in run.of_kind("trip")
    ]


def _faults(run: Run, tally: Tally, gaps: list[Stretch]) -> list[dict[str, Any]]:
    settling = _settling_s(run, of_trips=False)
    names = {place: name for name, place in PAPER_FAULTS.items() if is_ieee39(run.scenario.case)}
    earlier = run.scenario.start_model().card.trained_on
    sums, taught, faults = tally.by_fault, set(earlier or ()), []
    if run.scenario.model_kind == "flc-policy" and run.scenario.learning.enabled:
        taught |= {line for _, line in split(run.scenario.case).training}  # in the twins

    def windows_with(stretches: list[Stretch]) -> BoolArray:
        first_s, last_s = np.array(stretches).reshape(-1, 2).T[..., None] / run.scenario.rate
        return np.asarray(((first_s < tally.window_to_s) & (tally.window_from_s <= last_s)).any(0))

    in_gap, missed = windows_with(gaps), windows_with(gaps + _lost_estimates(run, tally))

    def rmse(scope: str, i: int) -> dict[str, float | None]:
        count = sums[scope][i] * (not missed[i])
        return {
            estimate: math.sqrt(sums[f"{scope} {estimate}"][i] / count) if count else None
            for estimate in ("model", "untrained")
        }

    for i, event in enumerate(run.of_kind("fault")):
        place = event["trip"] or event["bus"]
        if sums["answers"][i] or missed[i] or not sums["all"][i]:  # so not known to be unseen
            taught.add(place)
        commands = sums["commands"][i] * (not in_gap[i])
        faults.append(
            _pick(event, "at_s", "bus", "trip")
            | {
                "name": names.get((event["bus"], event["trip"])),
                "settling_s": settling.get((event["at_s"], event["bus"])),
                "central_share": float(sums["from_central"][i] / commands) if commands else None,
                "unseen": earlier is not None and place not in taught,
                "pa_rmse_pu": rmse("causal", i),
                "pa_rmse_all_pu": rmse("all", i),
            }
        )
    return faults
