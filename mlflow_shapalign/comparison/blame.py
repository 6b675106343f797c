"""Which features are to blame for a change, and whether the model or the data changed."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from mlflow_shapalign.comparison.evidence import Evidence
from mlflow_shapalign.results.comparison import Reason

_MOST_SUSPECTS = 100
_LEAST_BLAME = 0.25  # of the first suspect's
# These rules see a fault itself. The others also name the features that only make up for one.
_DIRECT = ("inputs_moved", "codes_swapped", "effect_reversed", "new_alert")
_DIRECT_WEIGHT = 2.0
_TAKER_WEIGHT = 0.6
_LABEL_ERRORS = 4.0


def suspects(evidence: Evidence, reasons: Sequence[Reason]) -> list[str]:
    """The features that the rules name, by how far their effect or their share moved."""
    named = pd.Index([name for reason in reasons for name in reason.features]).unique()
    if named.empty:
        return []
    changes = evidence.changes
    shifts = evidence.shares.shifts.reindex(changes.index.union(named, sort=False), fill_value=0)
    moved = np.sqrt(shifts["candidate"]) - np.sqrt(shifts["baseline"])
    changes = changes[["change", "input_distance"]].reindex(shifts.index, fill_value=0)
    blame = np.maximum(changes["change"], moved.abs())
    # A feature that died under an unchanged model keeps its share, but has no curve left.
    blame = np.maximum(
        blame, changes["input_distance"].where(lambda d: d > 0.3, 0) * np.sqrt(shifts["baseline"])
    )
    is_better = bool(evidence.score and evidence.score.fall < -2 * evidence.score.error)
    # When a feature breaks, others take its credit. When one leaks, it takes that of the others.
    blame[(moved < 0) if is_better else (moved > 0)] *= _TAKER_WEIGHT
    direct = [name for reason in reasons if reason.rule in _DIRECT for name in reason.features]
    blame[blame.index.isin(direct)] *= _DIRECT_WEIGHT
    blame = blame.drop(list(evidence.accepted.difference(named)), errors="ignore")
    blame = blame.sort_values(ascending=False, kind="stable")
    kept = blame.index.isin(named) & (blame >= _LEAST_BLAME * blame.iloc[0])
    kept.iloc[0] = True  # the rules may name only the features that made up for it
    return blame.index[kept][:_MOST_SUSPECTS].tolist()


def cause(
    evidence: Evidence, reasons: Sequence[Reason], blamed: Sequence[str]
) -> Literal["model", "data"] | None:
    """ "data" if the hold-outs differ where the change is, "model" if they do not, or else None."""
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
