"""Which metric scores a model where the user names none: the loss that it was trained on."""

from dataclasses import replace
from functools import partial

import numpy as np

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.errors import SettingsError
from mlflow_shapalign.importance.permutation import regression_losses as losses
from mlflow_shapalign.importance.permutation.calibration import fit_calibration
from mlflow_shapalign.importance.permutation.concordance import CONCORDANCE
from mlflow_shapalign.importance.permutation.metrics import (
    Metric,
    named_metric,
    over_outputs,
    predicted_classes,
    responses,
)
from mlflow_shapalign.importance.permutation.predictions import Predictions
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.models.model import Model

CALIBRATED_LOG_LOSS = "neg_calibrated_log_loss"
_OVERPREDICTED = 1.5  # times a class's share of the labels
_LEAST_MEAN = 1e-3  # of the labels' mean: what a deviance takes a prediction of 0 for


class NoDefaultMetricError(SettingsError):
    """No metric can be right for this model unless the user names one."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"There is no default metric, since {reason}. Name one with the setting metric: a "
            "scikit-learn scorer, or a function scorer(model, X, y)."
        )
        self.reason = reason


def own_metric(problem: Problem) -> Metric:
    """The metric of the model's own score: the user's, or else the loss it was trained on."""
    model, labels = problem.model, problem.labels
    assert labels
    if problem.settings.metric:
        return named_metric(model, labels, problem.settings.metric)
    if model.task == "ranking":
        raise NoDefaultMetricError("a ranker needs a metric that knows its query groups")
    if model.classes:
        name = "neg_log_loss" if model.has_probabilities else "accuracy"
        return named_metric(model, labels, name)
    if labels.event_bounds is not None:
        if not model.loss.is_survival:
            raise NoDefaultMetricError("a survival model's output may be a risk or a time")
        if not (labels.values > 0).any():
            raise NoDefaultMetricError("every survival time is censored")
        return Metric(CONCORDANCE, None, CONCORDANCE)
    y = labels.values[~np.isnan(labels.values).any(axis=1)]
    if model.loss.name == "custom":
        if not (len(model.outputs) == 1 and set(np.unique(y)) == {0, 1}):
            raise NoDefaultMetricError("the model was trained on a custom loss")
        return Metric("roc_auc", None, "roc_auc")
    name, loss = _regression_loss(model, y)
    return Metric(name, partial(over_outputs, loss), name)


def needs_predictions(problem: Problem) -> bool:
    """Whether `importance_metric` can differ from `own_metric`."""
    model = problem.model
    return not problem.settings.metric and bool(model.classes or model.loss.name == "custom")


def importance_metric(problem: Problem, own: Metric, predictions: Predictions) -> Metric:
    """The metric for PFI. It is `own`, unless that would misrank the features."""
    model = problem.model
    if not needs_predictions(problem):
        return own
    response = responses(model, predictions.outputs)
    if not model.has_probabilities and np.isin(response, (0, 1)).all():
        return _for_bare_classes(problem, own, predicted_classes(model, response), predictions)
    calibrated = fit_calibration(problem, predictions)
    if calibrated and calibrated.is_needed:
        return Metric(CALIBRATED_LOG_LOSS, calibrated, None, calibrated.slope_noise)
    return own


def _for_bare_classes(
    problem: Problem, own: Metric, predicted: Indices, predictions: Predictions
) -> Metric:
    """Balanced accuracy, if a class is overpredicted, as after training with class weights.

    Plain accuracy would rise with any shuffle that makes the model predict that class less.
    """
    model, y, weights = problem.model, predictions.y[:, 0].astype(int), predictions.weights
    if len(model.classes) > 1:
        return own
    classes = len(model.classes[0])
    observed, named = (np.bincount(c, weights, classes) for c in (y, predicted[:, 0]))
    if not (named > _OVERPREDICTED * observed).any():
        return own
    class_weights = (
        observed.sum() / np.count_nonzero(observed) / np.where(observed, observed, np.inf)
    )
    loss = partial(_weighted_miss, model, class_weights)
    return replace(own, name="balanced_accuracy", row_loss=loss)


def _weighted_miss(model: Model, class_weights: Floats, response: Floats, y: Floats) -> Floats:
    return ((predicted_classes(model, response) != y) * class_weights[y.astype(int)])[..., 0]


def _regression_loss(model: Model, y: Floats) -> tuple[str, losses.Loss]:
    name, parameters = model.loss.name, np.array(model.loss.parameters)
    low, high = float(y.min(initial=np.inf)), float(y.max(initial=-np.inf))

    def require(in_domain: bool) -> None:
        if not in_domain:
            raise NoDefaultMetricError(
                f"some labels lie outside the domain of the model's {name.replace('_', ' ')} loss"
            )

    if name in ("poisson", "gamma", "tweedie"):
        power = float({"poisson": 1, "gamma": 2}.get(name) or parameters[0])
        require(low > 0 if power >= 2 else low >= 0)
        floor = _LEAST_MEAN * (y.sum() / max(1, y.size) or 1)
        return f"neg_mean_{name}_deviance", partial(losses.tweedie_deviance, power, floor)
    if name == "quantile":
        return "neg_mean_pinball_loss", partial(losses.pinball, parameters)
    if name == "expectile":
        return "neg_mean_expectile_loss", partial(losses.expectile, parameters)
    if name == "cross_entropy":
        require(low >= 0 and high <= 1)
        return "neg_cross_entropy", losses.cross_entropy
    if name == "log_error":
        require(low > -1)
        return "neg_mean_squared_log_error", losses.squared_log_error
    if name == "percentage_error" and y.all():
        return "neg_mean_absolute_percentage_error", losses.percentage_error
    # Huber's loss is absolute error wherever an error is large, and so is blind to outliers too.
    if name in ("absolute_error", "huber", "percentage_error"):
        return "neg_mean_absolute_error", losses.absolute_error
    return "neg_mean_squared_error", losses.squared_error
