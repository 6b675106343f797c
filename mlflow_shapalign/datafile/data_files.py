"""From a file to the rows and labels that a model takes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from mlflow_shapalign.data import Dataset
from mlflow_shapalign.datafile.formats import Cells, Dialect, read_cells
from mlflow_shapalign.datafile.names import locate
from mlflow_shapalign.datafile.values import typed, untyped
from mlflow_shapalign.errors import DataError, LimitError
from mlflow_shapalign.models.inputs.columns import Column, Kind
from mlflow_shapalign.models.read import expected_columns
from mlflow_shapalign.settings import Settings

FilePath = str | os.PathLike[str]

_ROW_NUMBERS = ("", "Unnamed: 0")  # what pandas calls an index that it wrote to a file
_MOST_OTHER_COLUMNS = 64  # the search for clusters looks at no more


@dataclass(frozen=True)
class DataFiles:
    """Files that are read once, and then matched to any number of models."""

    targets: tuple[str, ...]
    data: Cells
    background: Cells | None
    decimal: str | None
    is_batch: bool

    @classmethod
    def open(
        cls,
        path: FilePath,
        target: str | Sequence[str],
        background: FilePath | None = None,
        dialect: Dialect | None = None,
        batch_of: Sequence[str] = (),
    ) -> Self:
        """For a production batch, `batch_of` names the features. It then needs no target."""
        targets = (target,) if isinstance(target, str) else tuple(dict.fromkeys(target))
        dialect, wanted, others = dialect or Dialect(), list(map(Column, targets)), None
        with _errors_naming(path):
            data = read_cells(
                Path(path).expanduser(), wanted or list(map(Column, batch_of)), dialect
            )
            locate(wanted, data.header)
        if background:
            with _errors_naming(background):
                wanted = [Column(name) for name in data.header if name.strip()]
                others = read_cells(Path(background).expanduser(), wanted, dialect)
        return cls(targets, data, others, dialect.decimal, bool(batch_of))

    def dataset_for(
        self,
        *models: Any,
        signatures: Sequence[Sequence[Column]] = (),
        settings: Settings | None = None,
    ) -> Dataset:
        """The columns that any of these models takes, under their names and in their types.

        `signatures` holds the columns of each model's logged signature. The file's other columns
        follow, as the settings may name them and they may show which rows go together.
        """
        settings, header = settings or Settings.of(), self.data.header
        inputs = [_inputs(*pair) for pair in zip_longest(models, signatures, fillvalue=())]
        with _errors_naming(self.data.path):
            labels = locate(_target_columns(self.targets, models[-1]), header)
            # A model without names reads by position, so it sets the order.
            unnamed = [] if all(inputs) else [_all_but(labels, header)]
            wanted = [*unnamed, *filter(None, inputs)]
            features = _features(wanted, header)
            if leaked := [one.name for at, one in features if at in labels and one.required]:
                raise DataError(f"{leaked[0]!r} is an input of the model. Name what it predicts.")
            features = [(at, column) for at, column in features if at not in labels]
            cells = self.data.without_empty_rows([*labels, *(at for at, _ in features)])
            features += _side_columns(settings, features, header)
            rows = typed(cells, [*features, *labels.items()], self.decimal, is_batch=self.is_batch)
        y = pd.DataFrame({one.name: np.asarray(rows.pop(one.name)) for one in labels.values()})
        if not unnamed:
            taken = {*labels, *(at for at, _ in features)}
            rows = pd.concat([rows, _other_columns(cells, taken, rows, settings)], axis=1)
        background = self._background_rows(wanted, settings)
        return Dataset.of(rows.reset_index(drop=True), y if labels else None, background=background)

    def _background_rows(
        self, wanted: Sequence[Sequence[Column]], settings: Settings
    ) -> pd.DataFrame | None:
        if self.background is None:
            return None
        wanted = [
            [
                replace(one, required=False) if one.name in settings.side_columns else one
                for one in columns
            ]
            for columns in wanted
        ]
        with _errors_naming(self.background.path):
            features = _features(wanted, self.background.header)
            cells = self.background.without_empty_rows([at for at, _ in features])
            return typed(cells, features, self.decimal).reset_index(drop=True)


def _inputs(model: Any, signature: Sequence[Column]) -> Sequence[Column]:
    """The model's columns. The signature fills in the names and kinds that the model lacks."""
    kinds = {column.name: column.kind for column in signature}
    return [
        replace(column, kind=kinds.get(column.name, "unknown"))
        if column.kind == "unknown"
        else column
        for column in expected_columns(model) or signature
    ]


def _target_columns(names: Sequence[str], model: Any) -> list[Column]:
    """The label columns. Text labels are matched to the model's classes, even one like "None"."""
    classes = getattr(model, "classes_", None)
    if len(names) == 1 and isinstance(classes, np.ndarray) and infer_dtype(classes) == "string":
        return [Column(names[0], "categorical", tuple(classes.tolist()))]
    return list(map(Column, names))


def _all_but(labels: dict[int, Column], header: list[str]) -> list[Column]:
    is_padded = all(name != name.strip() for name in header[1:])  # as in "a, b, c"
    return [
        Column(name.strip() if is_padded else name)
        for at, name in enumerate(header)
        if at not in labels and name.strip() not in _ROW_NUMBERS
    ]


def _side_columns(
    settings: Settings, features: list[tuple[int, Column]], header: list[str]
) -> list[tuple[int, Column]]:
    """The columns that settings name, unless they are features already."""
    kinds: dict[str | None, Kind] = {settings.cluster: "categorical", settings.offset: "numeric"}
    present = {column.name for _, column in features}
    wanted = [
        Column(name, kinds.get(name, "unknown"))
        for name in settings.side_columns
        if name not in present
    ]
    return list(locate(wanted, header).items())


def _other_columns(
    cells: Cells, taken: set[int], rows: pd.DataFrame, settings: Settings
) -> pd.DataFrame:
    """The first few columns that are left, and any that `groups` or `fixed` names."""
    named = {*settings.fixed, *chain.from_iterable((settings.groups or {}).values())}
    left = [
        (at, name)
        for at, name in enumerate(cells.header)
        if at not in taken and name.strip() not in _ROW_NUMBERS and name not in rows
    ]
    kept = left[:_MOST_OTHER_COLUMNS] + [(at, name) for at, name in left if name in named]
    return pd.DataFrame({name: untyped(cells, at) for at, name in kept}, index=rows.index)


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
