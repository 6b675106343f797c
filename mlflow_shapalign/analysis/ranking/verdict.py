"""Which setting to use, and why."""

from dataclasses import dataclass

import pandas as pd

from mlflow_shapalign.analysis.ranking.agreement import MethodRankings
from mlflow_shapalign.analysis.ranking.sample_size import (
    FEWEST_ROWS,
    overlap_curves,
    rows_needed,
    sizes_up_to,
    sufficient_size,
    tied_at_the_cut,
)
from mlflow_shapalign.results.analysis import Recommendation
from mlflow_shapalign.results.names import INTERVENTIONAL, PATH_DEPENDENT, Perturbation, Verdict
from mlflow_shapalign.results.text import counted

_NEGLIGIBLE = 0.05  # a difference in agreement that is too small to matter


@dataclass(frozen=True)
class Judgement:
    rankings: MethodRankings
    curves: pd.DataFrame
    recommendation: Recommendation
    is_stable: bool  # more rows could hardly change the recommendation


def judge(
    rankings: MethodRankings, rows: int, doubt: str | None, sample_sizes: tuple[int, ...] | None
) -> Judgement:
    """Judge the rankings after `rows` were explained. `doubt` is why PFI is no benchmark."""
    curves = overlap_curves(rankings, sizes_up_to(rows, sample_sizes))
    advice = _recommend(rankings, curves, rows, doubt)
    # Resamples vouch for a sample size only if it is well below the rows that they are drawn from.
    size_is_sure = advice.sample_size is not None and 2 * advice.sample_size <= rows
    return Judgement(rankings, curves, advice, size_is_sure and _is_settled(rankings, doubt))


def _recommend(
    rankings: MethodRankings, curves: pd.DataFrame, rows: int, doubt: str | None
) -> Recommendation:
    perturbation, verdict, reason = _decide(rankings, rows, doubt)
    size = sufficient_size(curves, perturbation)
    needed = None if size else rows_needed(rankings, perturbation)
    tied = [] if size else tied_at_the_cut(rankings, perturbation, needed)
    return Recommendation(
        perturbation=perturbation,
        verdict=verdict,
        reason=reason,
        doubt=doubt,
        sample_size=size,
        rows_needed=None if tied else needed,
        tied=tied,
    )


def _is_settled(rankings: MethodRankings, doubt: str | None) -> bool:
    """Whether more rows could hardly change the verdict."""
    low, high = rankings.agreement.difference_low, rankings.agreement.difference_high
    if doubt or low is None or high is None:
        return True
    return low > 0 or high < 0 or max(-low, high) <= _NEGLIGIBLE


def _decide(
    rankings: MethodRankings, rows: int, doubt: str | None
) -> tuple[Perturbation, Verdict, str]:
    if PATH_DEPENDENT not in rankings.estimates:
        reason = (
            "Path-dependent SHAP needs a model that is all trees over these columns, "
            "so interventional is the only setting for this model."
        )
        if doubt:
            reason += f" Permutation importance cannot confirm its ranking ({doubt})."
        elif rows < FEWEST_ROWS:
            reason += f" With only {counted(rows, 'row')} explained, its ranking is unsure."
        return (
            INTERVENTIONAL,
            "inconclusive" if rows < FEWEST_ROWS else "interventional_only",
            reason,
        )
    found = rankings.agreement
    low, high = found.difference_low, found.difference_high
    if doubt or low is None or high is None:
        return _undecided(f"Permutation importance cannot rank the features ({doubt})")
    if rows < FEWEST_ROWS:
        return _undecided(f"With only {counted(rows, 'row')} explained, neither ranking is sure")
    interventional, by_path = f"{found.interventional:.0%}", f"{found.tree_path_dependent:.0%}"
    if low > 0:
        reason = (
            "Interventional SHAP agrees with permutation importance more than path-dependent SHAP "
            f"does ({interventional} against {by_path}), by more than noise."
        )
        return INTERVENTIONAL, "interventional_better", reason
    if high < 0:
        reason = (
            "Path-dependent SHAP agrees with permutation importance more than interventional SHAP "
            f"does ({by_path} against {interventional}), by more than noise."
        )
        return PATH_DEPENDENT, "path_dependent_better", reason
    if max(-low, high) > _NEGLIGIBLE:
        return _undecided(
            "These rows cannot tell which setting agrees better with permutation importance "
            f"(interventional minus path-dependent: {100 * low:+z.0f} to {100 * high:+z.0f} points)"
        )
    reason = (
        "Path-dependent and interventional SHAP agree with permutation importance alike, to within "
        f"{100 * _NEGLIGIBLE:.0f} points ({by_path} and {interventional}), and path-dependent "
        "needs no background."
    )
    return PATH_DEPENDENT, "no_difference", reason


def _undecided(cause: str) -> tuple[Perturbation, Verdict, str]:
    reason = (
        f"{cause}, so path-dependent SHAP is only the default that needs no background, "
        "with no evidence that it is better."
    )
    return PATH_DEPENDENT, "inconclusive", reason
