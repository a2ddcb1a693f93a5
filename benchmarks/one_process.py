"""Times runs in one process, an experiment, and the learning environments."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from grids import lattice
from offline import andes

import flcgrid
from flcgrid.envs import parallel_env

FLCGRID = Path(sys.executable).with_name("flcgrid")
SCENARIOS = "kill-centre", "kill-agent", "jitter", "false-pa", "spoof-noise", "poison-scale"
STEPS = 30_000


def times_real_time(name: str, scratch: str) -> float:
    began_s = time.monotonic()
    run = flcgrid.run(name, tempfile.mkdtemp(dir=scratch), report=False)
    return float(run.summary["duration_s"] / (time.monotonic() - began_s))


def steps_per_cpu_s(reset: Callable[[], object], step_is_last: Callable[[], bool]) -> float:
    """With the resets between episodes."""
    reset()
    began_s = time.process_time()
    for _ in range(STEPS):
        if step_is_last():
            reset()
    return STEPS / (time.process_time() - began_s)


def environments() -> None:
    whole, each = gymnasium.make("flcgrid.envs:Grid-v0"), parallel_env()
    idle, idle_each = (
        np.zeros(10, np.float32),
        dict.fromkeys(each.possible_agents, np.zeros(1, np.float32)),
    )
    speeds = {
        "Grid-v0": steps_per_cpu_s(whole.reset, lambda: any(whole.step(idle)[2:4])),
        "parallel_env": steps_per_cpu_s(
            each.reset, lambda: not (each.step(idle_each) and each.agents)
        ),
    }
    for name, speed in speeds.items():
        print(f"{name:<14}{speed:8,.0f} steps a CPU second")


def beside_andes(python: str, scratch: str) -> None:
    """The same classical machines, fault and frames, with idle storage."""
    grid, idle = lattice(Path(scratch), 40, 10), np.zeros(10, np.float32)
    fault: dict[str, Any] = {"fault_bus": 17, "clear_after": 0.1, "damping": 0, "duration": 10}
    fault |= {"preset": "physical"}
    env = gymnasium.make("flcgrid.envs:Grid-v0", case=grid, typical=True, **fault)
    for _ in range(3):
        ours = steps_per_cpu_s(env.reset, lambda: any(env.step(idle)[2:4]))
        theirs = 60 * andes(python, grid, 17, 1 / 60, environment=True)
        print(
            f"{ours:,.0f} steps a CPU second, and {theirs:,.0f} in AndesEnv: {ours / theirs:.0f}x"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--andes", metavar="PYTHON", help="an interpreter with ANDES and Gymnasium")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        line = f"experiment kill-centre --vary duration_s=5 --seeds 1000 --out {scratch}/many"
        began_s = time.monotonic()
        subprocess.run([FLCGRID, *line.split()], check=True, stdout=subprocess.DEVNULL)
        print(f"1,000 runs of 5 s in {time.monotonic() - began_s:.1f} s")
        environments()
        if options.andes:
            beside_andes(options.andes, scratch)
        for name in SCENARIOS:
            _, *speeds = (times_real_time(name, scratch) for _ in range(4))  # the first one loads
            print(f"{name:<14}{statistics.median(speeds):8.0f} times real time")


if __name__ == "__main__":
    main()
