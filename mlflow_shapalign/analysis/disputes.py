"""Features that SHAP and PFI rank far apart: what that means, and what to do about it.

SHAP says how much a feature moves the predictions, and PFI how much it helps them on new rows.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from mlflow_shapalign.analysis.alerts.context import AlertContext
from mlflow_shapalign.errors import listed
from mlflow_shapalign.results.names import CONDITIONAL, METHOD_LABELS, PERMUTATION, PERTURBATIONS

_MOST_DISPUTES = 3
_CONCENTRATED = 0.5  # share of a feature's |SHAP| that lies in a tenth of the rows
_LOW, _HIGH = f"{PERMUTATION}_low", f"{PERMUTATION}_high"
_OWN_LOW, _OWN_HIGH = f"{CONDITIONAL}_low", f"{CONDITIONAL}_high"
_MOSTLY = 0.5


def about_disputes(
    context: AlertContext,
    groups: pd.DataFrame,
    partners: dict[str, list[str]],
    alerted: list[str],
    recommended: str,
    top_k: int,
) -> Iterator[str]:
    """A finding per disputed feature. `groups` is `Analysis.group_importance`."""
    importance = context.importance
    disputed_by: dict[str, str] = {}
    for perturbation in dict.fromkeys([recommended, *PERTURBATIONS]):
        for name in _ranked_apart(importance.drop(alerted), perturbation, top_k):
            disputed_by.setdefault(name, perturbation)
    for name, perturbation in list(disputed_by.items())[:_MOST_DISPUTES]:
        own = importance.loc[name]
        by_shap, by_pfi = own[f"{perturbation}_rank"], own[f"{PERMUTATION}_rank"]
        group = groups.loc[own["group"]]
        members = importance[importance["group"] == own["group"]].drop(name)
        alike_in = listed(partners.get(name, ()), 3)
        if by_shap < by_pfi:
            advice = _used_more_than_it_helps(own, members, group, alike_in)
        else:
            advice = _helps_more_than_it_is_used(own, alike_in, _top_tenth(context, name))
        yield (
            f"{name!r} ranks {by_shap:.0f} by {METHOD_LABELS[perturbation].lower()} SHAP but "
            f"{by_pfi:.0f} by permutation importance. {advice}"
        )


def _ranked_apart(importance: pd.DataFrame, perturbation: str, top_k: int) -> pd.Index:
    parts = ("low", "rank", "rank_low", "rank_high")
    shap, pfi = (
        {part: importance[f"{method}_{part}"] for part in parts}
        for method in (perturbation, PERMUTATION)
    )
    apart = (shap["rank_high"] < pfi["rank_low"]) | (shap["rank_low"] > pfi["rank_high"])
    best, gap = np.minimum(shap["rank"], pfi["rank"]), (shap["rank"] - pfi["rank"]).abs()
    # A high rank counts only where the value behind it is above zero.
    is_real = pfi["low"].where(pfi["rank"] < shap["rank"], shap["low"]) > 0
    far = apart & is_real & (best <= top_k) & (gap >= np.maximum(best, 3))
    return (gap / best)[far].sort_values(ascending=False).index


def _used_more_than_it_helps(
    own: pd.Series, members: pd.DataFrame, group: pd.Series, alike_in: str
) -> str:
    """`members` are the others in its group. `alike_in` lists its partners in conditional PFI."""
    adds_its_own = alike_in and own[_OWN_LOW] > 0
    if len(members) and group[_LOW] > max(0, own[_HIGH], members[PERMUTATION].sum()):
        advice = "Keep or drop them as a group."
        if adds_its_own:
            advice = "Keep it: it also helps among rows that are alike in its partners."
        return (
            f"A partner covers for it: shuffled together with {listed(members.index, 3)}, the "
            f"score falls by more than for either alone. {advice}"
        )
    if adds_its_own:
        return (
            "The model leans on it more than it helps on new rows. It still adds something that "
            f"{alike_in} cannot give, so try more regularisation before you drop it."
        )
    if alike_in and group[_LOW] > 0:
        return (
            f"The model leans on it, but among new rows that are alike in {alike_in} it shows no "
            "gain. Retrain without it and compare the scores."
        )
    if own[_LOW] > 0:
        return (
            "The model leans on it more than it helps on new rows, as after overfitting or drift. "
            "It still helps, so try more regularisation before you drop it."
        )
    whole_group = len(members) and group[_LOW] <= 0
    return (
        "The model leans on it, but it shows no gain on new rows, as after overfitting or drift. "
        f"Retrain without {'its group' if whole_group else 'it'} and compare the scores."
    )


def _helps_more_than_it_is_used(own: pd.Series, alike_in: str, top_tenth: float) -> str:
    if alike_in and own[_OWN_HIGH] < _MOSTLY * own[_LOW]:
        share = max(0, own[CONDITIONAL] / own[PERMUTATION])
        return (
            f"Shuffling it apart from {alike_in} makes rows that do not occur. Among rows that are "
            f"alike there, a shuffle costs {share:.0%} as much, so PFI overstates what it adds."
        )
    keep = "Do not drop it for its SHAP rank"
    if top_tenth >= _CONCENTRATED:
        return (
            f"It matters a lot for few rows, which a mean hides: a tenth of them carry "
            f"{top_tenth:.0%} of its SHAP values. {keep}, and check those rows' values."
        )
    also = f", also those alike in {alike_in}" if alike_in and own[_OWN_LOW] > 0 else ""
    return f"It moves the predictions little on average, but new rows need it{also}. {keep}."


def _top_tenth(context: AlertContext, name: str) -> float:
    """The share of a feature's |SHAP| in the tenth of the rows that have the most."""
    values = context.values[:, context.problem.features.names.index(name)]
    sizes = np.sort(np.abs(values).mean(axis=1))[::-1]
    return float(sizes[: len(sizes) // 10].sum() / (sizes.sum() or 1))
