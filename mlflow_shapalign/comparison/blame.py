"""Which features are to blame for a change, and whether the model or the data changed."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from mlflow_shapalign.comparison.evidence import Evidence
from mlflow_shapalign.comparison.feature_changes import common_factor
from mlflow_shapalign.results.comparison import Reason

_MOST_SUSPECTS = 100
_LEAST_BLAME = 0.25  # of the first suspect's
# These rules see a fault itself. The others also name the features that only make up for one.
_DIRECT = ("inputs_moved", "codes_swapped", "effect_reversed", "new_alert")
_DIRECT_WEIGHT = 2.0
_TAKER_WEIGHT = 0.6  # for a feature that only absorbed another's change in credit
_LEAST_CHANGE, _STANDS_OUT = 0.08, 3.5  # for a feature that no rule names
_MUCH_MOVED = 0.3  # share of rows with other values
_LABEL_ERRORS = 4.0  # standard errors by which the labels' mean must move


def suspects(evidence: Evidence, reasons: Sequence[Reason]) -> list[str]:
    """The features that the rules name, by how far their effect or their share moved."""
    if evidence.is_inverted:
        return []
    if any(reason.rule == "output_rescaled" for reason in reasons):  # then every feature misfits
        reasons = [reason for reason in reasons if reason.rule != "fit_worsened"]
    named = pd.Index([name for reason in reasons for name in reason.features]).unique()
    blame = _blame(evidence, evidence.shares.shifts.index.union(named, sort=False))
    direct = [name for reason in reasons if reason.rule in _DIRECT for name in reason.features]
    blame[blame.index.isin(direct)] *= _DIRECT_WEIGHT
    blame = blame.sort_values(ascending=False, kind="stable")
    # A fault that shows only in the score or the output may still be one feature's.
    if named.empty and blame.iloc[0] < max(_LEAST_CHANGE, _STANDS_OUT * evidence.typical_change):
        return []
    kept = blame.index.isin(named) & (blame >= _LEAST_BLAME * blame.iloc[0]).to_numpy()
    kept[0] = True  # the rules may name only the features that made up for it
    return blame.index[kept][:_MOST_SUSPECTS].tolist()


def _blame(evidence: Evidence, features: pd.Index) -> pd.Series:
    """How far each feature moved, in square roots of shares of importance, as `change` is."""
    shares = evidence.shares.shifts[["baseline", "candidate"]].reindex(features, fill_value=0)
    changes = evidence.changes[["change", "input_distance"]].reindex(features, fill_value=0)
    # One feature's gain shrinks all other shares alike, which is no fault of theirs.
    shares["candidate"] /= common_factor(shares.to_numpy(), same_scale=False)
    roots = np.sqrt(shares / (shares.sum().mean() or 1))
    moved = roots["candidate"] - roots["baseline"]
    blame = np.maximum(changes["change"], moved.abs())
    # When a feature breaks, others take its credit. When one leaks, it takes that of the others.
    is_better = bool(evidence.score and evidence.score.fall < -2 * evidence.score.error)
    blame[(moved < 0) if is_better else (moved > 0)] *= _TAKER_WEIGHT
    # An input that went constant under the same model keeps its share, and has no curve to compare.
    lost = changes["input_distance"].where(changes["input_distance"] > _MUCH_MOVED, 0)
    return np.maximum(blame, lost * roots["baseline"])


def cause(
    evidence: Evidence, reasons: Sequence[Reason], blamed: Sequence[str]
) -> Literal["model", "data"] | None:
    """The data, if the hold-outs differ where the change is. The model, if they look alike."""
    if evidence.same_rows:
        return "model"
    old, new = evidence.predictions
    noise = np.hypot(old["label_mean_se"], new["label_mean_se"])
    labels_moved = ((new["label_mean"] - old["label_mean"]).abs() > _LABEL_ERRORS * noise).any()
    constant = set(evidence.candidate.scope.constant_features)
    constant ^= set(evidence.baseline.scope.constant_features)
    drifted = {*evidence.changes.index[evidence.changes["inputs_drifted"]], *constant}
    if drifted.intersection(blamed[:1] or evidence.relied_on.index) or (
        labels_moved and not blamed
    ):
        return "data"
    if labels_moved or drifted.intersection(evidence.relied_on.index):
        return None
    # The other rules read the labels, whose link to the features may be what changed.
    of_the_model = {reason.rule for reason in reasons} - {"score_fell", "fit_worsened", "new_alert"}
    return "model" if of_the_model else None
