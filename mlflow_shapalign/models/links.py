"""Functions between scales. Each maps (..., outputs) to the same shape."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from mlflow_shapalign.data import Floats

_LEAST_PROBABILITY = 1e-7  # AutoGluon clips probabilities to this before calibrating


class Identity:
    def __reduce__(self) -> str:
        return "IDENTITY"  # unpickles to the same object, so `is IDENTITY` holds in workers

    def __call__(self, outputs: Floats) -> Floats:
        return outputs


IDENTITY: Callable[[Floats], Floats] = Identity()


@dataclass(frozen=True)
class Sigmoid:
    """Log-odds to probability, for each output alone."""

    slope: float = 1.0

    def __call__(self, outputs: Floats) -> Floats:
        return expit(outputs if self.slope == 1 else self.slope * outputs)


@dataclass(frozen=True)
class Softmax:
    """Margins to class probabilities."""

    def __call__(self, outputs: Floats) -> Floats:
        # numpy reduces a short last axis slowly, so the classes go first.
        odds = np.array(np.moveaxis(outputs, -1, 0), dtype=np.float64, order="C")
        odds -= odds.max(axis=0)
        np.exp(odds, out=odds)
        odds /= odds.sum(axis=0)
        return np.moveaxis(odds, 0, -1)


@dataclass(frozen=True)
class Temperature:
    """Probabilities to calibrated ones. A single output is the second of two classes."""

    temperature: float

    def __call__(self, outputs: Floats) -> Floats:
        if outputs.shape[-1] == 1:
            return expit(
                logit(np.clip(outputs, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY))
                / self.temperature
            )
        return Softmax()(np.log(np.maximum(outputs, _LEAST_PROBABILITY)) / self.temperature)


def shares(scores: Floats) -> Floats:
    """Scores of zero or more, scaled to add up to 1 on the last axis. Equal shares if all are 0."""
    total = (scores @ np.ones(scores.shape[-1]))[..., None]  # quicker than a sum over a short axis
    equal = np.full(scores.shape, 1 / scores.shape[-1])
    return np.divide(scores, total, out=equal, where=total != 0)
