"""The columns of X that `offset`, `cluster` and `segments` name. The model need not read them."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from mlflow_shapalign.data import Dataset, Floats, Table
from mlflow_shapalign.data.arrays import finite_numbers
from mlflow_shapalign.errors import DataError, SettingsError, listed, suggestion
from mlflow_shapalign.models.read import MatchedModel, read_model
from mlflow_shapalign.settings import Settings


def check_side_columns(X: Table, settings: Settings, features: tuple[str, ...] | None) -> None:
    """Refuse names that X lacks. An array's segments are checked once `features` are known."""
    unknown = [name for name in settings.segments if name not in (features or ())]
    segments = [("segments", name) for name in unknown if features or X.is_frame]
    for setting, name in (("offset", settings.offset), ("cluster", settings.cluster), *segments):
        if name is not None and name not in X.names:
            raise SettingsError(
                f"The setting {setting} names {name!r}, but X has no such column."
                f"{suggestion(name, X.names)} Its columns are {listed(X.names)}."
            )


def read_model_beside(model: Any, dataset: Dataset, settings: Settings) -> MatchedModel:
    """Read the model, also one that cannot say which columns are its own, such as a function.

    The offset and cluster columns are seldom inputs, so the model gets them only if it fails
    without them. Segment columns usually are, so one is dropped only if the model fails with it.
    """
    optional = [name for name in settings.side_columns if name not in dataset.inputs]
    seldom = [name for name in optional if name in (settings.offset, settings.cluster)]
    usual = [name for name in optional if name not in seldom]
    errors = []

    def read_without(segments: tuple[str, ...]) -> MatchedModel | None:
        for count in range(len(seldom), -1, -1):
            for dropped in combinations(seldom, count):
                try:
                    narrowed = _without(dataset, (*segments, *dropped))
                    return read_model(model, narrowed, settings.output_columns)
                except DataError as error:
                    errors.append(error)
        return None

    for count in range(len(usual) + 1):
        readings = {dropped: read_without(dropped) for dropped in combinations(usual, count)}
        if working := {dropped: matched for dropped, matched in readings.items() if matched}:
            return _the_only_reading(working)
    raise errors[2 ** len(seldom) - 1]  # from the try with all columns


def _the_only_reading(working: dict[tuple[str, ...], MatchedModel]) -> MatchedModel:
    """Refuse to guess where several sets of columns work, as for a model that reads by position."""
    if len(working) > 1:
        doubtful = list(dict.fromkeys(name for dropped in working for name in dropped))
        raise DataError(
            f"The model has no column names to tell which of the segments {listed(doubtful)} are "
            "its inputs. Pass a background that has only the model's own columns."
        )
    return next(iter(working.values()))


def _without(dataset: Dataset, columns: tuple[str, ...]) -> Dataset:
    def narrowed(table: Table) -> Table:
        return table.select([name for name in table.names if name not in columns])

    if not columns:
        return dataset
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
