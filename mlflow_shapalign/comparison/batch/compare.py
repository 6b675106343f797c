"""`compare_batch`: the steps from a model, its stored analysis and a batch to a `Comparison`."""

from typing import Any

import numpy as np
import pandas as pd

from mlflow_shapalign.analysis.accumulators.effects import labels_by_output, prediction_table
from mlflow_shapalign.analysis.accumulators.level_means import LevelMeans
from mlflow_shapalign.analysis.groups.feature_sample import FeatureSample
from mlflow_shapalign.analysis.score import score_only
from mlflow_shapalign.comparison.batch.evidence import BatchEvidence
from mlflow_shapalign.comparison.batch.input_shifts import input_shifts
from mlflow_shapalign.comparison.batch.output_moves import output_moves
from mlflow_shapalign.comparison.batch.refusal import why_refused
from mlflow_shapalign.comparison.batch.relations import misfits, ties_lost
from mlflow_shapalign.comparison.batch.rules import INPUT_RULES, RULES
from mlflow_shapalign.comparison.batch.stored_levels import StoredLevels
from mlflow_shapalign.comparison.comparable import FEWEST_ROWS, batch_obstacles
from mlflow_shapalign.comparison.evidence import residual_variance
from mlflow_shapalign.comparison.judging import accepted_features, rule_on
from mlflow_shapalign.data import Dataset, Floats
from mlflow_shapalign.errors import DataError, UnsupportedModelError, listed
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.prepare import Problem, prepare
from mlflow_shapalign.importance.stopwatch import timed
from mlflow_shapalign.models.calls.random_state import random_state_kept
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.batch import INPUT_SHARES, REST, Batch
from mlflow_shapalign.results.comparison import Comparison, Reason
from mlflow_shapalign.settings import Settings

_SURELY_OUT_OF_RANGE = 1e-3  # the chance below which the outer values are put back too


@random_state_kept()
def compare_batch(
    model: Any, stored: Analysis, dataset: Dataset, settings: Settings, name: str
) -> Comparison:
    """Compare rows with those on which the model was analysed."""
    accepted = accepted_features(settings.accept, stored.importance.index, RULES)
    fields: dict[str, Any] = {
        "basis": "batch",
        "candidate_name": name,
        "baseline_score": stored.score,
        "candidate_perturbation": stored.recommendation.perturbation,
    }
    if blocking := batch_obstacles(stored, len(dataset.X)):
        return Comparison(outcome="undecided", reasons=blocking, **fields)
    try:
        with timed(settings.time_limit) as stopwatch:
            problem = prepare(model, dataset, settings, stopwatch)
            score, (batch, features) = score_only(problem), _measure(problem, stored, name)
    except (DataError, UnsupportedModelError):
        if not (reason := why_refused(stored, dataset.X)):
            raise
        return Comparison(
            outcome="changed", reasons=[reason], suspects=reason.features, cause="data", **fields
        )
    if batch.rows < FEWEST_ROWS:
        text = (
            f"Only {batch.rows} rows were checked. Give a longer time_limit or a larger max_rows."
        )
        return Comparison(
            outcome="undecided", reasons=[Reason(rule="cut_short", text=text)], **fields
        )
    has_labels = len(problem.labelled_positions) > 0
    evidence = BatchEvidence(
        stored, batch, features, score, has_labels, settings.score_tolerance, accepted
    )
    ruling = rule_on(evidence, RULES, settings.accept)
    suspects = _suspects(ruling.reasons, features)
    return Comparison(
        **ruling._replace(reasons=_blamed_first(ruling.reasons, suspects))._asdict(),
        suspects=suspects,
        cause="data" if ruling.outcome == "changed" else None,
        candidate_score=score,
        batch=batch,
        **fields,
    )


