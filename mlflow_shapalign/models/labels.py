"""The user's labels and weights, as numbers that metrics can score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from mlflow_shapalign.data import LARGEST, Floats
from mlflow_shapalign.errors import CellError, DataError, listed
from mlflow_shapalign.models.model import Model


@dataclass(frozen=True)
class Labels:
    values: Floats  # (rows, targets) the class index for a classifier; NaN without a label
    weights: Floats  # (rows,)
    name: str | None


def label_frame(y: Any, rows: int, role: str = "y") -> pd.DataFrame:
    """One column per target. Rows are matched by position, never by index."""
    if hasattr(y, "to_pandas"):
        y = y.to_pandas()
    if sparse.issparse(y):
        y = y.toarray()
    if (
        isinstance(y, str | bytes)
        or not hasattr(y, "__len__")
        or getattr(y, "ndim", 1) not in (1, 2)
    ):
        raise DataError(
            f"{role} must hold one value for each row of X, but is a {type(y).__name__}."
        )
    frame = pd.DataFrame(y)
    if len(frame) != rows:
        raise DataError(f"{role} has {len(frame):,} rows, but X has {rows:,}. They must match.")
    return frame


def read_labels(frame: pd.DataFrame, sample_weight: Any, model: Model) -> Labels:
    targets = len(model.classes) or len(model.outputs)
    if frame.shape[1] != targets and not (model.one_target and frame.shape[1] == 1):
        raise DataError(
            f"The model predicts {targets:,} target{'s' * (targets > 1)}, but y has "
            f"{frame.shape[1]:,} column{'s' * (frame.shape[1] != 1)}. Pass one column per target."
        )
    columns = [column for _, column in frame.items()]
    if model.classes:
        values = list(map(_class_indices, columns, model.classes))
    else:
        values = [_numbers(column, "y") for column in columns] * (targets // len(columns))
    named = all(isinstance(label, str) and label for label in frame.columns)
    return Labels(
        np.column_stack(values),
        _weights(sample_weight, len(frame)),
        ", ".join(frame.columns) if named else None,
    )


def _class_indices(labels: pd.Series, classes: Sequence[Any]) -> Floats:
    codes, distinct = pd.factorize(labels)
    # Files and some libraries turn labels into text, so "1" may stand for 1 and True for "True".
    by_text = {_as_text(label): index for index, label in enumerate(classes)}
    by_value = {label: index for index, label in enumerate(classes)}
    found = {
        label: by_value.get(label, by_text.get(_as_text(label))) for label in distinct.tolist()
    }
    if unseen := [label for label, index in found.items() if index is None]:
        raise CellError(
            f"y has labels that the model never saw: {listed(unseen)}. "
            f"Its classes are {listed(classes)}. Encode y as it was for training."
        )
    return np.array([*found.values(), np.nan], dtype=np.float64)[codes]


def _as_text(label: Any) -> str:
    return str(label).removesuffix(".0")


def _numbers(column: pd.Series, role: str) -> Floats:
    try:
        numbers = column.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise CellError(f"{role} must hold numbers for this model ({error}).") from None
    if (huge := np.abs(numbers) >= LARGEST).any():
        raise DataError(
            f"{role} is infinite at position {huge.argmax():,}, or beyond {LARGEST:.0e}. "
            "Mend or drop that row."
        )
    return numbers


def _weights(sample_weight: Any, rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(rows)
    frame = label_frame(sample_weight, rows, "sample_weight")
    if frame.shape[1] != 1:
        raise DataError(f"sample_weight must be one column, but has {frame.shape[1]:,}.")
    weights = _numbers(frame.iloc[:, 0], "sample_weight")
    if (bad := ~(weights >= 0)).any():
        raise DataError(
            f"sample_weight must be zero or more in every row, but is {weights[bad][0]} "
            f"at position {bad.argmax():,}."
        )
    if not weights.any():
        raise DataError("sample_weight is zero in every row. Give some rows a positive weight.")
    return weights
