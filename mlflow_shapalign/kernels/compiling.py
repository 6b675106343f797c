"""The decorators that compile kernels, and the form of array that kernels take."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import config, njit, types
from numba.core.compiler_lock import global_compiler_lock
from numpy.typing import DTypeLike, NDArray

from mlflow_shapalign import clock
from mlflow_shapalign.kernels.cache import KernelCache
from mlflow_shapalign.locks import hold_during_forks

Array = NDArray[Any]

COMPILER_LOCK = global_compiler_lock._lock
hold_during_forks(COMPILER_LOCK)

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    # No reference counting: kernels cannot allocate, but compile in half the time.
    "_nrt": False,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, on first use, and cache it on disk if possible."""
    dispatcher = njit(**_OPTIONS)(function)
    if config.DISABLE_JIT:
        return dispatcher
    compile_for = dispatcher.compile

    def compile_off_the_clock(signature: Any) -> Any:
        with COMPILER_LOCK, clock.paused():
            return compile_for(signature)

    dispatcher._cache, dispatcher.compile = KernelCache(function), compile_off_the_clock
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a helper into the kernels that call it."""
    return _helper(function, forceinline=True)


def called(function: Callable[..., Any]) -> Any:
    """Compile a large helper on its own, so that it does not slow the kernel's other branches."""
    return _helper(function)


def _helper(function: Callable[..., Any], **options: bool) -> Any:
    dispatcher = njit(no_cpython_wrapper=True, **options, **_OPTIONS)(function)
    if not config.DISABLE_JIT:
        # numba would compile it again for each constant that it gets, such as a count's first 0.
        compile_for = dispatcher.compile
        dispatcher.compile = lambda arguments: compile_for(tuple(map(types.unliteral, arguments)))
    return dispatcher


def kernel_array(array: Any, dtype: DTypeLike) -> Array:
    """A writable, C-ordered array. numba would compile the kernel again for any other form."""
    return np.require(array, dtype, ["C", "W", "A", "E"])
