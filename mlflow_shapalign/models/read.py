"""The entry point of this package: reads a model, and matches the user's data to it."""

from dataclasses import dataclass, replace
from typing import Any

from mlflow_shapalign.data import Dataset, Table
from mlflow_shapalign.errors import LimitError
from mlflow_shapalign.models.finite_outputs import with_finite_outputs
from mlflow_shapalign.models.inputs.columns import (
    Column,
    Selection,
    check_numbers,
    match,
    match_background,
)
from mlflow_shapalign.models.inputs.labels import Labels, read_labels
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.preprocessing import with_preprocessing
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.dispatch import inputs_of, model_of
from mlflow_shapalign.models.readers.losses import loss_of
from mlflow_shapalign.models.readers.outputs import with_target_names
from mlflow_shapalign.models.safe_call import quietly

MOST_FEATURES = 20_000
MOST_OUTPUTS = 1_000


@dataclass(frozen=True)
class MatchedModel:
    model: Model  # its functions take blocks of rows with the columns of `rows`
    rows: Table  # the features that the model reads, under the user's names and in their order
    background: Table | None  # with the same columns
    labels: Labels | None


def read_model(fitted: Any, dataset: Dataset) -> MatchedModel:
    """Read a model, and match the dataset to it. Neither is modified."""
    with quietly():
        inputs = inputs_of(fitted)
        _check_limit(inputs.count or 0, MOST_FEATURES, "features")
        rows, order = match(dataset.X, inputs)
        _check_limit(len(rows.names), MOST_FEATURES, "features")
        check_numbers(rows, inputs)
        background, y = dataset.background, dataset.y
        if background is not None:
            background = match_background(background, rows, order, inputs)
        to_model = Selection(order, len(order))
        context = ReaderContext(rows, background, y, inputs_of, model_of)
        model = model_of(fitted, context.after(to_model))
        model = replace(model, loss=loss_of(fitted).for_outputs(len(model.outputs)))
    _check_limit(len(model.outputs), MOST_OUTPUTS, "outputs")
    model = with_finite_outputs(with_preprocessing(model, to_model, order))
    if y is None:
        return MatchedModel(model, rows, background, None)
    labels = read_labels(y, dataset.weights, model)
    if labels.event_bounds is None:
        model = with_target_names(model, list(y.columns))
    return MatchedModel(model, rows, background, labels)


def expected_columns(fitted: Any) -> tuple[Column, ...] | None:
    """The model's input columns in its own order, or None if it has no names.

    `columns.find(expected, names)` finds them among the names in a file or table.
    """
    with quietly():
        return inputs_of(fitted).with_categories()


def _check_limit(count: int, most: int, things: str) -> None:
    if count > most:
        raise LimitError(f"The model has {count:,} {things}, and at most {most:,} can be analysed.")
