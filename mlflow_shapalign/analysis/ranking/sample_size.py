"""Overlap curves, and the number of rows from which they are stable."""

from collections.abc import Iterator
from itertools import count, takewhile

import numpy as np
import pandas as pd

from mlflow_shapalign.analysis.ranking.agreement import MethodRankings, band
from mlflow_shapalign.analysis.ranking.overlap import Ranking, overlap

STABLE = 0.95  # the share of the top k that a fresh sample must find
_MOST_DRIFT = 0.025  # how far the overlap with PFI may be from its final value
FEWEST_ROWS = 30  # below this, resamples say too little about fresh samples
_MOST_EXTRAPOLATION = 10_000  # `rows_needed` looks up to this many times the rows explained
_FAR_ROWS, _FAR_FACTOR = 10_000, 5  # a size beyond both is taken for a tie


def usual_sizes() -> Iterator[int]:
    yield from (50, 100, 500)
    for power in count(3):
        yield from (digit * 10**power for digit in (1, 2, 5))


def sizes_up_to(rows: int, asked: tuple[int, ...] | None) -> list[int]:
    return [*takewhile(lambda size: size < rows, asked or usual_sizes()), rows]


def overlap_curves(rankings: MethodRankings, sizes: list[int]) -> pd.DataFrame:
    points = [(name, size) for name in rankings.perturbations for size in sizes]
    return pd.DataFrame(
        [(*point, *_at_size(rankings, *point)) for point in points],
        columns=["perturbation", "sample_size", "overlap", "low", "high", "stability"],
    )


def sufficient_size(curves: pd.DataFrame, perturbation: str) -> int | None:
    """The smallest size from which the top set is stable and its overlap with PFI stays put."""
    curve = curves[curves["perturbation"] == perturbation]
    if curve["sample_size"].iloc[-1] < FEWEST_ROWS:
        return None
    moving = (curve["overlap"] - curve["overlap"].iloc[-1]).abs() > _MOST_DRIFT
    settled_from = ((curve["stability"] >= STABLE) & ~moving)[::-1].cummin()[::-1]
    return int(curve["sample_size"][settled_from].iloc[0]) if settled_from.any() else None


def rows_needed(rankings: MethodRankings, perturbation: str) -> int | None:
    """The first size beyond the rows explained at which the top set would be stable."""
    rows = rankings.estimates[perturbation].running_mean.rows
    if rows < FEWEST_ROWS:
        return None
    for size in takewhile(lambda size: size <= _MOST_EXTRAPOLATION * rows, usual_sizes()):
        if size > rows and _at_size(rankings, perturbation, size)[-1] >= STABLE:
            return size
    return None


def tied_at_the_cut(rankings: MethodRankings, perturbation: str, needed: int | None) -> list[str]:
    """The features tied around rank k, if no realistic number of rows would separate them.

    A very large `needed` is not trusted: it rests on a difference much smaller than its noise.
    """
    estimate, top_k = rankings.estimates[perturbation], rankings.top_k
    rows = estimate.running_mean.rows
    if rows < FEWEST_ROWS or (needed and needed <= max(_FAR_ROWS, _FAR_FACTOR * rows)):
        return []
    ranks = estimate.columns("")
    contends = (ranks["_rank_low"] <= top_k) & (ranks["_rank_high"] > top_k) & (estimate.mean > 0)
    tied = [rankings.names[at] for at in np.argsort(-estimate.mean, kind="stable") if contends[at]]
    return tied if len(tied) > 1 else []


def _at_size(rankings: MethodRankings, perturbation: str, size: int) -> tuple[float, ...]:
    full, top_k = rankings.estimates[perturbation], rankings.top_k
    samples = Ranking.of(full.running_mean.fresh_samples(size))
    # Where unused features tie for the last places, even the full ranking does not match itself.
    reachable = overlap(full.ranking, full.ranking, top_k)
    stability = min(1.0, float(overlap(samples, full.ranking, top_k).mean() / reachable))
    if not rankings.permutation:
        return np.nan, np.nan, np.nan, stability
    with_pfi = overlap(samples, rankings.permutation.ranking, top_k)
    return with_pfi.mean(), *band(with_pfi), stability
