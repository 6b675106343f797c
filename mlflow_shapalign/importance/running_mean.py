"""Weighted means over rows, with their bootstrap, in memory that does not grow with the rows."""

import numpy as np
from scipy import sparse

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.importance.resampling import Resampling, small_sample_factor


class RunningMean:
    """The mean of one number per row and column, kept as a sum per bootstrap bucket."""

    def __init__(self, resampling: Resampling, columns: int, rows_per_value: int = 1) -> None:
        """`rows_per_value` is 2 for PFI, where a value depends on a scored row and its donor."""
        self.resampling, self._rows_per_value = resampling, rows_per_value
        self.rows = 0
        self.scale_noise: Floats | float = 0.0  # (replicates, 1): a relative error of all columns
        self._sums = np.zeros((resampling.buckets, columns))
        self._weights = np.zeros(resampling.buckets)
        # Where each column has its own donors: its weight in each bucket, less `_weights`.
        self._surplus: Floats | float = 0.0

    def add_rows(self, positions: Indices, values: Floats, weights: Floats) -> None:
        """Count the rows at these positions, with their values (rows, columns)."""
        self.add(len(positions), self.resampling.bucket_of(positions)[None], values, weights)

    def add(self, rows: int, buckets: Indices, values: Floats, weights: Floats) -> None:
        """Count `rows` more rows. `values[i]` goes to each of the buckets `buckets[:, i]`."""
        shape, each = (self.resampling.buckets, len(values)), self._rows_per_value
        entries = np.repeat(weights, each), buckets.T.ravel(), each * np.arange(len(values) + 1)
        to_buckets = sparse.csc_array(entries, shape)
        self.rows += rows
        self._sums += to_buckets @ values
        self._weights += to_buckets.sum(axis=1)

    def add_with_donors(
        self, rows: int, buckets: Indices, of_donors: Indices, values: Floats, weights: Floats
    ) -> None:
        """Count each value for its own bucket and its donor's: (values, columns or 1)."""
        if of_donors.shape[1] == 1:
            self.add(rows, np.stack([buckets, of_donors[:, 0]]), values, weights)
            return
        self.add(rows, np.stack([buckets, buckets]), values / 2, weights)
        shape, each = self._sums.shape, np.broadcast_to(weights[:, None], values.shape)
        cells = (of_donors * shape[1] + np.arange(shape[1])).ravel()
        self._sums += np.bincount(cells, (values * each).ravel(), self._sums.size).reshape(shape)
        as_donors = np.bincount(cells, each.ravel(), self._sums.size).reshape(shape)
        self._surplus = self._surplus + as_donors - np.bincount(buckets, weights, shape[0])[:, None]

    def with_columns(self, places: Indices, other: "RunningMean") -> "RunningMean":
        """A copy with the columns of `other`, which may rest on fewer rows, at `places`."""
        merged = self.widened(np.arange(len(self.mean)), len(self.mean))
        centred = other._even_sums - other._weights[:, None] * other.mean
        scale = self._weights.sum() / other._weights.sum()
        merged._sums[:, places] = self._weights[:, None] * other.mean + scale * centred
        return merged

    def widened(self, places: Indices, columns: int) -> "RunningMean":
        """A copy with `columns` columns: these at `places`, and zeros elsewhere."""
        wider = RunningMean(self.resampling, columns, self._rows_per_value)
        wider.rows, wider._weights = self.rows, self._weights
        wider.scale_noise = self.scale_noise
        wider._sums[:, places] = self._even_sums
        return wider

    @property
    def mean(self) -> Floats:
        return self._sums.sum(axis=0) / (self._weights.sum() or np.nan)

    @property
    def _even_sums(self) -> Floats:
        """The sums that give the same mean and deviations if every column has `_weights`."""
        return self._sums - self._surplus * self.mean if np.ndim(self._surplus) else self._sums

    def replicates(self) -> Floats:
        """(replicates, columns): the mean in each of the shared bootstrap resamples."""
        buckets = self.resampling.buckets
        deviations = self._deviations(self.resampling.draw(buckets, among=buckets))
        return self.mean * (1 + self.scale_noise) + small_sample_factor(self._weights) * deviations

    def fresh_samples(self, size: int) -> Floats:
        """(replicates, columns): the mean over `size` rows, drawn with replacement."""
        filled = self.resampling.filled_buckets(self.rows)
        drawn = min(size, filled)
        # The buckets drawn may hold more or fewer rows than `size`. The standard error goes with
        # one over the root of the rows, so the deviations are rescaled by that.
        scale = np.sqrt(drawn * (self.rows / filled) / size)
        return self.mean + scale * self._deviations(self.resampling.draw(drawn, among=filled))

    def _deviations(self, counts: Floats) -> Floats:
        """How far each resample's mean is from `mean`, given its count of each bucket."""
        drawn_from = slice(counts.shape[1])
        used = np.flatnonzero(self._sums.any(axis=0))  # most columns of a wide table are all zero
        sums = self._even_sums[drawn_from, used]
        centred = sums - self._weights[drawn_from, None] * self.mean[used]
        weights = counts @ self._weights[drawn_from]
        weights = np.where(weights > 0, weights, np.inf)[:, None]
        deviations = np.zeros((len(counts), self._sums.shape[1]))
        # A value that depends on two rows is a U-statistic, whose deviation is twice as large.
        deviations[:, used] = self._rows_per_value * (counts @ centred) / weights
        return deviations
