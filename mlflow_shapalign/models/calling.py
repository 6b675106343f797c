"""Calling another library: quietly, on one thread, and with errors that say what went wrong."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from joblib import parallel_config

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.errors import DataError, ShapAlignError
from mlflow_shapalign.models.model import Member, Model

Step = Callable[[Table], Table]


class _Silence:
    """`catch_warnings` for threads: overlapping uses of it would leave warnings off for good."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._filters = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._filters.enter_context(warnings.catch_warnings(action="ignore"))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._filters.close()


_SILENCE = _Silence()


@contextmanager
def library_call() -> Iterator[None]:
    try:
        with _SILENCE, parallel_config(backend="sequential"):
            yield
    except (ShapAlignError, MemoryError):
        raise
    except Exception as error:
        raise DataError(
            f"The model cannot predict these rows ({cause(error)}). "
            "Pass them with the columns and dtypes that it was trained on."
        ) from error


def cause(error: BaseException) -> str:
    """An exception in one line. Some libraries put a stack trace in the message."""
    message = " ".join(str(error).partition("Stack trace:")[0].split())
    return f"{type(error).__name__}: {message:.400}"


@dataclass(frozen=True, eq=False)
class After:
    """A function of rows, called on what a step makes of them."""

    step: Step
    function: Callable[[Table], Any]

    def __call__(self, rows: Table) -> Any:
        with library_call():
            return self.function(self.step(rows))


def behind(model: Model, step: Step, source: Indices) -> Model:
    """The model as a function of the step's input. Output column j comes from `source[j]`."""
    shared: dict[int, After] = {}

    def after(function: Any) -> Any:
        return function and shared.setdefault(id(function), After(step, function))

    def moved(member: Member) -> Member:
        trees, own = member.trees, member.own_path_dependent
        return replace(
            member,
            predict=after(member.predict),
            trees=trees and replace(trees, encode=after(trees.encode), source=source[trees.source]),
            own_path_dependent=own and _BySource(after(own), source),
        )

    return replace(
        model, members=tuple(map(moved, model.members)), own_output=after(model.own_output)
    )


@dataclass(frozen=True, eq=False)
class _BySource:
    """Values per column and then the base value, put under the columns' sources."""

    values: Callable[[Table], Any]
    source: Indices

    def __call__(self, rows: Table) -> Floats:
        values = self.values(rows)
        moved = np.zeros((len(rows), len(rows.names) + 1, values.shape[2]))
        moved[:, np.append(self.source, len(rows.names))] = values
        return moved
