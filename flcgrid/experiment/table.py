"""From runs to one tidy table, and its charts."""

import json
import math
from collections.abc import Callable
from operator import itemgetter
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from flcgrid.errors import InputError, suggest
from flcgrid.experiment.grid import Point
from flcgrid.record.folder import RunFolder
from flcgrid.report.style import STYLE
from flcgrid.report.summary import Summary
from flcgrid.report.usage import LINKS

CONFIDENCE = 0.95
MARKERS = "osD^vP*X<>"


def _last_fault(summary: Summary, key: str, otherwise: Any = None) -> Any:
    return summary["faults"][-1][key] if summary["faults"] else otherwise


def _first(summary: Summary, key: str) -> float | None:
    return next((each[key] for each in summary["events"] if each[key] is not None), None)


def _share(key: str) -> Callable[[Summary], float]:
    return lambda summary: summary["frames"][key] / summary["frames"]["sent"]


def _latency(hop: str, key: str) -> Callable[[Summary], float | None]:
    return lambda summary: summary["latency_ms"][hop][key]


def _traffic(link: str, key: str) -> Callable[[Summary], float | None]:
    return lambda x: (count := x["links"][link][key]) and count / x["duration_s"]


METRICS: dict[str, Callable[[Summary], float | None]] = {
    "held": lambda summary: summary["verdict"] == "stable",
    "settling_s": lambda summary: _last_fault(summary, "settling_s"),
    "pa_rmse_pu": lambda summary: _last_fault(summary, "pa_rmse_pu", {}).get("model"),
    **{key: itemgetter(key) for key in ("energy_pu_s", "peak_speed_pu")},
    "failover_s": lambda summary: _first(summary, "failover_s"),
    "recovery_s": lambda summary: _first(summary, "recovery_s"),
    "unconfirmed": lambda summary: sum(not each["confirmed"] for each in summary["events"]),
    "refusals": lambda summary: sum(summary["learning"]["refusals"].values()),
    **{f"{key}_share": _share(key) for key in ("from_central", "late", "uncommanded")},
    **{
        f"{hop}_{key}_ms": _latency(hop, key)
        for hop in ("pmu_to_command", "pa_query")
        for key in ("p50", "p99")
    },
    **{f"{link}_{k}_per_s": _traffic(link, k) for link in LINKS for k in ("bytes", "wire_bytes")},
    "cpu_cores": lambda summary: summary["cpu_s"] / summary["wall_s"],
}


def check_metrics(names: list[str]) -> list[str]:
    for name in names:
        if name not in METRICS:
            raise InputError(f"there is no metric '{name}'. {suggest(name, METRICS)}")
    return names


def estimate(metric: str, values: "pd.Series[float]") -> dict[str, float]:
    """Student's interval for a mean, and Wilson's for the share of runs that held."""
    known, low, high = values.dropna(), math.nan, math.nan
    if metric == "held":
        low, high = stats.binomtest(int(known.sum()), len(known)).proportion_ci(
            CONFIDENCE, "wilson"
        )
    elif len(known) > 1:
        half = (
            stats.t.ppf((1 + CONFIDENCE) / 2, len(known) - 1)
            * float(known.std())
            / math.sqrt(len(known))
        )
        low, high = known.mean() - half, known.mean() + half
    counts = {"n": len(known), "missing": len(values) - len(known)}
    return {"mean": known.mean(), "ci_low": low, "ci_high": high, **counts}


def tabulate(
    points: list[Point], runs: list[RunFolder], out: Path, drawn: list[str]
) -> pd.DataFrame:
    keys, summaries = list(points[0].values), [json.loads(x.summary.read_bytes()) for x in runs]
    each_run = pd.DataFrame(
        point.values
        | {"seed": point.scenario.seed, "run": point.name}
        | {name: metric(summary) for name, metric in METRICS.items()}
        for point, summary in zip(points, summaries, strict=True)
    ).astype(dict.fromkeys(METRICS, float))
    table = pd.DataFrame(
        dict(zip(keys, values if keys else (), strict=True))
        | {"metric": name}
        | estimate(name, rows[name])
        for values, rows in each_run.groupby(keys or (lambda _: 0), sort=False)
        for name in METRICS
    )
    each_run.to_csv(out / "runs.csv", index=False)
    table.to_csv(out / "table.csv", index=False)
    for metric in drawn if keys else ():
        with matplotlib.rc_context(STYLE):
            figure = _chart(table[table["metric"] == metric], keys, metric)
            for ending in ("png", "pdf"):
                figure.savefig(out / f"{metric}.{ending}", dpi=130)
    return table


def _chart(rows: pd.DataFrame, keys: list[str], metric: str) -> Figure:
    """Against the first key, with a line for each combination of the others."""
    figure = Figure((7.5, 4.2))
    axes, first, others = figure.subplots(), keys[0], [x for x in keys[1:] if rows[x].nunique() > 1]
    numbers = pd.to_numeric(rows[first], errors="coerce")
    numeric = bool(np.isfinite(numbers).all())
    rows = rows.assign(x=numbers if numeric else pd.factorize(rows[first])[0]).sort_values(
        "x", kind="stable"
    )
    groups = rows.groupby(others or (lambda _: 0), sort=False)
    for i, (values, line) in enumerate(groups):
        # A mean over the runs that have a value would flatter, so such a point is a cross on top.
        whole, marker = line["missing"] == 0, MARKERS[i % len(MARKERS)]
        x = line["x"] + (0 if numeric else 0.6 * ((i + 0.5) / len(groups) - 0.5))
        mean = line["mean"].where(whole)
        spread = (mean - line["ci_low"]).clip(lower=0), (line["ci_high"] - mean).clip(lower=0)
        label = ", ".join(map(str, values)) if others else None
        bars = axes.errorbar(
            x, mean, np.array(spread), fmt=marker + "-" * numeric, markersize=4, label=label
        )
        top = np.full((~whole).sum(), 1.02 + 0.025 * i)
        place: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "clip_on": False}
        if top.size:
            axes.plot(x[~whole], top, "x", color=bars.lines[0].get_color(), **place)
    if not numeric:
        axes.set_xticks(rows["x"].unique(), rows[first].unique(), parse_math=False)
    axes.set(xlabel=first, ylabel=metric, ylim=(0, None))
    if rows["missing"].any():
        figure.supxlabel("× at the top: some run has no value", size=8)
    if others:
        figure.legend(loc="outside right upper", title=", ".join(others))
    return figure
