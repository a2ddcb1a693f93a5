"""The Flower apps on a stock SuperLink and three SuperNodes."""

import signal

import pytest
from testbed import TRIANGLE, Up, fault, wait_for

from flcgrid.learning.model import load_model


@pytest.mark.timeout(600)
@pytest.mark.slow
def test_three_supernodes_learn_and_nothing_is_left_running(tmp_path):
    scenario = {"duration_s": float("inf"), "rate": 20, "events": [fault(0.5, bus=5)], **TRIANGLE}
    with Up(tmp_path, scenario=scenario | {"learning": {"runtime": "superlink"}}) as run:
        wait_for(lambda: len(run.until("round", clients=3)) >= 3, 500)
        programs = [" ".join(each.cmdline()) for each in run.processes()]
        run.process.send_signal(signal.SIGINT)
        run.process.wait(60)
        wait_for(lambda: not run.processes(), 30)
        run.finish()
    assert sum("bin/flower-supernode" in each for each in programs) == 3
    losses = [each["loss"] for each in run.events("round", clients=3)]
    assert losses[-1] < losses[0]
    assert run.table.model_version.max() >= 1
    assert load_model(run.folder / "model.safetensors").card.version >= 3
    assert run.summary["links"]["learning"]["bytes"] is None
