"""Run as a module, it fills the kernels' cache, so that no later command waits for the compiler."""

import tempfile
from pathlib import Path

import numpy as np

import flcgrid
from flcgrid.learning.compiled import outputs
from flcgrid.learning.untrained import untrained_model
from flcgrid.live.service.warm_up import preload
from flcgrid.sim.episodes import Episodes

if __name__ == "__main__":
    for preset in ("detailed", "physical"):
        preload(preset)
        flcgrid.simulate(duration_s=1.0, preset=preset, controller="cpfl")
        Episodes(preset=preset).reset(np.random.default_rng(0))
    flcgrid.train(controller="flc-policy", agents_at="G1", rounds=1, steps=1)
    outputs(untrained_model("flc-paper", "", "", 1.0, 0), np.zeros((1, 3)))
    with tempfile.TemporaryDirectory() as scratch:
        scenario = {"duration_s": 0.1, "keep_free_mb": 0, "learning": {"enabled": False}}
        flcgrid.run(scenario, Path(scratch, "run"), report=False)
