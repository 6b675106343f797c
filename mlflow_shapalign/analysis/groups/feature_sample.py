"""A sample of the rows as plain numbers, for the statistics of the features themselves."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.data.numeric import as_numbers

_ROWS = 5000
_FEWEST_ROWS = 300
_CELLS = 2**22
_FULL_EFFORT = 10.0  # seconds; a shorter time limit gets a smaller sample
_MOST_COLUMNS = 2500  # the cost grows with their square


@dataclass(frozen=True)
class FeatureSample:
    names: list[str]  # of the columns that vary
    values: Floats  # (rows, columns); NaN where missing, and a code for each category
    categorical: NDArray[np.bool_]
    constant: list[str]

    @classmethod
    def of(cls, rows: Table, order: Indices, features: list[str], seconds: float | None) -> Self:
        """Sample the first rows of `order`. A very wide table keeps its least constant columns."""
        effort = min(1.0, (seconds or _FULL_EFFORT) / _FULL_EFFORT)
        size = min(_ROWS, int(max(_FEWEST_ROWS, effort * _CELLS / len(rows.names))))
        values, categorical = as_numbers(rows.take(order[:size]).select(features).frame())
        missing = np.isnan(values)
        differing = ((values != values[0]) & ~(missing & missing[0])).sum(axis=0)
        kept = np.sort(np.argsort(-differing, kind="stable")[: int(_MOST_COLUMNS * effort**0.5)])
        kept = kept[differing[kept] > 0]
        constant = [features[position] for position in np.flatnonzero(differing == 0)]
        return cls(
            [features[position] for position in kept], values[:, kept], categorical[kept], constant
        )

    @cached_property
    def quantiles(self) -> Floats:
        """Each value's place in its column, from 0 to 1. Ties share theirs, and NaN stays NaN."""
        known = (~np.isnan(self.values)).sum(axis=0)
        ranks = pd.DataFrame(self.values, copy=False).rank().to_numpy()
        return (ranks - 0.5) / np.maximum(known, 1)


def unusual_rows(values: Floats) -> Indices:
    """How many rows of each column differ from its median, which is few for a rare indicator."""
    some = np.sort(values[:101], axis=0)
    return (values != some[len(some) // 2]).sum(axis=0)
