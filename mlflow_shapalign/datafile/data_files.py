"""From a file to the rows and labels that a model takes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from mlflow_shapalign.data import Dataset
from mlflow_shapalign.datafile.formats import Cells, Dialect, read_cells
from mlflow_shapalign.datafile.names import locate
from mlflow_shapalign.datafile.values import typed
from mlflow_shapalign.errors import DataError, LimitError
from mlflow_shapalign.models.inputs.columns import Column
from mlflow_shapalign.models.read import expected_columns

FilePath = str | os.PathLike[str]

_ROW_NUMBERS = ("", "Unnamed: 0")  # what pandas calls an index that it wrote to a file


@dataclass(frozen=True)
class DataFiles:
    """Files that are read once, and then matched to any number of models."""

    targets: tuple[str, ...]
    data: Cells
    background: Cells | None
    decimal: str | None

    @classmethod
    def open(
        cls,
        path: FilePath,
        target: str | Sequence[str],
        background: FilePath | None = None,
        dialect: Dialect | None = None,
    ) -> Self:
        targets = (target,) if isinstance(target, str) else tuple(dict.fromkeys(target))
        dialect, wanted, others = dialect or Dialect(), list(map(Column, targets)), None
        with _errors_naming(path):
            data = read_cells(Path(path).expanduser(), wanted, dialect)
            locate(wanted, data.header)
        if background:
            with _errors_naming(background):
                wanted = [Column(name) for name in data.header if name.strip()]
                others = read_cells(Path(background).expanduser(), wanted, dialect)
        return cls(targets, data, others, dialect.decimal)

    def dataset_for(self, *models: Any) -> Dataset:
        """The columns that any of these models takes, under their names and in their types."""
        inputs = [expected_columns(model) for model in models]
        with _errors_naming(self.data.path):
            labels = locate(_target_columns(self.targets, models[-1]), self.data.header)
            # A model without names reads by position, so it sets the order.
            unnamed = [] if all(inputs) else [_all_but(labels, self.data.header)]
            wanted = [*unnamed, *filter(None, inputs)]
            features = _features(wanted, self.data.header)
            if leaked := [one.name for at, one in features if at in labels and one.required]:
                raise DataError(f"{leaked[0]!r} is an input of the model. Name what it predicts.")
            features = [(at, column) for at, column in features if at not in labels]
            rows = typed(self.data, [*features, *labels.items()], self.decimal)
        names = [column.name for column in labels.values()]
        y = pd.DataFrame({name: np.asarray(rows.pop(name)) for name in names}).squeeze(axis=1)
        if self.background is None:
            return Dataset.of(rows, y)
        with _errors_naming(self.background.path):
            features = _features(wanted, self.background.header)
            return Dataset.of(rows, y, background=typed(self.background, features, self.decimal))


def _target_columns(names: Sequence[str], model: Any) -> list[Column]:
    """The label columns. Text labels are matched to the model's classes, even one like "None"."""
    classes = getattr(model, "classes_", None)
    if len(names) > 1 or not isinstance(classes, np.ndarray) or not isinstance(classes[0], str):
        return list(map(Column, names))
    return [Column(names[0], "categorical", tuple(classes.tolist()))]


def _all_but(labels: dict[int, Column], header: list[str]) -> list[Column]:
    names = [name.strip() for at, name in enumerate(header) if at not in labels]
    return [Column(name) for name in names if name not in _ROW_NUMBERS]


def _features(inputs: Sequence[Sequence[Column]], header: list[str]) -> list[tuple[int, Column]]:
    """Each input column once, with its position and all that the models know of it."""
    merged: dict[str, tuple[int, Column]] = {}
    for at, column in chain.from_iterable(locate(columns, header).items() for columns in inputs):
        _, other = merged.get(column.name, (at, column))
        required = column.required or other.required
        if other.categories and column.categories:
            both = dict.fromkeys([*other.categories, *column.categories])
            column = replace(column, categories=tuple(both))
        elif column.kind == "unknown" or (other.categories and column.kind == "categorical"):
            column = other
        merged[column.name] = at, replace(column, required=required)
    return list(merged.values())


@contextmanager
def _errors_naming(path: FilePath) -> Iterator[None]:
    """Put the file's path before the message of an error."""
    try:
        yield
    except (DataError, LimitError) as error:
        raise type(error)(
            f"{os.fspath(path)}: {error.message}", detail=error.detail
        ) from error.__cause__
