"""Checksums that show whether two analyses saw the same rows. They are too short to reveal any.

They depend on the values and their order, but not on the container or the width of a number.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from mlflow_shapalign.data import Indices, Table, blocks
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.prepare import Problem

_MOST_CELLS = 2**24  # of a larger table, evenly spaced rows are read

Words = NDArray[np.uint64]


def column_digests(rows: Table) -> dict[str, str]:
    cells = rows.data.nnz if rows.is_sparse else len(rows) * len(rows.names)
    stride = 1 + cells // _MOST_CELLS
    chosen = rows.take(slice(None, None, stride))
    multipliers = pd.util.hash_array(np.arange(1, len(chosen) + 1)) | np.uint64(1)
    sums = np.zeros(len(rows.names), np.uint64)
    for span in blocks(len(chosen), max(1, BLOCK_CELLS * len(rows) // max(1, cells))):
        sums += _words(chosen.take(span)).T @ multipliers[span]  # wraps around, as a hash should
    return dict(zip(rows.names, map("{:04x}".format, (sums >> 48).tolist()), strict=True))


def label_digest(problem: Problem) -> str:
    """The checksum of the labels, weights and offsets."""
    labels = problem.labels.values if problem.labels else None
    parts = [labels, problem.weights, problem.offsets]
    table = Table.of(np.column_stack([part for part in parts if part is not None]))
    return "".join(column_digests(table).values())


def _words(rows: Table) -> Words | sparse.csr_matrix:
    """One integer per cell. Zero stays zero, so a sparse table agrees with its dense form."""
    if rows.is_sparse:
        cells = rows.data
        return sparse.csr_matrix((_bits(cells.data), cells.indices, cells.indptr), cells.shape)
    frame = rows.frame()
    is_number = np.array([dtype.kind in "biuf" for dtype in frame.dtypes])
    words = np.empty(frame.shape, np.uint64, order="F")
    words[:, is_number] = _bits(frame.loc[:, is_number].to_numpy("f8", na_value=np.nan))
    for position in np.flatnonzero(~is_number):
        words[:, position] = _column_words(frame.iloc[:, position])
    return words


def _column_words(column: pd.Series) -> Words:
    codes: Indices
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:  # cells that hold lists or arrays
        codes, distinct = pd.factorize(column.map(str))
    values = pd.Index(distinct.tolist())
    if values.dtype.kind in "biuf":
        words = _bits(values.to_numpy("f8"))
    else:
        words = pd.util.hash_array(
            np.array([str(value) for value in values], object), categorize=False
        )
    return np.append(words, _bits(np.array([np.nan])))[codes]


def _bits(numbers: NDArray[np.number]) -> Words:
    with np.errstate(over="ignore"):
        narrow = numbers.astype("f4") + np.float32(0)  # adding zero turns -0.0 into 0.0
    narrow[np.isnan(narrow)] = np.nan  # NaN has many bit patterns
    return narrow.view(np.uint32).astype(np.uint64)
