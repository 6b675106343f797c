"""What a reviewer should know beside the alerts, in plain words."""

from collections.abc import Iterator

import pandas as pd

from mlflow_shapalign.analysis.alerts.context import AlertContext
from mlflow_shapalign.analysis.checks import FAR_BELOW
from mlflow_shapalign.analysis.disputes import about_disputes
from mlflow_shapalign.analysis.passes.permutation import PermutationPass
from mlflow_shapalign.errors import listed
from mlflow_shapalign.importance.clusters import FEWEST_CLUSTERS
from mlflow_shapalign.importance.permutation.default_metric import CALIBRATED_LOG_LOSS
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.results.analysis import Agreement, Alert, Recommendation
from mlflow_shapalign.results.names import METHODS, PERMUTATION, PERTURBATIONS
from mlflow_shapalign.results.text import counted

_DOMINANT = 0.75  # share of the importance


def findings(
    context: AlertContext,
    alerts: list[Alert],
    pfi: PermutationPass,
    partners: dict[str, list[str]],
    advice: Recommendation,
    features: Agreement,
    groups: Agreement,
    group_importance: pd.DataFrame,
) -> list[str]:
    """The alerts first. A feature that has an alert gets no further finding."""
    importance, grouping = context.importance, context.grouping
    alerted = [feature for alert in alerts for feature in alert.features]
    found = [
        *(alert.text for alert in alerts),
        *_about_dominance(context.shares, alerted),
        *_about_constants(importance, grouping.sample.constant),
        *_about_clusters(context.problem),
        *_about_the_metric(context.problem, pfi),
    ]
    if not advice.doubt:
        found += about_disputes(
            context, group_importance, partners, alerted, advice.perturbation, features.top_k
        )
        found += _about_agreement(importance, features, groups if grouping.has_groups else None)
    return found


def _about_dominance(shares: pd.Series, alerted: list[str]) -> Iterator[str]:
    if len(shares) > 2 and shares.iloc[0] >= _DOMINANT and shares.index[0] not in alerted:
        yield (
            f"{shares.index[0]!r} alone carries {shares.iloc[0]:.0%} of the importance. "
            "Check that it is known at prediction time."
        )


def _about_constants(importance: pd.DataFrame, constant: list[str]) -> Iterator[str]:
    used = importance.loc[constant, list(PERTURBATIONS)].gt(0).any(axis=1)
    if used.any():
        yield (
            f"The model splits on {listed(used.index[used], 4)}, but the hold-out rows sampled "
            "have one value there, so shuffling cannot show any effect."
        )


def _about_clusters(problem: Problem) -> Iterator[str]:
    clusters, count = problem.clusters, problem.resampling.clusters
    if clusters is None:
        return
    if problem.settings.cluster is None:
        yield (
            f"The rows are not independent: {clusters.description} are alike in other ways too. "
            f"So the intervals resample {count:,} clusters of rows. If a column says which rows go "
            "together, name it with the setting cluster."
        )
    elif count < FEWEST_CLUSTERS:
        yield f"The intervals rest on only {counted(count, 'cluster')} of rows, so they are rough."


def _about_the_metric(problem: Problem, pfi: PermutationPass) -> Iterator[str]:
    is_calibrated = pfi.metric and pfi.metric.name == CALIBRATED_LOG_LOSS
    if is_calibrated and problem.model.loss.name == "custom":
        yield (
            "The model was trained on a custom loss. Permutation importance takes its output as a "
            "score for the classes, and measures log loss after a calibration on these rows."
        )


def _about_agreement(
    importance: pd.DataFrame, features: Agreement, groups: Agreement | None
) -> Iterator[str]:
    def best(found: Agreement) -> float:
        return max(found.interventional or 0, found.tree_path_dependent or 0)

    # Swapped neighbours cost much agreement in a short list, so the top sets must differ too.
    leading = (importance[[f"{method}_rank" for method in METHODS]] <= features.top_k).T
    same_top = leading.eq(leading.loc[f"{PERMUTATION}_rank"]).all(axis=1).sum() > 1
    if not same_top and best(features) < (features.permutation or 0) - FAR_BELOW:
        advice = ""
        if groups and round(best(groups), 2) > round(best(features), 2):
            advice = f" Look at the groups, where agreement is {best(groups):.0%}."
        yield (
            f"SHAP agrees with permutation importance by at most {best(features):.0%}, against "
            f"{features.permutation:.0%} for permutation importance with itself. That benchmark "
            f"is not the truth: it also scores shuffled rows that cannot occur.{advice}"
        )
