"""Times the offline solver beside its peers. docs/benchmarks.md has the method."""

import argparse
import json
import math
import shlex
import subprocess
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from figures import Figures
from grids import lattice

import flcgrid
from flcgrid.learning.choice import ModelRequirements
from flcgrid.learning.compiled import outputs
from flcgrid.network.files.read import read_case

PLAIN: dict[str, Any] = {"controller": "none", "damping": 0, "clear_after": 0.1}
SOLVES: dict[str, dict[str, Any]] = {
    "no control": PLAIN,
    "flc, 60 frames/s": {},
    "flc-paper, every step": {"preset": "paper", "controller": "flc-paper"},
    "a plug-in as a kernel": {"controller": "examples.own_controller:damper"},
    "a plug-in as a class": {"controller": "examples.own_controller:Damper", "duration": 30},
}
ANDES_STEPS_S = {"1 ms": 1e-3, "its default step": 1 / 30}


def speed(**options: Any) -> float:
    """Simulated seconds per CPU second."""
    options.setdefault("duration", 300)
    run = flcgrid.simulate(every=math.inf, **{"preset": "physical"} | options)
    return run.simulated_s / run.solve_cpu_s


def peer(command: list[str]) -> float:
    return float(subprocess.check_output(command, stderr=subprocess.DEVNULL).split()[-1])


def andes(python: str, grid: Path, bus: int, step_s: float, environment: bool = False) -> float:
    machines = (case := read_case(grid, typical=True)).machines
    data = case.buses[machines.at], machines.inertia_s, machines.transient_reactance_pu
    job = {
        "case": str(grid),
        "fault_bus": bus,
        "step_s": step_s,
        "environment": environment,
        "seconds": 2 if step_s < 0.01 else 10,
    }
    job["machines"] = list(zip(*(each.tolist() for each in data), strict=True))
    (path := grid.with_suffix(".json")).write_text(json.dumps(job))
    return peer([python, str(Path(__file__).with_name("andes_peer.py")), str(path)])


def inference_us() -> float:
    """One pass of the shipped flc model, in a compiled loop."""
    model = ModelRequirements("flc", "ieee39", "physical", 60).load("shipped", 0)
    inputs = np.random.default_rng(0).normal(size=(500_000, len(model.card.inputs)))
    outputs(model, inputs[:1])
    began_s = time.process_time()
    outputs(model, inputs)
    return 1e6 * (time.process_time() - began_s) / (2 * len(inputs))  # each row at rest too


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", help="a command whose last line is simulated s per CPU s")
    parser.add_argument("--andes", metavar="PYTHON", help="an interpreter that has ANDES")
    parser.add_argument("--runs", type=int, default=3)
    options, figures = parser.parse_args(), Figures()
    warnings.simplefilter("ignore", UserWarning)
    with tempfile.TemporaryDirectory() as scratch:
        grids = [lattice(Path(scratch), *size) for size in ((40, 10), (1400, 260))]
        for _ in range(options.runs):  # in turn, so that a drifting machine affects all alike
            if theirs := options.peer and peer(shlex.split(options.peer)):
                figures["peer"].append(theirs)
            for name, study in SOLVES.items():
                figures[name].append(ours := speed(**study))
                if theirs:
                    figures[f"{name}, times the peer"].append(ours / theirs)
            for grid in grids:
                ours = speed(case=grid, typical=True, fault_bus=17, duration=10, **PLAIN)
                figures[grid.stem].append(ours)
                for name, step_s in ANDES_STEPS_S.items() if options.andes else ():
                    theirs = andes(options.andes, grid, 17, step_s)
                    figures[f"{grid.stem}, times ANDES at {name}"].append(ours / theirs)
            figures["one inference (µs)"].append(inference_us())
    figures.show("simulated s per CPU s")


if __name__ == "__main__":
    main()