def _measure(problem: Problem, stored: Analysis, name: str) -> tuple[Batch, pd.DataFrame]:
    """What is reported, and the fuller table of features that the rules read."""
    levels, names = StoredLevels.of_features(stored), problem.features.names
    if absent := [feature for feature in levels if feature not in names]:
        raise DataError(
            f"The batch lacks {listed(absent)}, which the model was analysed on. "
            "Give the columns of that hold-out, under the same names."
        )
    most = max(FEWEST_ROWS, 4 * BLOCK_CELLS // len(problem.rows.names))
    rows = problem.resampling.order[: problem.settings.row_limit][:most]
    frame = problem.rows.take(rows).select(list(levels)).frame().reset_index(drop=True)
    table = input_shifts(frame, levels, _design_effect(problem, stored, len(rows)))

    rng = np.random.default_rng(problem.settings.random_state)
    clipped = table["out_of_range_chance"] < _SURELY_OUT_OF_RANGE
    restored = {f: levels[f].restored(frame[f], clip=clipped[f], rng=rng) for f in levels}
    found = output_moves(problem, rows, restored)
    before = stored.predictions.set_index("output")
    rows, frame = rows[: len(found.predictions)], frame[: len(found.predictions)]
    outputs = slice(len(before))  # of very many, only the first are stored
    predicted, labels = found.predictions.T[outputs], labels_by_output(problem, rows)[outputs]
    means, units = LevelMeans.of_first(problem, len(rows)), _units(stored)

    squares = found.squared_changes[:, outputs]
    sample = FeatureSample.of(problem.rows, rows, list(levels), problem.settings.time_limit)
    table = table.join(misfits(stored, levels, frame, labels - predicted, means, units)).assign(
        impact=pd.Series(np.sqrt(squares.sum(axis=1)), names),
        cost=pd.Series(squares @ (1 / units), names),
        importance=stored.shares,
        ties_lost=ties_lost(stored, sample),
    )
    table = table.sort_values("cost", ascending=False, kind="stable")

    now = prediction_table(tuple(before.index), means, predicted, labels).set_index("output")
    shift = pd.DataFrame({"baseline": before["mean"], "batch": now["mean"]})
    shift["error"] = np.hypot(before["mean_se"], now["mean_se"])
    moves = pd.DataFrame(found.moves[:, outputs], names, list(before.index)).loc[table.index]
    rest = (now["mean"] - before["mean"] - moves.sum()).to_frame(REST).T
    moves = pd.concat([moves, rest]).rename_axis(index="feature", columns=None)
    inputs = table[["impact", "importance", *INPUT_SHARES, "constant"]]
    return Batch(name=name, rows=len(rows), outputs=shift, moves=moves, inputs=inputs), table


def _units(stored: Analysis) -> Floats:
    """What each output's squared changes count against. Targets may be in different units."""
    table = stored.predictions
    if stored.scope.task == "multiclass":
        return np.full(len(table), residual_variance(table))
    return np.array([residual_variance(table[at : at + 1]) for at in range(len(table))])


def _design_effect(problem: Problem, stored: Analysis, rows: int) -> float:
    """How many times more noise two samples have if only their clusters count as rows."""
    sizes = np.array([rows, stored.scope.rows_explained])
    clusters = [problem.resampling.clusters, stored.scope.clusters or sizes[1]]
    return float((1 / np.minimum(sizes, clusters)).sum() / (1 / sizes).sum())


def _suspects(reasons: list[Reason], features: pd.DataFrame) -> list[str]:
    """The inputs that shifted, by what that does to the predictions. Else any others named."""
    fired = [reason for reason in reasons if reason.rule != "not_checked"]
    about_inputs = {rule.__name__ for rule in INPUT_RULES}
    shifted = {name for reason in fired if reason.rule in about_inputs for name in reason.features}
    others = (name for reason in fired for name in reason.features)
    return list(features.index[features.index.isin(shifted)]) or list(dict.fromkeys(others))


def _blamed_first(reasons: list[Reason], suspects: list[str]) -> list[Reason]:
    return sorted(reasons, key=lambda reason: not suspects or reason.features[:1] != suspects[:1])
