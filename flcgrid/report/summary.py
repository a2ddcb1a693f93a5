"""summary.json. docs/results.md defines every field."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import flcgrid
from flcgrid import roster
from flcgrid.record.events import Event
from flcgrid.report.run import Run
from flcgrid.report.tally import Stretch, Tally
from flcgrid.scenario.schema import FaultEvent

type Summary = dict[str, Any]

FORMAT = 1
LINKS = ("pmu", "command", "pa_query", "learning", "breakers")


def summarise(run: Run, tally: Tally) -> Summary:
    scenario, usage = run.scenario, list(run.folder.read_usage().values())
    status, instants = _status(run), _instants(run, tally)
    ended, started, lost = run.of_kind("end"), run.of_kind("start"), run.of_kind("lost")
    duration_s = ended[-1]["t_s"] if ended else instants / scenario.rate
    launched_unix_s = min((event["unix_s"] for event in run.events), default=0.0)
    gaps = _gaps(tally.recorded, instants)
    return {
        "format": FORMAT,
        "version": flcgrid.__version__,
        "status": status,
        "failure": next((event["message"] for event in run.of_kind("failure")), None),
        # Without the run's end, nobody can say that the grid held.
        "verdict": lost[0]["verdict"] if lost else "stable" if ended else None,
        "preset": scenario.preset,
        "seed": scenario.seed,
        "rate": scenario.rate,
        "local_controllers": {
            name: scenario.local_controller(name) for name in scenario.agent_names
        },
        "duration_s": duration_s,
        "startup_s": round(started[0]["unix_s"] - launched_unix_s, 3) if started else None,
        "cpu_s": round(sum(life["cpu_s"] for life in usage), 3),
        "plant_stalled_s": round(sum(event["stall_s"] for event in run.of_kind("stall")), 3),
        "trajectory_sha256": tally.trajectory_sha256,
        "frames": _frames(run, tally, instants, gaps),
        "gaps": [{"from_s": a / scenario.rate, "to_s": (b + 1) / scenario.rate} for a, b in gaps],
        "switches": [
            {"agent": event["service"], **_pick(event, "t_s", "to", "cause")}
            for event in run.of_kind("switch")
        ],
        "faults": _faults(run, tally),
        "losses": [_pick(event, "t_s", "verdict") for event in lost],
        "events": list(_planned(run)),
        "outages": [
            {"service": each.service, "cause": each.cause, "from_s": each.from_s}
            | {"to_s": each.to_s if math.isfinite(each.to_s) else None}
            for each in run.outages
        ],
        "latency_ms": {
            "pmu_to_command": _spread(tally.latencies_ms("latency_ms")),
            "pa_query": _spread(tally.latencies_ms("query_ms")),
        },
        "links": {
            link: {
                name: sum(life["links"].get(link, (0, 0))[i] for life in usage)
                for i, name in enumerate(("messages", "bytes"))
            }
            for link in LINKS
        },
        "learning": {
            "model": scenario.model_kind,
            "refusals": dict(Counter(event["guard"] for event in run.of_kind("refusal"))),
            "rounds": [
                _pick(event, "round", "t_s", "clients", "loss", "seconds")
                for event in run.of_kind("round")
            ],
        },
    }


def _pick(event: Event, *keys: str) -> dict[str, Any]:
    """JSON has no NaN, which a diverging loss can be."""
    values = (event[key] for key in keys)
    finite = (None if isinstance(x, float) and not math.isfinite(x) else x for x in values)
    return dict(zip(keys, finite, strict=True))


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
            down = any(each.overlaps(first / rate, (last + 1) / rate) for each in outages)
            missed["agent_down" if down else "uncommanded"] += last - first + 1
    return {
        "sent": instants * agents,
        "from_central": tally.from_central,
        "late": tally.late,
        **missed,
        "unrecorded": agents * sum(last - first + 1 for first, last in gaps),
    }


def _faults(run: Run, tally: Tally) -> list[dict[str, Any]]:
    settling = {(each["at_s"], each["bus"]): each["settling_s"] for each in run.of_kind("settled")}
    earlier = run.scenario.start_model().card.trained_on
    sums, taught, faults = tally.by_fault, set(earlier or ()), []

    def rmse(scope: str, i: int) -> dict[str, float | None]:
        count = sums[scope][i]
        return {
            estimate: math.sqrt(sums[f"{scope} {estimate}"][i] / count) if count else None
            for estimate in ("model", "untrained")
        }

    for i, event in enumerate(run.of_kind("fault")):
        place = event["trip"] or event["bus"]
        if sums["answers"][i] or not sums["all"][i]:  # unrecorded is not known to be unseen
            taught.add(place)
        commands = sums["commands"][i]
        faults.append(
            _pick(event, "at_s", "bus", "trip")
            | {
                "settling_s": settling.get((event["at_s"], event["bus"])),
                "central_share": float(sums["from_central"][i] / commands) if commands else None,
                "unseen": earlier is not None and place not in taught,
                "pa_rmse_pu": rmse("causal", i),
                "pa_rmse_all_pu": rmse("all", i),
            }
        )
    return faults


def _planned(run: Run) -> Iterator[dict[str, Any]]:
    """The scenario's events, and whether the effect of each was seen."""
    seen = {(each["at_s"], "fault", f"bus {each['bus']}"): each for each in run.of_kind("fault")}
    seen |= {(each["at_s"], each["action"], each["target"]): each for each in run.of_kind("action")}
    last_ready_s = {each["service"]: each["t_s"] for each in run.of_kind("ready")}
    for planned in sorted(run.scenario.events, key=lambda each: each.at_s):
        target = f"bus {planned.bus}" if isinstance(planned, FaultEvent) else planned.target
        event = seen.get((planned.at_s, planned.action, target))
        confirmed = event is not None and event.get("confirmed", True)
        if event and planned.action == "restart":
            confirmed = last_ready_s.get(target, -1) >= event["t_s"]
        yield {
            "at_s": planned.at_s,
            "action": planned.action,
            "target": target,
            "confirmed": confirmed,
            "t_s": event and event["t_s"],
        }


def _spread(values: NDArray[np.float32]) -> dict[str, float | None]:
    names = ("p50", "p99", "max")
    if not values.size:
        return dict.fromkeys(names)
    return dict(
        zip(names, (round(float(x), 3) for x in np.percentile(values, [50, 99, 100])), strict=True)
    )
