"""A feature acts on the output in another way than before."""

import numpy as np
import pandas as pd

from mlflow_shapalign.comparison.evidence import NOTABLE_COST, Evidence, Finding
from mlflow_shapalign.comparison.feature_changes import weighted_median
from mlflow_shapalign.errors import listed

_OPPOSED = 0.03  # of all effects together
_MOSTLY_OPPOSED = 0.6
_SWAP_GAIN = 0.8
_SWAP_CHANGE = 0.05
# Retraining moves every feature's curve, so the other features show how much noise to expect.
# The lower bar is for a candidate that also scores worse.
_LARGE_CHANGE, _STANDS_OUT = 0.15, 6.0
_LARGE_IF_WORSE, _STANDS_OUT_IF_WORSE = 0.09, 4.0
NAMED = 3  # features in a sentence


def effect_reversed(evidence: Evidence) -> Finding:
    changes = evidence.changes.drop(list(evidence.accepted), errors="ignore")
    opposed, share = changes["opposed"], changes["opposed"].sum()
    found = _leading(opposed[opposed >= _OPPOSED])
    figures = {"opposed": opposed.max(), "opposed_in_all": share}
    possible = changes[["old_size", "new_size"]].min(axis=1)
    is_mostly = opposed >= _MOSTLY_OPPOSED * possible
    if share >= _MOSTLY_OPPOSED and (opposed >= 0.1 * opposed.max()).sum() > 2:
        text = "Nearly every effect points the other way, as if the labels were inverted."
        return Finding(True, text, _leading(opposed[is_mostly & (opposed > 0)]), figures)
    if not found:
        return Finding(False, "No notable effect points the other way.", figures=figures)
    how = "has reversed" if is_mostly[found[0]] else "has partly reversed"
    text = (
        f"The effect of {found[0]!r} {how}: {opposed[found[0]] / possible[found[0]]:.0%} of it "
        f"points the other way.{_likewise(found)}"
    )
    return Finding(True, text, found, figures)


def codes_swapped(evidence: Evidence) -> Finding:
    changes = evidence.changes.drop(list(evidence.accepted), errors="ignore")
    is_large = (changes["cost"] >= NOTABLE_COST / 2) & (changes["change"] >= _SWAP_CHANGE)
    found = _leading(changes["change"][is_large & (changes["swap_gain"] >= _SWAP_GAIN)])
    if not found:
        return Finding(False, "No two categories or codes have traded a notable effect.")
    first = changes.loc[found[0]]
    text = (
        f"In {found[0]!r}, {first['swapped'][0]!r} and {first['swapped'][1]!r} have traded their "
        f"effects, as if the two codes were swapped.{_likewise(found)}"
    )
    return Finding(True, text, found, {"explained": first["swap_gain"], "cost": first["cost"]})


def effect_reshaped(evidence: Evidence) -> Finding:
    changes, group = evidence.changes, evidence.shares.group
    typical, worse = _typical_change(changes), evidence.scores_worse
    least = max(_LARGE_CHANGE, _STANDS_OUT * typical)
    if worse:
        least = max(_LARGE_IF_WORSE, _STANDS_OUT_IF_WORSE * typical)
    has_partner = changes.index.isin(group.index[group.duplicated(keep=False)])
    excused = has_partner & ~changes.index.isin(evidence.not_excused)
    judged = changes[~excused & ~changes.index.isin(evidence.waived)]
    found = _leading(
        judged["change"][(judged["change"] >= least) & (judged["cost"] >= NOTABLE_COST / 2)]
    )
    if not found:
        return Finding(False, "No effect changed both notably and far more than the others did.")
    first = changes.loc[found[0]]
    moved = first["distance"] / max(first["old_size"], first["new_size"])
    text = (
        f"The effect of {found[0]!r} has changed far more than the others: its curve moved by "
        f"{moved:.0%} of its size.{_likewise(found)}"
    )
    return Finding(True, text, found, {"change": first["change"], "typical_change": typical})


def fit_worsened(evidence: Evidence) -> Finding:
    """Residuals along a feature show harm that the score of different rows is too noisy for."""
    changes = evidence.changes.drop(list(evidence.waived), errors="ignore")
    costs = changes["residual_cost"][changes["residuals_moved"] & changes["fits_worse"]]
    found = _leading(costs[costs > (evidence.score_tolerance or 0)])
    if not found:
        if not evidence.has_residuals:
            return Finding(False, "")
        return Finding(False, "The errors follow no feature clearly more than before.")
    text = (
        f"The errors now depend on {found[0]!r}: predictions are too high at some of its values "
        f"and too low at others.{_likewise(found)}"
    )
    return Finding(True, text, found, {"cost": costs.max()})


def _typical_change(changes: pd.DataFrame) -> float:
    """The median change of the features, without the one that changed most."""
    others = changes.sort_values("change").iloc[:-1]
    weights = (np.sqrt(others["old_size"]) + np.sqrt(others["new_size"])).to_numpy()
    return weighted_median(others["change"].to_numpy(), weights) if weights.any() else 0.0


def _leading(sizes: pd.Series) -> tuple[str, ...]:
    return tuple(sizes.sort_values(ascending=False, kind="stable").index)


def _likewise(found: tuple[str, ...]) -> str:
    return f" Likewise {listed(found[1:], NAMED)}." if found[1:] else ""
