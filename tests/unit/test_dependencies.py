"""pyproject.toml against the source, since the checkout's own environment would hide a gap."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from testbed import ROOT

FOLDERS = ("flcgrid", "agents", "central_controller", "fl_server", "monitor", "plant")


def imported():
    for path in (each for folder in FOLDERS for each in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (each.name.partition(".")[0] for each in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield node.module.partition(".")[0]


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = [*project["dependencies"], *project["optional-dependencies"]["dask"]]
    declared = {canonicalize_name(Requirement(each).name) for each in lines}
    providers = packages_distributions()
    libraries = set(imported()) - sys.stdlib_module_names - {"flcgrid"}
    undeclared = {x for x in libraries if declared.isdisjoint(map(canonicalize_name, providers[x]))}
    assert "numpy" in libraries
    assert not undeclared
