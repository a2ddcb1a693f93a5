"""A sweep and an experiment on real Dask workers."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from testbed import EXAMPLES, FLCGRID, NO_LEARNING, TRIANGLE, wait_for

import flcgrid
from flcgrid.errors import PluginError

LAW = """
class Law:
    def __init__(self, machine):
        from remote_gain import POWER_PU

        self.power_pu = POWER_PU

    def command(self, reading, estimate):
        return self.power_pu
"""


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_cluster_gives_the_same_rows_though_a_worker_is_killed(tmp_path, monkeypatch):
    # The workers have neither the plug-in nor the folder that it is named from.
    sweep = [FLCGRID, "sweep", "--json", "--controller", "own_controller:Damper", "--duration", "3"]
    sweep += ["--noise", "0.001", "--deadline", "1"]
    quiet = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with ExitStack() as stack:
        cluster = stack.enter_context(LocalCluster(n_workers=0, protocol="tcp", **quiet))
        address, workers = cluster.scheduler_address, []
        for name in "ab":
            command = [Path(sys.executable).with_name("dask"), "worker", address, "--name", name]
            command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
            workers.append(stack.enter_context(subprocess.Popen(command, cwd=tmp_path)))
            stack.callback(workers[-1].kill)
        stack.enter_context(Client(cluster)).wait_for_workers(2)
        remote = subprocess.Popen([*sweep, "--dask", address], cwd=EXAMPLES, stdout=subprocess.PIPE)

        def in_the_middle():
            (first,) = (x for x in list(cluster.scheduler.workers.values()) if x.name == "a")
            return first.processing and first.has_what

        wait_for(in_the_middle)
        workers[0].kill()
        rows = json.loads(remote.communicate()[0])["cases"]

        # A worker that has run one version of a plug-in must run the next.
        (own := tmp_path / "own").mkdir()
        monkeypatch.chdir(own)
        monkeypatch.setattr(sys, "path", list(sys.path))
        (own / "remote_law.py").write_text(LAW)
        options = {"controller": "remote_law:Law", "dask": address, "duration": 1, **TRIANGLE}
        options |= {"preset": "physical"}  # whose storage gives exactly what it is told
        (own / "remote_gain.py").write_text("POWER_PU = 0.0")
        assert not flcgrid.sweep(deadline=9, **options).energy_pu_s.any()
        (own / "remote_gain.py").write_text("POWER_PU = 'a'")
        with pytest.raises(PluginError, match="it gave 'a' in place of a number"):
            flcgrid.sweep(**options)

        (own / "remote_gain.py").write_text("POWER_PU = 0.125")
        control = {"controller": "remote_law:Law"}
        scenario = {"duration_s": 1, "learning": NO_LEARNING, "control": control, **TRIANGLE}
        scenario |= {"preset": "physical"}
        there, here = (
            flcgrid.experiment(scenario, name, seeds=2, dask=dask).set_index("metric")["mean"]
            for name, dask in (("there", address), ("here", None))
        )
        assert there["energy_pu_s"] == here["energy_pu_s"] == pytest.approx(3 * 0.125)
        assert len(flcgrid.load_run(next(own.glob("there/runs/*"))).table) == 3 * 60
    assert len(rows) == 70
    assert rows == json.loads(subprocess.check_output(sweep, cwd=EXAMPLES))["cases"]
