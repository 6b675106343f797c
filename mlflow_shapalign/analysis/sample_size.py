"""Overlap curves, and the number of rows from which they hold still."""

from collections.abc import Iterator
from itertools import count, takewhile

import numpy as np
import pandas as pd

from mlflow_shapalign.analysis.agreement import Evidence, band
from mlflow_shapalign.analysis.overlap import Ranking, overlap

STABLE = 0.95  # of the top k that a fresh sample must find
_STILL = 0.025  # the most that the overlap with PFI may still move
_FEWEST_ROWS = 30  # below this, resamples say too little about fresh samples
_FURTHEST = 10_000  # times the rows explained, for an estimate of the rows needed


def usual_sizes() -> Iterator[int]:
    yield from (50, 100, 500)
    for power in count(3):
        yield from (digit * 10**power for digit in (1, 2, 5))


def sizes_up_to(rows: int, asked: tuple[int, ...] | None) -> list[int]:
    return [*takewhile(lambda size: size < rows, asked or usual_sizes()), rows]


def overlap_curves(evidence: Evidence, sizes: list[int]) -> pd.DataFrame:
    points = [(name, size) for name in evidence.perturbations for size in sizes]
    return pd.DataFrame(
        [(*point, *_at_size(evidence, *point)) for point in points],
        columns=["perturbation", "sample_size", "overlap", "low", "high", "stability"],
    )


def sufficient_size(curves: pd.DataFrame, perturbation: str) -> int | None:
    """The smallest size from which the top set is stable and its overlap with PFI stays put."""
    curve = curves[curves["perturbation"] == perturbation]
    if curve["sample_size"].iloc[-1] < _FEWEST_ROWS:
        return None
    moving = (curve["overlap"] - curve["overlap"].iloc[-1]).abs() > _STILL
    settled_from = ((curve["stability"] >= STABLE) & ~moving)[::-1].cummin()[::-1]
    return int(curve["sample_size"][settled_from].iloc[0]) if settled_from.any() else None


def rows_needed(evidence: Evidence, perturbation: str) -> int | None:
    """The first size beyond the rows explained at which the top set would be stable."""
    rows = evidence.estimates[perturbation].tally.rows
    if rows < _FEWEST_ROWS:
        return None
    for size in takewhile(lambda size: size <= _FURTHEST * rows, usual_sizes()):
        if size > rows and _at_size(evidence, perturbation, size)[-1] >= STABLE:
            return size
    return None


def _at_size(evidence: Evidence, perturbation: str, size: int) -> tuple[float, ...]:
    full, top_k = evidence.estimates[perturbation], evidence.top_k
    samples = Ranking.of(full.tally.fresh_samples(size))
    # Where unused features tie for the last places, even the full ranking does not match itself.
    reachable = overlap(full.ranking, full.ranking, top_k)
    stability = min(1.0, float(overlap(samples, full.ranking, top_k).mean() / reachable))
    if not evidence.permutation:
        return np.nan, np.nan, np.nan, stability
    with_pfi = overlap(samples, evidence.permutation.ranking, top_k)
    return with_pfi.mean(), *band(with_pfi), stability
