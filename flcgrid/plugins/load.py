"""Imports plug-ins, and finds the files that they came from."""

import importlib
import sys
import tempfile
import traceback
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from flcgrid.errors import InputError
from flcgrid.files import write_files

PLUGINS = "plugins"  # a run's folder keeps their files in this one


def search_beside(scenario: Path) -> None:
    """Only for a scenario that is to be run, since merely reading one must run none of its code."""
    _search(scenario.parent, scenario.parent / PLUGINS)


def _search(*folders: Path) -> None:
    sys.path += [name for name in map(str, map(Path.resolve, folders)) if name not in sys.path]


def in_brief(error: BaseException) -> str:
    """With the line that raised it."""
    places = (x for x in traceback.extract_tb(error.__traceback__) if x.filename[0] != "<")
    where = "".join(f" at {Path(x.filename).name}, line {x.lineno}" for x in list(places)[1:][-1:])
    return f"{type(error).__name__}{where}: {' '.join(str(error).split()):.300}".rstrip(": .")


def load(name: str, *methods: str) -> Any:
    """It must have one of `methods`, if any are named."""
    module_name, _, attribute = name.partition(":")
    _search(Path())
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(
            f"{error.name}."
        ):
            raise InputError(
                f"cannot load {name}: there is no {module_name.replace('.', '/')}.py in the "
                "working folder, beside the scenario or among the installed packages."
            ) from None
        raise InputError(f"cannot load {name}: {in_brief(error)}.") from None
    if not callable(found := getattr(module, attribute, None)):
        where = getattr(module, "__file__", None) or module_name
        raise InputError(f"cannot load {name}: {where} has no class or function {attribute}.")
    if methods and not any(hasattr(found, method) for method in methods):
        raise InputError(f"{name} needs a method named {' or '.join(methods)}.")
    return found


def local_files(names: Iterable[str]) -> dict[str, bytes]:
    """Each plug-in's module that is not installed, and those loaded from beside it."""
    roots = set()
    for name in names:
        load(name)
        roots.add(_root(sys.modules[name.partition(":")[0]]))
    modules = (each for each in list(sys.modules.values()) if _root(each) in roots - {None})
    paths = {Path(vars(each)["__file__"]): _root(each) or Path() for each in modules}
    return {str(path.relative_to(root)): path.read_bytes() for path, root in paths.items()}


def _root(module: object) -> Path | None:
    """The folder on Python's path that it was found in. None unless it is the user's own."""
    attributes = getattr(module, "__dict__", {})
    file, name = attributes.get("__file__"), str(attributes.get("__name__"))
    if not isinstance(file, str) or name.split(".")[0] in ("flcgrid", "__main__"):
        return None
    path = Path(file)
    depth = name.count(".") + (path.stem == "__init__")
    installed = "site-packages" in path.parts or name.split(".")[0] in sys.stdlib_module_names
    return None if installed or depth >= len(path.parents) else path.parents[depth]


@lru_cache(maxsize=1)
def install(files: tuple[tuple[str, bytes], ...]) -> tempfile.TemporaryDirectory[str]:
    """On a worker that may have run other versions of them. The folder lasts as long as we do."""
    folder = tempfile.TemporaryDirectory(prefix="flcgrid-")
    write_files(Path(folder.name), dict(files))
    for name, _ in files:
        sys.modules.pop(name.removesuffix(".py").removesuffix("/__init__").replace("/", "."), None)
    sys.path.insert(0, folder.name)
    return folder
