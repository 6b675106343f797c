"""Array types, and cutting a range of rows into blocks."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mlflow_shapalign.errors import DataError, describe

Floats = NDArray[np.float64]
Indices = NDArray[np.integer]
# Bounds predictions, labels and weights, so that the variance of squared errors fits in a float.
LARGEST = 1e60


def blocks(count: int, size: int) -> list[slice]:
    """Cut `count` items into the fewest even blocks of at most `size`."""
    edges = np.linspace(0, count, -(-count // max(size, 1)) + 1).astype(int).tolist()
    return list(map(slice, edges, edges[1:]))


def finite_numbers(column: pd.Series, role: str) -> Floats:
    """The column as floats, with NaN for a missing value. `role` names it in an error."""
    try:
        numbers = column.to_numpy(dtype=np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"{role} must hold numbers for this model.", detail=describe(error)
        ) from None
    if (huge := np.abs(numbers) >= LARGEST).any():
        raise DataError(
            f"{role} is infinite at position {huge.argmax():,}, or beyond {LARGEST:.0e}. "
            "Mend or drop that row."
        )
    return numbers
