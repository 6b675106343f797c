"""Everything that a user gives beside the model, checked as far as that needs no model."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from mlflow_shapalign.data.arrays import Floats, Indices, finite_numbers
from mlflow_shapalign.data.table import Table
from mlflow_shapalign.errors import DataError


@dataclass(frozen=True)
class Dataset:
    """Rows with their labels and weights, which match the rows by position and not by index."""

    X: Table
    y: pd.DataFrame | None = None  # one column per target
    weights: Floats | None = None
    background: Table | None = None
    row_numbers: Indices | None = None  # each row's place in the user's X, if some were left out
    inputs: tuple[str, ...] = ()  # the columns that a logged signature says are the model's

    @classmethod
    def of(
        cls, X: Any, y: Any = None, *, background: Any = None, sample_weight: Any = None
    ) -> Self:
        """Convert the arguments of a public call. Every interface builds its dataset here."""
        rows = Table.of(X)
        return cls(
            rows,
            None if y is None else _per_row_frame(y, len(rows), "y"),
            None if sample_weight is None else _weights(sample_weight, len(rows)),
            None if background is None else Table.of(background, "background"),
        )

    def without_zero_weights(self) -> Self:
        """The dataset without its rows of weight zero, so that they count nowhere."""
        if self.weights is None or self.weights.all():
            return self
        kept = np.flatnonzero(self.weights)
        y = None if self.y is None else self.y.iloc[kept]
        return replace(self, X=self.X.take(kept), y=y, weights=self.weights[kept], row_numbers=kept)


def _per_row_frame(values: Any, rows: int, role: str) -> pd.DataFrame:
    if hasattr(values, "to_pandas"):
        values = values.to_pandas()
    if sparse.issparse(values):
        values = values.toarray()
    if (
        isinstance(values, str | bytes)
        or not hasattr(values, "__len__")
        or getattr(values, "ndim", 1) not in (1, 2)
    ):
        raise DataError(
            f"{role} must hold one value for each row of X, but is a {type(values).__name__}."
        )
    frame = pd.DataFrame(values)
    if len(frame) != rows:
        raise DataError(f"{role} has {len(frame):,} rows, but X has {rows:,}. They must match.")
    return frame


def _weights(sample_weight: Any, rows: int) -> Floats:
    frame = _per_row_frame(sample_weight, rows, "sample_weight")
    if frame.shape[1] != 1:
        raise DataError(f"sample_weight must be one column, but has {frame.shape[1]:,}.")
    weights = finite_numbers(frame.iloc[:, 0], "sample_weight")
    if (bad := ~(weights >= 0)).any():
        raise DataError(
            f"sample_weight must be zero or more in every row, but is negative or missing "
            f"at position {bad.argmax():,}."
        )
    if not weights.any():
        raise DataError("sample_weight is zero in every row. Give some rows a positive weight.")
    return weights
