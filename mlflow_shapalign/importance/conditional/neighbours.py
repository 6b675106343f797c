"""Each row's nearest rows in other clusters."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from mlflow_shapalign.data import Floats, Indices

_MOST_NEIGHBOURS = 10  # further repeats reuse them, as further rows are less alike
_MOST_DIMENSIONS = 4  # a k-d tree is slow in more
_FEWEST_CANDIDATES = 200
_TIE_BREAKER = 1e-7


class NeighbourSearch:
    """A customer's own rows would always be the nearest, and so hide what sets a customer apart.

    Each cluster therefore offers only a few candidates, and a row skips those of its own.
    """

    def __init__(self, cluster: Indices, repeats: int, random_state: int) -> None:
        self._cluster, sizes = cluster, np.bincount(cluster)
        each = min(-(-_FEWEST_CANDIDATES // len(sizes)), int(sizes.max()))
        self._candidates = np.flatnonzero(pd.Series(cluster).groupby(cluster).cumcount() < each)
        self._wanted = min(repeats, _MOST_NEIGHBOURS, len(self._candidates) - 1)
        self._looked_at = min(self._wanted + each, len(self._candidates))
        self._is_unclustered = sizes.max() == 1
        self._repeats = np.arange(repeats)
        # Without it, all rows in the same place would share the same few neighbours.
        self._jitter = _TIE_BREAKER * np.random.default_rng(random_state).random((len(cluster), 1))

    def nearest(self, places: Floats) -> Indices:
        """(rows, repeats), given the rows' standardised coordinates (rows, dimensions)."""
        if places.shape[1] > _MOST_DIMENSIONS:
            places = places @ np.linalg.eigh(places.T @ places)[1][:, -_MOST_DIMENSIONS:]
        places, count = places + self._jitter, self._looked_at
        if places.shape[1] == 1 and self._is_unclustered:
            return self._on_both_sides(places[:, 0])
        candidates = places[self._candidates]
        if places.shape[1] > 1:
            distance, found = KDTree(candidates).query(places, count)
            near = self._candidates[found]
        else:  # sorting is many times quicker: the nearest are within `count` places on either side
            order, width = np.argsort(candidates[:, 0]), min(2 * count, len(candidates))
            line = candidates[order, 0]
            first = (np.searchsorted(line, places[:, 0]) - count).clip(0, len(line) - width)
            window = first[:, None] + np.arange(width)
            distance, near = np.abs(line[window] - places), self._candidates[order][window]
        is_own = self._cluster[near] == self._cluster[:, None]
        distance[is_own] = np.inf
        usable = (~is_own).sum(axis=1, keepdims=True).clip(1, self._wanted)
        row = np.arange(len(near))[:, None]
        return near[row, distance.argsort(axis=1)[row, self._repeats % usable]]

    def _on_both_sides(self, line: Floats) -> Indices:
        """The rows next to each in sorted order, which is quicker than comparing distances."""
        order, wanted = np.argsort(line), self._wanted
        rank = np.empty_like(order)
        rank[order] = np.arange(len(order))
        # Every other row is the mirror image, so that an odd number favours neither side.
        is_odd, step = rank[:, None] % 2, self._repeats % wanted
        first = (rank[:, None] - (wanted + is_odd) // 2).clip(0, len(order) - 1 - wanted)
        place = first + np.array([step, wanted - 1 - step])[is_odd[:, 0]]
        return order[place + (place >= rank[:, None])]
