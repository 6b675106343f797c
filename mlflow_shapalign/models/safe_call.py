"""Calling a model's library: quietly, on one thread, and with errors that say what went wrong."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from joblib import parallel_config

from mlflow_shapalign.errors import DataError, ShapAlignError, describe, storable

ONE_AT_A_TIME = threading.RLock()  # for library calls that are not thread-safe


class PredictionError(DataError):
    """The model's own code raised on the rows that it was given."""


class _Silence:
    """A `catch_warnings` shared by all threads.

    If each thread had its own, overlapping uses could restore the wrong filters.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._filters = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._filters.enter_context(warnings.catch_warnings(action="ignore"))
                autogluon = logging.getLogger("autogluon")  # it warns through logging
                self._filters.callback(autogluon.setLevel, autogluon.level)
                autogluon.setLevel(logging.CRITICAL)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._filters.close()


_SILENCE = _Silence()


@contextmanager
def quietly() -> Iterator[None]:
    """Switch off warnings and the library's own joblib workers."""
    with _SILENCE, parallel_config(backend="sequential"):
        yield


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
