"""Measures the live testbed with training running. docs/benchmarks.md has the method."""

import argparse
import json
import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import pandas as pd
import psutil
import tomli_w
from figures import Figures
from grids import lattice

from flcgrid.live.launch.containers import RUN_LABEL
from flcgrid.live.launch.image import IMAGE, engine, ensure_image
from flcgrid.network.builtin import TEST_LINES

type Measured = dict[str, list[float]]

FAULTS = {"every_s": 8, "avoid": TEST_LINES}
OUTAGES = [("kill", "restart"), ("freeze", "resume")] * 3
CYCLE_S = 8
BUSY_S = 0.0017  # of each core in a frame, which is what the control path takes


def run(
    scenario: dict[str, Any], runtime: str, at_end: Callable[[int], None] | None = None
) -> dict[str, Any]:
    """`at_end` gets the launcher's process id during the run's last fault."""
    with tempfile.TemporaryDirectory() as scratch:
        path, out = Path(scratch, "scenario.toml"), Path(scratch, "run")
        path.write_text(tomli_w.dumps({"recurring": FAULTS} | scenario))
        command = [sys.executable, "-m", "flcgrid", "up", str(path), f"--out={out}"]
        with subprocess.Popen([*command, "--runtime", runtime], stdout=subprocess.PIPE) as up:
            for line in up.stdout or ():
                fault_s = float(line.split()[0]) if b"plant      fault at" in line else 0
                if at_end and fault_s > scenario["duration_s"] - CYCLE_S:
                    at_end(up.pid)
        if up.returncode:
            sys.exit(up.returncode)
        missed = pd.read_parquet(out / "frames.parquet", filters=[("source", "==", "none")])
        return {"missed_s": list(missed["t_s"]), **json.loads((out / "summary.json").read_text())}


def memory_gb(launcher: int, runtime: str) -> float:
    """Proportional set size, which counts a shared page once."""
    roots = [psutil.Process(launcher)]
    if runtime == "docker":
        containers = engine().containers.list(filters={"label": RUN_LABEL})
        roots += [psutil.Process(each.attrs["State"]["Pid"]) for each in containers]
    everyone = {each for root in roots for each in (root, *root.children(recursive=True))}
    return sum(each.memory_full_info().pss for each in everyone) / 1e9


def healthy(runtime: str, **scenario: Any) -> Measured:
    summary = run(scenario, runtime)
    frames, latency = summary["frames"], summary["latency_ms"]["pmu_to_command"]
    return {
        "PMU to command, median (ms)": [latency["p50"]],
        "PMU to command, p99 (ms)": [latency["p99"]],
        "late or uncommanded (%)": [
            100 * (frames["late"] + frames["uncommanded"]) / frames["sent"]
        ],
        "from the centre (%)": [100 * frames["from_central"] / frames["sent"]],
        "plant stood still (s)": [summary["plant_stalled_s"]],
        "federated rounds": [len(summary["learning"]["rounds"])],
        "processor (cores)": [summary["cpu_s"] / summary["duration_s"]],
        "first frame after (s)": [summary["startup_s"]],
    }


def _busy_frames(first_s: float, frames: int) -> list[bool]:
    late = []
    for due_s in (first_s + frame / 240 for frame in range(frames)):
        time.sleep(max(due_s - time.monotonic(), 0))
        until_s = time.thread_time() + BUSY_S
        while time.thread_time() < until_s:
            pass
        late.append(time.monotonic() > due_s + 1 / 240)
    return late


def floor(seconds: float) -> Measured:
    """The machine's own share of the lateness: two bare loops, with no message between them."""
    with ProcessPoolExecutor(2) as pool:
        late = pool.map(_busy_frames, [time.monotonic() + 1] * 2, [round(240 * seconds)] * 2)
        return {"late in two bare loops (%)": [100 * fmean(map(max, *late))]}


def lockstep(runtime: str, **keys: Any) -> Measured:
    summary = run(
        {"duration_s": 60, "lockstep": True, "learning": {"enabled": False}, **keys}, runtime
    )
    return {"lockstep (times real time)": [summary["duration_s"] / summary["wall_s"]]}


