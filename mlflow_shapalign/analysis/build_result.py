"""An `Analysis`, from what was measured."""

import zlib

import numpy as np
import pandas as pd

from mlflow_shapalign.analysis.accumulators.beeswarm import swarm
from mlflow_shapalign.analysis.agreement import Evidence
from mlflow_shapalign.analysis.checks import checks
from mlflow_shapalign.analysis.findings import findings
from mlflow_shapalign.analysis.groups.association import correlated_pairs
from mlflow_shapalign.analysis.shap_pass import Survey
from mlflow_shapalign.analysis.study import Study
from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.results.analysis import Analysis, Recommendation, Scope
from mlflow_shapalign.results.names import METHODS, PERTURBATIONS
from mlflow_shapalign.version import __version__

_FEATURES_PER_OUTPUT = 100
_REPLICATED_FEATURES = 500
_DIGEST_COLUMNS = 30
_DIGEST_ROWS = 200


def assemble(
    survey: Survey, by_feature: Evidence, curves: pd.DataFrame, recommendation: Recommendation
) -> Analysis:
    study, perturbation, by_group = (
        survey.study,
        recommendation.perturbation,
        survey.group_evidence(),
    )
    groups, outputs = study.groups, study.checked.model.outputs
    group_of = {feature: name for name, members in groups.members.items() for feature in members}
    importance = (
        by_feature.table(METHODS, "feature")
        .assign(group=pd.Series(group_of))
        .sort_values(perturbation, ascending=False, kind="stable")
    )
    group_importance = (
        by_group.table([*METHODS, "group_shapley"], "group")
        .join(study.dependence.outside(groups.members))
        .rename_axis("group")
        .sort_values(perturbation, ascending=False, kind="stable")
    )
    leading, leading_groups = importance.index.tolist(), group_importance.index.tolist()
    places = importance.groupby("group").indices
    values = survey.kept_values(perturbation)
    return Analysis(
        recommendation=recommendation,
        agreement=by_feature.agreement,
        group_agreement=by_group.agreement,
        findings=findings(
            study, recommendation, importance, by_feature.agreement, by_group.agreement
        ),
        groups=groups.members,
        importance=importance,
        group_importance=group_importance,
        output_importance=_by_output(survey, leading[:_FEATURES_PER_OUTPUT]),
        overlap=curves,
        correlated_pairs=correlated_pairs(study.sample),
        association=study.dependence.map_of(
            [[leading[at] for at in places[g]] for g in leading_groups]
        ),
        swarm=swarm(values, study.features, leading, outputs, study.sample),
        group_swarm=swarm(groups.add_up(values), groups, leading_groups, outputs, study.sample),
        replicates=_replicates(by_feature),
        shap_values=_shap_values(study, values) if study.settings.log_shap_values else None,
        scope=(scope := _scope(survey)),
        checks=checks(recommendation, by_feature.agreement, scope, len(leading)),
        package_version=__version__,
    )


def _scope(survey: Survey) -> Scope:
    study, permuted = survey.study, survey.permuted
    model, labels = study.checked.model, study.hold_out.labels
    return Scope(
        model=model.kind,
        task=model.task,
        target=labels.name if labels else None,
        classes=[list(map(str, known)) for known in model.classes],
        outputs=list(model.outputs),
        scale=model.scale,
        exact=study.checked.exact,
        notes=study.checked.notes,
        output_gap=survey.output_gap,
        metric=study.metric.name if study.metric else "none",
        rows_available=len(study.hold_out.order),
        rows_explained=survey.explained,
        rows_scored=len(permuted.scored) if permuted else 0,
        background_rows=len(study.background),
        background_source="given" if study.background_given else "hold-out",
        stopped="time_limit" if permuted and permuted.cut_short else survey.stopped,
        column_digests=_column_digests(study.hold_out.rows),
        constant_features=study.sample.constant,
        settings=study.settings.model_dump(mode="json"),
        seconds=study.stopwatch.seconds(),
    )


def _by_output(survey: Survey, leading: list[str]) -> pd.DataFrame:
    outputs = survey.study.checked.model.outputs
    index = pd.MultiIndex.from_product([outputs, leading], names=["output", "feature"])
    rows = pd.Index(survey.study.features.names).get_indexer(leading)
    means = {name: mean[rows].T.ravel() for name, mean in survey.mean_by_output().items()}
    table = pd.DataFrame(means, index).reindex(columns=PERTURBATIONS).reset_index()
    return table if len(outputs) > 1 else table[:0]


def _replicates(evidence: Evidence) -> pd.DataFrame:
    estimate = evidence.estimates["interventional"]
    leading = np.argsort(-estimate.mean, kind="stable")[:_REPLICATED_FEATURES]
    # Six digits below the largest value are plenty, and keep the stored form small.
    decimals = 6 - int(np.log10(estimate.mean.max() or 1))
    rounded = estimate.replicates[:, leading].round(decimals)
    return pd.DataFrame(rounded, columns=[evidence.names[feature] for feature in leading])


def _shap_values(study: Study, values: Floats) -> pd.DataFrame:
    rows, outputs = study.hold_out.order[: len(values)], study.checked.model.outputs
    index = pd.MultiIndex.from_product([rows, outputs], names=["row", "output"])
    table = pd.DataFrame(values.swapaxes(1, 2).reshape(len(index), -1), index, study.features.names)
    return table.sort_index(level="row", sort_remaining=False).reset_index(allow_duplicates=True)


def _column_digests(rows: Table) -> dict[str, str]:
    """Short checksums over the first rows. They tell equal columns apart from others, no more."""
    frame = rows.take(slice(_DIGEST_ROWS)).select(sorted(rows.names)[:_DIGEST_COLUMNS]).frame()
    return {
        name: f"{zlib.crc32(repr(column.tolist()).encode()) & 0xFFFF:04x}"
        for name, column in frame.items()
    }
