"""Rows that depend on each other, such as those of one customer, and so are resampled together.

Both detectors compare two kinds of pairs of rows: pairs that would share a cluster, and pairs just
beyond it. A column that merely correlates with a key, or with the order of the rows, is alike in
both kinds. Only a column that is alike in the first kind alone shows a cluster.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.data.numeric import as_numbers, mid_ranks
from mlflow_shapalign.errors import SettingsError, listed

FEWEST_CLUSTERS = 20  # a bootstrap of fewer says little
_FEWEST_ROWS, _MOST_ROWS = 60, 4000
_MOST_COLUMNS = 64
_MOST_KEY_COLUMNS = 12
_FEWEST_KEY_VALUES = 8  # of a column that is one of a pair
_LEAST_EXCESS = 0.05  # of the pairs with one equal value that have a second, beyond chance
_ALIKE = 0.3  # the intraclass correlation from which a column counts as shared
_SURE = 4.0  # standard errors, as many columns and keys are tried
_RUNS = 50  # batches of pairs, for a standard error by batch means
# One shared column is usually a look-up, such as a job's department. So a cluster must share this
# part of the columns, or have two that are nearly constant in it.
_SHARED_PART, _NEARLY_CONSTANT = 0.25, 0.8
_BLOCK_REACHES = 3  # a block of neighbours is this many times as long as their autocorrelation


@dataclass(frozen=True)
class Clusters:
    of_row: Indices  # a code for each row
    columns: list[str]  # that tell the cluster; none for runs of neighbouring rows

    @property
    def description(self) -> str:
        if not self.columns:
            return "neighbouring rows"
        return f"rows with the same {listed(self.columns).replace(', ', ' and ')}"


def named_clusters(rows: Table, column: str) -> Clusters:
    clusters = _clusters_by(rows, [column])
    if len(rows) > 1 and np.ptp(clusters.of_row) == 0:
        raise SettingsError(
            f"The setting cluster names {column!r}, which has one value in all rows, so nothing "
            "is left to resample. Name a column such as a customer's ID, or leave the setting out."
        )
    return clusters


def _clusters_by(rows: Table, columns: list[str]) -> Clusters:
    """One cluster per value of these columns. A row without a value is on its own."""
    frame = rows.select(columns).frame()
    codes = np.array([pd.factorize(column)[0] for _, column in frame.items()])
    joint = np.ravel_multi_index(tuple(codes + 1), tuple(codes.max(axis=1) + 2))
    return Clusters(np.where((codes < 0).any(axis=0), -1 - np.arange(len(rows)), joint), columns)


def detect_clusters(rows: Table, order: Indices) -> Clusters | None:
    """Clusters among the first rows of `order`, found by a repeated key or else by neighbours."""
    if rows.is_sparse or len(order) < _FEWEST_ROWS:
        return None
    sampled, names = np.sort(order[:_MOST_ROWS]), rows.names
    if len(names) > _MOST_COLUMNS:  # IDs tend to stand first or last
        names = names[: _MOST_COLUMNS // 2] + names[-_MOST_COLUMNS // 2 :]
    sample = _Sample.of(rows.take(sampled).select(names))
    if key := _best_key(sample):
        return _clusters_by(rows, [sample.names[column] for column in key])
    if starts := _block_starts(sample):
        return Clusters(np.searchsorted(sampled[starts], np.arange(len(rows)), "right"), [])
    return None


@dataclass(frozen=True)
class _Sample:
    """The columns that vary, as ranks, in the user's order of rows."""

    names: list[str]
    ranks: Floats
    missing: NDArray[np.bool_]
    categorical: NDArray[np.bool_]
    unrelated: Floats  # each column's mean distance between two random rows

    @classmethod
    def of(cls, rows: Table) -> "_Sample":
        values, categorical = as_numbers(rows.frame())
        missing = np.isnan(values)
        ranks = mid_ranks(np.where(missing, -np.inf, values))
        varies = np.flatnonzero(np.ptp(ranks, axis=0) > 0)
        unrelated = 2 * ranks.var(axis=0)
        for column in np.flatnonzero(categorical):
            unrelated[column] = 1 - 1 / _effective_count(ranks[:, column])
        return cls(
            [rows.names[column] for column in varies],
            np.ascontiguousarray(ranks[:, varies]),
            missing[:, varies],
            categorical[varies],
            unrelated[varies],
        )

    def distances(self, first: Indices | slice, second: Indices | slice) -> Floats:
        """(pairs, columns), scaled to a mean of 1 for unrelated rows."""
        squares = np.square(self.ranks[first] - self.ranks[second])
        squares[:, self.categorical] = squares[:, self.categorical] > 0
        return squares / self.unrelated

    def likeness(self, within: Indices, beyond: Indices) -> Floats:
        return _likeness(self.distances(*within), self.distances(*beyond))

    def share_equal(self, pairs: Indices) -> Floats:
        return (self.ranks[pairs[0]] == self.ranks[pairs[1]]).mean(axis=0)


def _effective_count(codes: Floats | Indices) -> float:
    """The number of equal clusters that would carry as much information as these."""
    sizes = np.unique(codes, return_counts=True)[1]
    return len(codes) ** 2 / np.square(sizes).sum()


