"""A wheel and an install from git, read-only, outside the checkout and without a home folder."""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest
import requests
from testbed import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
UV = ROOT / ".bootstrap/bin/uv"
NOBODY = {"user": 4321, "group": 4321, "extra_groups": []} if os.getuid() == 0 else {}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_flcgrid_runs_anywhere(source):
    with tempfile.TemporaryDirectory() as scratch:
        top, work = Path(scratch), Path(scratch, "work")
        package = f"git+file://{ROOT}"
        if source == "wheel":
            subprocess.run(
                [UV, "build", "-q", "--python", sys.executable, "-o", top, ROOT], check=True
            )
            package = next(top.glob("*.whl"))
        subprocess.run([UV, "venv", "-q", "--python", sys.executable, top / "env"], check=True)
        subprocess.run(
            [UV, "pip", "install", "-q", "-p", top / "env", "--no-deps", package], check=True
        )
        # The dependencies are the checkout's, but not its editable flcgrid.
        (site,) = top.glob("env/lib/*/site-packages")
        (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
        subprocess.run(["chmod", "-R", "a+rX,a-w", top / "env"], check=True)
        work.mkdir()
        for each in (top, work):
            each.chmod(0o777)
        home = work if source == "wheel" else "/nonexistent"
        how = {"cwd": work, "env": {"HOME": str(home), "PATH": os.environ["PATH"]}, **NOBODY}
        flcgrid = top / "env/bin/flcgrid"

        result = json.loads(subprocess.check_output([flcgrid, "simulate", "--json"], **how))
        assert (result["verdict"], result["model"]) == ("stable", "shipped")
        line = [flcgrid, "up", "--duration", "6", "--rate", "20", "--out", "run"]
        with subprocess.Popen(line, stdout=subprocess.PIPE, text=True, **how) as up:
            url = next(each for each in up.stdout if "attack it at" in each).split()[-1]
            for name in ("", "main.js", "bokeh/bokeh.min.js"):
                requests.get(url + name).raise_for_status()
            up.communicate()
        summary = json.loads((work / "run/summary.json").read_text())
        assert (up.returncode, summary["status"]) == (0, "finished")
        assert summary["learning"]["rounds"]
        subprocess.run(["chmod", "-R", "u+w", top / "env"], check=True)
