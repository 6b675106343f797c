"""Features that seem to hold the label itself."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from scipy.stats import rankdata

from mlflow_shapalign.analysis.alerts.context import AlertContext
from mlflow_shapalign.analysis.alerts.leak_in_missing import leaks_in_missing
from mlflow_shapalign.analysis.ranking.sample_size import FEWEST_ROWS
from mlflow_shapalign.data import Floats
from mlflow_shapalign.errors import listed
from mlflow_shapalign.results.analysis import Alert

_ADVICE = "Check that {} known at prediction time, and not computed from the target."
# The least share of the importance that a leak carries: alone or with its copies, or in parts.
_SHARE_OF_ONE, _SHARE_OF_SEVERAL = 0.35, 0.75
_MOST_PARTS, _MOST_COPIES = 3, 6
# The least R² of the labels on a leak. Honest correlated features can come close, as a house's
# sizes do for its price. The bar is lower for a feature that is APART from the other features.
_EXPLAINED = 0.97
_EXPLAINED_IF_APART, _OF_TWO_CLASSES_IF_APART = 0.92, 0.8
_EXPLAINED_BY_COPY = 0.5
_RELATED = 0.15  # the least association between parts of the label


def leaks(context: AlertContext) -> Iterator[Alert]:
    found: list[str] = []
    if alert := _determines_the_label(context):
        found = alert.features
        yield alert
    yield from (alert for alert in leaks_in_missing(context) if alert.features[0] not in found)


def _determines_the_label(context: AlertContext) -> Alert | None:
    shares = context.shares
    labelled, signal = context.first_signal(len(context.values))
    if labelled.sum() < FEWEST_ROWS:
        return None
    values = context.values[labelled]
    position = pd.Index(context.problem.features.names).get_indexer

    @cache
    def explained_by(*features: str) -> float:
        return _explained_variance(values[:, position(features)].sum(axis=1), signal)

    features = _one_leak(context, explained_by) or _spread_leak(context, explained_by)
    if not features:
        return None
    return _leak_alert(features, explained_by(*features), shares[features].sum())


def _one_leak(context: AlertContext, explained_by: Callable[..., float]) -> list[str]:
    """The leading feature with its copies, if it determines the label by itself."""
    shares, task = context.shares, context.problem.model.task
    group, least = context.group_of_leader, _EXPLAINED
    if task == "binary" and len(group) <= 2:
        least = _OF_TWO_CLASSES_IF_APART
    elif (
        task != "multiclass"
        and explained_by(group[0]) > _strongest_association(context, group) ** 2
    ):
        least = _EXPLAINED_IF_APART
    # Copies of a leak split its credit, so the leader is credited with that of its group.
    if len(shares) < 3 or shares[group].sum() < _SHARE_OF_ONE or explained_by(group[0]) < least:
        return []
    return [name for name in group if explained_by(name) >= least]


def _spread_leak(context: AlertContext, explained_by: Callable[..., float]) -> list[str]:
    """Leading features that determine the label together, as its parts or its noisy copies do."""
    shares = context.shares
    for count in range(2, _MOST_COPIES + 1):
        features = list(shares.index[:count])
        # With hardly any other features, the leading ones are bound to explain everything.
        if shares[features].sum() < _SHARE_OF_SEVERAL or len(shares) < count + 3:
            continue
        if (explained := explained_by(*features)) < _EXPLAINED_IF_APART:
            continue
        between = _strongest_association(context, features)
        # Terms that add up to the label are correlated, unlike independent causes of it.
        if count <= _MOST_PARTS and explained >= _EXPLAINED and between > _RELATED:
            return features
        # Noisy copies are each closer to the label than to one another.
        weakest = min(map(explained_by, features))
        are_copies = weakest > max(between**2, _EXPLAINED_BY_COPY)
        if are_copies and (explained >= _EXPLAINED or not context.problem.model.classes):
            return features
    return []


def _strongest_association(context: AlertContext, features: list[str]) -> float:
    dependence = context.grouping.dependence
    at = dependence.positions(features)
    return float(np.triu(dependence.pairwise[np.ix_(at, at)], 1).max(initial=0))


def _leak_alert(features: list[str], explained: float, share: float) -> Alert:
    if len(features) == 1:
        claim, advice = "alone explains {} and carries", _ADVICE.format("it is")
    else:
        claim, advice = "together explain {} and carry", _ADVICE.format("they are")
    claim = claim.format(f"{explained:.0%} of the variation in the labels")
    text = f"Possible leak: {listed(features)} {claim} {share:.0%} of the importance. {advice}"
    return Alert(kind="leak", features=features, text=text)


def _explained_variance(effect: Floats, signal: Floats) -> float:
    """R² of the labels on a rising function of the effect, over all outputs.

    It is taken on ranks, so that outliers cannot dominate. The linear R² is used if higher.
    """
    ranks = rankdata(signal, axis=0)
    unexplained, linear = 0.0, []
    for own, rank, y in zip(effect.T, ranks.T, signal.T, strict=True):
        _, level, counts = np.unique(own, return_inverse=True, return_counts=True)
        fitted = isotonic_regression(np.bincount(level, rank) / counts, weights=counts).x
        unexplained += np.square(rank - fitted[level]).mean()
        varies = len(counts) > 1 and np.ptp(y) > 0
        linear.append(max(0, np.corrcoef(own, y)[0, 1]) ** 2 if varies else 0.0)
    total = ranks.var(axis=0).sum()
    return float(max(1 - unexplained / total, np.mean(linear))) if total else 0.0
