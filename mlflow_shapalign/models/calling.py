"""Calling another library: quietly, on one thread, and with errors that say what went wrong."""

import logging
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from joblib import parallel_config

from mlflow_shapalign.data import LARGEST, Floats, Indices, Table
from mlflow_shapalign.errors import CellError, DataError, ShapAlignError
from mlflow_shapalign.models.ensemble import LEAF
from mlflow_shapalign.models.model import Member, Model, Predict, Trees

Step = Callable[[Table], Table]
ONE_AT_A_TIME = threading.RLock()  # for library calls that are not safe in threads
_MIXING = "a step before its trees mixes columns, or could not be traced to one column"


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
                autogluon = logging.getLogger("autogluon")  # which warns through its log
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
def library_call() -> Iterator[None]:
    try:
        with _SILENCE, parallel_config(backend="sequential"):
            yield
    except (ShapAlignError, MemoryError):
        raise
    except Exception as error:
        raise CellError(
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


@dataclass(frozen=True, eq=False)
class _Finite:
    predict: Predict

    def __call__(self, rows: Table) -> Floats:
        output = self.predict(rows)
        if not (usable := np.abs(output) < LARGEST).all():
            raise DataError(
                f"The model predicts {np.asarray(output)[~usable][0]:.3g} for a row, as given or "
                "with values from other rows. Importance needs a finite prediction, below "
                f"{LARGEST:.0e}, for every such row. Mend the rows or the model."
            )
        return output


def with_finite_outputs(model: Model) -> Model:
    """The model, refusing to go on after a NaN, which would spread to every importance."""
    members = tuple(replace(member, predict=_Finite(member.predict)) for member in model.members)
    return replace(
        model, members=members, own_output=model.own_output and _Finite(model.own_output)
    )


class Remembered:
    """A step that runs once for a block of rows, however many members ask for it."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._results: dict[int, Table] = {}

    def __call__(self, rows: Table) -> Table:
        if (known := self._results.get(id(rows))) is not None:
            return known
        result = self._step(rows)
        if result is not rows:
            self._results[id(rows)] = result
            weakref.finalize(rows, self._results.pop, id(rows), None)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return Remembered, (self._step,)


def behind(model: Model, step: Step, source: Indices) -> Model:
    """The model as a function of the step's input.

    The step's output j is computed from its input `source[j]` alone, or else that is negative.
    """
    step = Remembered(step) if len(model.members) > 1 else step
    shared: dict[int, After] = {}

    def after(function: Any) -> Any:
        return function and shared.setdefault(id(function), After(step, function))

    def moved(member: Member) -> Member:
        trees, own = member.trees, member.own_path_dependent
        if trees and not _splits_on_known_sources(trees, source):
            return replace(member, predict=after(member.predict), trees=None, why_black_box=_MIXING)
        # The library's values are per column, which is per source only if no source has two.
        one_each = (source >= 0).all() and len(np.unique(source)) == len(source)
        return replace(
            member,
            predict=after(member.predict),
            trees=trees
            and replace(trees, encode=after(trees.encode), source=source[trees.source].clip(0)),
            own_path_dependent=_BySource(after(own), source) if own and one_each else None,
        )

    members = tuple(map(moved, model.members))
    return replace(model, members=members, own_output=after(model.own_output))


def reads_only_known_sources(model: Model, source: Indices) -> bool:
    return all(
        _splits_on_known_sources(member.trees, source) if member.trees else (source >= 0).all()
        for member in model.members
    )


def _splits_on_known_sources(trees: Trees, source: Indices) -> bool:
    unknown, column = source[trees.source] < 0, trees.ensemble.column
    return not (unknown.any() and unknown[column[column != LEAF]].any())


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
