"""A column's levels, and the test of one level against all the other rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from mlflow_shapalign.analysis.accumulators.level_means import LevelMeans
from mlflow_shapalign.analysis.levels import cut
from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.importance.prepare import Problem

FALSE_FINDINGS = 0.025  # family-wise error rate of the tests of loss, and of those of features
_FEWEST_TESTED = 15  # rows, or clusters


@dataclass(frozen=True)
class Segmentation:
    column: str
    levels: list[str]
    codes: Indices  # by position in `Resampling.order`; `len(levels)` for a row in no level


def segmentations(problem: Problem) -> list[Segmentation]:
    """Cut each column in `segments` into levels, over the rows within `max_rows`."""
    order, limit = problem.resampling.order, problem.settings.row_limit
    last_labelled = problem.labelled_positions[:limit].max(initial=0)
    rows = order[: limit and max(limit, last_labelled + 1)]
    found = []
    for column in problem.settings.segments:
        table = problem.rows if column in problem.rows.names else problem.dataset.X
        codes, levels = cut(table.select([column]).take(rows).frame().iloc[:, 0])
        found.append(Segmentation(column, [level.level for level in levels], codes))
    return found


def level_means(problem: Problem, positions: Indices) -> LevelMeans:
    buckets = problem.resampling.bucket_of(positions) if problem.clusters else None
    return LevelMeans(problem.weights[problem.resampling.order[positions]], buckets)


class Contrast(NamedTuple):
    """A ratio of means inside a level and outside it, for each series."""

    inside: Floats
    outside: Floats
    p_value: Floats  # that the ratio is this much higher inside by chance; 1 with too few rows


def contrast(means: LevelMeans, is_inside: Indices, series: Floats, per: Floats) -> Contrast:
    """Compare mean(series) / mean(per) by Welch's test. `series` is (series, rows)."""
    sides = np.where(is_inside, 0, 1)
    scale = means.by_level(per[None], sides, 2).mean[0]
    with np.errstate(divide="ignore", invalid="ignore"):
        inside, outside = (means.by_level(series, sides, 2).mean / scale).T
        # Linearised ratio: this has mean zero outside, and inside too if the ratios are equal.
        excess = means.by_level(series - outside[:, None] * per, sides, 2)
        error = np.hypot(excess.error[:, 0], excess.error[:, 1] * scale[0] / scale[1])
        count = excess.independent.min(axis=1)
        p_value = stdtr(count - 1, -excess.mean[:, 0] / error)
    return Contrast(
        inside, outside, np.where((count >= _FEWEST_TESTED) & (p_value >= 0), p_value, 1)
    )
