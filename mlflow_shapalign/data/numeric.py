"""Any table as plain numbers, for statistics of the columns themselves."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mlflow_shapalign.data.arrays import Floats


def as_numbers(frame: pd.DataFrame) -> tuple[Floats, NDArray[np.bool_]]:
    """The cells, with NaN where missing or infinite, and which columns hold codes of categories."""
    numeric = frame.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy(bool)
    values = np.empty(frame.shape, order="F")
    values[:, numeric] = frame.loc[:, numeric].to_numpy("f8", na_value=np.nan)
    categorical = np.zeros(frame.shape[1], bool)
    for position in np.flatnonzero(~numeric):
        values[:, position], categorical[position] = _column_numbers(frame.iloc[:, position])
    values[np.isinf(values)] = np.nan
    return values, categorical


def _column_numbers(column: pd.Series) -> tuple[Floats, bool]:
    if column.dtype == object:
        column = column.convert_dtypes()
    if column.dtype.kind in "biuf":
        return column.to_numpy("f8", na_value=np.nan), False
    if column.dtype.kind in "mM":
        return column.rank().to_numpy("f8", na_value=np.nan), False
    text = column.map(str) if column.dtype == object else column.astype(str)  # bytes are no text
    codes, _ = pd.factorize(text.where(column.notna()), sort=True)
    return np.where(codes < 0, np.nan, codes), True


def mid_ranks(values: Floats) -> Floats:
    """Ranks from 1 along the first axis, with ties sharing their mean. There must be no NaN.

    scipy's `rankdata` gives the same, but its stable sort takes four times as long.
    """
    ranks = np.empty(values.shape, order="F")
    for column in np.ndindex(values.shape[1:]):
        _, place, counts = np.unique(values[:, *column], return_inverse=True, return_counts=True)
        ranks[:, *column] = (np.cumsum(counts) - (counts - 1) / 2)[place]
    return ranks
