"""How strongly two features go together."""

import numpy as np
import pandas as pd
from scipy import sparse

from mlflow_shapalign.analysis.groups.feature_sample import FeatureSample
from mlflow_shapalign.data import Floats

STRONG = 0.5
_MOST_PAIRS = 10_000
_MOST_LEVELS = 12  # rarer categories are pooled
_MOST_PARTS = 4000  # columns in all, once categories are spread over their levels
_OFTEN_MISSING = 0.05  # from this share of missing values on, missingness is compared too
_FEWEST_ROWS = 10  # behind a correlation or a missingness indicator


def correlated_pairs(sample: FeatureSample) -> pd.DataFrame:
    """Numeric pairs with an absolute Pearson correlation of 0.5 or more, the strongest first."""
    names = np.array(sample.names, dtype=object)[~sample.categorical]
    correlation = correlations(sample.values[:, ~sample.categorical])
    a, b = np.nonzero(np.triu(np.abs(correlation) >= STRONG, 1))
    strongest = np.argsort(-np.abs(correlation[a, b]), kind="stable")[:_MOST_PAIRS]
    a, b = a[strongest], b[strongest]
    return pd.DataFrame({"a": names[a], "b": names[b], "correlation": correlation[a, b]})


def correlations(values: Floats) -> Floats:
    """Pearson's, each over the rows where both columns have a value; 0 where it is undefined."""
    known = ~np.isnan(values)
    centred = np.where(known, values, 0.0)
    # Scaling by a power of two is exact, and keeps the squares of 1e300 or 1e-300 in range.
    _, exponent = np.frexp(np.maximum(centred.max(axis=0), -centred.min(axis=0)))
    centred *= np.ldexp(1.0, -exponent.clip(-1022, 1022))
    centred -= centred.sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    centred *= known
    products = centred.T @ centred
    if known.all():
        squares = np.diag(products)[:, None]
    else:
        present = known.astype("f8")
        rows, sums = np.maximum(present.T @ present, 1), centred.T @ present
        products = (products - sums * sums.T / rows) * (rows >= min(_FEWEST_ROWS, len(values)))
        about_zero = np.square(centred).T @ present
        squares = about_zero - sums**2 / rows
        squares *= squares > 1e-12 * about_zero
    scale = np.sqrt(squares * squares.T)
    return (products / np.where(scale > 0, scale, np.inf)).clip(-1, 1)


def associations(sample: FeatureSample) -> Floats:
    """(columns, columns) from 0 to 1: absolute Spearman, the correlation ratio, or Cramér's V.

    Each column is expanded into orthonormal parts: one for a number's ranks, and one per level for
    a category. All three measures are then the root of the mean squared correlation between two
    columns' parts. A number that is often missing also has its missingness as a second view,
    and the stronger of its two views counts.
    """
    if not sample.names:
        return np.zeros((0, 0))
    values, rows = sample.values, len(sample.values)
    numbers, categories = np.flatnonzero(~sample.categorical), np.flatnonzero(sample.categorical)
    missing = np.isnan(values[:, numbers])
    rarer = np.minimum(missing.sum(axis=0), (~missing).sum(axis=0))
    often_missing = rarer >= max(_OFTEN_MISSING * rows, _FEWEST_ROWS)
    levels = int(np.clip(_MOST_PARTS // max(1, len(categories)), 2, _MOST_LEVELS))
    contrasts = [_contrasts(values[:, column], levels) for column in categories]
    parts = np.hstack([sample.quantiles[:, numbers], missing[:, often_missing], *contrasts])

    column_of_view = np.concatenate([numbers, numbers[often_missing], categories])
    freedom = np.ones(len(column_of_view), int)
    freedom[len(freedom) - len(contrasts) :] = [part.shape[1] for part in contrasts]
    shared = np.square(correlations(parts))
    if contrasts:
        summing = sparse.csr_array(
            (np.ones(freedom.sum()), np.arange(freedom.sum()), np.append(0, freedom.cumsum()))
        )
        by_chance = (np.outer(freedom, freedom) - 1) / max(1, rows - 1)
        shared = (summing @ shared @ summing.T - by_chance) / np.minimum.outer(freedom, freedom)
    order = np.argsort(column_of_view, kind="stable")
    shared = shared[np.ix_(order, order)]
    if often_missing.any():
        starts = np.searchsorted(column_of_view[order], np.arange(len(sample.names)))
        shared = np.maximum.reduceat(np.maximum.reduceat(shared, starts, axis=0), starts, axis=1)
    np.fill_diagonal(shared, 1)
    return np.sqrt(np.maximum(shared, shared.T).clip(0, 1))


def _contrasts(codes: Floats, most_levels: int) -> Floats:
    """Orthonormal columns that span a category's levels. Missing is a level."""
    _, level, counts = np.unique(codes, return_inverse=True, return_counts=True)
    common = np.argsort(-counts, kind="stable")[: min(len(counts), most_levels) - 1]
    indicators = level[:, None] == common
    return np.linalg.qr(indicators - indicators.mean(axis=0))[0]
