"""The door of this package: any model and any table in, one checked form out."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlflow_shapalign.data import Table
from mlflow_shapalign.errors import LimitError
from mlflow_shapalign.models.calling import behind, library_call, with_finite_outputs
from mlflow_shapalign.models.columns import (
    Column,
    Selection,
    check_numbers,
    match,
    match_background,
)
from mlflow_shapalign.models.dispatch import inputs_of, model_of
from mlflow_shapalign.models.given import Given, is_polars
from mlflow_shapalign.models.labels import Labels, label_frame, read_labels
from mlflow_shapalign.models.members import named_after
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.wrappers import unwrap

MOST_FEATURES = 20_000
MOST_OUTPUTS = 1_000
_SHAP_CHECKED_ROWS = 10_000


@dataclass(frozen=True)
class Reading:
    model: Model  # its functions take blocks of rows with the columns of `rows`
    rows: Table  # the features that the model reads, under the user's names and in their order
    background: Table | None  # in the same form
    labels: Labels | None


def read_model(
    source: Any, X: Any, y: Any = None, *, background: Any = None, sample_weight: Any = None
) -> Reading:
    """Read a model, and match the rows and labels to it. Nothing given is modified."""
    with library_call():
        inputs = inputs_of(source)
        _check_limit(inputs.count or 0, MOST_FEATURES, "features")
        rows, order = match(Table.of(X), inputs)
        _check_limit(len(rows.names), MOST_FEATURES, "features")
        check_numbers(rows, inputs)
        targets = None if y is None else label_frame(y, len(rows))
        if background is not None:
            background = match_background(Table.of(background, "background"), rows, order, inputs)
        to_model = Selection(order, len(order))
        given = Given(rows, background, targets, is_polars(X)).through(to_model)
        model = model_of(source, given)
    _check_limit(len(model.outputs), MOST_OUTPUTS, "outputs")
    as_given = source is unwrap(source) and rows.data is X and to_model.is_everything
    for_shap = model.shap_reads_it and as_given and _within_shaps_range(model, given)
    model = with_finite_outputs(behind(model, to_model, order))
    model = replace(model, source=source, shap_reads_it=for_shap)
    labels = None if targets is None else read_labels(targets, sample_weight, model)
    if targets is not None:
        model = named_after(model, list(targets.columns))
    return Reading(model, rows, background, labels)


def expected_columns(source: Any) -> tuple[Column, ...] | None:
    """The model's input columns in its own order, or None if it has no names.

    `columns.find(expected, names)` gives the name in a file or table that each of them means.
    """
    with library_call():
        return inputs_of(source).columns


def _within_shaps_range(model: Model, given: Given) -> bool:
    """shap needs plain numbers without gaps that float32 holds, and numbers nodes in 16 bits."""
    trees = model.members[0].trees
    if not trees or np.diff(trees.ensemble.root, append=len(trees.ensemble.column)).max() >= 2**15:
        return False
    return all(_is_plain(table) for table in (given.rows, given.background) if table is not None)


def _is_plain(table: Table) -> bool:
    dtypes = table.data.dtypes if table.is_frame else [table.data.dtype]
    if table.is_sparse or not all(isinstance(d, np.dtype) and d.kind in "iuf" for d in dtypes):
        return False
    cells = np.asarray(table.sample(_SHAP_CHECKED_ROWS, np.random.default_rng(0)).data)
    return bool(cells.min() > -(2**24) and cells.max() < 2**24)


def _check_limit(count: int, most: int, things: str) -> None:
    if count > most:
        raise LimitError(f"The model has {count:,} {things}, and at most {most:,} can be analysed.")
