"""Times the offline simulator and its commands. docs/benchmarks.md has the method."""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from flcgrid.learning.choice import Need
from flcgrid.learning.compiled import outputs

FLCGRID = Path(sys.executable).with_name("flcgrid")
SOLVES = {
    "no control": "--controller none --damping 0 --clear-after 0.1",
    "flc, 60 frames/s": "--controller flc",
    "flc-paper, every step": "--preset paper --controller flc-paper",
}
COMMANDS = {
    "simulate": "simulate --fault F3",
    "300 s of flc-paper at 50%": f"simulate {SOLVES['flc-paper, every step']} --penetration 50",
    "sweep": "sweep",
    "explain": "explain",
}


def flcgrid(line: str, folder: str) -> tuple[float, float | None]:
    """The whole command's seconds, and those of its solve."""
    began_s = time.monotonic()
    output = subprocess.check_output([FLCGRID, *line.split(), "--json"], cwd=folder)
    return time.monotonic() - began_s, json.loads(output).get("solve_cpu_s")


def inference_us() -> float:
    """One pass of the shipped flc model, in a compiled loop."""
    model = Need("flc", "ieee39", "physical", 60).load("shipped", 0)
    inputs = np.random.default_rng(0).normal(size=(500_000, len(model.card.inputs)))
    outputs(model, inputs[:1])
    began_s = time.process_time()
    outputs(model, inputs)
    return 1e6 * (time.process_time() - began_s) / (2 * len(inputs))  # each row at rest too


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="a command whose last line is simulated s per CPU s")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    figures: dict[str, list[float]] = {}

    def note(name: str, value: float) -> None:
        figures.setdefault(name, []).append(value)

    with tempfile.TemporaryDirectory() as folder:
        note("train (s)", flcgrid("train --out flc", folder)[0])
        note("train --preset paper (s)", flcgrid("train --preset paper --out flc-paper", folder)[0])
        for _ in range(options.runs):  # in turn, so that a drifting machine affects all alike
            peer = 0.0
            if options.peer:
                said = subprocess.check_output(shlex.split(options.peer), stderr=subprocess.DEVNULL)
                note("peer (simulated s / CPU s)", peer := float(said.split()[-1]))
            for name, line in SOLVES.items():
                speed = 300 / (flcgrid(f"simulate {line} --duration 300", folder)[1] or 0)
                note(f"{name} (simulated s / CPU s)", speed)
                if peer:
                    note(f"{name} (times the peer)", speed / peer)
            note("one inference (µs)", inference_us())
            for name, line in COMMANDS.items():
                whole_s, solve_s = flcgrid(line, folder)
                note(f"{name} (s)", whole_s)
                if solve_s:
                    note(f"{name}, solve alone (s)", solve_s)
    print(" " * 54 + "  median   least    most")
    for name, values in figures.items():
        print(f"{name:<54}{statistics.median(values):8.2f}{min(values):8.2f}{max(values):8.2f}")


if __name__ == "__main__":
    main()
