"""The door of this package: any model and any table in, one checked form out."""

from dataclasses import dataclass, replace
from typing import Any

from mlflow_shapalign.data import Dataset, Table
from mlflow_shapalign.errors import LimitError
from mlflow_shapalign.models.calling import behind, library_call, with_finite_outputs
from mlflow_shapalign.models.context import ReaderContext
from mlflow_shapalign.models.dispatch import inputs_of, model_of
from mlflow_shapalign.models.inputs.columns import (
    Column,
    Selection,
    check_numbers,
    match,
    match_background,
)
from mlflow_shapalign.models.inputs.labels import Labels, read_labels
from mlflow_shapalign.models.members import named_after
from mlflow_shapalign.models.model import Model

MOST_FEATURES = 20_000
MOST_OUTPUTS = 1_000


@dataclass(frozen=True)
class MatchedModel:
    model: Model  # its functions take blocks of rows with the columns of `rows`
    rows: Table  # the features that the model reads, under the user's names and in their order
    background: Table | None  # in the same form
    labels: Labels | None


def read_model(source: Any, dataset: Dataset) -> MatchedModel:
    """Read a model, and match the dataset to it. Neither is modified."""
    with library_call():
        inputs = inputs_of(source)
        _check_limit(inputs.count or 0, MOST_FEATURES, "features")
        rows, order = match(dataset.X, inputs)
        _check_limit(len(rows.names), MOST_FEATURES, "features")
        check_numbers(rows, inputs)
        background, y = dataset.background, dataset.y
        if background is not None:
            background = match_background(background, rows, order, inputs)
        to_model = Selection(order, len(order))
        context = ReaderContext(rows, background, y, dataset.X.container == "polars")
        model = model_of(source, context.through(to_model))
    _check_limit(len(model.outputs), MOST_OUTPUTS, "outputs")
    model = replace(with_finite_outputs(behind(model, to_model, order)), source=source)
    if y is None:
        return MatchedModel(model, rows, background, None)
    labels = read_labels(y, dataset.weights, model)
    return MatchedModel(named_after(model, list(y.columns)), rows, background, labels)


def expected_columns(source: Any) -> tuple[Column, ...] | None:
    """The model's input columns in its own order, or None if it has no names.

    `columns.find(expected, names)` gives the name in a file or table that each of them means.
    """
    with library_call():
        return inputs_of(source).columns


def _check_limit(count: int, most: int, things: str) -> None:
    if count > most:
        raise LimitError(f"The model has {count:,} {things}, and at most {most:,} can be analysed.")
