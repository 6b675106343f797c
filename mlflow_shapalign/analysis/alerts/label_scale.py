"""Labels on another scale than a regressor's predictions, as after a log or a change of units."""

import numpy as np

from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.permutation.metrics import responses
from mlflow_shapalign.importance.permutation.predictions import Predictions
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.results.analysis import Alert

_SURE = 4.0  # standard errors
_MEAN_RATIO = 1.8  # between the two means; low enough to catch pounds for kilograms (2.2)
# The slope of the labels on the predictions. Few trees or a strong penalty make it steep too.
_FLATTEST, _STEEPEST = 0.3, 8.0
_LEAST_CORRELATION = 0.5
_NOT_ON_THE_LABELS_SCALE = ("cox", "aft", "custom")
# Losses whose best prediction is not the mean.
_OF_MEDIANS = ("absolute_error", "huber", "percentage_error", "log_error")


def label_scale(problem: Problem, predictions: Predictions) -> Alert | None:
    model = problem.model
    if model.task != "regression" or model.loss.name in _NOT_ON_THE_LABELS_SCALE:
        return None
    predicted = responses(model, predictions.outputs)
    for output in range(predicted.shape[1]):
        own, y = predicted[:, output], predictions.y[:, output]
        if model.loss.name in ("quantile", "expectile", *_OF_MEDIANS):
            is_off = _spans_other_values(own, y)
        else:
            is_off = _mean_is_off(own, y, predictions.weights) or _slope_is_off(own, y)
        if is_off:
            return Alert(kind="label_scale", features=[], text=_text(own, y))
    return None


def _mean_is_off(predicted: Floats, y: Floats, weights: Floats) -> bool:
    shares = weights / weights.sum()
    own, observed = shares @ predicted, shares @ y
    error = np.linalg.norm(shares * (y - predicted - observed + own))
    is_far = abs(observed - own) > shares @ np.abs(y - observed)
    if y.min() >= 0 and observed > 0:
        is_far |= not 1 / _MEAN_RATIO < own / observed < _MEAN_RATIO
    return bool(is_far and abs(observed - own) > _SURE * error)


def _slope_is_off(predicted: Floats, y: Floats) -> bool:
    if np.ptp(predicted) == 0 or np.ptp(y) == 0:
        return False
    correlation = np.corrcoef(predicted, y)[0, 1]
    slope = correlation * y.std() / predicted.std()
    is_sure = correlation > max(_LEAST_CORRELATION, _SURE / np.sqrt(len(y)))
    # A steep slope may only be shrinkage. Other units would also move a mean that is far from
    # zero, which `_mean_is_off` sees, so the slope counts only for labels around zero.
    is_steep = slope > _STEEPEST and abs(y.mean()) < y.std() / 2
    return bool(is_sure and (is_steep or slope < _FLATTEST))


def _spans_other_values(predicted: Floats, y: Floats) -> bool:
    """For a quantile, which need not be near the mean: most predictions lie beyond all labels."""
    margin = 0.1 * np.ptp(y)
    return not y.min() - margin <= np.median(predicted) <= y.max() + margin or bool(
        y.min() > 0 and np.quantile(predicted, 0.9) < y.min()
    )


def _text(predicted: Floats, y: Floats) -> str:
    return (
        f"The labels are on another scale than the predictions: they have mean {y.mean():.3g} and "
        f"standard deviation {y.std():.3g}, against {predicted.mean():.3g} and "
        f"{predicted.std():.3g}. Give the labels as the model was trained on them, such as in "
        "logs, or name its offset."
    )
