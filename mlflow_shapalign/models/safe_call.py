"""Calling a model's library: quietly, and with errors that say what went wrong."""

import logging
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from joblib import parallel_config

from mlflow_shapalign.errors import DataError, ShapAlignError, describe, storable
from mlflow_shapalign.locks import hold_during_forks

ONE_AT_A_TIME = threading.RLock()  # for library calls that are not thread-safe
hold_during_forks(ONE_AT_A_TIME)


class PredictionError(DataError):
    """The model's own code raised on the rows that it was given."""


_is_quiet: ContextVar[bool] = ContextVar("is_quiet", default=False)


class _MatchesWhileQuiet(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _is_quiet.get()


class _QuietWarning(Warning, metaclass=_MatchesWhileQuiet):
    """Stands for every warning, but only in a thread that is calling a model.

    `catch_warnings` would switch off the warnings of the user's other threads too.
    """


_IGNORE_WHILE_QUIET = ("ignore", None, _QuietWarning, None, 0)


@contextmanager
def quietly() -> Iterator[None]:
    """Switch off this thread's warnings, and the library's own joblib workers."""
    with ExitStack() as undo:
        undo.callback(_is_quiet.reset, _is_quiet.set(True))
        filters: Any = warnings.filters
        filters.insert(0, _IGNORE_WHILE_QUIET)
        undo.callback(_remove_filter, filters)
        if "autogluon" in sys.modules:  # it warns through logging
            for handler in logging.getLogger("autogluon").handlers:
                handler.addFilter(is_heard := lambda _: not _is_quiet.get())
                undo.callback(handler.removeFilter, is_heard)
        undo.enter_context(parallel_config(backend="sequential"))
        yield


def _remove_filter(filters: list[Any]) -> None:
    with suppress(ValueError):  # the model may have reset the filters
        filters.remove(_IGNORE_WHILE_QUIET)


@contextmanager
def safe_call() -> Iterator[None]:
    """Run the model's code, and blame its errors on the rows. Keep our own code outside."""
    try:
        with quietly():
            yield
    except (ShapAlignError, MemoryError):
        raise
    except Exception as error:
        raise PredictionError(
            f"The model cannot predict these rows ({storable(error)}). "
            "Pass them with the columns and dtypes that it was trained on.",
            detail=describe(error),
        ) from error
