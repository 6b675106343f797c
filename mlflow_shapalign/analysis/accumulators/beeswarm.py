"""Beeswarms as histograms, so that they can be stored without any row."""

from typing import Any

import numpy as np
import pandas as pd

from mlflow_shapalign.analysis.accumulators.first_rows import FirstRows
from mlflow_shapalign.analysis.accumulators.statistic import Leaders
from mlflow_shapalign.analysis.groups.feature_sample import FeatureSample
from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.analysis.passes.shap import ShapBlock
from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.results.names import PERTURBATIONS

_PLAYERS = 20
_OUTPUTS = 12
_BINS = 80


class Beeswarms:
    def __init__(self, problem: Problem, grouping: Grouping) -> None:
        self._problem, self._grouping = problem, grouping
        self._first_rows = FirstRows(problem, PERTURBATIONS)

    def update(self, block: ShapBlock) -> None:
        self._first_rows.update(block)

    def result(self, leaders: Leaders) -> dict[str, Any]:
        values = self._first_rows.values(leaders.perturbation)
        features, groups = self._problem.features, self._grouping.players
        shared = self._problem.model.outputs, self._grouping.sample
        return {
            "swarm": _histograms(values, features, leaders.features, *shared),
            "group_swarm": _histograms(groups.add_up(values), groups, leaders.groups, *shared),
        }


def _histograms(
    values: Floats,
    players: Players,
    leading: list[str],
    outputs: tuple[str, ...],
    sample: FeatureSample,
) -> pd.DataFrame:
    """Bin the leading players' values (rows, players, outputs). `sample` has the same rows."""
    rows = min(len(values), len(sample.values))
    leading = leading[:_PLAYERS]
    shown = values[:rows, pd.Index(players.names).get_indexer(leading), :_OUTPUTS]
    position = {name: number for number, name in enumerate(sample.names)}
    members = [[position[f] for f in players.members[name] if f in position] for name in leading]
    level = np.column_stack([_level(sample, np.array(some, int), rows) for some in members])

    step = np.ptp(shown, axis=(0, 1)) / _BINS
    step[step == 0] = 1
    bins = np.rint(shown / step).astype(int)
    lowest = bins.min(axis=(0, 1))
    shape = (shown.shape[2], len(leading), _BINS + 2)
    cell = np.ravel_multi_index(
        (np.arange(shape[0]), np.arange(shape[1])[:, None], bins - lowest), shape
    ).ravel()
    level = np.repeat(level, shape[0])
    known = ~np.isnan(level)
    count = np.bincount(cell)
    filled = np.flatnonzero(count)
    level_sum, level_count = (
        np.bincount(cell, w)[filled] for w in (np.where(known, level, 0), known)
    )
    output, player, number = np.unravel_index(filled, shape)
    return pd.DataFrame(
        {
            "output": np.array(outputs, dtype=object)[output],
            "name": np.array(leading, dtype=object)[player],
            "value": (number + lowest[output]) * step[output],
            "count": count[filled],
            "level": (level_sum / np.where(level_count > 0, level_count, np.nan)).round(2),
        }
    )


def _level(sample: FeatureSample, columns: Indices, rows: int) -> Floats:
    """Each row's mean quantile in these columns, which colours its dot. NaN for categories."""
    numbers = columns[~sample.categorical[columns]]
    values, places = sample.values[:rows, numbers], sample.quantiles[:rows, numbers]
    one_hot = values.shape[1] > 1 and (
        np.isin(values, (0, 1)).all() and values.sum(axis=1).max() <= 1
    )
    if one_hot or not values.size:
        return np.full(rows, np.nan)
    known = (~np.isnan(places)).sum(axis=1)
    return np.nansum(places, axis=1) / np.where(known > 0, known, np.nan)
