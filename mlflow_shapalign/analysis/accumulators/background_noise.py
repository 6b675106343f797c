"""How far interventional mean |SHAP| would move with another background.

A row's own SHAP values tell what it does as a background row, so no second pass is needed:

- It lowers all of a player's values by its own value. Mean |SHAP| moves by that times the mean sign
  of the values. For an additive model this is exact.
- Interventional SHAP takes the strength of an interaction half from the explained row and half from
  the background row. So the part of its value that its own feature does not explain counts again.
"""

import numpy as np
import pandas as pd

from mlflow_shapalign.analysis.groups.feature_sample import FeatureSample
from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.prepare import Problem

_FEWEST_RANDOM_ROWS = 8  # fewer rows are a chosen baseline, not a sample
_BINS, _MOST_CATEGORIES = 12, 63


def background_noise(
    problem: Problem, background_rows: int, values: Floats, interactions: Floats
) -> Floats | float:
    """The noise in mean |SHAP| as (replicates, players). `values` is (rows, players, outputs)."""
    signs = np.sign(values)
    influence = (signs * interactions - values * signs.mean(axis=0)).mean(axis=2)
    return moved_by_background(problem, background_rows, influence)


def moved_by_background(
    problem: Problem, background_rows: int, influence: Floats
) -> Floats | float:
    """The noise in a mean as (replicates, columns), from each row's influence as background."""
    if background_rows < _FEWEST_RANDOM_ROWS:
        return 0.0
    given = None if problem.background is None else len(problem.background)
    weights = problem.resampling.background_weights(len(influence), background_rows, given)
    return weights @ (influence - influence.mean(axis=0))


def interaction_parts(values: Floats, features: list[str], sample: FeatureSample) -> Floats:
    """Each value minus the mean of the rows that have a similar value of that feature."""
    rows, columns = (
        min(len(values), len(sample.values)),
        pd.Index(features).get_indexer(sample.names),
    )
    bins = np.where(
        sample.categorical, sample.values[:rows] % _MOST_CATEGORIES, _BINS * sample.quantiles[:rows]
    )
    bins = np.nan_to_num(bins, nan=_MOST_CATEGORIES).astype(int)
    cell = (bins + (_MOST_CATEGORIES + 1) * np.arange(len(columns))).ravel()
    counts, parts = np.bincount(cell)[cell], np.zeros_like(values)
    for output in range(values.shape[2]):
        own = values[:rows, columns, output]
        means = np.bincount(cell, own.ravel())[cell] / counts
        parts[:rows, columns, output] = own - means.reshape(own.shape)
    return parts
