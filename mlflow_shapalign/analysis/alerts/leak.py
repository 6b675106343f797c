"""Features that seem to hold the label itself."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression
from scipy.stats import rankdata

from mlflow_shapalign.analysis.alerts.context import AlertContext
from mlflow_shapalign.analysis.alerts.label_signal import label_signal
from mlflow_shapalign.data import Floats
from mlflow_shapalign.errors import listed
from mlflow_shapalign.results.analysis import Alert

_FEWEST_ROWS = 40
_ADVICE = "Check that {} known at prediction time, and not computed from the target."
# The least share of the importance that a leak carries, and of the labels' variance it explains.
_ONE_FEATURE = (0.35, 0.92)
_ONE_FEATURE_OF_CLASSES = (0.35, 0.8)
_SEVERAL_FEATURES = (0.8, 0.97)
_MOST_TOGETHER = 3
# A field that is set only for rows of one outcome: how purely, and for how many of those rows.
_PURITY, _LEAST_COVERED, _FEWEST_SET = 0.98, 0.15, 10
_CHANCE = 1e-6
_LEAST_SHARE_OF_FIELD = 0.02


def leaks(context: AlertContext) -> Iterator[Alert]:
    found: list[str] = []
    if alert := _determines_the_label(context):
        found = alert.features
        yield alert
    yield from (alert for alert in _set_for_one_outcome(context) if alert.features[0] not in found)


def _determines_the_label(context: AlertContext) -> Alert | None:
    model, shares = context.problem.model, context.shares
    y = context.first_labels(len(context.values))
    labelled = ~np.isnan(y).any(axis=1)
    if labelled.sum() < _FEWEST_ROWS:
        return None
    signal, values = label_signal(model, y[labelled]), context.values[labelled]
    position = pd.Index(context.problem.features.names).get_indexer

    def explained_by(features: list[str]) -> float:
        return _explained_variance(values[:, position(features)].sum(axis=1), signal)

    leader = shares.index[0]
    group = context.grouping.players.members[context.importance.at[leader, "group"]]
    one = _ONE_FEATURE_OF_CLASSES if model.task == "binary" else _ONE_FEATURE
    # Copies of a leak split its credit, so the leader is credited with that of its group.
    candidates = [([leader], shares[group].sum(), one)]
    several = [list(shares.index[:count]) for count in range(2, _MOST_TOGETHER + 1)]
    for features in [*several, list(shares.index[shares.index.isin(group)])]:
        candidates.append((features, shares[features].sum(), _SEVERAL_FEATURES))
    for features, share, (least_share, least_explained) in candidates:
        # With hardly any other features, the leading ones are bound to explain everything.
        if share < least_share or len(shares) < len(features) + 2:
            continue
        if (explained := explained_by(features)) >= least_explained:
            if len(features) == 1:
                features = [name for name in group if explained_by([name]) >= least_explained]
            return _leak_alert(features, explained, shares[features].sum())
    return None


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

    Ranks keep a few huge labels from counting for all. The linear R² serves where it is higher.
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


def _set_for_one_outcome(context: AlertContext) -> Iterator[Alert]:
    """Such as a cancellation reason, which is empty for everyone who stayed."""
    sample, model = context.grouping.sample, context.problem.model
    y = context.first_labels(len(sample.values))
    labelled = ~np.isnan(y).any(axis=1)
    if labelled.sum() < _FEWEST_ROWS:
        return
    signal = label_signal(model, y[labelled])
    outcomes = signal > 0 if model.classes else signal > np.median(signal, axis=0)
    if model.task != "multiclass":
        outcomes = np.hstack([outcomes, ~outcomes])
    for name, column in context.relied_on(_LEAST_SHARE_OF_FIELD):
        values = sample.values[labelled, column]
        patterns = {"is missing": np.isnan(values), "is filled in": ~np.isnan(values)}
        if model.task == "binary":  # a field may also be left at 0, or at "none"
            usual, counts = np.unique(values, return_counts=True)
            if counts.max() > len(values) / 2:
                patterns["is off its usual value"] = values != usual[counts.argmax()]
        for wording, rows in patterns.items():
            if _marks_an_outcome(rows, outcomes):
                text = (
                    f"Possible leak: {name!r} {wording} in {rows.sum():,} of {len(rows):,} rows, "
                    f"and nearly all of those have the same outcome. {_ADVICE.format('it is')}"
                )
                yield Alert(kind="leak", features=[name], text=text)
                break


def _marks_an_outcome(rows: NDArray[np.bool_], outcomes: NDArray[np.bool_]) -> bool:
    if (count := rows.sum()) < _FEWEST_SET:
        return False
    hits, base_rate = outcomes[rows].sum(axis=0), outcomes.mean(axis=0)
    is_pure = hits >= _PURITY * count
    covers = hits >= _LEAST_COVERED * outcomes.sum(axis=0)
    # Rows that all have the usual outcome of a rare event are no surprise.
    is_surprising = (base_rate**hits < _CHANCE) & (base_rate <= 0.7)
    return bool((is_pure & covers & is_surprising).any())
