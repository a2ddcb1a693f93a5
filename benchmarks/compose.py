"""Measures `docker compose up` as a user meets it. docs/benchmarks.md has the method."""

import argparse
import json
import random
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import pandas as pd
import psutil
from deployment import Deployment, deployed, outages_in_events
from docker.models.containers import Container
from figures import Figures
from playwright.sync_api import sync_playwright

from flcgrid.live.launch.image import IMAGE, engine, ensure_image
from flcgrid.results.record.events import read_events

TYPED = (("ps",), ("logs", "--tail", "20"), ("exec", "-T", "agent-1", "true"))
DOWN_S, CALM_S = 4.0, 8.0


def memory_gb(containers: list[Container]) -> dict[str, float]:
    """Some storage drivers keep a copy of the image's libraries in memory for each container."""
    roots = [psutil.Process(each.attrs["State"]["Pid"]) for each in containers]
    processes = [each for root in roots for each in root.children(recursive=True)]
    stats = (each.stats(stream=False, one_shot=True) for each in containers)
    used = [each["memory_stats"] for each in stats if isinstance(each, dict)]
    return {
        "memory, as `docker stats` counts (GB)": sum(
            each["usage"] - each["stats"]["inactive_file"] for each in used
        )
        / 1e9,
        "memory, proportional set (GB)": sum(x.memory_full_info().pss for x in processes) / 1e9,
    }


@contextmanager
def console_open(deployment: Deployment) -> Iterator[None]:
    """In a browser on the same cores, at its normal priority."""
    (url,) = re.findall(r"attack it at (\S+)", deployment.compose("logs", "--no-color", "monitor"))
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(url)
        page.wait_for_selector("canvas")
        yield


def type_commands(deployment: Deployment, seconds: float) -> None:
    until_s = time.monotonic() + seconds
    while time.monotonic() < until_s:
        for words in TYPED:
            deployment.compose(*words)
            time.sleep(2)


def attack_by_hand(deployment: Deployment) -> dict[str, float]:
    """When Docker says that each outage of the centre began."""
    (central,) = (x for x in deployment.containers() if "central" in str(x.name))
    (network,) = map(engine().networks.get, central.attrs["NetworkSettings"]["Networks"])
    since_unix_s = int(time.time())
    for attack, undo in (
        (lambda: deployment.compose("kill", "central"), central.start),
        (lambda: deployment.compose("pause", "central"), central.unpause),
        (
            lambda: network.disconnect(central),
            lambda: network.connect(central, aliases=["central"]),
        ),
    ):
        time.sleep(random.random())
        attack()
        time.sleep(DOWN_S)
        undo()
        time.sleep(CALM_S)
    return outages_in_events(engine(), central, since_unix_s)


def stretch(deployment: Deployment, name: str, *unix_s: float) -> dict[str, float]:
    """Between two readings of the clock. The run's own time leaves out the plant's stalls."""
    events = read_events(deployment.folder / "events.jsonl")
    began_unix_s = deployment.until("start")["unix_s"]
    from_s, to_s = (
        each - began_unix_s - sum(x.get("stall_s", 0) for x in events if x["unix_s"] < each)
        for each in unix_s
    )
    rows = pd.read_parquet(deployment.folder / "frames.parquet")
    rows = rows[rows["t_s"].between(from_s, to_s)]
    left = [x for x in events if x.get("to") == "flc" and from_s <= x["t_s"] <= to_s]
    return {
        f"{name}: frames": len(rows),
        f"{name}: median (ms)": rows["latency_ms"].median(),
        f"{name}: p99 (ms)": rows["latency_ms"].quantile(0.99),
        f"{name}: frames late": (rows["latency_ms"] > 1000 / 60).sum(),
        f"{name}: frames uncommanded": rows["latency_ms"].isna().sum(),
        f"{name}: false failovers": len(left),
    }


def outages(deployment: Deployment, dockers_unix_s: dict[str, float]) -> dict[str, float]:
    summary = json.loads((deployment.folder / "summary.json").read_text())
    events = read_events(deployment.folder / "events.jsonl")
    silences = [x for x in events if (x["kind"], x.get("target")) == ("silent", "central")]
    ours = [x for x in summary["outages"] if x["service"] == "central"]
    figures: dict[str, float] = {}
    for action, outage, told in zip(
        ("kill", "pause", "disconnect"), ours[-3:], silences[-3:], strict=True
    ):
        unix_s = told["unix_s"] - (told["t_s"] - outage["from_s"])
        figures |= {
            f"{action}: Docker's event is later by (ms)": 1000 * (dockers_unix_s[action] - unix_s),
            f"{action}: agents that left": outage["switched"],
            f"{action}: agents that had left before": outage["already_on_flc"],
            f"{action}: failover (ms)": 1000 * (outage["failover_s"] or float("nan")),
            f"{action}: down for (s)": outage["to_s"] - outage["from_s"],
            f"{action}: recovery (s)": outage["recovery_s"] or float("nan"),
        }
    size = sum(each.stat().st_size for each in deployment.folder.glob("*/*"))
    size += (deployment.folder / "events.jsonl").stat().st_size
    return figures | {
        "outages that nobody caused": len(summary["outages"]) - 3,
        "the machine stood still (s)": summary["machine_stalls"]["total_s"],
        "disk (MB an hour)": size / summary["duration_s"] * 3600 / 1e6,
        "telemetry (kB/s)": (summary["telemetry_wire_bytes"] or 0) / summary["duration_s"] / 1000,
    }


def one_run(program: str, calm_s: float, typing_s: float) -> dict[str, float]:
    with deployed(program) as deployment:
        start, whole = deployment.until("start"), deployment.until("round", clients=10)
        figures = {
            "first frame after (s)": start["unix_s"] - deployment.typed_unix_s,
            "first round after (s)": deployment.until("round")["unix_s"] - deployment.typed_unix_s,
            "first round of all ten after (s)": whole["unix_s"] - deployment.typed_unix_s,
        }
        marks_s = {"while trainers load": (start["unix_s"], whole["unix_s"])}

        def spend(name: str, activity: Callable[[float], None], seconds: float) -> None:
            from_unix_s = time.time()
            activity(seconds)
            marks_s[name] = from_unix_s, time.time()

        spend("left alone", time.sleep, calm_s)
        with console_open(deployment):
            spend("console open", time.sleep, calm_s)
            spend("console open, commands typed", partial(type_commands, deployment), typing_s)
        dockers_unix_s = attack_by_hand(deployment)
        figures |= memory_gb(deployment.containers())  # last, since it holds the services up
        deployment.compose("stop")
        for name, marks in marks_s.items():
            figures |= stretch(deployment, name, *marks)
        return figures | outages(deployment, dockers_unix_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compose", default="docker compose", help="or docker-compose")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=20, help="for each stretch without typing")
    parser.add_argument("--typing", type=float, default=30, help="seconds of typing commands")
    options, figures = parser.parse_args(), Figures()
    ensure_image(engine(), print)
    print(f"the image has {engine().images.get(IMAGE).attrs['Size'] / 1e9:.2f} GB")
    for _ in range(options.runs):
        for name, value in one_run(options.compose, options.seconds, options.typing).items():
            figures[name].append(value)
    figures.show(f"{options.compose}, {psutil.cpu_count()} cores")


if __name__ == "__main__":
    main()
