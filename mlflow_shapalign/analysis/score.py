"""How good the model is on the hold-out, by the user's metric or the loss it was trained on."""

from dataclasses import replace

import numpy as np

from mlflow_shapalign import clock, deadlines
from mlflow_shapalign.analysis.passes.budget import PERMUTATION_SHARE, deadline
from mlflow_shapalign.analysis.passes.permutation import PermutationPass
from mlflow_shapalign.data import Floats, blocks
from mlflow_shapalign.errors import SettingsError
from mlflow_shapalign.importance.batching import SLACK
from mlflow_shapalign.importance.permutation.default_metric import NoDefaultMetricError, own_metric
from mlflow_shapalign.importance.permutation.metrics import Metric, model_to_score, responses
from mlflow_shapalign.importance.permutation.predictions import Predictions, predict_labelled
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.resampling import interval
from mlflow_shapalign.importance.running_mean import RunningMean
from mlflow_shapalign.models.safe_call import quietly
from mlflow_shapalign.results.analysis import Score
from mlflow_shapalign.results.names import FEWEST_ROWS_DESCRIBED, PERMUTATION

_FOLDS = 20
_FEWEST_CLUSTERS = 3  # for an interval
_BLOCK_ROWS = 1_024


def score_model(problem: Problem, pfi: PermutationPass) -> Score | None:
    """None without a metric, or with so few labels that a score would describe single rows."""
    metric, predictions = pfi.own_metric, pfi.predictions
    if not metric or not predictions:
        return None
    until = deadline(problem, PERMUTATION_SHARE)
    with problem.stopwatch.timing(PERMUTATION), deadlines.optional("no score", until + SLACK):
        return _score(problem, metric, with_own_classes(problem, metric, predictions), until)
    return None


def score_only(problem: Problem) -> Score | None:
    """The same score, without shuffling anything."""
    if len(problem.labelled_positions) < FEWEST_ROWS_DESCRIBED:
        return None
    try:
        metric = own_metric(problem)
    except NoDefaultMetricError:
        return None
    until = deadline(problem, PERMUTATION_SHARE)
    predictions = predict_labelled(problem, until, problem.settings.row_limit)
    return score_model(problem, PermutationPass(None, predictions, own_metric=metric))


def score_part(problem: Problem, metric: Metric, part: Predictions, until: float) -> Score | None:
    """The score on some of the rows. None where it is undefined, as AUC is for one class."""
    if metric.name == "r2":  # its row loss divides by the variance of all the labels
        metric = replace(metric, row_loss=None)
    try:
        with quietly():
            score = _score(problem, metric, part, until)
    except SettingsError:
        return None
    if score and len(np.unique(problem.resampling.bucket_of(part.positions))) < _FEWEST_CLUSTERS:
        return score.model_copy(update={"low": None, "high": None})
    return score


def _score(
    problem: Problem, metric: Metric, predictions: Predictions, until: float
) -> Score | None:
    if len(predictions.rows) < FEWEST_ROWS_DESCRIBED:
        return None
    if metric.row_loss:
        value, replicates = _by_row_loss(problem, metric, predictions)
    else:
        value, replicates = _by_scorer(problem, metric, predictions, until)
    if not np.isfinite(value):
        return None
    if not np.isfinite(replicates).all():
        replicates = np.empty(0)
    low, high = interval(replicates) if len(replicates) else (None, None)
    return Score(
        metric=metric.name,
        value=value,
        low=low,
        high=high,
        rows=len(predictions.rows),
        replicates=replicates.tolist(),
    )


def with_own_classes(problem: Problem, metric: Metric, predictions: Predictions) -> Predictions:
    """Append the classes that a black box's own `predict` names, if the metric may read them."""
    own_classes = problem.model.own_classes
    if not own_classes or model_to_score(problem, metric) is problem.compiled:
        return predictions
    parts = blocks(len(predictions.rows), _BLOCK_ROWS)
    classes = np.vstack([own_classes(problem.rows.take(predictions.rows[part])) for part in parts])
    return replace(predictions, outputs=np.hstack([predictions.outputs, classes]))


def _by_row_loss(
    problem: Problem, metric: Metric, predictions: Predictions
) -> tuple[float, Floats]:
    assert metric.row_loss
    losses = metric.row_loss(responses(problem.model, predictions.outputs), predictions.y)
    mean = RunningMean(problem.resampling, 1)
    mean.add_rows(predictions.positions, losses[:, None], predictions.weights)
    # Accuracy and R² are 1 minus their mean row loss.
    best = 0 if metric.name.startswith("neg_") else 1
    return float(best - mean.mean[0]), best - mean.replicates()[:, 0]


def _by_scorer(
    problem: Problem, metric: Metric, predictions: Predictions, until: float
) -> tuple[float, Floats]:
    """The noise is from a delete-a-group jackknife, as a bootstrap would take 200 scorer calls."""
    # Importing scikit-learn's scorers takes longer than most analyses.
    from mlflow_shapalign.importance.permutation.scorers import bind_scorer

    as_given = np.argsort(predictions.rows)  # query groups rely on the user's order
    rows, outputs = predictions.rows[as_given], predictions.outputs[as_given]
    resampling, started = problem.resampling, clock.now()
    value = bind_scorer(metric, problem, rows)(outputs)
    folds = min(_FOLDS, resampling.buckets)
    finished = started + folds * (clock.now() - started)
    if finished > until:
        deadlines.note_cut("no interval for a score")
    if folds < 2 or finished > until:
        return value, np.empty(0)
    fold_of = resampling.bucket_of(predictions.positions[as_given]) % folds
    try:
        without = np.array(
            [
                bind_scorer(metric, problem, rows[fold_of != fold])(outputs[fold_of != fold])
                for fold in range(folds)
            ]
        )
    except Exception:  # a user's scorer may need all the rows, as one with query groups does
        return value, np.empty(0)
    pseudo_values = (folds - 1) * (without.mean() - without)
    deviations = resampling.draw(folds, among=folds) @ pseudo_values / folds
    return value, value + deviations * np.sqrt(folds / (folds - 1))