def failover(runtime: str, **keys: Any) -> Measured:
    events = [
        # A different point of the frame each time, since the switch can only follow a frame.
        {"at_s": CYCLE_S * i + at_s + i / 360, "action": action, "target": "central"}
        for i, actions in enumerate(OUTAGES)
        for at_s, action in zip((1, 2), actions, strict=True)
    ]
    memory: list[float] = []
    scenario = {"duration_s": CYCLE_S * (len(OUTAGES) + 1), "events": events, **keys}
    # Memory is read in this run's quiet end, because reading it holds the services up.
    summary = run(scenario, runtime, lambda pid: memory.append(memory_gb(pid, runtime)))

    def missed(from_s: float, for_s: float) -> int:
        return sum(-1 / 60 <= t_s - from_s < for_s - 1 / 60 for t_s in summary["missed_s"])

    outages = [each for each in summary["outages"] if each["service"] == "central"]
    return {
        **{
            f"last switch after a {cause} (ms)": [
                1000 * each["failover_s"] if each["switched"] == 10 else math.inf
                for each in outages
                if each["cause"] == cause
            ]
            for cause in ("kill", "freeze")
        },
        "last hand-back after ready (s)": [each["recovery_s"] or math.inf for each in outages],
        "uncommanded in a failover's 0.5 s": [missed(each["from_s"], 0.5) for each in outages],
        "uncommanded in the 6 s after that": [missed(each["from_s"] + 0.5, 6) for each in outages],
        "memory (GB)": memory,
    }


def agents(runtime: str, grids: list[Path], **keys: Any) -> Measured:
    """In lockstep, with training. The run stands still at its one fault, while memory is read."""
    memory: list[float] = []
    paused_s: list[float] = []

    def read_memory(launcher: int) -> None:
        began_s, services = time.monotonic(), psutil.Process(launcher).children(recursive=True)
        for each in services:
            each.suspend()
        memory.append(memory_gb(launcher, runtime))
        for each in services:
            each.resume()
        paused_s.append(time.monotonic() - began_s)

    measured: Measured = {}
    for grid in grids:
        scenario = {"case": str(grid.resolve()), "typical": True, "lockstep": True, "duration_s": 8}
        scenario |= {
            "recurring": {"every_s": 100},
            "events": [{"at_s": 0.1, "action": "fault", "bus": 1}],
            **keys,
        }
        summary = run(scenario, runtime, read_memory)
        count, seconds = f"{len(summary['local_controllers'])} agents", summary["duration_s"]
        measured[f"{count}: CPU s per simulated s"] = [summary["cpu_s"] / seconds]
        measured[f"{count}: times real time"] = [seconds / (summary["wall_s"] - paused_s[-1])]
        measured[f"{count}: memory (GB)"] = memory[-1:]
        measured[f"{count}: first frame after (s)"] = [summary["startup_s"]]
    return measured


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="of: failover 60 120 240 control lockstep agents")
    parser.add_argument("--runtime", choices=["process", "docker"], default="process")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--large", type=Path, help="the larger grid of `agents`")
    parser.add_argument("--preset", default="detailed")
    parser.add_argument("--agents-per-process", type=int, default=1)
    options = parser.parse_args()
    keys = {"preset": options.preset, "agents_per_process": options.agents_per_process}
    runtime, seconds, seeds = options.runtime, options.seconds, range(1, options.runs + 1)
    steady = partial(healthy, runtime, duration_s=seconds, **keys)
    if runtime == "docker":
        ensure_image(engine(), print)
        print(f"the image has {engine().images.get(IMAGE).attrs['Size'] / 1e9:.2f} GB")
    with tempfile.TemporaryDirectory() as scratch:
        grids = [lattice(Path(scratch), 40, 10), options.large or lattice(Path(scratch), 118, 54)]
        parts: dict[str, Callable[[], list[Measured]]] = {
            "failover": lambda: [
                failover(runtime, **keys)
            ],  # first, so that the starts below are warm
            "60": lambda: [steady(seed=x) for x in seeds],
            "120": lambda: [steady(seed=x, rate=120) for x in seeds],
            "240": lambda: [steady(seed=x, rate=240) | floor(seconds / 3) for x in seeds],
            "control": lambda: [steady(learning={"enabled": False})],
            "lockstep": lambda: [lockstep(runtime, **keys)],
            "agents": lambda: [agents(runtime, grids, **keys) for _ in seeds],
        }
        for part in options.parts or parts:
            figures = Figures()
            for name, values in (pair for each in parts[part]() for pair in each.items()):
                figures[name] += values
            figures.show(f"{part}: {runtime}, {psutil.cpu_count()} cores")


if __name__ == "__main__":
    main()
