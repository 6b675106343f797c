"""Give each column of a file the type that the model knows it by."""

import logging
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from mlflow_shapalign.datafile.formats import TEXT, Cells
from mlflow_shapalign.datafile.names import folded
from mlflow_shapalign.datafile.numbers import (
    NOTATIONS,
    PLAIN,
    cell_error,
    notation_of,
    read_numbers,
    without_missing,
)
from mlflow_shapalign.errors import DataError, listed
from mlflow_shapalign.models.inputs.columns import Column

logger = logging.getLogger("mlflow.shapalign")

BOOLEANS = {"true": True, "false": False}
_TIME = r"(?:[ T][0-9]{1,2}:[0-9]{2}.*)?"
_ISO_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}" + _TIME
_OTHER_DATE = (
    r"(?:[0-9]{1,2}[-./ ](?:[0-9]{1,2}|[A-Za-z]{3,9})[-./ ][0-9]{4}"
    r"|[0-9]{1,2}/[0-9]{1,2}/[0-9]{2}|[0-9]{4}[./][0-9]{1,2}[./][0-9]{1,2})" + _TIME
)


def typed(
    cells: Cells,
    columns: Sequence[tuple[int, Column]],
    decimal: str | None,
    *,
    is_batch: bool = False,
) -> pd.DataFrame:
    """The columns at these positions, under the model's names and in its types.

    In a production batch, a column of only new categories is a finding, and no error.
    """
    values = {column.name: cells.table.iloc[:, at] for at, column in columns}
    texts = {
        column.name: without_missing(values[column.name].astype(TEXT))
        for _, column in columns
        if cells.origin != "parquet" or _parquet_needs_parsing(values[column.name], column)
    }
    quantities = {
        column.name: texts[column.name]
        for _, column in columns
        if column.name in texts and _holds_numbers(texts[column.name], column)
    }
    if cells.origin in ("parquet", "excel"):
        notation = PLAIN  # these formats store numbers as numbers, which arrive in this notation
    elif decimal:
        notation = NOTATIONS[decimal]
    else:
        notation = notation_of(quantities, comma_separated=cells.origin == "comma-separated")
    for _, column in columns:
        name = column.name
        if name in quantities:
            values[name] = read_numbers(name, quantities[name], notation)
        elif name in texts and not column.categories:
            values[name] = _from_text(values[name], texts[name], column)
        if column.categories:
            values[name] = _as_categories(values[name], name, column.categories, is_batch)
    return pd.DataFrame(values)


def untyped(cells: Cells, position: int) -> pd.Series:
    """A column that no model takes: plain numbers, or else text. Nothing in it is an error."""
    values = cells.table.iloc[:, position]
    if cells.origin == "parquet":
        return values
    text = without_missing(values)
    return PLAIN.read(text) if PLAIN.fits(text).all() else _as_objects(text)


def _parquet_needs_parsing(values: pd.Series, column: Column) -> bool:
    return _wants_numbers(column) and not (is_numeric_dtype(values) or is_bool_dtype(values))


def _wants_numbers(column: Column) -> bool:
    if column.categories:
        return all(isinstance(one, Real) and not isinstance(one, bool) for one in column.categories)
    return column.kind == "numeric"


def _holds_numbers(text: pd.Series, column: Column) -> bool:
    if column.categories or column.kind == "numeric":
        return _wants_numbers(column) and not _holds_booleans(text)
    if text.str.match("0[0-9]", na=False).any():  # a code, such as the ZIP code 00501
        return False
    if column.kind == "categorical":  # keep the text: to CatBoost, "1" and "1.0" differ
        return False
    return bool(_any_notation(text).all())


def _any_notation(text: pd.Series) -> pd.Series:
    fits = NOTATIONS["."].fits(text)
    return fits if fits.all() else fits | NOTATIONS[","].fits(text)


def _holds_booleans(text: pd.Series) -> bool:
    return bool(text.notna().any() and text.dropna().str.lower().isin(BOOLEANS).all())


def _from_text(written: pd.Series, text: pd.Series, column: Column) -> pd.Series:
    """Booleans, dates or text, where the model does not list the column's values."""
    if column.kind != "categorical" and _holds_booleans(text):
        booleans = _as_objects(text.str.lower()).map(BOOLEANS)
        return booleans.astype(float if text.hasnans else bool)
    known = text.dropna()
    if column.kind == "unknown" and column.required:
        if known.str.fullmatch(f"(?:{_ISO_DATE}|{_OTHER_DATE})").all():
            return _as_dates(column.name, text)
        if 0.5 < (numbers := _any_notation(known)).mean() < 1:
            problem = "is not a number, so the column is read as text."
            logger.warning("%s", cell_error(column.name, known[~numbers], problem))
    return _as_objects(written.mask(written == ""))  # "NA" may be Namibia, so it is not missing


def _as_objects(text: pd.Series) -> pd.Series:
    """Text with NaN for a missing value, since model libraries refuse `pd.NA`."""
    return pd.Series(text.to_numpy(object, na_value=np.nan), index=text.index, dtype=object)


def _as_dates(name: str, text: pd.Series) -> pd.Series:
    iso = text.where(text.str.fullmatch(_ISO_DATE, na=False))
    zoned = iso.str.contains(r":[0-9.]+ ?(?:Z|[-+][0-9:]+)$", na=False).any()
    dates = pd.to_datetime(_as_objects(iso), format="ISO8601", errors="coerce", utc=bool(zoned))
    if len(unread := text[text.notna() & dates.isna()]):
        raise cell_error(
            name,
            unread,
            "is not a date of the form 2024-01-31, in which day and month cannot be confused. "
            "Write it so, or give a Parquet or Excel file.",
        )
    return dates


def _as_categories(values: pd.Series, name: str, known: Sequence[Any], is_batch: bool) -> pd.Series:
    """Match each value to a known category: exactly, or else to the only one spelt like it."""
    codes, distinct = pd.factorize(values)
    written = distinct.tolist()
    exact = {category: category for category in known}
    alike = Counter(map(_category_key, known))
    similar = {key: one for one in known if alike[key := _category_key(one)] == 1}
    blank = without_missing(pd.Series(map(str, written), dtype=TEXT)).isna()
    meant = [
        exact.get(value, similar.get(_category_key(value), np.nan if is_blank else value))
        for value, is_blank in zip(written, blank, strict=True)
    ]
    unseen = [value for value in meant if pd.notna(value) and value not in exact]
    _check_unseen(name, unseen, known, may_go_on=is_batch or any(value in exact for value in meant))
    categories = pd.Index([one for one in [*known, *unseen] if pd.notna(one)]).unique()
    positions = np.append(categories.get_indexer(pd.Index(meant, dtype=object)), -1)
    return pd.Series(pd.Categorical.from_codes(positions[codes], categories), index=values.index)


def _category_key(value: object) -> str:
    # Spreadsheets drop the zeros of 00501, and pandas writes 1 as 1.0 beside a missing value.
    return re.sub(r"^0*([0-9]+)(\.0)?$", r"\1", folded(str(value)))


def _check_unseen(name: str, unseen: list[Any], known: Iterable[Any], *, may_go_on: bool) -> None:
    if unseen and not may_go_on:
        raise DataError(
            f"The column {name!r} holds none of the model's categories. Write the values as they "
            "were in training.",
            detail=f"It holds {listed(unseen)}, but the model's categories are {listed(known)}.",
        )
    if unseen:
        logger.warning("The column %r has values new to the model: %s.", name, listed(unseen))
