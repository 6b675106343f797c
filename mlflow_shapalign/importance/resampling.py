"""Every random choice about rows: their order, their bootstrap, and their donors for PFI."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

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


class Resampling:
    """One seeded plan, shared by all methods so that their bootstrap replicates are paired.

    A row's *position* is its place in `order`. Positions are dealt to at most 2,048 buckets, and
    the bootstrap draws buckets, so its memory does not grow with the rows. With fewer rows than
    that, each row has its own bucket and this is the ordinary bootstrap.
    """

    def __init__(self, weights: Floats, features: int, random_state: int) -> None:
        order = np.random.default_rng(random_state).permutation(len(weights))
        self.order = order[weights[order] > 0]
        most = _MOST_BUCKETS if features <= _MOST_BUCKETS else _MOST_BUCKETS_IF_WIDE
        self.buckets = min(len(self.order), most)
        self._random_state = random_state
        self._draws: dict[tuple[int, int], Floats] = {}

    def bucket_of(self, positions: Indices) -> Indices:
        return positions % self.buckets

    def filled_buckets(self, rows: int) -> int:
        """How many buckets the first `rows` positions fill. They are the first ones."""
        return min(rows, self.buckets)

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


def interval(replicates: Floats | Indices, level: float = 0.95) -> Floats:
    """The lower and upper percentile over the first axis."""
    return np.quantile(replicates, [(1 - level) / 2, (1 + level) / 2], axis=0)
