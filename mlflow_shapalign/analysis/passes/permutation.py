"""PFI of the features and the groups, and whether it can serve as the benchmark."""

from dataclasses import dataclass

import numpy as np

from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.analysis.passes.budget import PERMUTATION_SHARE, deadline
from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.permutation.metrics import choose_metric, default_metric, responses
from mlflow_shapalign.importance.permutation.scoring import PermutationResult, score_shuffles
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.resampling import interval
from mlflow_shapalign.results.names import PERMUTATION

_FEWEST_LABELS = 30
_SKILL_Z = 2.33  # one-sided test at 1%
_LABEL_ROTATIONS = 10


@dataclass(frozen=True)
class PermutationPass:
    metric: str  # "none" where nothing can be scored
    result: PermutationResult | None
    doubt: str | None  # why PFI cannot serve as the benchmark, as a clause


def permutation_pass(problem: Problem, grouping: Grouping) -> PermutationPass:
    labels, named = problem.labels, problem.settings.metric
    if labels is None:
        return PermutationPass("none", None, _too_few_labels(0))
    if problem.model.task == "ranking" and not named:
        return PermutationPass("none", None, "a ranker needs a metric that knows its query groups")
    metric = choose_metric(problem.model, labels, named)
    if len(problem.labelled_positions) < 2:
        return PermutationPass(metric.name, None, _too_few_labels(0))
    players = [problem.features, grouping.players] if grouping.has_groups else [problem.features]
    until = deadline(problem, PERMUTATION_SHARE)
    with problem.stopwatch.timing(PERMUTATION):
        result = score_shuffles(problem, players, metric, until)
    return PermutationPass(metric.name, result, _doubt_about(result, problem))


def _too_few_labels(scored: int) -> str:
    return f"only {scored} labelled rows were scored, and it needs {_FEWEST_LABELS}"


def _doubt_about(result: PermutationResult, problem: Problem) -> str | None:
    if len(result.positions) < _FEWEST_LABELS:
        return _too_few_labels(len(result.positions))
    if not _has_skill(result, problem):
        return "the model scores no better on these rows than with their labels mixed up"
    if not any((interval(mean.replicates())[0] > 0).any() for mean in result.importances):
        return "no feature's importance stands out from zero on these rows"
    return None


def _has_skill(result: PermutationResult, problem: Problem) -> bool:
    """Whether the model does worse with all features shuffled at once.

    Beating the best constant would ask too much: an overconfident model can still rank features.
    """
    model, labels = problem.model, problem.labels
    assert labels
    row_loss = choose_metric(model, labels, default_metric(model)).row_loss
    assert row_loss

    def loss(response: Floats, y: Floats) -> Floats:
        found = row_loss(response, y)
        return -np.expm1(-found) if model.classes else found

    scored = problem.resampling.order[result.positions]
    y, weights = labels.values[scored], labels.weights[scored]
    response = responses(model, result.outputs)
    own = weights * loss(response, y)
    shares = np.zeros(len(y))
    for shift in range(1, _LABEL_ROTATIONS + 1):
        change = weights * loss(np.roll(response, shift, axis=0), y) - own
        shares += (change + np.roll(change, -shift)) / _LABEL_ROTATIONS
    return bool(shares.mean() / 2 > _SKILL_Z * shares.std() / np.sqrt(len(y)))
