"""The decorator that makes a function a kernel."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import cast

import numba
from platformdirs import user_cache_path


def _cache_folder() -> Path:
    # numba notices a change to a kernel's own file only, not to the kernels that it calls.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return user_cache_path("flcgrid") / f"kernels-{hashlib.sha256(sources).hexdigest()[:16]}"


_CACHE = _cache_folder()
_OPTIONS = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract"},  # fused multiply-add only: NaN and inf keep their meaning
    "forceinline": True,
    "_nrt": False,  # counting references to arrays would cost more than a step's arithmetic
}


def kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first use, and keep the machine code for later runs. A kernel cannot allocate."""
    usual = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(_CACHE)
    try:
        return cast("Callable[P, R]", numba.njit(**_OPTIONS)(function))
    finally:
        numba.config.CACHE_DIR = usual
