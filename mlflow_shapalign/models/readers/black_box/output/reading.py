"""A reading: which of a model's output columns are explained, and what they mean."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.errors import DataError
from mlflow_shapalign.models.readers.black_box.estimator import INDICATOR
from mlflow_shapalign.models.readers.black_box.output import names


@dataclass(frozen=True)
class OutputSample:
    """A sample of the model's output, with all that may tell what its columns mean."""

    frame: pd.DataFrame  # the model's output for some rows
    y: pd.DataFrame | None  # the labels of those rows, NaN where unknown
    classes: list[Any] | None  # the model's own, or else the distinct labels if they are few
    states_classes: bool  # `classes` is the model's own list, in its own order
    chosen: dict[str, str | None]  # the setting `output_columns`, from `names.chosen_columns`
    method: str  # that gave the output

    def with_classes(self, classes: list[Any]) -> "OutputSample":
        return replace(self, classes=classes, states_classes=True)


@dataclass(frozen=True)
class LabelColumn:
    """The output column that holds the predicted class."""

    name: str
    spelling: tuple[Any, ...]  # how it writes each class

    def indices(self, frame: pd.DataFrame) -> Indices:
        found = class_indices(frame[self.name], self.spelling)
        if (found < 0).any():
            raise DataError(
                f"For some rows, the model's output column {self.name!r} is missing or holds a "
                "class that y lacks. Pass rows of every class."
            )
        return found


@dataclass(frozen=True)
class Reading:
    """Called on the model's output, it gives the explained output."""

    columns: tuple[str, ...]  # none: the predicted class is explained, as 0 or 1 per class
    classes: Sequence[Sequence[Any]] = ()  # for each target of a classifier
    label: LabelColumn | None = None
    # The explained output is `columns @ weights + shift`, or else the columns as they are.
    weights: Floats | None = None
    shift: float = 0.0
    is_confidence: bool = False  # the column is the probability of whichever class was predicted
    either_class: bool = False  # take the larger of the column and one minus it
    fields: dict[str, Any] = field(default_factory=dict)  # of the `Model`

    @classmethod
    def of_labels(cls, label: LabelColumn, classes: Sequence[Any]) -> "Reading":
        return cls((), [classes], label, fields=INDICATOR)

    @property
    def needs_label(self) -> bool:
        return self.is_confidence or not self.columns

    def __call__(self, frame: pd.DataFrame) -> Floats:
        values = cells(frame, self.columns)
        if self.weights is not None:
            values = values @ self.weights + self.shift
        if not (self.label and self.needs_label):
            return values
        predicted, count = self.label.indices(frame)[:, None], len(self.classes[0])
        if not self.columns:
            return (predicted == np.arange(count == 2, count)).astype(np.float64)
        if self.either_class:
            values = np.maximum(values, 1 - values)
        return np.where(predicted == 1, values, 1 - values)


def cells(frame: pd.DataFrame, columns: Sequence[str]) -> Floats:
    return frame[list(columns)].to_numpy(dtype=np.float64, na_value=np.nan)


def class_indices(labels: pd.Series, classes: Sequence[Any]) -> Indices:
    """Each label's position among the classes, whatever its case or type, or else -1."""
    codes, distinct = pd.factorize(labels)
    by_text = {names.text(label): index for index, label in enumerate(classes)}
    by_value = {label: index for index, label in enumerate(classes)}
    found = [by_value.get(label, by_text.get(names.text(label), -1)) for label in distinct.tolist()]
    return np.array([*found, -1])[codes]


def are_shares(values: Floats, whole: float = 1.0) -> bool:
    """Whether all values lie from 0 to `whole`, up to rounding."""
    return bool((np.abs(values / whole - 0.5) <= 0.5 + 1e-6).all())


def whole_of(values: Floats) -> float | None:
    """1 for columns of class probabilities, 100 for percentages, and None for any others."""
    slack = min(0.005 * values.shape[1], 0.03) + 1e-6  # each may be rounded to two decimals
    for whole in (1.0, 100.0):
        sums_up = (np.abs(values.sum(axis=1) / whole - 1) <= slack).all()
        if values.shape[1] > 1 and sums_up and are_shares(values, whole):
            return whole
    return None
