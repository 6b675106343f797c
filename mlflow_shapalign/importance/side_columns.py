"""The columns of X that the settings `offset` and `cluster` name. The model need not read them."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from mlflow_shapalign.data import Dataset, Floats, Table
from mlflow_shapalign.data.arrays import finite_numbers
from mlflow_shapalign.errors import DataError, SettingsError, listed, suggestion
from mlflow_shapalign.models.read import MatchedModel, read_model
from mlflow_shapalign.settings import Settings


def check_side_columns(X: Table, settings: Settings) -> None:
    for setting, name in (("offset", settings.offset), ("cluster", settings.cluster)):
        if name is not None and name not in X.names:
            raise SettingsError(
                f"The setting {setting} names {name!r}, but X has no such column."
                f"{suggestion(name, X.names)} Its columns are {listed(X.names)}."
            )


def read_model_beside(model: Any, dataset: Dataset, settings: Settings) -> MatchedModel:
    """Read the model without the side columns, or with as few of them as it turns out to need.

    A function, or a model without column names, cannot say which columns are its own.
    """
    side_columns = settings.side_columns
    for count in range(len(side_columns), 0, -1):
        for dropped in combinations(side_columns, count):
            try:
                return read_model(model, _without(dataset, dropped), settings.output_columns)
            except DataError:
                continue  # if the cause is another one, the last try raises it
    return read_model(model, dataset, settings.output_columns)


def _without(dataset: Dataset, columns: tuple[str, ...]) -> Dataset:
    def narrowed(table: Table) -> Table:
        return table.select([name for name in table.names if name not in columns])

    background = dataset.background and narrowed(dataset.background)
    return replace(dataset, X=narrowed(dataset.X), background=background)


def read_offsets(X: Table, name: str) -> Floats:
    offsets = finite_numbers(X.select([name]).frame()[name], f"The offset {name!r}")
    if (missing := np.isnan(offsets)).any():
        raise DataError(
            f"The offset {name!r} is missing at position {missing.argmax():,}. "
            "Give every row the offset that it would have in training."
        )
    return offsets
