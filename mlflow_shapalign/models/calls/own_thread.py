"""Running a model's library on a new thread, so that a fork cannot make OpenMP hang.

GNU OpenMP keeps a pool of workers for each thread that has used it. A fork copies the pool but not
the workers, and the child then waits for them for good. A new thread has no such pool, and takes
its own with it when it ends.
"""

import ctypes
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import lru_cache, partial
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from mlflow_shapalign.locks import is_importing
from mlflow_shapalign.models.calls.random_state import as_the_model
from mlflow_shapalign.models.safe_call import quietly

Result = TypeVar("Result")

# How SQLite, signals, asyncio, `threading.local` and PyTorch's `no_grad` fail on another thread.
_NEEDS_ITS_THREAD = re.compile("thread|requires grad")
_is_inside: ContextVar[bool] = ContextVar("is_inside", default=False)


def on_own_thread(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call it with the caller's settings, and wait. A model that is tied to this thread stays."""
    call = partial(function, *arguments)
    if _is_inside.get():
        return call()
    token = _is_inside.set(True)
    try:
        with as_the_model(), _warning_filters_kept(), _lightgbm_threads_kept():
            # A new thread would wait for good if it needed the module that this one is importing.
            if not is_importing():
                try:
                    return _on_new_thread(call)
                except Exception as error:
                    if not _NEEDS_ITS_THREAD.search(str(error)):
                        raise
            return call()
    finally:
        _is_inside.reset(token)


def _on_new_thread(call: Callable[[], Result]) -> Result:
    with quietly():
        openmp = [(one, one.get_num_threads()) for one in _openmp_libraries(len(sys.modules))]
    sklearn: Any = sys.modules.get("sklearn")
    config = sklearn and sklearn.get_config()
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            for library, threads in openmp:
                library.set_num_threads(threads)
            if config:
                sklearn.set_config(**config)
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    # A daemon, so that Python can exit after a Ctrl-C in the middle of a long call.
    thread = threading.Thread(target=copy_context().run, args=[run], daemon=True)
    thread.start()
    thread.join()
    return outcome.result()


@lru_cache(1)
def _openmp_libraries(modules: int) -> list[Any]:
    """The search is slow, so it is repeated only when the number of modules has changed."""
    return ThreadpoolController().select(user_api="openmp").lib_controllers


@contextmanager
def _warning_filters_kept() -> Iterator[None]:
    """Undo the filters that a model adds, unless they could be another thread's."""
    filters: Any = warnings.filters
    before, own = list(filters), threading.current_thread()
    is_alone = all(thread.daemon or thread is own for thread in threading.enumerate())
    try:
        yield
    finally:
        if is_alone:
            filters[:] = before


@contextmanager
def _lightgbm_threads_kept() -> Iterator[None]:
    """LightGBM has one thread count for the process. A prediction resets it, even in training."""
    with ExitStack() as restore:
        with suppress(KeyError, AttributeError, ValueError):  # not loaded, or not exported
            library = sys.modules["lightgbm.basic"]._LIB
            threads = ctypes.c_int.in_dll(library, "LGBM_DEFAULT_NUM_THREADS")
            restore.callback(setattr, threads, "value", threads.value)
        yield
