"""Running means over rows, and their bootstrap, in memory that does not grow with the rows."""

import numpy as np
from scipy import sparse

from mlflow_shapalign.data import Floats, Indices

REPLICATES = 200
_BUCKETS = 2048
_BUCKETS_IF_WIDE = 256


class Bootstrap:
    """One seeded draw, shared by all methods so that their replicates are paired.

    Rows come in random order and are dealt to buckets, and buckets are drawn. Up to 2,048 rows,
    that is the plain bootstrap of rows.
    """

    def __init__(self, rows: int, features: int, random_state: int) -> None:
        self.buckets = min(rows, _BUCKETS if features <= _BUCKETS else _BUCKETS_IF_WIDE)
        self._random_state = random_state
        self._draws: dict[tuple[int, int], Floats] = {}

    def draw(self, size: int, among: int) -> Floats:
        """How often each of the first `among` buckets is in each resample of `size`."""
        if (size, among) not in self._draws:
            rng = np.random.default_rng([self._random_state, size])
            drawn = (
                rng.integers(among, size=(REPLICATES, size))
                + among * np.arange(REPLICATES)[:, None]
            )
            counts = np.bincount(drawn.ravel(), minlength=REPLICATES * among)
            self._draws[size, among] = counts.reshape(REPLICATES, among).astype("f8")
        return self._draws[size, among]


class Tally:
    """The weighted mean of one number per row and player."""

    def __init__(self, bootstrap: Bootstrap, players: int, roles: int = 1) -> None:
        """With two `roles`, each number is dealt to two rows, and both add to its noise."""
        self.bootstrap, self._roles = bootstrap, roles
        self.rows = 0
        self._sums = np.zeros((bootstrap.buckets, players))
        self._weights = np.zeros(bootstrap.buckets)

    def add(self, rows: int, positions: Indices, values: Floats, weights: Floats) -> None:
        """Count more rows. `values[i]` belongs to the rows at `positions[:, i]`, one per role."""
        buckets, count = self.bootstrap.buckets, len(values)
        entries = np.repeat(weights, self._roles), positions.T.ravel() % buckets
        dealing = sparse.csc_array((*entries, self._roles * np.arange(count + 1)), (buckets, count))
        self.rows += rows
        self._sums += dealing @ values
        self._weights += dealing.sum(axis=1)

    def among(self, places: Indices, players: int) -> "Tally":
        """These players at their places among more, the others being zero in every row."""
        wider = Tally(self.bootstrap, players, self._roles)
        wider.rows, wider._weights, wider._sums[:, places] = self.rows, self._weights, self._sums
        return wider

    @property
    def mean(self) -> Floats:
        return self._sums.sum(axis=0) / (self._weights.sum() or np.nan)

    def replicates(self) -> Floats:
        """(replicates, players): the mean under the shared draw."""
        buckets = self.bootstrap.buckets
        return self.mean + self._deviations(self.bootstrap.draw(buckets, among=buckets))

    def fresh_samples(self, size: int) -> Floats:
        """(replicates, players): the mean over `size` rows, drawn with replacement."""
        filled = min(self.rows, self.bootstrap.buckets)
        drawn = min(size, filled)
        # Noise falls with the root of the rows, which bridges buckets and sizes beyond them.
        scale = np.sqrt(drawn * (self.rows / filled) / size)
        return self.mean + scale * self._deviations(self.bootstrap.draw(drawn, among=filled))

    def _deviations(self, counts: Floats) -> Floats:
        some = slice(counts.shape[1])
        used = np.flatnonzero(self._sums.any(axis=0))  # few, in a wide table
        centred = self._sums[some, used] - self._weights[some, None] * self.mean[used]
        weights = counts @ self._weights[some]
        weights = np.where(weights > 0, weights, np.inf)[:, None]
        deviations = np.zeros((len(counts), self._sums.shape[1]))
        deviations[:, used] = self._roles * (counts @ centred) / weights
        return deviations


def interval(replicates: Floats | Indices, level: float = 0.95) -> Floats:
    """The lower and upper percentile over the first axis."""
    return np.quantile(replicates, [(1 - level) / 2, (1 + level) / 2], axis=0)
