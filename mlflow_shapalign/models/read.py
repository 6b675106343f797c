"""The entry point of this package: reads a model, and matches the user's data to it."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from mlflow_shapalign.data import Dataset, Table
from mlflow_shapalign.errors import DataError, LimitError, ShapAlignError, UnsupportedModelError
from mlflow_shapalign.models.calls.metered import with_metered_calls
from mlflow_shapalign.models.calls.own_thread import on_own_thread
from mlflow_shapalign.models.checks.finite_outputs import with_finite_outputs
from mlflow_shapalign.models.checks.other_rows import noise_between_calls, probe_rows, reads_index
from mlflow_shapalign.models.checks.own_code import runs_own_code
from mlflow_shapalign.models.checks.target_order import check_target_order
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
from mlflow_shapalign.models.probing import with_computed_columns_traced
from mlflow_shapalign.models.readers.black_box.estimator import is_third_party
from mlflow_shapalign.models.readers.black_box.third_party import checked_inputs
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.dispatch import inputs_of, model_of
from mlflow_shapalign.models.readers.losses import loss_of
from mlflow_shapalign.models.readers.outputs import with_target_names
from mlflow_shapalign.models.safe_call import quietly
from mlflow_shapalign.models.wrappers import unwrap

MOST_FEATURES = 20_000
MOST_OUTPUTS = 1_000
_FEW_ROWS = 64
_READS_INDEX = "it reads the index of X, which stays with each row and gets no importance"


@dataclass(frozen=True)
class MatchedModel:
    model: Model  # its functions take blocks of rows with the columns of `rows`
    rows: Table  # the features that the model reads, under the user's names and in their order
    background: Table | None  # with the same columns
    labels: Labels | None


def read_model(fitted: Any, dataset: Dataset, output_columns: tuple[str, ...] = ()) -> MatchedModel:
    """Read a model, and match the dataset to it. Neither is modified."""
    return on_own_thread(_read_with_labels, fitted, dataset, output_columns)


def _read_with_labels(
    fitted: Any, dataset: Dataset, output_columns: tuple[str, ...]
) -> MatchedModel:
    if runs_own_code(fitted):
        matched = _read_row_by_row(fitted, dataset, output_columns)
    else:
        matched = _read(fitted, dataset, output_columns)
    model, y = matched.model, dataset.y
    if y is None:
        return matched
    labels = read_labels(y, dataset.weights, model)
    if labels.event_bounds is None:
        check_target_order(model, matched.rows, labels, list(y.columns))
        model = with_target_names(model, list(y.columns))
    return replace(matched, model=model, labels=labels)


def expected_columns(fitted: Any) -> tuple[Column, ...] | None:
    """The model's input columns in its own order, or None if it has no names that are sure.

    `columns.find(expected, names)` finds them among the names in a file or table.
    """
    return on_own_thread(_expected_columns, fitted)


def _expected_columns(fitted: Any) -> tuple[Column, ...] | None:
    with quietly():
        inputs = inputs_of(fitted)
        model = unwrap(getattr(fitted, "__self__", fitted))
        return None if is_third_party(model) else inputs.with_categories()


def _read_row_by_row(
    fitted: Any, dataset: Dataset, output_columns: tuple[str, ...]
) -> MatchedModel:
    """Read a model that may look beyond a row's columns: at its index, or at the other rows.

    It gets the index only if it reads it, since mixed rows repeat index labels and break joins.
    """
    X = dataset.X
    if not X.is_frame:
        return _with_noise(_read(fitted, dataset, output_columns))
    index = X.data.index
    has_default_index = index.equals(pd.RangeIndex(len(X)))
    try:
        plain = _read(fitted, dataset, output_columns)
        if has_default_index:
            with suppress(UnsupportedModelError):
                if not (checked := _with_noise(plain)).model.noise:
                    return checked
        if not reads_index(plain.model.output, plain.rows):
            return _with_noise(plain)
    except DataError as error:
        if has_default_index:
            raise
        try:
            indexed = _read_with_index(fitted, dataset, output_columns)
            indexed.model.output(probe_rows(indexed.rows))
        except DataError:
            raise error from error.__cause__
        return _with_noise(indexed)
    try:
        return _with_noise(_read_with_index(fitted, dataset, output_columns))
    except ShapAlignError:
        if index.name is None and index.dtype.kind == "i" and index.is_unique:
            return _with_noise(plain)  # mere row numbers, which its code expects to run from 0
        raise


def _read_with_index(
    fitted: Any, dataset: Dataset, output_columns: tuple[str, ...]
) -> MatchedModel:
    X = replace(dataset.X, keeps_index=True)
    matched = _read(fitted, replace(dataset, X=X), output_columns)
    members = tuple(replace(m, why_black_box=_READS_INDEX) for m in matched.model.members)
    return replace(matched, model=replace(matched.model, members=members))


def _with_noise(matched: MatchedModel) -> MatchedModel:
    rows, background = matched.rows, matched.background
    if background is not None and len(rows) < _FEW_ROWS:
        rows = rows.followed_by(probe_rows(background))
    noise = noise_between_calls(matched.model.output, rows)
    return replace(matched, model=replace(matched.model, noise=noise))


def _read(fitted: Any, dataset: Dataset, output_columns: tuple[str, ...]) -> MatchedModel:
    with quietly():
        inputs = checked_inputs(unwrap(fitted), inputs_of(fitted), dataset.X)
        _check_limit(inputs.count or 0, MOST_FEATURES, "features")
        rows, order = match(dataset.X, inputs)
        _check_limit(len(rows.names), MOST_FEATURES, "features")
        check_numbers(rows, inputs)
        background = dataset.background
        if background is not None:
            background = match_background(background, rows, order, inputs)
        to_model = Selection(order, len(order))
        # The background borrows X's index labels, and repeats would hide why a model fails.
        examples = None if rows.keeps_index else background
        context = ReaderContext(rows, examples, dataset.y, inputs_of, model_of, output_columns)
        model = model_of(fitted, context.after(to_model))
        model = replace(model, loss=loss_of(fitted).for_outputs(len(model.outputs)))
    _check_limit(len(model.outputs), MOST_OUTPUTS, "outputs")
    model = with_computed_columns_traced(
        with_preprocessing(model, to_model, order), context.examples
    )
    model = with_metered_calls(with_finite_outputs(model))
    return MatchedModel(model, rows, background, None)


def _check_limit(count: int, most: int, things: str) -> None:
    if count > most:
        raise LimitError(f"The model has {count:,} {things}, and at most {most:,} can be analysed.")
