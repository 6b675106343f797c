"""Whether each feature still relates to the other features, and to the errors, as it did.

A column of another table's rows has its usual values, so only these can give it away.
"""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from mlflow_shapalign.analysis.accumulators.level_means import LevelMeans
from mlflow_shapalign.analysis.groups.association import associations
from mlflow_shapalign.analysis.groups.feature_sample import FeatureSample, unusual_rows
from mlflow_shapalign.comparison.batch.stored_levels import StoredLevels
from mlflow_shapalign.data import Floats
from mlflow_shapalign.results.analysis import Analysis

_ERRORS = 6.0  # standard errors; Fisher's z is too hopeful for skewed features
_CLEARLY_MORE = 1.1


def ties_lost(stored: Analysis, sample: FeatureSample) -> pd.Series:
    """The largest fall in each feature's association with another, where it is the one to blame."""
    names = stored.association.index.intersection(sample.names)
    at = pd.Index(sample.names).get_indexer(names)
    before = stored.association.loc[names, names].to_numpy(float)
    now = associations(sample)[np.ix_(at, at)]
    # A rare indicator's associations rest on the few rows where it is set.
    informative = unusual_rows(sample.values[:, at]) - np.isnan(sample.values[:, at]).sum(axis=0)
    rows = np.minimum.outer(informative, informative).clip(1)
    error = np.sqrt((1 + len(sample.values) / stored.scope.rows_available) / rows)
    z = (np.arctanh(before.clip(max=0.99)) - np.arctanh(now.clip(max=0.99))) / error
    falls = np.where(z > _ERRORS, before - now, 0)
    # Of two partners, the one whose other associations fell too is to blame.
    total = np.square(np.maximum(before - now, 0)).sum(axis=1)
    falls *= _CLEARLY_MORE * total[:, None] >= total
    return pd.Series(falls.max(axis=1, initial=0), names)


def misfits(
    stored: Analysis,
    levels: dict[str, StoredLevels],
    frame: pd.DataFrame,
    residuals: Floats,
    means: LevelMeans,
    units: Floats,
) -> pd.DataFrame:
    """How much more the mean residual varies over each feature's levels, and the chance of that.

    `residuals` is (outputs, rows), and each output's squares count in its own `units`.
    """
    found = {}
    named = stored.effects[stored.effects["kind"].isin(["bin", "category"])]
    for name, effects in named.groupby("feature", sort=False):
        shape = len(residuals), -1
        before, noise = (
            effects[c].to_numpy(float).reshape(shape) for c in ("residual", "residual_se")
        )
        count = before.shape[1]
        codes = levels[str(name)].codes(frame[name]).clip(max=count)
        now = means.by_level(residuals, codes, count)
        # One noise for all levels, since a level's own is far too small where events are rare.
        typical = means.overall(residuals).spread[:, None] ** 2
        rows = (
            np.nan_to_num(now.independent).clip(1),
            effects["rows"].to_numpy(float).reshape(shape),
        )
        variance = np.fmax(now.error**2, typical / rows[0]) + np.fmax(noise**2, typical / rows[1])
        known = ~np.isnan(now.mean - before) & (variance > 0)
        if known.sum(axis=1).min() < 2:
            continue
        weights = np.where(known, 1 / np.where(known, variance, 1), 0)
        change = _centred(np.where(known, now.mean - before, 0), weights)
        shares = known * np.bincount(codes, minlength=count + 1)[:count] / len(codes)
        new, old = (_centred(np.where(known, side, 0), shares) for side in (now.mean, before))
        # The residuals of classes add up to zero, so they are not independent.
        chi_squared = (weights * change**2).sum(axis=1).max()
        chance = len(residuals) * chdtrc(known.sum(axis=1).max() - 1, chi_squared)
        found[name] = (shares * (new**2 - old**2)).sum(axis=1) @ (1 / units), chance
    return pd.DataFrame.from_dict(found, "index", float, ["misfit", "misfit_chance"])


def _centred(values: Floats, weights: Floats) -> Floats:
    return values - np.average(values, axis=1, weights=weights)[:, None]
