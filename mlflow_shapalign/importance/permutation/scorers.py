"""Permutation importance under a metric that is no mean over rows, such as AUC or F1."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer
from sklearn.utils import ClassifierTags, RegressorTags, Tags

from mlflow_shapalign import clock, deadlines
from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.errors import SettingsError, describe, storable
from mlflow_shapalign.importance.permutation.concordance import CONCORDANCE, bind_concordance
from mlflow_shapalign.importance.permutation.metrics import (
    Metric,
    per_target,
    predicted_classes,
    responses,
)
from mlflow_shapalign.importance.permutation.shuffles import Outputs
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.resampling import Resampling
from mlflow_shapalign.importance.running_mean import RunningMean
from mlflow_shapalign.models.calls.random_state import as_the_model
from mlflow_shapalign.models.model import Model

_FOLDS, _FEWEST_FOLDS = 12, 6
_JACKKNIFE_REPEATS = 3
_FEWER_SHUFFLES = "fewer shuffles for PFI"


class _Replay(BaseEstimator):
    """An estimator for scorers to call. It answers with outputs that the kernels computed."""

    def __init__(self, model: Model, classes: list[Any], outputs: Floats) -> None:
        self.model, self.classes, self.outputs = model, classes, outputs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.classes:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags

    @property
    def classes_(self) -> Any:
        return _one_or_all(self.classes)

    def predict(self, X: Any) -> Any:
        response = self._respond(X)
        return _as_y(
            predicted_classes(self.model, response) if self.classes else response, self.classes
        )

    def predict_proba(self, X: Any) -> Any:
        if not (self.classes and self.model.has_probabilities):
            raise AttributeError("the model gives no probabilities")
        parts = per_target(self.model, self._respond(X))
        return _one_or_all([np.hstack([1 - p, p]) if p.shape[1] == 1 else p for p in parts])

    def decision_function(self, X: Any) -> Any:
        self._respond(X)
        return _as_y(self.outputs[:, : len(self.model.outputs)].round(12), [])

    def _respond(self, X: Any) -> Floats:
        if X.shape[0] != len(self.outputs):
            raise ValueError("a scorer must predict on all the rows of the X that it is given")
        return responses(self.model, self.outputs)


def _one_or_all(items: list[Any]) -> Any:
    return items[0] if len(items) == 1 else items


def _as_y(values: Any, classes: list[Any]) -> Any:
    """(rows, targets) numbers or class indices, as scikit-learn wants labels."""
    if classes:
        values = np.column_stack(
            [known[values[:, t].astype(int)] for t, known in enumerate(classes)]
        )
    return values[:, 0] if values.shape[1] == 1 else values


def bind_scorer(metric: Metric, problem: Problem, rows: Indices) -> Callable[[Floats], float]:
    """A function from the model's outputs (rows, outputs) to their score on these rows."""
    assert problem.labels
    model, X = problem.model, problem.dataset.X.take(rows).data
    y, weights = problem.labels.values[rows], problem.weights[rows]
    # A named scorer takes class 1 as the positive one. The user's own scorer knows the labels.
    named = isinstance(metric.scorer, str)
    classes = [np.arange(len(known)) if named else np.array(known) for known in model.classes]
    if metric.scorer == CONCORDANCE:
        return bind_concordance(model, y, weights)
    if metric.scorer == "roc_auc" and len(model.outputs) == 1 and set(np.unique(y)) == {0, 1}:
        return partial(_area_under_curve, weights * y[:, 0], weights * (1 - y[:, 0]))
    if metric.scorer == "neg_root_mean_squared_error" and not model.classes:
        shares = weights / weights.sum()
        return lambda outputs: -np.sqrt(shares @ np.square(responses(model, outputs) - y)).mean()

    scorer, labels = get_scorer(metric.scorer), _as_y(y, classes)
    weighted = {} if (weights == 1).all() else {"sample_weight": weights}

    def score(outputs: Floats) -> float:
        deadlines.check()
        try:
            with (
                config_context(skip_parameter_validation=True, enable_metadata_routing=False),
                nullcontext() if named else as_the_model(),
            ):
                found = float(scorer(_Replay(model, classes, outputs), X, labels, **weighted))
            if not np.isfinite(found):
                raise ValueError(f"it gives {found}")
        except (AttributeError, TypeError, ValueError) as error:
            raise SettingsError(
                f"The metric {metric.name} cannot score this {model.task} model on these rows "
                f"({storable(error)}). Choose another metric, or leave it out.",
                detail=describe(error),
            ) from error
        return found

    return score


