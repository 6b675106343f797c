"""Rankings, and how far two of them overlap. Tied features count by their expected overlap."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import rankdata

from mlflow_shapalign.data import Floats, Indices

_DEFAULT_TOP_K = 20


def choose_top_k(players: int, asked: int | None) -> int:
    """The size of the top set. One that held most players would overlap whatever their order."""
    return max(1, min(asked, players - 1) if asked else min(_DEFAULT_TOP_K, players // 2))


@dataclass(frozen=True)
class Ranking:
    """One ranking (players,) or several (replicates, players), the largest importance first."""

    ahead: Indices  # how many players are more important
    tied: Indices  # how many are as important, the player included

    @classmethod
    def of(cls, importance: Floats) -> Self:
        # Most players of a wide table are unused. One column of zeros is ranked for them all.
        used = np.count_nonzero(np.atleast_2d(importance), axis=0) > 0
        left_out = np.count_nonzero(~used) - 1
        if left_out < len(used) // 2:
            return cls._of_all(importance)
        zeros = np.zeros_like(importance[..., :1])
        few = cls._of_all(np.concatenate([zeros, importance[..., used]], axis=-1))
        ahead = few.ahead + left_out * (few.ahead > few.ahead[..., :1])
        tied = few.tied + left_out * (few.ahead == few.ahead[..., :1])
        column = used * used.cumsum()
        return cls(ahead.take(column, axis=-1), tied.take(column, axis=-1))

    @classmethod
    def _of_all(cls, importance: Floats) -> Self:
        # Rounding keeps floating-point noise from breaking a tie.
        descending = -np.round(importance / (np.abs(importance).max() or 1), 12)
        first, last = (rankdata(descending, end, axis=-1).astype(int) for end in ("min", "max"))
        return cls(ahead=first - 1, tied=last - first + 1)

    def chance_in_top(self, depth: int, players: Indices) -> Floats:
        return np.clip((depth - self.ahead[..., players]) / self.tied[..., players], 0, 1)

    def ever_in_top(self, depth: int) -> Indices:
        return np.flatnonzero(np.atleast_2d(self.ahead).min(axis=0) < depth)


def overlap(first: Ranking, second: Ranking, depth: int) -> Floats:
    """The share of the top `depth` that the two have in common, per replicate."""
    return _overlaps(first, second, range(depth, depth + 1))


def agreement(first: Ranking, second: Ranking, top_k: int) -> Floats:
    """The mean overlap over depths 1 to `top_k`, per replicate."""
    return _overlaps(first, second, range(1, top_k + 1))


def _overlaps(first: Ranking, second: Ranking, depths: range) -> Floats:
    both = np.intersect1d(first.ever_in_top(depths[-1]), second.ever_in_top(depths[-1]))
    shares = [
        (first.chance_in_top(depth, both) * second.chance_in_top(depth, both)).sum(axis=-1) / depth
        for depth in depths
    ]
    return np.mean(shares, axis=0)
