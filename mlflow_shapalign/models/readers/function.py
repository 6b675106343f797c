"""A callable, or an object with `predict`, that does not say what its output means.

The meaning is taken from what it returns, and from the labels where there are any.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.errors import UnsupportedModelError, listed
from mlflow_shapalign.models import members
from mlflow_shapalign.models.columns import Column, Inputs, Kind
from mlflow_shapalign.models.model import Member, Model
from mlflow_shapalign.models.readers import estimator

_PROBE_ROWS = 1_000
_MOST_GUESSED_CLASSES = 100


def inputs(source: Any) -> Inputs:
    schema = _input_schema(source)
    if schema is None:
        return estimator.inputs(source)
    if schema.is_tensor_spec():
        shapes = [tuple(spec.shape) for spec in schema.inputs]
        if len(shapes) == 1 and len(shapes[0]) == 2:
            return Inputs(shapes[0][1] if shapes[0][1] > 0 else None)
        if any(len(shape) != 1 for shape in shapes):
            raise UnsupportedModelError(
                f"The model takes tensors of shape {listed(shapes)}, not a table."
            )
    elif nested := [spec.name for spec in schema.inputs if not hasattr(spec.type, "to_numpy")]:
        raise UnsupportedModelError(
            f"The model takes nested values in {listed(nested)}, not a table."
        )
    if not schema.has_input_names():
        return Inputs(len(schema.inputs))
    return Inputs.named(Column(str(spec.name), _kind(spec)) for spec in schema.inputs)


def read(
    source: Any, rows: Table, y: pd.DataFrame | None = None, why: str = estimator.NOT_TREES
) -> Model:
    call = _Call(source, _method(source))
    probe = call.frame(rows.sample(_PROBE_ROWS, np.random.default_rng(0)))
    seen = _distinct(y.iloc[:, 0]) if y is not None and y.shape[1] == 1 else None
    numeric = [label for label, dtype in probe.dtypes.items() if _holds_numbers(dtype)]
    if _are_probabilities(probe[numeric]) and (y is None or seen is not None):
        classes = _class_order(numeric, seen)
        predict = _Numbers(call, numeric[1:] if len(numeric) == 2 else numeric)
        return members.classifier(source, Member(predict, why_black_box=why), [classes])
    if probe.shape[1] == 1 and (classes := _predicted_classes(probe.iloc[:, 0], seen)):
        member = Member(estimator.Indicators(call.frame, [classes]), why_black_box=why)
        details = {"scale": estimator.INDICATOR, "has_probabilities": False}
        return members.classifier(source, member, [classes], **details)
    if not numeric:
        raise UnsupportedModelError(
            f"The model returns neither numbers nor classes, but {probe.iloc[0].tolist()!r:.80}."
        )
    member = Member(_Numbers(call, numeric), why_black_box=why)
    if len(numeric) == 1 and seen is not None and _is_two_classes(seen):
        if probe[numeric[0]].between(0, 1).all():
            return members.classifier(source, member, [seen])
        if call.method == "decision_function" or not _all_numbers(seen):
            details = {"scale": "decision score", "has_probabilities": False, "threshold": 0.0}
            return members.classifier(source, member, [seen], **details)
    if y is not None and y.shape[1] > 1 and call.method == "predict_proba":
        return members.classifier(source, member, [(0, 1)] * len(numeric))
    return members.regressor(source, member, len(numeric))


@dataclass(frozen=True, eq=False)
class _Call:
    source: Any
    method: str

    def frame(self, rows: Table) -> pd.DataFrame:
        output = getattr(self.source, self.method)(self._input(rows))
        if hasattr(output, "to_pandas"):
            output = output.to_pandas()
        if isinstance(output, dict):
            output = next(iter(output.values())) if len(output) == 1 else pd.DataFrame(output)
        if not isinstance(output, pd.DataFrame | pd.Series | list):
            output = np.asarray(output)
        if getattr(output, "ndim", 1) not in (1, 2) or len(output) != len(rows):
            raise UnsupportedModelError(
                f"The model does not give one prediction per row: for {len(rows):,} rows "
                f"it returns {output!r:.80}."
            )
        return pd.DataFrame(output).infer_objects()

    def _input(self, rows: Table) -> Any:
        schema = _input_schema(self.source)
        if schema is None:
            return estimator.as_trained(self.source, rows)
        if schema.is_tensor_spec() and len(schema.inputs[0].shape) == 2:
            return rows.frame().to_numpy(dtype=schema.inputs[0].type)
        # MLflow refuses the int64 and float64 of a file where training had narrower types.
        frame = rows.frame().reset_index(drop=True)
        columns = {
            position if spec.name is None else spec.name: _as_declared(column, spec)
            for position, (spec, (_, column)) in enumerate(
                zip(schema.inputs, frame.items(), strict=True)
            )
        }
        return pd.DataFrame(columns, copy=False)


@dataclass(frozen=True, eq=False)
class _Numbers:
    call: _Call
    columns: list[Any]

    def __call__(self, rows: Table) -> Floats:
        return self.call.frame(rows)[self.columns].to_numpy(dtype=np.float64, na_value=np.nan)


def _method(source: Any) -> str:
    for name in ("predict_proba", "decision_function", "predict", "__call__"):
        if callable(getattr(source, name, None)) and not isinstance(source, type):
            return name
    raise UnsupportedModelError(
        f"A {type(source).__name__} has no predict method and cannot be called. "
        "Pass a fitted model, or a function from rows to predictions."
    )


def _input_schema(source: Any) -> Any:
    """The signature of an MLflow PyFuncModel."""
    schema = getattr(getattr(source, "metadata", None), "get_input_schema", None)
    return schema() if callable(schema) else None


def _declared_dtype(spec: Any) -> np.dtype:
    return np.dtype(spec.type.to_numpy() if hasattr(spec.type, "to_numpy") else spec.type)


def _kind(spec: Any) -> Kind:
    kind = _declared_dtype(spec).kind
    return "numeric" if kind in "iuf" else "categorical" if kind == "U" else "unknown"


def _as_declared(column: pd.Series, spec: Any) -> pd.Series:
    dtype = _declared_dtype(spec)
    if dtype.kind == "U":
        return column.astype(object).where(column.notna(), None)
    if dtype.kind not in "iuf" or not is_numeric_dtype(column.dtype) or column.dtype == dtype:
        return column
    if dtype.kind == "f":
        return pd.Series(column.to_numpy(dtype=dtype, na_value=np.nan))
    return (
        cast if not column.hasnans and (column == (cast := column.astype(dtype))).all() else column
    )


def _holds_numbers(dtype: Any) -> bool:
    return is_numeric_dtype(dtype) and not is_bool_dtype(dtype)


def _all_numbers(labels: list[Any]) -> bool:
    return all(isinstance(label, int | float) for label in labels)


def _is_two_classes(labels: list[Any]) -> bool:
    return len(labels) == 2 and not any(isinstance(label, float) and label % 1 for label in labels)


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
    return seen if len(seen) == len(columns) else list(range(len(columns)))


def _predicted_classes(predicted: pd.Series, seen: list[Any] | None) -> list[Any] | None:
    """The classes, if the model's output is labels and not quantities or free text."""
    distinct = _distinct(predicted)
    if not distinct:
        return None
    if is_bool_dtype(predicted.dtype):
        return [False, True]
    if _holds_numbers(predicted.dtype):
        whole = all(label % 1 == 0 for label in seen or ())
        return seen if seen and len(seen) > 1 and whole and set(distinct) <= set(seen) else None
    if not all(isinstance(label, str) for label in distinct):
        return None
    if seen is None:
        return distinct if len(distinct) <= max(len(predicted) // 2, 2) else None
    if len(distinct) > 2 and len(distinct) == len(predicted) and not set(distinct) & set(seen):
        return None
    return _in_order([*{*distinct, *seen}]) if set(distinct) & set(seen) else distinct
