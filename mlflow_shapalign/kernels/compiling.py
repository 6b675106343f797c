"""How kernels are compiled."""

from collections.abc import Callable
from typing import Any

from numba import njit

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # Without reference counts on arrays, kernels compile in half the time and calls cost nothing.
    "_nrt": False,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile an entry point on first use, and keep it on disk where there is a place to."""
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the install nor the home folder can be written
        return njit(**_OPTIONS)(function)


def step(function: Callable[..., Any]) -> Any:
    """Compile a helper into the kernels that call it."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
