"""A callable, or an object with `predict`, that does not say what its output means.

The meaning is taken from what it returns, and from the labels where there are any.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_integer_dtype, is_numeric_dtype

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.errors import UnsupportedModelError
from mlflow_shapalign.models.model import Member, Model, Predict
from mlflow_shapalign.models.readers.black_box import estimator
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.outputs import classifier, regressor
from mlflow_shapalign.models.safe_call import safe_call

_FIRST_ROWS = 8
_PROBE_ROWS = 256
_FEW_CLASSES = 10
_MOST_GUESSED_CLASSES = 100


def read(
    fitted: Any, context: ReaderContext, why: str = estimator.NOT_TREES, predict: Any = None
) -> Model:
    """`predict` takes a table, and is by default the model's own method."""
    method, y = prediction_method(fitted), context.y
    call = _Call(predict or estimator.Method.of(fitted, method, context).raw)
    seen = _distinct(y.iloc[:, 0]) if y is not None and y.shape[1] == 1 else None
    if known := estimator.classes_of(getattr(fitted, "__self__", None)):
        seen = np.asarray(known[0]).tolist()
    probe = _probe(call, context.rows, seen)
    numeric = [label for label, dtype in probe.dtypes.items() if _holds_numbers(dtype)]

    def as_classifier(predict: Predict, classes: list[Any], **details: Any) -> Model:
        return classifier(fitted, Member(predict, why_black_box=why), classes, **details)

    if _are_probabilities(probe[numeric]) and (y is None or seen is not None):
        explained = numeric[1:] if len(numeric) == 2 else numeric
        return as_classifier(_Numbers(call, explained), [_class_order(numeric, seen)])
    if probe.shape[1] == 1 and (classes := _predicted_classes(probe.iloc[:, 0], seen)):
        return as_classifier(
            estimator.Indicators(call.frame, [classes]), [classes], **estimator.INDICATOR
        )
    if not numeric:
        raise UnsupportedModelError(
            "The model returns neither numbers nor classes.",
            detail=f"It returns {probe.iloc[0].tolist()!r:.80}.",
        )
    output = _Numbers(call, numeric)
    if seen and _can_be_classes(seen) and len(numeric) == (1 if len(seen) == 2 else len(seen)):
        if len(seen) == 2 and probe[numeric[0]].between(0, 1).all():
            return as_classifier(output, [seen])
        if method == "decision_function" or len(seen) > 2 or not _all_numbers(seen):
            return as_classifier(output, [seen], **estimator.DECISION_SCORE)
    if y is not None and y.shape[1] > 1 and method == "predict_proba":
        return as_classifier(output, [(0, 1)] * len(numeric))
    scale = "decision score" if method == "decision_function" else "prediction"
    return regressor(fitted, Member(output, why_black_box=why), len(numeric), scale=scale)


@dataclass(frozen=True, eq=False)
class _Call:
    predict: Callable[[Table], Any]

    def frame(self, rows: Table) -> pd.DataFrame:
        with safe_call():
            output = self.predict(rows)
        if hasattr(output, "to_pandas"):
            output = output.to_pandas()
        if isinstance(output, dict):
            output = next(iter(output.values())) if len(output) == 1 else pd.DataFrame(output)
        if not isinstance(output, pd.DataFrame | pd.Series | list):
            output = np.asarray(output)
        if getattr(output, "ndim", 1) not in (1, 2):
            raise UnsupportedModelError(
                f"The model returns an array of shape {output.shape}, not a prediction per row."
            )
        estimator.check_one_per_row(len(output), rows)
        return pd.DataFrame(output).infer_objects()


@dataclass(frozen=True, eq=False)
class _Numbers:
    call: _Call
    columns: list[Any]

    def __call__(self, rows: Table) -> Floats:
        return self.call.frame(rows)[self.columns].to_numpy(dtype=np.float64, na_value=np.nan)


def _probe(call: _Call, rows: Table, seen: list[Any] | None) -> pd.DataFrame:
    """Some predictions. A model that writes free text may be slow or paid, so it gets few rows."""
    rng = np.random.default_rng(0)
    first = call.frame(rows.sample(_FIRST_ROWS, rng))
    texts = set(first.iloc[:, 0].map(str))
    is_text = not any(map(is_numeric_dtype, first.dtypes)) and len(texts) == _FIRST_ROWS
    if is_text and not texts & set(map(str, seen or ())):
        return first
    return call.frame(rows.sample(_PROBE_ROWS, rng))


def prediction_method(fitted: Any) -> str:
    for name in ("predict_proba", "decision_function", "predict", "__call__"):
        if callable(getattr(fitted, name, None)) and not isinstance(fitted, type):
            return name
    raise UnsupportedModelError(
        f"A {type(fitted).__name__} has no predict method and cannot be called. "
        "Pass a fitted model, or a function from rows to predictions."
    )


def _holds_numbers(dtype: Any) -> bool:
    return is_numeric_dtype(dtype) and not is_bool_dtype(dtype)


def _all_numbers(labels: list[Any]) -> bool:
    return all(isinstance(label, int | float) for label in labels)


def _can_be_classes(labels: list[Any]) -> bool:
    return len(labels) > 1 and not any(isinstance(label, float) and label % 1 for label in labels)


def _distinct(labels: pd.Series) -> list[Any] | None:
    """The labels in scikit-learn's order, or None if they are too many to be classes."""
    try:
        distinct = labels.dropna().drop_duplicates().tolist()
    except TypeError:
        return None
    return _in_order(distinct) if len(distinct) <= _MOST_GUESSED_CLASSES else None


def _in_order(labels: list[Any]) -> list[Any]:
    return sorted(labels, key=None if _all_numbers(labels) else str)


def _are_probabilities(frame: pd.DataFrame) -> bool:
    cells = frame.to_numpy(dtype=np.float64, na_value=np.nan)
    return cells.shape[1] > 1 and cells.min() >= 0 and np.allclose(cells.sum(axis=1), 1, atol=1e-3)


def _class_order(columns: list[Any], seen: list[Any] | None) -> list[Any]:
    """The class of each probability column: its name if that is a label, else the sorted labels."""
    if seen is None or set(map(str, seen)) <= set(map(str, columns)):
        return columns
    if len(seen) == len(columns):
        return seen
    first = int(0 not in seen and len(columns) in seen)
    return list(range(first, first + len(columns)))


def _predicted_classes(predicted: pd.Series, seen: list[Any] | None) -> list[Any] | None:
    """The classes, if the model's output is labels and not quantities or free text."""
    distinct = _distinct(predicted)
    if not distinct:
        return None
    if is_bool_dtype(predicted.dtype):
        return [False, True]
    if _holds_numbers(predicted.dtype):
        if not seen or not _all_numbers(seen) or not _can_be_classes(seen):
            return None
        # Integers may include a class that these rows lack, unless they look like counts.
        both = sorted({*seen, *distinct})
        few = is_integer_dtype(predicted.dtype) and len(both) <= _FEW_CLASSES
        return both if few or both == seen else None
    if not all(isinstance(label, str) for label in distinct):
        return None
    if seen is None:
        return distinct if len(distinct) <= max(len(predicted) // 2, 2) else None
    if len(distinct) > 2 and len(distinct) == len(predicted) and not set(distinct) & set(seen):
        return None
    return _in_order([*{*distinct, *seen}]) if set(distinct) & set(seen) else distinct
