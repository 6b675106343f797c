"""Which columns tell something about each other, beyond chance."""

import numpy as np
from scipy import sparse

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.importance.conditional.design import Design

_RIDGE = 1e-6  # lets the correlations of copies and one-hot blocks be inverted
_FEWEST_SHARED_ROWS = 3  # two rare columns, such as words, meet in a row or two by chance


def links(design: Design, cluster: Indices) -> Floats:
    """(columns, columns): the size of each correlation or partial correlation; 0 if it is chance.

    The plain one finds each of several copies. The partial one, given all other columns, finds the
    terms of a sum, each of which has only a weak correlation with it.
    """
    rows, columns = design.scores.shape
    correlation = design.scores.T @ design.scores / rows
    independent = rows / _design_effect(design.scores, cluster)
    strength = _beyond_chance(np.abs(correlation), independent - 3)
    if 2 * columns < rows:
        precision = np.linalg.inv(correlation + _RIDGE * np.eye(columns))
        scale = np.sqrt(np.diag(precision))
        partial = np.abs(precision) / np.outer(scale, scale)
        strength = np.maximum(strength, _beyond_chance(partial, independent - columns - 1))
    shared_rows = strength * np.sqrt(np.outer(design.unusual, design.unusual))
    return strength * (shared_rows >= _FEWEST_SHARED_ROWS)


def _beyond_chance(size: Floats, freedom: Floats | float) -> Floats:
    """Fisher's z test, at a level that seldom gives an independent column any partner."""
    squared_z = 2 * np.log(len(size) + 1) + 8
    return size * (size > np.tanh(np.sqrt(squared_z / np.maximum(freedom, 1e-9))))


def _design_effect(columns: Floats, cluster: Indices) -> Floats | float:
    """How much clusters of rows inflate the variance of each pair's correlation."""
    sizes, rows = np.bincount(cluster), len(cluster)
    if len(sizes) == rows:
        return 1.0
    sums = sparse.csr_array((np.ones(rows), (cluster, np.arange(rows)))) @ columns
    others = sizes @ (sizes - 1)  # the ordered pairs of rows that share a cluster
    intraclass = ((np.square(sums).sum(axis=0) - rows) / others).clip(0, 1)
    return 1 + others / rows * np.outer(intraclass, intraclass)
