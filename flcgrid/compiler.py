"""How numba compiles the kernels of `flcgrid.jit`, and keeps their machine code."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target
from numba.extending import intrinsic, register_jitable
from platformdirs import user_cache_path

_ROOT = Path(__file__).parent
# Where kernels may live, lowest first. They take constants only from files with the word @kernel.
_LAYERS = {"devices": "**/*.py", "dynamics": "**/*.py", "control": "*.py", "sim": "*.py"}


@cache
def _cache_folder(layer: str) -> Path:
    """numba notices a change to a kernel's own file only, not to the kernels that it calls."""
    digest = hashlib.sha256(Path(__file__).read_bytes())
    for name, pattern in _LAYERS.items():
        texts = (each.read_bytes() for each in sorted((_ROOT / name).glob(pattern)))
        digest.update(b"".join(text for text in texts if b"@kernel" in text))
        if name == layer:
            break
    return user_cache_path("flcgrid") / f"kernels-{digest.hexdigest()[:16]}"


def _writable(folder: Path) -> bool:
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
    return os.access(folder, os.W_OK)


_CACHED = _writable(user_cache_path("flcgrid"))  # or else every process compiles for itself
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},  # fused multiply-add only: NaN and inf keep their meaning
    "forceinline": True,
    "_nrt": False,  # counting references to arrays would cost more than a step's arithmetic
}


@contextmanager
def _own_cache(function: Callable[..., object]) -> Iterator[None]:
    usual, layer = (
        numba.config.CACHE_DIR,
        function.__module__.removeprefix("flcgrid.").split(".")[0],
    )
    numba.config.CACHE_DIR = str(_cache_folder(layer))
    try:
        yield
    finally:
        numba.config.CACHE_DIR = usual


class _KernelCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, sig: object, target_context: object) -> object:
        """numba's own first imports all that it can compile, and SciPy, which takes 0.3 s."""
        return self._load_overload(sig, target_context)


def dispatcher(function: Callable[..., object], options: dict[str, object]) -> Any:
    made: Any = numba.njit(**_OPTIONS | options)(function)
    if _CACHED:
        with _own_cache(function):
            made._cache = _KernelCache(function)
    return made


def add_block(function: Callable[..., object]) -> None:
    register_jitable(**_OPTIONS)(function)


def c_function(function: Callable[..., None], arguments: tuple[object, ...], keep: bool) -> Any:
    options = _OPTIONS | {"cache": keep and _CACHED, "_nrt": True}  # for carray
    with _own_cache(function):
        return numba.cfunc(numba.void(*arguments), **options)(function)


def for_types_of(function: Any, examples: tuple[object, ...]) -> Any:
    return function.compile(tuple(map(numba.typeof, examples)))


def type_of(function: object) -> object:
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(function)


def _typed_call(_: object, address: Any, argument: Any) -> tuple[object, object]:
    def generate(context: Any, builder: Any, signature: object, values: list[Any]) -> object:
        kind = ir.FunctionType(ir.VoidType(), [values[1].type])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])
        return context.get_dummy_value()

    return numba.void(address, argument), generate


def _typed_call_with(_: object, address: Any, arguments: Any) -> tuple[object, object]:
    def generate(context: Any, builder: Any, signature: object, values: list[Any]) -> object:
        each = [builder.extract_value(values[1], k) for k in range(len(arguments))]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in each])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), each)
        return context.get_dummy_value()

    return numba.void(address, arguments), generate


call_at, call_with = intrinsic(_typed_call), intrinsic(_typed_call_with)
