"""Functions between scales, and how attributions are carried through them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import expit, logit

from mlflow_shapalign.data import Floats

# Softmax is integrated in stretches over which no two margins move apart by more than 2.
# Eight Gauss-Legendre points per stretch are accurate to 1e-13.
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_STRETCH = 2.0
_MOST_STRETCHES = 256
_LEAST_PROBABILITY = 1e-7  # AutoGluon clips probabilities to this before calibrating


class Link(Protocol):
    def __call__(self, outputs: Floats) -> Floats:
        """Map (..., outputs) to the same shape."""

    def carry(self, values: Floats, base: Floats) -> Floats:
        """Rescale Shapley values (rows, players, outputs) to the link's output.

        They are multiplied by the link's mean slope on the line from `base` (rows, outputs) to
        `base + values.sum(1)`. The result adds up to the link's change along that line.
        """


class Identity:
    def __reduce__(self) -> str:
        return "IDENTITY"  # unpickles to the same object, so `is IDENTITY` holds in workers

    def __call__(self, outputs: Floats) -> Floats:
        return outputs

    def carry(self, values: Floats, base: Floats) -> Floats:
        return values


IDENTITY: Link = Identity()


@dataclass(frozen=True)
class Sigmoid:
    """Log-odds to probability, for each output alone."""

    slope: float = 1.0

    def __call__(self, outputs: Floats) -> Floats:
        return expit(outputs if self.slope == 1 else self.slope * outputs)

    def carry(self, values: Floats, base: Floats) -> Floats:
        return _along_chord(self, values, base)


@dataclass(frozen=True)
class Elementwise:
    """Any smooth function that acts on each output alone."""

    function: Callable[[Floats], Floats]

    def __call__(self, outputs: Floats) -> Floats:
        return self.function(outputs)

    def carry(self, values: Floats, base: Floats) -> Floats:
        return _along_chord(self, values, base)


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

    def carry(self, values: Floats, base: Floats) -> Floats:
        step = values.sum(axis=1)
        stretches = int(np.clip(np.ceil(np.ptp(step, axis=1).max() / _STRETCH), 1, _MOST_STRETCHES))
        times = (np.arange(stretches)[:, None] + (_POINTS + 1) / 2).ravel() / stretches
        weights = np.tile(_WEIGHTS / 2, stretches) / stretches
        carried = np.zeros(values.shape)
        for time, weight in zip(times, weights, strict=True):
            shares = self(base + time * step)[:, None, :]
            carried += weight * shares * (values - values @ shares.transpose(0, 2, 1))
        return carried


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
        return Softmax()(self._margins(outputs))

    def carry(self, values: Floats, base: Floats) -> Floats:
        if base.shape[-1] == 1:
            return _along_chord(self, values, base)
        return Softmax().carry(_along_chord(self._margins, values, base), self._margins(base))

    def _margins(self, probabilities: Floats) -> Floats:
        return np.log(np.maximum(probabilities, _LEAST_PROBABILITY)) / self.temperature


def shares(scores: Floats) -> Floats:
    """Scores of zero or more, scaled to add up to 1 on the last axis. Equal shares if all are 0."""
    total = (scores @ np.ones(scores.shape[-1]))[..., None]  # quicker than a sum over a short axis
    equal = np.full(scores.shape, 1 / scores.shape[-1])
    return np.divide(scores, total, out=equal, where=total != 0)


def _along_chord(link: Callable[[Floats], Floats], values: Floats, base: Floats) -> Floats:
    """`carry` for an elementwise link: its mean slope is its change divided by the step."""
    step = values.sum(axis=1)
    # Where the values add up to about zero, a tiny step gives the derivative instead.
    shortest = 1e-7 * np.clip(np.abs(base), 1e-7, 1)
    step = np.where(np.abs(step) < shortest, np.copysign(shortest, step), step)
    return values * ((link(base + step) - link(base)) / step)[:, None, :]
