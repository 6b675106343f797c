"""Harrell's concordance index, for survival models.

Labels are signed times: that of the event, or minus the time at which the row was censored.
"""

from collections.abc import Callable

import numpy as np

from mlflow_shapalign.data import Floats
from mlflow_shapalign.models.model import Model

CONCORDANCE = "concordance"
_MOST_PAIRS = 200_000  # a sample of this many has the index to about 0.001


def risk_sign(model: Model) -> float:
    """1 if the model's output rises with the risk, and -1 if it rises with the time."""
    return -1.0 if model.loss.name == "aft" else 1.0


def bind_concordance(model: Model, y: Floats, weights: Floats) -> Callable[[Floats], float]:
    """A function from outputs to the share of comparable pairs that they put in the right order."""
    rows, time, happened = len(y), np.abs(y[:, 0]), y[:, 0] > 0
    events = np.flatnonzero(happened)
    if len(events) * rows <= _MOST_PAIRS:
        first, second = events.repeat(rows), np.tile(np.arange(rows), len(events))
    else:
        first = np.resize(events, _MOST_PAIRS)
        second = np.random.default_rng(0).integers(rows, size=_MOST_PAIRS)
    outlives = (time[second] > time[first]) | (time[second] == time[first]) & ~happened[second]
    first, second = first[outlives], second[outlives]
    pair_weights = weights[first] * weights[second]
    pair_weights *= risk_sign(model) / (pair_weights.sum() or 1)

    def concordance(outputs: Floats) -> float:
        risk = outputs[:, 0].round(12)
        return float(1 + pair_weights @ np.sign(risk[first] - risk[second])) / 2

    return concordance
