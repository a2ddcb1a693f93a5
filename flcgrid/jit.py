"""The decorator that makes a function a kernel. numba loads only once a kernel is needed."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from importlib import import_module
from typing import Any, cast

_new_blocks: list[Callable[..., object]] = []


def load_compiler() -> Any:
    """The module `flcgrid.compiler`, which then knows every block so far."""
    compiler = import_module("flcgrid.compiler")
    while _new_blocks:
        compiler.add_block(_new_blocks.pop())
    return compiler


class _Deferred:
    """Stands for a function of numba's, in Python and in other kernels."""

    def __init__(self, make: Callable[[Any], object]) -> None:
        self._make = make

    @cached_property
    def made(self) -> Any:
        return self._make(load_compiler())

    @cached_property
    def _numba_type_(self) -> object:
        return load_compiler().type_of(self.made)

    def __call__(self, *arguments: object, **named: object) -> Any:
        return self.made(*arguments, **named)


def kernel[**P, R](function: Callable[P, R], **options: object) -> Callable[P, R]:
    """Compile on first use, and keep the machine code for later runs. A kernel cannot allocate."""
    return update_wrapper(_Deferred(lambda x: x.dispatcher(function, options)), function)


def block[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Part of a device's equations. It is compiled into its callers, and stays plain in Python."""
    _new_blocks.append(function)
    return function


def c_function(function: Callable[..., None], arguments: tuple[object, ...], keep: bool) -> Any:
    """Compile now, for `call_with` at its `address`. `keep` stores the machine code."""
    return load_compiler().c_function(function, arguments, keep)


def summing_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Its sums may be taken in any order, which lets them vectorise."""
    return kernel(function, fastmath={"contract", "reassoc"})


# Calls the C function at an address, so that a kernel need not be compiled again for each one.
call_at: Callable[[int, int], None] = _Deferred(lambda compiler: compiler.call_at)
# The same with several arguments, each a whole number or an address.
call_with: Callable[[int, tuple[int, ...]], None] = _Deferred(lambda compiler: compiler.call_with)


def interpreted[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """A kernel as plain Python, for one so small that calling its machine code costs more."""
    return cast("Callable[P, R]", vars(function)["__wrapped__"])


def for_types_of[**P, R](function: Callable[P, R], *examples: object) -> Callable[P, R]:
    """A kernel that must be given just these types, and so need not look at them in every call."""
    dispatcher = function.made if isinstance(function, _Deferred) else function
    return cast("Callable[P, R]", load_compiler().for_types_of(dispatcher, examples))


def typed_once[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """`for_types_of` those that its first call brings, which every later call must bring too."""
    compiled: Callable[..., R] | None = None

    def call(*arguments: object) -> R:
        nonlocal compiled
        if compiled is None:
            compiled = cast("Callable[..., R]", for_types_of(function, *arguments))
        return compiled(*arguments)

    return cast("Callable[P, R]", call)
