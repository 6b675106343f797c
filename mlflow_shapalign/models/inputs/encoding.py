"""From a block of the user's rows to the float64 columns that an ensemble splits on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_bool_dtype, is_numeric_dtype

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.errors import DataError, describe, listed
from mlflow_shapalign.models.ensemble import LEAF, Ensemble
from mlflow_shapalign.models.model import Trees

Categories = Mapping[int, pd.Index]  # by column position; a category's code is its index
_LARGEST_CODE = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Encoder:
    """Keeps numbers and turns categories into codes. The fields hold each library's quirks."""

    categories: Categories = field(default_factory=dict)
    absent: float = 0.0  # what a sparse matrix means by an entry that it does not store
    missing: float = np.nan  # a number that means missing, compared in float32
    zero_is_missing: tuple[int, ...] = ()  # columns in which zero means missing
    zero_band: float = 0.0  # the largest magnitude that counts as zero in those
    whole: tuple[int, ...] = ()  # categorical columns that the user gives as codes already
    round_codes: np.ufunc = np.floor
    kept: Indices | None = None  # the columns to return, if not all

    def __call__(self, rows: Table) -> Floats:
        if rows.is_sparse:
            cells = self._dense(rows.data if self.kept is None else rows.data[:, self.kept])
        else:
            cells = numbers(rows, self.categories)
            cells = cells if self.kept is None else cells[:, self.kept]
        if not np.isnan(self.missing):
            with np.errstate(over="ignore"):
                cells = np.where(
                    cells.astype(np.float32) == np.float32(self.missing), np.nan, cells
                )
        if self.zero_is_missing or self.whole:
            cells = cells.copy(order="K")  # it may still be the user's own memory
            zero, whole = self._among_kept(self.zero_is_missing), self._among_kept(self.whole)
            cells[:, zero] = np.where(abs(cells[:, zero]) <= self.zero_band, np.nan, cells[:, zero])
            cells[:, whole] = self.round_codes(cells[:, whole]).clip(-1, _LARGEST_CODE)
        return cells

    def trees(self, ensemble: Ensemble, rows: Table, tolerance: float = 1e-9) -> Trees:
        """The ensemble over these rows. Of sparse rows, only the columns it uses are made dense."""
        if not rows.is_sparse:
            return Trees(ensemble, self, np.arange(len(rows.names)), tolerance)
        splits = ensemble.column != LEAF
        kept = np.union1d(ensemble.column[splits], [0])
        column = np.where(splits, np.searchsorted(kept, ensemble.column), LEAF)
        return Trees(replace(ensemble, column=column), replace(self, kept=kept), kept, tolerance)

    def _among_kept(self, columns: tuple[int, ...]) -> Indices:
        if self.kept is None:
            return np.array(columns, dtype=np.intp)
        return np.flatnonzero(np.isin(self.kept, columns))

    def _dense(self, matrix: Any) -> Floats:
        cells = matrix.toarray().astype(np.float64, copy=False)
        if self.absent != 0:
            stored = np.zeros(cells.shape, dtype=bool)
            entries = matrix.tocoo()
            stored[entries.row, entries.col] = True
            cells[~stored] = self.absent
        return cells


def numbers(rows: Table, categories: Categories | None = None) -> Floats:
    """A dense table as float64, which may share the table's memory."""
    if not holds_categories(rows):
        return np.asarray(rows.data, dtype=np.float64)
    frame = rows.data if rows.is_frame else rows.frame()
    categories = categories or {}
    plain = list(map(_is_plain, frame.dtypes))
    if all(plain) and not categories:
        return frame.to_numpy(dtype=np.float64)
    cells = np.empty(frame.shape, order="F")
    for position, (_, column) in enumerate(frame.items()):
        if position in categories:
            cells[:, position] = codes(column, categories[position])
        else:
            cells[:, position] = (
                column if plain[position] else _floats(column, rows.names[position])
            )
    return cells


def as_numbers(rows: Table) -> Table:
    """scikit-learn refuses some dtypes that hold numbers, such as objects with pandas' NA."""
    return rows if rows.is_sparse else replace(rows, data=numbers(rows))


def codes(column: pd.Series, categories: pd.Index) -> Floats:
    """Each value's index among the model's categories, and NaN for a missing or unseen one."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        own, distinct = column.array.codes, column.dtype.categories
    else:
        own, distinct = pd.factorize(column)
    places = categories.get_indexer(distinct.astype(object))
    return np.append(np.where(places < 0, np.nan, places), np.nan)[own]


def category_index(categories: Iterable[Any]) -> pd.Index:
    return pd.Index(list(categories), dtype=object, tupleize_cols=False)


def holds_categories(rows: Table) -> bool:
    """False for a numeric array: boosters read its numbers as category codes."""
    return rows.is_frame or rows.data.dtype.kind not in "biuf"


def not_numeric(rows: Table) -> list[int]:
    """The positions of the columns whose dtype is no kind of number."""
    if not holds_categories(rows):
        return []
    return [
        position
        for position, dtype in enumerate((rows.data if rows.is_frame else rows.frame()).dtypes)
        if not (_is_plain(dtype) or is_numeric_dtype(dtype) or is_bool_dtype(dtype))
    ]


def check_cells(rows: Table, categories: Categories | None = None) -> None:
    """Refuse text in a numeric column, and categories of another type than the model's."""
    for position in sorted(set(not_numeric(rows)) - set(categories or ())):
        _floats(_column(rows, position), rows.names[position])
    check_categories(rows, categories or {})


def check_categories(rows: Table, categories: Categories) -> None:
    for position, known in categories.items():
        column = _column(rows, position)
        values = (
            column.dtype.categories if isinstance(column.dtype, pd.CategoricalDtype) else column
        )
        if (infer_dtype(values) == "string") == (infer_dtype(known) == "string"):
            continue
        found = category_index(column.dropna().unique().tolist())
        if len(found) and len(known) and not found.isin(known).any():
            raise DataError(
                f"The column {rows.names[position]!r} holds none of the model's categories. "
                "Pass it as it was in training.",
                detail=f"It holds {listed(found, 3)}, but the model was trained on the categories "
                f"{listed(known, 3)}.",
            )


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _column(rows: Table, position: int) -> pd.Series:
    if rows.is_frame:
        return rows.data.iloc[:, position]
    return rows.select([rows.names[position]]).frame().iloc[:, 0]


def _floats(column: pd.Series, name: str) -> Floats:
    try:
        if column.dtype.kind in "mM":
            raise TypeError(f"its dtype is {column.dtype}")
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.astype(object)
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"The model takes numbers in the column {name!r}, but it holds something else. "
            "Prepare the column as it was for training.",
            detail=describe(error),
        ) from None
