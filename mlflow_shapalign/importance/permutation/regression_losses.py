"""The losses that regressors are trained on, row by row.

Each takes predictions and labels that broadcast to (rows, ..., outputs), and gives that shape.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import xlogy

from mlflow_shapalign.data import Floats

Loss = Callable[[Floats, Floats], Floats]
_TINY = np.finfo("f8").eps


def squared_error(predicted: Floats, y: Floats) -> Floats:
    error = predicted - y
    return np.square(error, out=error)


def absolute_error(predicted: Floats, y: Floats) -> Floats:
    return np.abs(predicted - y)


def percentage_error(predicted: Floats, y: Floats) -> Floats:
    return np.abs((predicted - y) / y)


def squared_log_error(predicted: Floats, y: Floats) -> Floats:
    return np.square(np.log1p(np.maximum(predicted, _TINY - 1)) - np.log1p(y))


def cross_entropy(predicted: Floats, y: Floats) -> Floats:
    predicted = predicted.clip(_TINY, 1 - _TINY)
    return -y * np.log(predicted) - (1 - y) * np.log1p(-predicted)


def pinball(levels: Floats, predicted: Floats, y: Floats) -> Floats:
    error = y - predicted
    return (levels - (error < 0)) * error


def expectile(levels: Floats, predicted: Floats, y: Floats) -> Floats:
    error = y - predicted
    return np.abs(levels - (error < 0)) * np.square(error)


def tweedie_deviance(power: float, floor: float, predicted: Floats, y: Floats) -> Floats:
    """Poisson's at power 1 and Gamma's at 2. A prediction of 0 or less counts as `floor`."""
    mean = np.where(predicted > 0, predicted, floor)
    if power == 1:
        return 2 * (xlogy(y, y) - y * np.log(mean) - y + mean)
    if power == 2:
        return 2 * (np.log(mean / y) + y / mean - 1)
    scaled = mean ** (1 - power)
    saturated = y ** (2 - power) / (1 - power) / (2 - power)
    return 2 * (saturated - y * scaled / (1 - power) + mean * scaled / (2 - power))
