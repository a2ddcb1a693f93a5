"""The report's figures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from flcgrid.dynamics.presets import PRESETS
from flcgrid.results.report.colours import BLUE, GREY, ORANGE
from flcgrid.results.report.headlines import lasting
from flcgrid.results.report.run import Run
from flcgrid.results.report.style import machine_legend
from flcgrid.results.report.summary import Summary
from flcgrid.results.report.tally import Tally
from flcgrid.results.report.traces import Traces

SOURCES = {"the centre (CPFL)": "#BBCCEE", "local control (FLC)": ORANGE, "no command": "#222222"}
WIDTH_IN = 10.5
FAULT_VIEW_S = 8.0
MOST_SHADED = 500


def speed_unit(run: Run) -> tuple[float, str]:
    if PRESETS[run.scenario.preset].angle_in_radians:
        return 1000 * run.scenario.case.frequency_hz, "Speed deviation (mHz)"
    return 1.0, "Speed deviation (pu)"


def timeline(run: Run, summary: Summary, traces: Traces) -> Figure:
    scenario, agents = run.scenario, run.scenario.agent_names
    bin_s = traces.frames_per_bin / scenario.rate
    panels = [
        ("omega_pu", *speed_unit(run)),
        ("delta_rad", 1.0, "Rotor angle (rad)"),
        *[("voltage_pu", 1.0, "Terminal voltage (pu)")] * (scenario.preset == "detailed"),
        ("storage_pu", 1.0, "Storage power (pu)"),
    ]
    figure, heights = Figure((WIDTH_IN, 2.2 + 2 * len(panels))), [*[3.0] * len(panels), 2.6]
    *curves, modes = axes = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    for panel, (column, scale, label) in zip(curves, panels, strict=True):
        low, high = (traces.bound(which, column, agents).to_numpy() for which in ("min", "max"))
        # Up and down through each bin, in the direction that the curve is going.
        rising = np.gradient(low + high, axis=0) >= 0 if len(low) > 1 else True
        values = np.stack([np.where(rising, low, high), np.where(rising, high, low)], axis=1)
        t_s = np.arange(2 * len(low)) * bin_s / 2
        panel.plot(t_s, scale * values.reshape(-1, len(agents)), linewidth=0.8)
        panel.set_ylabel(label)
    names = [scenario.case.machines.names[i] for i in scenario.agent_places]
    machine_legend(figure, curves[0].lines, names, "outside upper center")

    sources = traces.bound("max", "source", agents).to_numpy(float).T
    modes.imshow(
        sources,
        cmap=ListedColormap(list(SOURCES.values())),
        vmin=0,
        vmax=len(SOURCES) - 1,
        aspect="auto",
        interpolation="none",
        extent=(0, sources.shape[1] * bin_s, len(agents) + 0.5, 0.5),
    )
    every = -(-len(agents) // 10)
    modes.set_yticks(range(1, len(agents) + 1, every), agents[::every], fontsize=8)
    modes.set(xlabel="Time (s)", xlim=(0, max(summary["duration_s"], bin_s)))
    modes.grid(False)
    keys = [Patch(color=colour, label=f"Command: {name}") for name, colour in SOURCES.items()]
    keys[-1].set_label("No command")
    figure.legend(handles=keys, loc="outside lower center", ncols=3)
    _mark_events(list(axes), summary)
    return figure


def _mark_events(axes: list[Axes], summary: Summary) -> None:
    top, end_s = axes[0], summary["duration_s"]
    spans = [(x["from_s"], x["to_s"], f"{x['service']} down") for x in summary["outages"]]
    spans += [(x["at_s"], x["until_s"], f"{x['action']} {x['target']}") for x in lasting(summary)]
    for from_s, to_s, _ in spans[:MOST_SHADED]:
        for panel in axes[:-1]:
            panel.axvspan(from_s, to_s or end_s, color=ORANGE, alpha=0.1, lw=0)
    place: dict[str, Any] = {"transform": top.get_xaxis_transform(), "fontsize": 8}
    for row, (from_s, _, name) in enumerate(
        sorted(spans, key=lambda x: x[0]) if len(spans) <= 8 else ()
    ):
        top.text(from_s, 0.93 - 0.08 * (row % 3), f" {name:.40}", **place)
    marks = [(x["at_s"], f"bus {x['bus']}") for x in summary["faults"]]
    marks += [(x["at_s"], f"trip {x['generator'] or x['line']}") for x in summary["trips"]]
    for at_s, name in marks if len(marks) <= 16 else ():
        top.text(at_s, 1.01, name, ha="center", **place)
        for panel in axes:
            panel.axvline(at_s, color=GREY, linewidth=0.6, linestyle=":")


def lie_scores(run: Run, traces: Traces) -> Figure:
    figure = Figure((WIDTH_IN, 2.6))
    panel = figure.subplots()
    scores = traces.bound("max", "lie_score_pm", run.scenario.agent_names)
    panel.plot(scores.index * traces.frames_per_bin / run.scenario.rate, scores.to_numpy(float))
    threshold = run.scenario.control.lie_threshold_pm
    panel.axhline(threshold, color=GREY, linestyle="--", label="threshold")
    panel.set(xlabel="Time (s)", ylabel="Lie score (Pm)", ylim=(0, 0.32))
    panel.legend(loc="upper left")
    return figure


def fault_detail(run: Run, fault: dict[str, Any], until_s: float) -> Figure:
    """The swing, and how well Pa was estimated through it."""
    rows = run.between(fault["at_s"] - 0.2, min(until_s, fault["at_s"] + FAULT_VIEW_S))
    rows["since_s"] = rows["t_s"] - fault["at_s"]
    figure = Figure((WIDTH_IN, 3.3))
    swing, errors = figure.subplots(1, 2, sharex=True)
    scale, label = speed_unit(run)
    speeds = rows.pivot(index="since_s", columns="agent", values="omega_pu")
    swing.plot(speeds.index, scale * speeds[run.scenario.agent_names].to_numpy())
    band = scale * PRESETS[run.scenario.preset].band_at(run.scenario.case.frequency_hz)
    swing.axhspan(-band, band, color=GREY, alpha=0.2, lw=0, label="settling band")
    if fault["settling_s"] is not None and fault["settling_s"] < FAULT_VIEW_S:
        swing.axvline(fault["settling_s"], color=GREY, linestyle="--", label="settled")
    swing.set(xlabel="Time since the fault (s)", ylabel=label)
    swing.legend()

    for name, colour, style in (("untrained", GREY, "--"), ("model", ORANGE, "-")):
        squared = ((rows[f"pa_{name}_pu"] - rows["pa_in_force_pu"]) ** 2).mask(
            rows["near_switching"]
        )
        error = (squared.groupby(rows["since_s"]).mean() ** 0.5).loc[0.0:]
        words = "learned" if name == "model" else name
        errors.plot(error.index, error.to_numpy(), style, color=colour, linewidth=1.4, label=words)
    errors.set(xlabel="Time since the fault (s)", ylabel="Pa error, RMS over machines (pu)")
    errors.set_ylim(bottom=0)
    errors.legend()
    return figure


def training(summary: Summary) -> Figure:
    rounds = summary["learning"]["rounds"]
    numbers = [each["round"] for each in rounds]
    figure = Figure((WIDTH_IN, 2.7))
    loss, clients = figure.subplots(1, 2, width_ratios=[2, 1])
    losses = np.array([each["loss"] for each in rounds], float)
    loss.plot(numbers, losses, ".-" if len(rounds) < 200 else "-", color=BLUE)
    if (losses > 0).any():
        loss.set_yscale("log", nonpositive="mask")
    units = {"flc": "scaled residual²", "flc-paper": "pu²", "flc-policy": "s"}
    unit = units[summary["learning"]["model"]]
    loss.set(xlabel="Federated round", ylabel=f"Training loss ({unit})")
    clients.step(numbers, [each["clients"] for each in rounds], where="mid", color=BLUE)
    clients.set(xlabel="Federated round", ylabel="Agents in the round")
    clients.set_ylim(0, len(summary["local_controllers"]) + 0.5)
    for axis in (loss.xaxis, clients.xaxis, clients.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True))
    return figure


def plot_tail(axes: Axes, values_ms: NDArray[np.float32], **look: Any) -> None:
    if values_ms.any():
        slower = np.geomspace(1, 1 / values_ms.size, 400)
        places = np.ceil((1 - slower) * (values_ms.size - 1)).astype(int)
        axes.semilogy(np.sort(values_ms)[places], 100 * slower, **look)


def latency(run: Run, tally: Tally, traces: Traces) -> Figure:
    figure = Figure((WIDTH_IN, 3.0))
    over_time, tail = figure.subplots(1, 2, width_ratios=[3, 2])
    rate = run.scenario.rate
    worst = traces.bound("max", "latency_ms", run.scenario.agent_names).max(axis="columns")
    over_time.plot(worst.index * traces.frames_per_bin / rate, worst, color=BLUE, linewidth=0.7)
    over_time.axhline(1000 / rate, color=GREY, linestyle="--", label="one frame")
    over_time.set(xlabel="Time (s)", ylabel="Slowest PMU to command (ms)")
    over_time.set_ylim(0, 1.2 * over_time.get_ylim()[1])
    over_time.legend(loc="upper left")
    for column, label, colour, style in (
        ("pmu_to_command", "PMU to command", BLUE, "-"),
        ("pa_query", "Pa query", ORANGE, "--"),
    ):
        plot_tail(tail, tally.latencies.of(column), linestyle=style, color=colour, label=label)
    tail.set(xlabel="Latency (ms)", ylabel="Frames that took longer (%)")
    tail.set_xlim(left=0)
    tail.legend()
    return figure


def traffic(summary: Summary) -> Figure:
    figure = Figure((WIDTH_IN, 1.9))
    panel = figure.subplots()
    links = {name: each for name, each in summary["links"].items() if each["bytes"] is not None}
    bars = panel.barh(list(links), [each["bytes"] / 1000 for each in links.values()], color=BLUE)
    panel.bar_label(bars, fmt="{:,.0f}", padding=4)
    panel.invert_yaxis()
    panel.grid(False)
    panel.set_xlabel("Payload (kB)")
    return figure
