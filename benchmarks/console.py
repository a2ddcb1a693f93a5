"""What an open console costs the control path. docs/benchmarks.md has the method."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
from figures import Figures
from playwright.sync_api import sync_playwright

from flcgrid.record.events import EventReader

SLICE_S = 5.0
STATES = ("closed", "open, browser at idle priority", "open, browser at normal priority")


def set_browser(state: str, processes: list[psutil.Process]) -> None:
    policy = os.SCHED_IDLE if "idle" in state else os.SCHED_OTHER
    for each in processes:
        with suppress(psutil.Error, OSError):
            if os.getsid(each.pid) != os.getsid(0):  # Linux shares the processor among sessions
                Path(f"/proc/{each.pid}/autogroup").write_text("19" if "idle" in state else "0")
            for thread in each.threads():
                os.sched_setscheduler(thread.id, policy, os.sched_param(0))
            each.suspend() if state == "closed" else each.resume()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    options, figures, slices = parser.parse_args(), Figures(), []
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        run, flcgrid = Path(scratch, "run"), [sys.executable, "-m", "flcgrid"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1366, "height": 690})
        line = [*flcgrid, "up", "endless", f"--out={run}"]
        with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as up:
            page.goto(next(x for x in up.stdout or () if "attack it at" in x).split()[-1])
            page.wait_for_timeout(15_000)
            processes = [x for x in psutil.Process().children(True) if "chrom" in x.name()]
            for state in STATES * options.rounds:
                set_browser(state, processes)
                slices.append((state, time.time() + 0.5))
                time.sleep(SLICE_S + 0.5)
            began_s = time.monotonic()
            page.click("text=Kill the centre")
            page.wait_for_selector("[data-service=central][data-state=down]")
            figures["from a click until the page shows it (s)"].append(time.monotonic() - began_s)
            began_s = time.monotonic()
            subprocess.check_output([*flcgrid, "attack", "restart", "central", f"--run={run}"])
            figures["flcgrid attack restart, confirmed (s)"].append(time.monotonic() - began_s)
            up.terminate()
            up.communicate()
        table = pd.read_parquet(run / "frames.parquet", columns=["t_s", "latency_ms"])
        start = next(x for x in EventReader(run / "events.jsonl").new() if x["kind"] == "start")
    for state in STATES:
        times_s = [unix_s - start["unix_s"] for name, unix_s in slices if name == state]
        own = [table["latency_ms"][table["t_s"].between(x, x + SLICE_S)] for x in times_s]
        figures[f"p99 in each slice, {state} (ms)"] += [float(each.quantile(0.99)) for each in own]
        figures[f"p99 over all slices, {state} (ms)"].append(float(pd.concat(own).quantile(0.99)))
    figures.show("console")


if __name__ == "__main__":
    main()
