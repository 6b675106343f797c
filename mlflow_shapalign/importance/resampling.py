"""Every random choice about rows: their order, their bootstrap, and their donors for PFI."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from mlflow_shapalign.data import Floats, Indices, blocks

REPLICATES = 200
_MOST_BUCKETS = 2048
_MOST_BUCKETS_IF_WIDE = 256


@dataclass(frozen=True)
class ShuffleWindow:
    """Rows that are shuffled among themselves, which bounds the memory that PFI needs.

    Rows come in random order, so a window is a random sample and no shuffle is biased.
    """

    span: slice
    # (rows, repeats): the row that gives each row its shuffled value, counted from the window's
    # start. All players share the donors, so the differences between them carry less noise.
    donors: Indices


def random_order(rows: int, random_state: int) -> Indices:
    return np.random.default_rng(random_state).permutation(rows)


class Resampling:
    """One seeded plan, shared by all methods so that their bootstrap replicates are paired.

    A row's *position* is its place in `order`. Whole clusters of rows are put into at most 2,048
    buckets, and the bootstrap draws buckets, so its memory does not grow with the rows. An
    independent row is a cluster of one, and with few of those this is the ordinary bootstrap.
    """

    def __init__(self, cluster_of_row: Indices, features: int, random_state: int) -> None:
        self.order = random_order(len(cluster_of_row), random_state)
        # Numbered as they first appear, so the first positions fill the first buckets.
        cluster, distinct = pd.factorize(cluster_of_row[self.order])
        self.clusters = len(distinct)
        most = _MOST_BUCKETS if features <= _MOST_BUCKETS else _MOST_BUCKETS_IF_WIDE
        self.buckets = min(self.clusters, most)
        self._bucket = cluster % self.buckets
        self._random_state = random_state
        self._draws: dict[tuple[int, int], Floats] = {}
        self._weights: dict[tuple[int, int, int | None], Floats] = {}

    def bucket_of(self, positions: Indices) -> Indices:
        return self._bucket[positions]

    def filled_buckets(self, rows: int) -> int:
        """How many buckets the first `rows` positions fill."""
        return int(self._bucket[:rows].max()) + 1

    def background_weights(self, rows: int, size: int, given: int | None) -> Floats:
        """(replicates, rows): weights on the first rows that imitate other background draws.

        Applied to centred values, they give how far the mean of a background of `size` rows would
        move. `given` is how many rows it was drawn from, or None if it is these very rows.
        """
        if (rows, size, given) not in self._weights:  # each method asks for the same in turn
            self._weights = {(rows, size, given): self._draw_weights(rows, size, given)}
        return self._weights[rows, size, given]

    def _draw_weights(self, rows: int, size: int, given: int | None) -> Floats:
        buckets = self._bucket[:rows]
        if given is None:
            # The bootstrap redraws these very rows, so both kinds of noise move together.
            counts = self.draw(self.buckets, among=self.buckets)[:, buckets]
            used = min(rows, size)
            return (counts - 1) * (np.arange(rows) < used) / np.sqrt(used * size)
        # A small sample of the given rows seldom holds two rows of one cluster.
        rng, together = np.random.default_rng([self._random_state, size, 0]), size / given
        of_cluster = rng.standard_normal((REPLICATES, buckets.max() + 1))[:, buckets]
        of_row = rng.standard_normal((REPLICATES, rows))
        weights = np.sqrt(together) * of_cluster + np.sqrt(1 - together) * of_row
        return weights / np.sqrt(rows * size)

    def draw(self, size: int, among: int) -> Floats:
        """(replicates, among): how often each bucket is in each resample of `size` buckets."""
        if (size, among) not in self._draws:
            rng = np.random.default_rng([self._random_state, size])
            drawn = rng.integers(among, size=(REPLICATES, size))
            drawn += among * np.arange(REPLICATES)[:, None]
            counts = np.bincount(drawn.ravel(), minlength=REPLICATES * among)
            self._draws[size, among] = counts.reshape(REPLICATES, among).astype("f8")
        return self._draws[size, among]

    def shuffle_windows(self, rows: int, size: int, n_repeats: int) -> Iterator[ShuffleWindow]:
        """Cut `rows` into windows of at most `size`, each with `n_repeats` permutations."""
        rng = np.random.default_rng([self._random_state, n_repeats, rows])
        for span in blocks(rows, size):
            unshuffled = np.repeat(np.arange(span.stop - span.start)[:, None], n_repeats, axis=1)
            yield ShuffleWindow(span, rng.permuted(unshuffled, axis=0))


def small_sample_factor(bucket_weights: Floats) -> float:
    """How much to widen a bootstrap of few buckets, so that it acts as Student's t interval."""
    count = bucket_weights.sum() ** 2 / (np.square(bucket_weights).sum() or 1)
    if count < 2:
        return 1.0
    return float(np.sqrt(count / (count - 1)) * stdtrit(count - 1, 0.975) / ndtri(0.975))


def interval(replicates: Floats | Indices, level: float = 0.95) -> Floats:
    """The lower and upper percentile over the first axis."""
    return np.quantile(replicates, [(1 - level) / 2, (1 + level) / 2], axis=0)
