"""Weighted means of series over the rows of each level, with standard errors."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.results.names import FEWEST_ROWS_DESCRIBED


class Means(NamedTuple):
    """Each is (series, levels). NaN where under 10 of a level's rows have a value."""

    mean: Floats
    error: Floats  # the standard error of the mean
    spread: Floats  # the standard deviation of the rows
    independent: Floats  # how many rows, or clusters, the error rests on


@dataclass(frozen=True)
class LevelMeans:
    weights: Floats
    clusters: Indices | None  # a code for each row; None for independent rows

    @classmethod
    def of_first(cls, problem: Problem, rows: int) -> Self:
        """For the first rows in the problem's order."""
        resampling = problem.resampling
        buckets = resampling.bucket_of(np.arange(rows)) if problem.clusters else None
        return cls(problem.weights[resampling.order[:rows]], buckets)

    def overall(self, series: Floats) -> Means:
        found = self.by_level(series, np.zeros(len(self.weights), int), 1)
        return Means(*(part[:, 0] for part in found))

    def by_level(self, series: Floats, codes: Indices, levels: int) -> Means:
        """`series` is (series, rows), with NaN for no value. Rows coded `levels` are left out."""
        size = levels + 1
        cells = (codes + size * np.arange(len(series))[:, None]).ravel()

        def sums(values: Floats) -> Floats:
            return np.bincount(cells, values.ravel(), size * len(series)).astype("f8", copy=False)

        known = series == series
        weights, series = known * self.weights, np.where(known, series, 0)
        count, total = sums(known), sums(weights)
        total[count < FEWEST_ROWS_DESCRIBED] = np.nan
        mean = sums(weights * series) / total
        deviations = series - mean[cells].reshape(series.shape)
        weighted = weights * deviations
        variance = sums(weighted * deviations) / total
        if self.clusters is None:
            squares = sums(weighted * weighted)
        else:  # a cluster's deviations add up before they are squared
            width = self.clusters.max() + 1
            pairs = cells * width + np.tile(self.clusters, len(series))
            shape = len(total), width
            of_cluster = np.bincount(pairs, weighted.ravel(), np.prod(shape)).reshape(shape)
            present = np.bincount(pairs, known.ravel(), np.prod(shape)).reshape(shape) > 0
            squares, count = np.square(of_cluster).sum(axis=1), present.sum(axis=1, dtype="f8")
        # A single cluster gives no standard error, so the standard deviation serves as its bound.
        error = np.sqrt(squares * count / np.maximum(count - 1, 1)) / total
        error = np.where(count > 1, error, np.sqrt(variance))
        parts = mean, error, np.sqrt(variance), count
        return Means(*(part.reshape(-1, size)[:, :levels] for part in parts))
