"""The one place that holds numba's options and its cache key."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Fast math lets sums vectorise but assumes finite numbers, so "impossible" is finite too.
NEVER = -1e200
# Numba compiles a callee once per integer type, and once more per literal; this gives it one type.
as_int: Callable[[Any], int] = np.int64  # type: ignore[assignment]
_OPTIONS = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()[:16]


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk.

    Numba checks a cached function against its own file alone, and would run stale code after an
    edit to a callee in another file. So the name that it is cached under covers this whole package.
    """
    function.__qualname__ += f"_{_SOURCES}"
    return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)


def inner(function: Function) -> Function:
    """Compile a function that only kernels call. It may not allocate.

    Reference counting is off: its atomic updates, one per array read, would cost more than a move.
    """
    return numba.njit(_nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """Like `inner`, for a few lines that belong inside their caller's loop."""
    return numba.njit(_nrt=False, no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def pasted(function: Function) -> Function:
    """Like `inner`, for a large function with one caller, which is an `inner` one.

    Numba optimises all that a function calls once more at every level of calls. Pasting this one
    into its caller spares a level, and seconds of compiling.
    """
    return numba.njit(inline="always", **_OPTIONS)(function)
