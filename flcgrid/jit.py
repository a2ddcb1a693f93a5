"""The decorator that makes a function a kernel."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite import ir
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


_OPTIONS = {
    "cache": _writable(user_cache_path("flcgrid")),  # or else every process compiles for itself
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


def kernel[**P, R](function: Callable[P, R], **options: object) -> Callable[P, R]:
    """Compile on first use, and keep the machine code for later runs. A kernel cannot allocate."""
    with _own_cache(function):
        return cast("Callable[P, R]", numba.njit(**_OPTIONS | options)(function))


def block[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Part of a device's equations. It is compiled into its callers, and stays plain in Python."""
    return cast("Callable[P, R]", register_jitable(**_OPTIONS | {"cache": False})(function))


def c_function(function: Callable[..., None], arguments: tuple[object, ...], keep: bool) -> Any:
    """Compile now, for `call_with` at its `address`. `keep` stores the machine code."""
    options = _OPTIONS | {"cache": keep and _OPTIONS["cache"], "_nrt": True}  # for carray
    with _own_cache(function):
        return numba.cfunc(numba.void(*arguments), **options)(function)


def summing_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Its sums may be taken in any order, which lets them vectorise."""
    return kernel(function, fastmath={"contract", "reassoc"})


def _typed_call(_: object, address: Any, argument: Any) -> tuple[object, object]:
    def generate(context: Any, builder: Any, signature: object, values: list[Any]) -> object:
        kind = ir.FunctionType(ir.VoidType(), [values[1].type])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])
        return context.get_dummy_value()

    return numba.void(address, argument), generate


# Calls the C function at an address, so that a kernel need not be compiled again for each one.
call_at: Callable[[int, int], None] = intrinsic(_typed_call)


def _typed_call_with(_: object, address: Any, arguments: Any) -> tuple[object, object]:
    def generate(context: Any, builder: Any, signature: object, values: list[Any]) -> object:
        each = [builder.extract_value(values[1], k) for k in range(len(arguments))]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in each])
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), each)
        return context.get_dummy_value()

    return numba.void(address, arguments), generate


# The same with several arguments, each a whole number or an address.
call_with: Callable[[int, tuple[int, ...]], None] = intrinsic(_typed_call_with)


def interpreted[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """A kernel as plain Python, for one so small that calling its machine code costs more."""
    return cast("Callable[P, R]", vars(function)["py_func"])


def for_types_of[**P, R](function: Callable[P, R], *examples: object) -> Callable[P, R]:
    """A kernel that must be given just these types, and so need not look at them in every call."""
    dispatcher: Any = function
    return cast("Callable[P, R]", dispatcher.compile(tuple(map(numba.typeof, examples))))


def typed_once[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """`for_types_of` those that its first call brings, which every later call must bring too."""
    compiled: Callable[..., R] | None = None

    def call(*arguments: object) -> R:
        nonlocal compiled
        if compiled is None:
            compiled = cast("Callable[..., R]", for_types_of(function, *arguments))
        return compiled(*arguments)

    return cast("Callable[P, R]", call)