def _likeness(within: Floats, beyond: Floats) -> Floats:
    """Each column's intraclass correlation, or 0 where it is small or may be chance."""
    # Consecutive pairs share rows, so the standard error is from the means of batches.
    starts = np.linspace(0, len(within), min(len(within), _RUNS), endpoint=False).astype(int)
    gains = np.add.reduceat(beyond - within, starts) * len(starts) / len(within)
    gain, error = gains.mean(axis=0), gains.std(axis=0) / np.sqrt(len(gains))
    likeness = np.minimum(gain, 1 - within.mean(axis=0))
    return np.where((likeness >= _ALIKE) & (gain > _SURE * error), likeness, 0)


def _best_key(sample: _Sample) -> tuple[int, ...]:
    """The one or two columns whose equal values make the other columns most alike."""
    best: tuple[int, ...] = ()
    best_likeness = 0.0
    for key, codes, likeness in _candidate_keys(sample):
        likeness[list(key)] = 0
        # Where two keys explain as much, the pair wins, as its clusters are the finer ones. A key
        # that only pairs up a few duplicates counts for little.
        total = (likeness.sum() + 0.5 * len(key)) * (1 - len(np.unique(codes)) / len(codes))
        is_clear = (likeness >= _NEARLY_CONSTANT).sum() >= 2 or _is_widely_shared(
            likeness, len(key)
        )
        if is_clear and total > best_likeness and _effective_count(codes) >= FEWEST_CLUSTERS:
            best, best_likeness = key, total
    return best


def _is_widely_shared(likeness: Floats, key_columns: int = 0) -> bool:
    shared = int(np.count_nonzero(likeness))
    return shared > 0 and shared + key_columns >= _SHARED_PART * len(likeness)


def _candidate_keys(sample: _Sample) -> Iterator[tuple[tuple[int, ...], Floats, Floats]]:
    """Columns and pairs whose many values are each in several rows, with codes and likeness."""
    rows = len(sample.ranks)
    alone = np.where(sample.missing, -1.0 - np.arange(rows)[:, None], sample.ranks)
    counts = np.array([_effective_count(column) for column in alone.T])

    def repeats(codes: Floats) -> bool:
        return len(np.unique(codes)) <= rows / 1.5

    columns = [int(at) for at in np.argsort(-counts, kind="stable")]
    columns = [at for at in columns if counts[at] >= _FEWEST_KEY_VALUES and repeats(alone[:, at])]
    for column in columns[:: len(columns) // _MOST_KEY_COLUMNS + 1]:
        within, beyond = _pairs_by_key(alone[:, column])
        yield (column,), alone[:, column], sample.likeness(within, beyond)
        # Customers who share one value are told apart by another that repeats along with it.
        excess = sample.share_equal(within) - sample.share_equal(beyond)
        excess[column] = 0
        partner = max(columns, key=lambda at: excess[at] * np.log(counts[at]))
        codes = alone[:, column] * 4 * (rows + 1) + alone[:, partner]
        if excess[partner] > _LEAST_EXCESS and repeats(codes):
            yield (column, partner), codes, sample.likeness(*_pairs_by_key(codes))


def _pairs_by_key(codes: Floats) -> tuple[Indices, Indices]:
    """(2, pairs) twice: each row with another of the same key, and with one of the next key."""
    shuffled = np.random.default_rng(0).permutation(len(codes))
    by_key = shuffled[np.argsort(codes[shuffled], kind="stable")]
    _, starts, key, sizes = np.unique(codes[by_key], True, True, True)
    place = np.arange(len(codes)) - starts[key]
    paired = np.flatnonzero(place > 0)
    following = np.where(key[paired] + 1 < len(starts), key[paired] + 1, key[paired] - 1)
    beyond = starts[following] + place[paired] % sizes[following]
    return by_key[np.stack([paired, paired - 1])], by_key[np.stack([paired, beyond])]


def _block_starts(sample: _Sample) -> list[int]:
    """Where to cut the rows into blocks, if neighbours are alike. Empty if they are not."""
    rows = len(sample.ranks)
    longest = rows // FEWEST_CLUSTERS

    def at_lag(lag: int) -> Floats:
        return sample.distances(slice(rows - longest), slice(lag, rows - longest + lag))

    beyond = at_lag(longest)
    likeness = _likeness(at_lag(1), beyond)
    if not likeness.any():
        return []
    shared, reach = likeness > 0, 2
    while (
        reach < longest
        and (beyond - at_lag(reach))[:, shared].mean() > 0.1 * likeness[shared].mean()
    ):
        reach += 1 + reach // 4
    if reach > longest / 2 and not _is_widely_shared(likeness):
        return []  # independent rows that were sorted by a category
    # Each cut goes to the largest jump near its place, which in a panel is between two customers.
    jumps = sample.distances(slice(-1), slice(1, None))[:, shared].sum(axis=1)
    length = min(_BLOCK_REACHES * reach, longest)
    near = min(reach, length - 1) // 2 + 1
    return [
        place - near + int(jumps[place - near : place + near].argmax()) + 1
        for place in range(length, rows - length // 2, length)
    ]