def _area_under_curve(positive: Floats, negative: Floats, outputs: Floats) -> float:
    """As scikit-learn's, whose input checks would take ten times as long as the score."""
    _, level = np.unique(outputs[:, 0].round(12), return_inverse=True)
    tied = np.bincount(level, negative)
    return float(positive @ (tied.cumsum() - tied / 2)[level] / positive.sum() / negative.sum())


def score_drops(
    score: Callable[[Floats], float],
    outputs: Outputs,
    positions: Indices,
    donors: Indices,
    resampling: Resampling,
    deadline: float,
) -> RunningMean:
    """The drop in score when each player is shuffled, with its sampling noise.

    The noise comes from a delete-a-group jackknife over 12 folds of rows, since a bootstrap would
    need 200 scorer calls per player. It is then spread over the bootstrap's buckets, so that the
    result can be used like any other mean.
    """
    plain, shuffled = outputs
    repeats, players = shuffled.shape[1:3]
    folds = min(_FOLDS, resampling.buckets)
    baseline = score(plain)
    moving = np.flatnonzero((shuffled != plain[:, None, None]).any(axis=(0, 1, 3)))

    def drops(repeat: int, is_shuffled: Any) -> Floats:
        found, is_shuffled = np.zeros(players), np.broadcast_to(is_shuffled, (len(plain), players))
        for player in moving:
            mixed = np.where(is_shuffled[:, player, None], shuffled[:, repeat, player], plain)
            found[player] = baseline - score(mixed)
        return found

    # A round scores each player once. A repeat takes one, and its jackknife one for each fold.
    per_round = max(1, len(moving)) * deadlines.seconds_of(partial(score, plain), enough=0)
    if (rounds := (deadline - clock.now()) / per_round) < 1 + folds:
        if rounds < 1 + _FEWEST_FOLDS:
            raise deadlines.OutOfTime
        folds = int(rounds) - 1
        deadlines.note_cut(_FEWER_SHUFFLES)
    whole: list[Floats] = []
    by_fold: list[list[Floats]] = []
    for repeat in range(repeats):
        started = clock.now()
        if whole and started + per_round > deadline:
            deadlines.note_cut(_FEWER_SHUFFLES)
            break
        whole.append(drops(repeat, True))
        per_round = clock.now() - started
        if repeat >= _JACKKNIFE_REPEATS:
            continue
        if by_fold and clock.now() + folds * per_round > deadline:
            deadlines.note_cut(_FEWER_SHUFFLES)
            continue
        # Deleting a fold undoes the shuffles in which one of its rows is scored or is a donor.
        own_fold = resampling.bucket_of(positions)[:, None] % folds
        donor_fold = resampling.bucket_of(donors[:, repeat]) % folds
        kept = [(own_fold != fold) & (donor_fold != fold) for fold in range(folds)]
        by_fold.append([whole[-1] - drops(repeat, rows) for rows in kept])

    buckets = np.arange(resampling.buckets)
    noise = np.mean(by_fold, axis=0)[buckets % folds]
    noise = (noise - noise.mean(axis=0)) * folds * np.sqrt(len(buckets) / max(1, folds - 1))
    mean = RunningMean(resampling, players)
    mean.add(len(plain), buckets[None], np.mean(whole, axis=0) + noise, np.ones(len(buckets)))
    return mean
