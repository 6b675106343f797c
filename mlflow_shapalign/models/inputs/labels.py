"""The user's labels and weights, as numbers that metrics can score."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlflow_shapalign.data import Floats
from mlflow_shapalign.data.arrays import finite_numbers
from mlflow_shapalign.errors import DataError, listed
from mlflow_shapalign.models.inputs.survival import event_bounds, is_survival, signed_times
from mlflow_shapalign.models.model import Model


@dataclass(frozen=True)
class Labels:
    values: Floats  # (rows, targets) the class index for a classifier; NaN without a label
    weights: Floats  # (rows,)
    name: str | None
    # Survival labels, as `event_bounds` gives them. `values` then holds their `signed_times`.
    event_bounds: Floats | None = None


def read_labels(frame: pd.DataFrame, weights: Floats | None, model: Model) -> Labels:
    weights = np.ones(len(frame)) if weights is None else weights
    named = all(isinstance(label, str) and label for label in frame.columns)
    name = ", ".join(frame.columns) if named else None
    if is_survival(frame, model):
        bounds = event_bounds(frame)
        return Labels(signed_times(bounds)[:, None], weights, name, bounds)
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
        values = [finite_numbers(column, "y") for column in columns] * (targets // len(columns))
    return Labels(np.column_stack(values), weights, name)


def _class_indices(labels: pd.Series, classes: Sequence[Any]) -> Floats:
    codes, distinct = pd.factorize(labels)
    # Files and some libraries turn labels into text, so "1" may stand for 1 and True for "True".
    by_text = {_as_text(label): index for index, label in enumerate(classes)}
    by_value = {label: index for index, label in enumerate(classes)}
    found = {
        label: by_value.get(label, by_text.get(_as_text(label))) for label in distinct.tolist()
    }
    if unseen := [label for label, index in found.items() if index is None]:
        raise DataError(
            "y has labels that the model never saw. Encode y as it was for training.",
            detail=f"They are {listed(unseen)}. Its classes are {listed(classes)}.",
        )
    return np.array([*found.values(), np.nan], dtype=np.float64)[codes]


def _as_text(label: Any) -> str:
    return str(label).removesuffix(".0")
