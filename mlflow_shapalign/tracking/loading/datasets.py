"""From an MLflow dataset, or an `eval_data` argument, to a `Dataset`."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from mlflow_shapalign.data import Dataset, Table
from mlflow_shapalign.errors import DataError


def from_eval_data(eval_data: Any, *, background: Any = None, sample_weight: Any = None) -> Dataset:
    """Convert a pair `(X, y)`, or an MLflow dataset."""
    if hasattr(eval_data, "digest") and is_table(eval_data):
        X, y = _features_and_targets(eval_data)
        dataset = Dataset.of(X.data, y, background=background, sample_weight=sample_weight)
        return replace(dataset, X=X)  # `X.container` says whether the rows were Polars
    if not isinstance(eval_data, tuple | list) or len(eval_data) != 2:
        size = f" of {len(eval_data)}" if isinstance(eval_data, tuple | list) else ""
        raise DataError(
            f"eval_data must be a pair (X, y), but is a {type(eval_data).__name__}{size}. "
            "Pass eval_data=(X_test, y_test), or (X_test, None) for rows without labels."
        )
    return Dataset.of(*eval_data, background=background, sample_weight=sample_weight)


def is_table(logged: Any) -> bool:
    """Whether an MLflow dataset holds its rows in this process, as one table."""
    rows = getattr(logged, "df", getattr(logged, "features", None))
    return len(getattr(rows, "shape", ())) == 2


def background_from(training: Any, X: Table) -> Table:
    """The rows of an MLflow dataset, without columns that `X` lacks, such as undeclared labels."""
    rows, _ = _features_and_targets(training)
    if rows.is_frame and X.is_frame:
        return _without(rows, set(rows.names) - set(X.names))
    return rows


def _features_and_targets(logged: Any) -> tuple[Table, Any]:
    if hasattr(logged, "features"):  # a numpy dataset
        return Table.of(logged.features), logged.targets
    table = Table.of(logged.df)
    others = {str(name) for name in (logged.targets, logged.predictions) if name is not None}
    return _without(table, others), None if logged.targets is None else table.data[logged.targets]


def _without(table: Table, names: Collection[str]) -> Table:
    return table.select([name for name in table.names if name not in names])
