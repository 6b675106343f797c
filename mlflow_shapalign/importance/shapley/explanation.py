"""What `explain` returns: a `shap.Explanation` whose feature values suit all of shap's plots.

They compute with `data`, which must be numbers, and label with `display_data`.
"""

from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
import shap
from pandas.api.types import infer_dtype
from scipy import sparse
from slicer import Obj

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.results.effects import MISSING

_SECONDS_PER_YEAR = 365.2425 * 24 * 3600


class Explanation(shap.Explanation):
    """Keeps its further attributes, such as `exact`, when it is sliced."""

    def __copy__(self) -> Self:
        plain, copied = super().__copy__(), object.__new__(type(self))
        copied.__dict__ = self.__dict__ | plain.__dict__
        return copied


class _Labelled(float):
    """A date or a duration: a label in a waterfall, and a number on a scatter plot's axis."""

    label: str

    def __str__(self) -> str:
        return self.label

    __repr__ = __str__


def feature_values(rows: Table, players: Players) -> dict[str, Any]:
    """`data` and `display_data`: each feature's own value, and NaN for a group."""
    firsts = rows.select([members[0] for members in players.members.values()])
    is_group = np.array([len(members) > 1 for members in players.members.values()])
    if rows.is_sparse:
        blanks = sparse.csr_matrix(np.where(is_group, np.nan, 0))
        return {"data": firsts.data + blanks[np.zeros(len(rows), int)]}
    frame = firsts.frame()
    if is_group.any():
        frame = frame.assign(**dict.fromkeys(compress(firsts.names, is_group), np.nan))
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in frame.dtypes):
        return {"data": frame.to_numpy(copy=True)}
    data, shown = np.empty(frame.shape), np.empty(frame.shape, object)
    for at, (_, column) in enumerate(frame.items()):
        data[:, at], shown[:, at] = _numbers_and_labels(column)
    # Without its axes named, shap would look at every cell to find them.
    return {"data": data, "display_data": Obj(shown, [0, 1])}


def _numbers_and_labels(column: pd.Series) -> tuple[Floats, list[Any]]:
    if column.dtype == object:
        is_date = infer_dtype(column) == "date"
        column = pd.to_datetime(column) if is_date else column.convert_dtypes()
    kind = column.dtype.kind
    if kind in "iuf":
        numbers = column.to_numpy("f8", na_value=np.nan)
        return numbers, list(numbers)  # numpy's floats, which shap rounds for display
    if kind in "mM":
        return _times(column)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(str).where(column.notna())
    codes, distinct = pd.factorize(column, sort=True)
    # Gaps get a code too, as a scatter plot puts a tick at each label.
    codes[codes < 0], labels = len(distinct), [*map(str, distinct), MISSING]
    return codes.astype("f8"), [labels[code] for code in codes]


def _times(column: pd.Series) -> tuple[Floats, list[Any]]:
    """Dates count in years, such as 2021.5, and durations in seconds."""
    if column.dtype.kind == "M":
        seconds = (column.dt.tz_localize(None) - pd.Timestamp(0)).dt.total_seconds()
        counted = 1970 + seconds / _SECONDS_PER_YEAR
    else:
        counted = column.dt.total_seconds()
    numbers = counted.to_numpy("f8", na_value=np.nan)
    shown = list(map(_Labelled, numbers))
    for cell, time in zip(shown, column, strict=True):
        cell.label = MISSING if pd.isna(time) else str(time).removesuffix(" 00:00:00")
    return numbers, shown
