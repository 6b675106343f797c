"""Sets of columns that determine each other, which pairwise measures miss."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular
from scipy.sparse.csgraph import connected_components

from mlflow_shapalign.analysis.groups.association import correlations
from mlflow_shapalign.analysis.groups.feature_sample import FeatureSample, unusual_rows
from mlflow_shapalign.data import Floats, Indices

SEPARATOR = re.compile(r"[_=.:\s]+")
_UNEXPLAINED = 1e-4  # share of variance that an exact sum may leave over, through rounding
_PART = 0.03  # the standardised coefficient from which a column takes part
_SPARE_ROWS = 20  # rows needed beyond the number of columns, or any columns would fit exactly
_FEWEST_UNUSUAL = 5  # a column that is nearly constant would also fit by chance
_UNLIKELY = 7.0  # if this many rows should have two indicators on and none does, it is by design


def dependent_sets(sample: FeatureSample) -> list[Indices]:
    """Columns of one-hot blocks, exact sums, and exact products or ratios."""
    numbers = np.flatnonzero(~sample.categorical)
    values = sample.values[:, numbers]
    positive = ~(values <= 0).any(axis=0)
    return [
        *_one_hot_blocks(sample),
        *(numbers[found] for found in _exact_sums(values)),
        *(numbers[positive][found] for found in _exact_sums(np.log(values[:, positive]))),
    ]


def _exact_sums(values: Floats) -> Iterator[Indices]:
    """Sets of linearly dependent columns, by a pivoted Cholesky factor of their correlations."""
    missing = np.isnan(values)
    columns = np.argsort(missing.sum(axis=0), kind="stable")
    # Add columns from the least missing on, while enough complete rows remain.
    complete = ~np.logical_or.accumulate(missing[:, columns], axis=1)
    wanted = np.maximum(np.arange(len(columns)) + _SPARE_ROWS, len(values) // 20)
    columns = columns[complete.sum(axis=0) > wanted]
    if len(columns) < 2:
        return
    values = values[complete[:, len(columns) - 1]][:, columns]
    varied = unusual_rows(values) >= _FEWEST_UNUSUAL
    if varied.sum() < 2:
        return
    factor, pivots, rank, _ = lapack.dpstrf(correlations(values[:, varied]), tol=_UNEXPLAINED)
    if rank in (0, len(pivots)):
        return
    free, bound = np.nonzero(
        np.abs(solve_triangular(factor[:rank, :rank], factor[:rank, rank:])) > _PART
    )
    links = sparse.coo_array((np.ones(len(free)), (free, rank + bound)), shape=factor.shape)
    _, component = connected_components(links, directed=False)
    for label in np.flatnonzero(np.bincount(component) > 1):
        yield columns[varied][pivots[component == label] - 1]


def _one_hot_blocks(sample: FeatureSample) -> Iterator[Indices]:
    """Indicator columns that are never on together, and share a prefix or stand side by side."""
    on = sample.values == 1
    is_indicator = (on | (sample.values == 0)).all(axis=0) & ~sample.categorical
    by_prefix = defaultdict(list)
    for column in np.flatnonzero(is_indicator).tolist():
        for match in SEPARATOR.finditer(sample.names[column]):
            by_prefix[sample.names[column][: match.start()]].append(column)
    for prefix in sorted(by_prefix, key=len):
        block = np.array([column for column in by_prefix[prefix] if is_indicator[column]], int)
        if (
            len(block) > 1
            and on[:, block].sum(axis=1).max() == 1
            and _coincidences(on[:, block]) > 1
        ):
            is_indicator[block] = False
            yield block

    runs: list[list[int]] = []
    for column in np.flatnonzero(is_indicator).tolist():
        if runs and runs[-1][-1] == column - 1 and not on[on[:, column]][:, runs[-1]].any():
            runs[-1].append(column)
        else:
            runs.append([column])
    yield from (np.array(run) for run in runs if _coincidences(on[:, run]) > _UNLIKELY)


def _coincidences(on: Floats) -> float:
    """How often two of these indicators would be on together, were they independent."""
    counts = on.sum(axis=0)
    return (counts.sum() ** 2 - np.square(counts).sum()) / 2 / len(on)
