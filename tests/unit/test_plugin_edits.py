"""A plug-in that is edited between two calls from Python."""

import importlib
import os
import sys
from pathlib import Path

import pytest
from testbed import TRIANGLE

import flcgrid
from flcgrid.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CLASS = """
{top}

class Law:
    def __init__(self, machine):
        {made}

    def command(self, reading, estimate):
        return {power}
"""
KERNEL = """
import numba
from edited_gain import POWER_PU

@numba.njit(cache=True)
def Law(reading, estimate, machine, memory):
    return POWER_PU
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    yield
    for name in [each for each in sys.modules if each.startswith("edited")]:
        del sys.modules[name]


def write(name, text):
    """Every version has one date, as edits within a tick of the disk's clock have."""
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    os.utime(name, (1e9, 1e9))


def law(top="", made="pass", power="POWER_PU"):
    return CLASS.format(top=top, made=made, power=power)


def power_pu(name="edited:Law"):
    run = flcgrid.simulate(controller=name, duration=0.1, deadline=9, preset="physical", **TRIANGLE)
    return round(run.storage_pu[-1, 0], 9)


@pytest.mark.parametrize(
    ("source", "edited"),
    [
        (None, "edited.py"),
        (law("from edited_gain import POWER_PU"), "edited_gain.py"),
        (law("from edited_kit import gain", power="gain.POWER_PU"), "edited_kit/gain.py"),
        (law("from edited_between import POWER_PU"), "edited_gain.py"),
        (
            law(made="import edited_gain; self.x = edited_gain.POWER_PU", power="self.x"),
            "edited_gain.py",
        ),
        (KERNEL, "edited_gain.py"),
    ],
    ids=["itself", "helper", "package", "helper's helper", "late import", "cached kernel"],
)
def test_the_new_code_runs(source, edited):
    write("edited_between.py", "from edited_gain import *")
    write("edited.py", source or "")
    for value in (0.01, 0.02, 0.03):
        write(edited, f"POWER_PU = {value}" if source else law(f"POWER_PU = {value}"))
        assert power_pu() == value


def test_an_edit_that_breaks_it_is_an_error_until_it_is_mended():
    write("edited.py", law("POWER_PU = 0.01"))
    assert power_pu() == 0.01
    for text, cause in (("class Law(:", "SyntaxError"), ("", "has no class or function Law")):
        write("edited.py", text)
        for _ in range(2):
            with pytest.raises(InputError, match=cause):
                power_pu()
    write("edited.py", law("POWER_PU = 0.02"))
    assert power_pu() == 0.02
    Path("edited.py").unlink()
    with pytest.raises(InputError, match=r"there is no edited\.py"):
        power_pu()


def test_the_caller_may_import_it_first_and_set_its_values(tmp_path):
    sys.path.append(str(tmp_path))
    write("edited.py", law("POWER_PU = 0.01"))
    module = importlib.import_module("edited")
    write("edited.py", law("POWER_PU = 0.02"))
    assert power_pu() == 0.02
    module.POWER_PU = 0.03
    assert power_pu() == 0.03
    write("edited.py", law("POWER_PU = 0.045"))
    importlib.reload(module).POWER_PU = 0.05
    assert power_pu() == 0.05


def test_another_working_folder_has_its_own_module_of_that_name(tmp_path, monkeypatch):
    write("a/edited.py", law("POWER_PU = 0.01"))
    write("b/edited.py", law("POWER_PU = 0.02"))
    for name, value in (("a", 0.01), ("b", 0.02), ("a", 0.01)):
        monkeypatch.chdir(tmp_path / name)
        assert power_pu() == value


def test_a_sweeps_workers_run_the_new_code_too():
    for value in (0.0, 0.1):
        write("edited.py", law(f"POWER_PU = {value}"))
        table = flcgrid.sweep(controller="edited:Law", duration=1, deadline=9, **TRIANGLE)
        assert set(table.energy_pu_s > 0) == {value > 0}
