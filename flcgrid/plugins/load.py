"""Imports plug-ins, and finds the files that they came from."""

import sys
import tempfile
import threading
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from inspect import isclass, signature
from pathlib import Path
from types import ModuleType
from typing import Any

from flcgrid.errors import InputError, in_words
from flcgrid.files import write_files
from flcgrid.plugins.given import as_module, given_object
from flcgrid.plugins.importing import import_current
from flcgrid.plugins.output import printing_to_stderr
from flcgrid.plugins.sources import is_own, sources_of

PLUGINS = "plugins"  # a run's folder keeps their files in this one

_modules: dict[str, ModuleType] = {}  # since the last look for edits, so that one call has one code
_working_folders: list[str] = []  # those that we have put on Python's path
_importing = threading.RLock()
_allowed = ContextVar("allowed", default=True)


def search_beside(scenario: Path) -> None:
    """Only for a scenario that is to be run, since merely reading one must run none of its code."""
    folders = (str(each.resolve()) for each in (scenario.parent, scenario.parent / PLUGINS))
    sys.path += [name for name in folders if name not in sys.path]
    look_for_edits()


def look_for_edits() -> None:
    """The next `load` of each plug-in gives its code as it is on disk then."""
    _modules.clear()


@contextmanager
def no_plugins() -> Iterator[None]:
    """For reading a run's folder, which may be a stranger's."""
    token = _allowed.set(False)
    try:
        yield
    finally:
        _allowed.reset(token)


def may_load() -> bool:
    return _allowed.get()


def _search_working_folder() -> None:
    """It comes before the earlier ones, if the caller has changed it."""
    here = str(Path.cwd())
    if here in _working_folders or here not in sys.path:
        earlier = (i for i, name in enumerate(sys.path) if name in _working_folders)
        place = next(earlier, len(sys.path))
        sys.path[place:] = [here, *(name for name in sys.path[place:] if name != here)]
        _working_folders[:] = {*_working_folders, here}


def in_brief(error: BaseException) -> str:
    """With the line that raised it."""
    places = (x for x in traceback.extract_tb(error.__traceback__) if x.filename[0] != "<")
    where = "".join(f" at {Path(x.filename).name}, line {x.lineno}" for x in list(places)[1:][-1:])
    return f"{type(error).__name__}{where}: {' '.join(str(error).split()):.300}".rstrip(": .")


def load(name: str, *methods: str) -> Any:
    """A class or a factory. A class must have one of `methods`, if any are named."""
    module_name, _, attribute = name.partition(":")
    if not may_load():
        raise InputError(f"it names the plug-in {name} in place of a model, and reading runs none.")
    if (found := given_object(name)) is None:
        module = _modules.get(module_name) or _imported(name, module_name)
        if not callable(found := getattr(module, attribute, None)):
            where = getattr(module, "__file__", None) or module_name
            raise InputError(f"cannot load {name}: {where} has no class or function {attribute}.")
    if methods and isclass(found) and not any(hasattr(found, method) for method in methods):
        raise InputError(f"{name} needs a method named {' or '.join(methods)}.")
    return found


def check_arguments(name: str, /, *arguments: str, **options: object) -> None:
    """Refuse a class or a factory that cannot take these. `arguments` describe the leading ones."""
    try:
        signature(load(name)).bind(*arguments, **options)
    except TypeError as error:
        given = in_words([*arguments, *(f"the option {key}" for key in options)] or ["nothing"])
        raise InputError(f"{name} cannot be made from {given}: {error}.") from None


def _imported(name: str, module: str) -> ModuleType:
    try:
        with _importing, printing_to_stderr():
            _search_working_folder()
            _modules[module] = imported = import_current(module)
            return imported
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise InputError(
                f"cannot load {name}: there is no {module.replace('.', '/')}.py in the "
                "working folder, beside the scenario or among the installed packages."
            ) from None
        raise InputError(f"cannot load {name}: {in_brief(error)}.") from None


def local_files(names: Iterable[str]) -> dict[str, bytes]:
    """Each plug-in's module that is not installed, and those that it imports from beside it."""
    roots, paths, objects, modules = set[Path | None](), dict[str, Path](), {}, set[str]()
    for name in names:
        load(name)
        if given_object(name) is None:
            modules.add(name.partition(":")[0])
        else:
            objects[f"{name.partition(':')[0]}.py"], needed = as_module(name)
            modules |= needed
    if not modules:
        return objects
    for module in sorted(modules):
        paths |= {each: source.path for each, source in sources_of(module).items()}
        roots.add(_root(module, paths[module]) if module in paths else None)
    for module, loaded in list(sys.modules.items()):  # an import may name its module at run time
        attributes = getattr(loaded, "__dict__", {})
        if (
            isinstance(file := attributes.get("__file__"), str)
            and attributes.get("__name__") == module
        ):
            paths.setdefault(module, Path(file))
    return objects | {
        str(path.relative_to(root)): path.read_bytes()
        for module, path in sorted(paths.items())
        if (root := _root(module, path)) and root in roots and path.exists()
    }


def _root(module: str, path: Path) -> Path | None:
    """The folder on Python's path that it was found in. None unless it is the user's own."""
    depth = module.count(".") + (path.stem == "__init__")
    return path.parents[depth] if is_own(module, path) and depth < len(path.parents) else None


@lru_cache(maxsize=1)
def install(files: tuple[tuple[str, bytes], ...]) -> tempfile.TemporaryDirectory[str]:
    """On a worker that may have run other versions of them. The folder lasts as long as we do."""
    folder = tempfile.TemporaryDirectory(prefix="flcgrid-")
    write_files(Path(folder.name), dict(files))
    for name, _ in files:
        sys.modules.pop(name.removesuffix(".py").removesuffix("/__init__").replace("/", "."), None)
    sys.path.insert(0, folder.name)
    look_for_edits()
    return folder
