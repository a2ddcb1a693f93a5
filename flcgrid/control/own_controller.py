"""A user's controller: a class with `command`, a factory of one, or a kernel compiled by numba."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import cache
from inspect import isfunction
from numbers import Real
from typing import Any

import numba
import numpy as np

from flcgrid.arrays import FloatArray
from flcgrid.control.closed_loop import (
    COMMAND,
    FAILED_AT,
    FAILURE,
    MACHINE,
    OWN_MEMORY,
    REACTIVE_COMMAND,
)
from flcgrid.control.estimates import Estimate, Reading, estimate_of, reading_of
from flcgrid.control.law import ControllerParameters, parameters_of
from flcgrid.control.machine import Machine, Mailbox, open_inbox
from flcgrid.errors import InputError
from flcgrid.jit import for_types_of
from flcgrid.plugins.load import check_arguments, in_brief, load

MEMORY = 64  # numbers that a kernel keeps for each machine
RAISED, NO_NUMBER = 1, 2
CAUSES = {RAISED: "it raised an exception", NO_NUMBER: "it gave no finite number"}


def is_kernel(name: str) -> bool:
    return bool(numba.extending.is_jitted(load(name)))


def check_controller(name: str, options: Mapping[str, Any]) -> None:
    if is_kernel(name):
        _gives_pair(name, load(name))
        first_memory(name, options)
        return
    made = load(name, "command")
    if (
        isfunction(made)
        and made.__code__.co_argcount - len(made.__defaults__ or ()) == 4
        and not options
    ):
        raise InputError(
            f"{name} needs a method named command. A function is either a kernel under "
            "@numba.njit, or makes a controller from the machine."
        )
    check_arguments(name, "the machine", **options)


def first_memory(name: str, options: Mapping[str, Any]) -> FloatArray:
    """A kernel's options, in their order, and then zeros."""
    if len(options) > MEMORY or not all(isinstance(x, Real) for x in options.values()):
        raise InputError(f"{name} is a kernel, so its options must be at most {MEMORY} numbers.")
    return np.array([*options.values(), *[0.0] * (MEMORY - len(options))], float)


@cache
def _gives_pair(name: str, law: Any) -> bool:
    """Whether a kernel returns (Pu, Qu), and not Pu alone. It refuses one that does neither."""
    kinds = Reading, Estimate, ControllerParameters
    examples = *(kind(*[0.0] * len(kind._fields)) for kind in kinds), np.zeros(MEMORY)
    try:
        for_types_of(law, *examples)
    except Exception as error:
        raise InputError(f"{name} does not compile as a controller: {in_brief(error)}.") from None
    result = law.overloads[tuple(map(numba.typeof, examples))].signature.return_type
    pair = isinstance(result, numba.types.BaseTuple) and len(result) == 2
    real = numba.types.Float | numba.types.Integer
    if not all(isinstance(each, real) for each in (result if pair else [result])):
        raise InputError(
            f"{name} returns {result}, but a controller must return one number, or (Pu, Qu)."
        )
    return pair


def controller_for(
    name: str, options: Mapping[str, Any], parameters: ControllerParameters, mailbox: Mailbox
) -> Callable[[Reading, Estimate], Any]:
    check_controller(name, options)  # which compiles a kernel now, and not within a deadline
    if is_kernel(name):
        law, memory = load(name), first_memory(name, options)
        return lambda reading, estimate: law(reading, estimate, parameters, memory)
    machine = Machine.of(parameters, mailbox)
    own_command = load(name)(machine, **deepcopy(options)).command

    def command(reading: Reading, estimate: Estimate) -> Any:
        open_inbox(machine)
        return own_command(reading, estimate)

    return command


@cache
def compiled_hook(name: str, law: Any, shape: tuple[int, int]) -> Any:
    """A C function that runs a kernel on each row of the closed loop's table."""
    both = law if _gives_pair(name, law) else numba.njit(lambda *given: (law(*given), 0.0))

    def hook(address: int) -> None:
        table = numba.carray(address, shape, np.float64)
        for i in range(shape[0]):
            row = table[i]
            if not row[FAILURE]:
                machine, memory = (
                    parameters_of(row[MACHINE:]),
                    row[OWN_MEMORY : OWN_MEMORY + MEMORY],
                )
                active = reactive = np.nan
                try:
                    active, reactive = both(reading_of(row), estimate_of(row), machine, memory)
                except Exception:
                    row[FAILURE] = RAISED
                if abs(active) < 1e9 and abs(reactive) < 1e9:
                    row[COMMAND], row[REACTIVE_COMMAND] = active, reactive
                else:
                    row[FAILURE], row[FAILED_AT] = row[FAILURE] or NO_NUMBER, row[0]

    return numba.cfunc("void(voidptr)")(hook)
