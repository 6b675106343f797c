"""An `Analysis`, from what the passes measured."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlflow_shapalign import deadlines
from mlflow_shapalign.analysis.accumulators.mean_importance import MeanImportance
from mlflow_shapalign.analysis.accumulators.statistic import Leaders, Statistic
from mlflow_shapalign.analysis.alerts import NOT_ALL_ALERTS, find_alerts
from mlflow_shapalign.analysis.alerts.context import AlertContext
from mlflow_shapalign.analysis.checks import checks
from mlflow_shapalign.analysis.checksums import column_digests, label_digest
from mlflow_shapalign.analysis.droppable.joint_test import Droppable
from mlflow_shapalign.analysis.findings import findings
from mlflow_shapalign.analysis.groups.association import correlated_pairs
from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.analysis.groups.naming import after_leaders
from mlflow_shapalign.analysis.passes.conditional import ConditionalPass
from mlflow_shapalign.analysis.passes.pairs import PairPass
from mlflow_shapalign.analysis.passes.permutation import PermutationPass
from mlflow_shapalign.analysis.passes.shap import ShapPass
from mlflow_shapalign.analysis.ranking.agreement import MethodRankings
from mlflow_shapalign.analysis.ranking.sample_size import FEWEST_ROWS
from mlflow_shapalign.analysis.ranking.verdict import Judgement
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.results.analysis import Analysis, Scope, Score
from mlflow_shapalign.results.names import (
    CONDITIONAL,
    FEATURE_METHODS,
    GROUP_METHODS,
    INTERVENTIONAL,
)
from mlflow_shapalign.version import __version__

_REPLICATED_FEATURES = 500


def build_result(
    problem: Problem,
    grouping: Grouping,
    pfi: PermutationPass,
    conditional: ConditionalPass,
    droppable: Droppable,
    score: Score | None,
    shap: ShapPass,
    pairs: PairPass,
    judgement: Judgement,
    mean_importance: MeanImportance,
    statistics: Sequence[Statistic],
) -> Analysis:
    advice, of_features = judgement.recommendation, judgement.rankings
    of_groups = mean_importance.of_groups()
    groups, dependence = grouping.players.members, grouping.dependence
    group_of = {feature: name for name, members in groups.items() for feature in members}
    importance = (
        of_features.with_method(CONDITIONAL, conditional.importance)
        .table(FEATURE_METHODS, "feature")
        .assign(group=pd.Series(group_of))
        .sort_values(advice.perturbation, ascending=False, kind="stable")
    )
    group_importance = (
        of_groups.table(GROUP_METHODS, "group")
        .join(dependence.outside(groups))
        .rename_axis("group")
        .sort_values(advice.perturbation, ascending=False, kind="stable")
    )
    leaders = Leaders(advice.perturbation, list(importance.index), list(group_importance.index))
    ranked_members: dict[str, list[str]] = {name: [] for name in leaders.groups}
    for feature in leaders.features:
        ranked_members[group_of[feature]].append(feature)

    context = AlertContext(
        problem, grouping, importance, mean_importance.first_rows.values(INTERVENTIONAL)
    )
    alerts = [*(pfi.alerts or ()), *find_alerts(context)]
    fields: dict[str, Any] = {
        "score": score,
        "alerts": alerts,
        "recommendation": advice,
        "agreement": of_features.agreement,
        "group_agreement": of_groups.agreement,
        "findings": findings(
            context,
            alerts,
            pfi,
            conditional.partners,
            advice,
            of_features.agreement,
            of_groups.agreement,
            group_importance,
        ),
        "groups": groups,
        "partners": conditional.partners,
        "importance": importance,
        "group_importance": group_importance,
        "overlap": judgement.curves,
        "correlated_pairs": correlated_pairs(grouping.sample),
        "association": dependence.clustered_map(list(ranked_members.values())),
        "interactions": pairs.strongest,
        "replicates": _stored_replicates(of_features),
    }
    for statistic in statistics:
        found = statistic.result(leaders)
        fields["findings"] += found.pop("findings", [])
        fields |= found
    fields |= _with_groups_named_after_leaders(problem, fields, advice.perturbation)
    scope = _scope(problem, grouping, pfi, conditional, shap, pairs)  # last: it has the total time
    droppable = droppable.unless_distrusted(alerts, scope.alerts_checked)
    fields |= {"droppable": droppable.features, "drop_test": droppable.test}
    passed = checks(alerts, advice, of_features.agreement, scope, len(importance))
    return Analysis.model_validate(
        fields | {"scope": scope, "checks": passed, "package_version": __version__}
    )


def _with_groups_named_after_leaders(
    problem: Problem, fields: dict[str, Any], perturbation: str
) -> dict[str, Any]:
    """The fields that name groups. Which member leads is known only after the passes."""
    groups, importance, swarm = fields["groups"], fields["importance"], fields["group_swarm"]
    given, columns = problem.settings.groups or (), problem.rows.names
    new = {name: name for name in groups}
    new |= after_leaders(groups, given, columns, importance[perturbation].to_dict())
    return {
        "groups": {new[name]: members for name, members in groups.items()},
        "importance": importance.assign(group=importance["group"].map(new)),
        "group_importance": fields["group_importance"].rename(index=new),
        "group_swarm": swarm.assign(name=swarm["name"].map(new)),
    }


def _scope(
    problem: Problem,
    grouping: Grouping,
    pfi: PermutationPass,
    conditional: ConditionalPass,
    shap: ShapPass,
    pairs: PairPass,
) -> Scope:
    model, scored = problem.model, pfi.result
    lost_only_extras = all(isinstance(cut, deadlines.Extra) for cut in deadlines.cuts())
    return Scope(
        model=model.kind,
        task=model.task,
        target=problem.labels.name if problem.labels else None,
        classes=[list(map(str, known)) for known in model.classes],
        outputs=list(model.outputs),
        scale=model.scale,
        exact=not problem.compiled.needs_sampling and not shap.notes,
        sampling_error=shap.sampling_error,
        notes=problem.compiled.notes + shap.notes,
        output_gap=shap.output_gap.size,
        metric=pfi.metric.name if pfi.metric else "none",
        clusters=None if problem.clusters is None else problem.resampling.clusters,
        rows_available=len(problem.resampling.order),
        rows_explained=shap.rows_explained,
        rows_scored=len(scored.positions) if scored else 0,
        rows_matched=conditional.rows,
        rows_paired=pairs.rows,
        alerts_checked=pfi.alerts is not None
        and NOT_ALL_ALERTS not in deadlines.cuts()
        and shap.rows_explained >= FEWEST_ROWS,
        background_rows=shap.background_rows,
        background_source="hold-out" if problem.background is None else "given",
        stopped=shap.stopped if lost_only_extras else "time_limit",
        cut_short=list(map(str, deadlines.cuts())),
        column_digests=column_digests(problem.rows),
        label_digest=label_digest(problem),
        constant_features=grouping.sample.constant,
        settings=problem.settings.model_dump(mode="json"),
        seconds=problem.stopwatch.seconds(),
    )


def _stored_replicates(rankings: MethodRankings) -> pd.DataFrame:
    estimate = rankings.estimates[INTERVENTIONAL]
    leading = np.argsort(-estimate.mean, kind="stable")[:_REPLICATED_FEATURES]
    # Six digits below the largest value are plenty, and keep the stored form small.
    decimals = 6 - int(np.log10(estimate.mean.max() or 1))
    rounded = estimate.replicates[:, leading].round(decimals)
    return pd.DataFrame(rounded, columns=[rankings.names[feature] for feature in leading])
