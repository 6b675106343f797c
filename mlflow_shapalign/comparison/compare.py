"""`compare`: the gate. It runs every rule on two analyses, and passes only what it could check."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from mlflow_shapalign.comparison.blame import cause, suspects
from mlflow_shapalign.comparison.comparable import check_comparable, obstacles
from mlflow_shapalign.comparison.evidence import Evidence
from mlflow_shapalign.comparison.judging import Ruling, accepted_features, rule_on
from mlflow_shapalign.comparison.rules import RULES
from mlflow_shapalign.comparison.shares import ranking_agreement
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.comparison import Comparison, Reason
from mlflow_shapalign.settings import Settings

_CURVES_KEPT = 6  # features


def compare(
    baseline: Analysis,
    candidate: Analysis,
    *,
    score_tolerance: float | None = None,
    accept: Sequence[str] | str = (),
) -> Comparison:
    """Find out whether a candidate behaves like a baseline, and if not, which feature is the cause.

    Parameters
    ----------
    baseline, candidate : Analysis
        Of models that predict the same thing. Their rows, features and libraries may differ.
    score_tolerance : float, optional
        The share by which the loss may rise. Default: 0.2, where the rise is also beyond noise.
    accept : list of str, optional
        Features that were meant to change, or rules that may fire.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> from mlflow_shapalign import analyze
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> def trained_on(rows):
    ...     model = RandomForestRegressor(30, random_state=0).fit(rows[:300], y[:300])
    ...     return analyze(model, X[300:], y[300:])
    >>> found = compare(trained_on(X), trained_on(X.assign(bmi=-X.bmi)))
    >>> found.outcome, found.reasons[0].rule, found.suspects[0]
    ('changed', 'effect_reversed', 'bmi')
    """
    check_comparable(baseline, candidate)
    settings = Settings.of(score_tolerance=score_tolerance, accept=accept)
    old, new = baseline.importance.index, candidate.importance.index
    features = accepted_features(settings.accept, old.union(new), RULES)
    whole = Evidence(baseline, candidate, settings.score_tolerance)
    evidence = replace(whole, accepted=features) if features else whole
    blocking = obstacles(baseline, candidate)
    outcome, reasons, accepted, checked = (
        Ruling("undecided", blocking, [], [])
        if blocking
        else rule_on(evidence, RULES, settings.accept)
    )
    blamed = suspects(evidence, reasons) if outcome == "changed" else []
    shares = whole.shares
    advice = baseline.recommendation.perturbation, candidate.recommendation.perturbation
    return Comparison(
        outcome=outcome,
        reasons=_blamed_first(reasons, blamed),
        suspects=blamed,
        cause=cause(evidence, reasons, blamed) if outcome == "changed" else None,
        accepted=accepted,
        checked=checked,
        baseline_score=baseline.score,
        candidate_score=candidate.score,
        effects=_effects(whole, blamed or _most_changed(whole)),
        baseline_scale=baseline.scope.scale,
        candidate_scale=candidate.scope.scale,
        scale_factor=whole.curve_changes[1],
        movers=shares.movers,
        moved_within_groups=shares.moved_within_groups,
        shifts=shares.shifts,
        added=new.difference(old, sort=False).tolist(),
        removed=old.difference(new, sort=False).tolist(),
        baseline_perturbation=advice[0],
        candidate_perturbation=advice[1],
        recommendation_changed=advice[0] != advice[1],
        same_rows=whole.same_rows,
        **ranking_agreement(shares.shifts, baseline.agreement.top_k),
    )


def without_baseline(candidate: Analysis, why: str) -> Comparison:
    """The undecided outcome of a candidate that has nothing to be compared with."""
    return Comparison(
        outcome="undecided",
        reasons=[Reason(rule="no_baseline", text=why)],
        candidate_score=candidate.score,
        candidate_perturbation=candidate.recommendation.perturbation,
    )


def _blamed_first(reasons: list[Reason], blamed: list[str]) -> list[Reason]:
    """Reasons about other features than the first two suspects go last."""

    def place(reason: Reason) -> int:
        # With no suspect, or with many, an alert about the whole model says most.
        if reason.rule == "new_alert" and not reason.features and len(blamed) not in (1, 2):
            return 0
        return 1 if not reason.features or reason.features[0] in blamed[:2] else 2

    return sorted(reasons, key=place)


def _most_changed(evidence: Evidence) -> list[str]:
    if evidence.outputs.empty:
        return []
    return evidence.changes["distance"].sort_values(ascending=False, kind="stable").index.tolist()


def _effects(evidence: Evidence, features: list[str]) -> pd.DataFrame:
    """Both sides' curves of the first features, under the baseline's names for the outputs."""
    rank = {name: at for at, name in enumerate(features[:_CURVES_KEPT])}
    parts = []
    for side in ("baseline", "candidate"):
        table = getattr(evidence, side).effects
        names = dict(zip(evidence.outputs[side], evidence.outputs["baseline"], strict=True))
        table = table[table["feature"].isin(rank) & table["output"].isin(names)]
        parts.append(table.assign(side=side, output=table["output"].map(names)))
    both = pd.concat([part for part in parts if len(part)] or parts[:1])
    by_rank = both.sort_values("feature", key=lambda column: column.map(rank), kind="stable")
    return by_rank.reset_index(drop=True)
