"""Log loss after Platt scaling, so that PFI measures lost information and not miscalibration.

A class-weighted model overstates its rare class. Shuffling one of its best features can then lower
its plain log loss. So a slope and a shift are fitted to the log-odds once, on the unshuffled rows,
and every shuffle is scored through them (Platt 1999).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import chdtri, expit, log_softmax, logit

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.importance.permutation.metrics import per_target, responses
from mlflow_shapalign.importance.permutation.predictions import Predictions
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.running_mean import RunningMean
from mlflow_shapalign.models.model import Model

_SIGNIFICANCE = 0.01
_LEAST_GAIN = 0.01  # the share of the loss that miscalibration must cost, to matter
_LEAST_SLOPE = 0.01  # per standard deviation of the scores; a model that needs less has no skill
_TINY = 1e-15
_MOST_CELLS = 200_000  # rows times classes that a fit uses


@dataclass(frozen=True)
class _Scaling:
    """One target's Platt scaling. A binary target has scores for its second class only."""

    floor: float | None  # the least probability that is told from 0; None for decision scores
    slope: float
    shifts: Floats

    def loss(self, response: Floats, y: Floats) -> Floats:
        return _log_loss(self.slope * _scores(response, self.floor) + self.shifts, y)


@dataclass(frozen=True)
class CalibratedLogLoss:
    model: Model
    scalings: tuple[_Scaling, ...]
    is_needed: bool  # the model has no probabilities, or ones that could misrank its features
    # (replicates, 1): the slope's relative error. PFI is about proportional to the slope.
    slope_noise: Floats

    def __call__(self, response: Floats, y: Floats) -> Floats:
        parts = zip(self.scalings, _by_target(self.model, response), strict=True)
        losses = [scaling.loss(part, y[..., t]) for t, (scaling, part) in enumerate(parts)]
        return losses[0] if len(losses) == 1 else np.mean(losses, axis=0)


def fit_calibration(problem: Problem, predictions: Predictions) -> CalibratedLogLoss | None:
    """None where no positive slope fits: scaling must not make an inverted model look skilled."""
    model = problem.model
    used = slice(max(2, _MOST_CELLS // len(model.outputs)))
    y, weights = predictions.y[used], predictions.weights[used]
    weights = weights * weights.sum() / np.square(weights).sum()  # adds up to the effective rows
    has_probabilities = bool(model.classes) and model.has_probabilities
    scalings, influences, own_loss, gain, freedom = [], [], 0.0, 0.0, 0
    for target, part in enumerate(_by_target(model, responses(model, predictions.outputs[used]))):
        floor, labels = _probability_floor(part) if has_probabilities else None, y[:, target]
        scores = _scores(part, floor)
        if (fitted := _fit(scores, labels, weights)) is None:
            return None
        scalings.append(_Scaling(floor, fitted.slope, fitted.shifts))
        influences.append(fitted.influence)
        # Underconfidence scales all importances alike. Bias and overconfidence reorder them.
        if fitted.slope > 1:
            fitted = _fit(scores, labels, weights, steepest=1.0) or fitted
        own = weights @ _log_loss(_scores(part, floor and _TINY), labels)
        own_loss += own
        gain += own - weights @ _log_loss(fitted.slope * scores + fitted.shifts, labels)
        freedom += max(2, part.shape[1])
    slope_noise, design_effect = _slope_noise(
        problem, predictions.positions[used], np.mean(influences, axis=0), weights
    )
    is_significant = 2 * gain / design_effect > chdtri(freedom, _SIGNIFICANCE)
    is_needed = not has_probabilities or (is_significant and gain > _LEAST_GAIN * own_loss)
    return CalibratedLogLoss(model, tuple(scalings), bool(is_needed), slope_noise)


def _slope_noise(
    problem: Problem, positions: Indices, influence: Floats, weights: Floats
) -> tuple[Floats, float]:
    """The slope's relative error in each resample, and how much clusters raise its variance."""
    error = RunningMean(problem.resampling, 1)
    error.add_rows(positions, influence[:, None], weights)
    noise = error.replicates() - error.mean
    if problem.clusters is None:
        return noise, 1.0
    if_independent = np.square(weights * influence).sum() / weights.sum() ** 2
    return noise, max(1.0, noise.var() / (if_independent or 1))


def _by_target(model: Model, response: Floats) -> list[Floats]:
    return list(per_target(model, response)) if model.classes else [response]


def _probability_floor(probabilities: Floats) -> float:
    """Half the least probability given, so that a forest's exact 0 and 1 have finite log-odds."""
    both = np.concatenate([probabilities, 1 - probabilities])
    return max(_TINY, float(both[both > 0].min()) / 2)


def _scores(response: Floats, floor: float | None) -> Floats:
    if floor is None:
        return response
    probabilities = response.clip(floor, 1 - floor)
    return logit(probabilities) if response.shape[-1] == 1 else np.log(probabilities)


def _log_loss(log_odds: Floats, y: Floats) -> Floats:
    if log_odds.shape[-1] == 1:
        against = log_odds[..., 0] * (1 - 2 * y)
        return np.maximum(against, 0) + np.log1p(np.exp(-np.abs(against)))
    chosen = np.take_along_axis(log_softmax(log_odds, axis=-1), y[..., None].astype(int), axis=-1)
    return -chosen[..., 0]


class _Fit(NamedTuple):
    slope: float
    shifts: Floats
    influence: Floats  # each row's influence on the log of the slope


def _fit(scores: Floats, y: Floats, weights: Floats, steepest: float = np.inf) -> _Fit | None:
    """The slope and the shifts of greatest likelihood."""
    binary, classes = scores.shape[1] == 1, max(2, scores.shape[1])
    centre = scores.mean(axis=0)
    spread = float(np.sqrt(np.square(scores - centre).mean()))
    if spread == 0 or np.ptp(y) == 0:
        return None
    standard, shares = (scores - centre) / spread, weights / weights.sum()
    # Platt's softened labels keep the slope finite where the scores separate the classes.
    labels = np.eye(classes)[y.astype(int)]
    softening = 1 / (labels @ labels.sum(axis=0) + 2)[:, None]
    labels = labels * (1 - softening) + (1 - labels) * softening / (classes - 1)

    def losses_and_gradients(parameters: Floats) -> tuple[Floats, Floats]:
        log_odds = parameters[0] * standard + parameters[1:]
        if binary:
            losses = np.logaddexp(0, log_odds) - labels[:, 1:] * log_odds
            errors = expit(log_odds) - labels[:, 1:]
        else:
            log_probabilities = log_softmax(log_odds, axis=1)
            losses, errors = -labels * log_probabilities, np.exp(log_probabilities) - labels
        return losses.sum(axis=1), np.column_stack([(errors * standard).sum(axis=1), errors])

    def means(parameters: Floats) -> list[Floats]:
        return [shares @ of_rows for of_rows in losses_and_gradients(parameters)]

    start = np.append(1.0, np.zeros(scores.shape[1]))
    bounds = [(None, steepest * spread)] + [(None, None)] * scores.shape[1]
    best = minimize(means, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-10).x
    slope, shifts = best[0], best[1:]
    if slope < _LEAST_SLOPE:
        return None
    # The gradients' outer product stands for the Hessian.
    _, gradients = losses_and_gradients(best)
    inverse = np.linalg.pinv(gradients.T @ (shares[:, None] * gradients), rtol=1e-10)
    return _Fit(
        slope / spread, shifts - slope / spread * centre, -gradients @ inverse[:, 0] / slope
    )
