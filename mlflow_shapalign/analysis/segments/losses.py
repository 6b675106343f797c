"""Whether the model serves a level worse than the other rows.

A loss is higher wherever the labels vary more, even for the best model there can be. So it is also
set against the loss of a guess, the best constant for each level, and against the loss of other
rows with similar predictions.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np

from mlflow_shapalign.analysis.alerts.label_signal import label_signal
from mlflow_shapalign.analysis.segments.segmentation import Segmentation, contrast, level_means
from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.importance.permutation.default_metric import NoDefaultMetricError, own_metric
from mlflow_shapalign.importance.permutation.metrics import Metric, responses
from mlflow_shapalign.importance.permutation.predictions import Predictions
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.results.text import number

_MATERIAL = 1.2  # times the loss on the other rows
_SECOND_HURDLE = 0.025  # the p-value for a level that is already known to have a higher loss
_BINS = 10
_GUESSES = 19  # quantiles of the labels that are tried as the best constant

Served = Literal["worse", "harder"]
_TEXTS = {
    "worse": "The model does worse {}. Check these rows' inputs and labels, and whether training "
    "had enough like them.",
    "harder": "Errors are larger {}, so the labels vary more there, which may be the whole cause.",
}


class LossFinding(NamedTuple):
    served: Served
    ratio: float
    text: str


@dataclass(frozen=True)
class RowLosses:
    problem: Problem
    metric: Metric
    predictions: Predictions

    @classmethod
    def of(cls, problem: Problem, metric: Metric, predictions: Predictions) -> Self | None:
        """By the score's metric if it is a mean over rows, or else by the training loss."""
        if not metric.row_loss or metric.name == "r2":
            unnamed = replace(
                problem, settings=problem.settings.model_copy(update={"metric": None})
            )
            try:
                metric = own_metric(unnamed)
            except NoDefaultMetricError:
                return None
        return cls(problem, metric, predictions) if metric.row_loss else None

    def judge(self, segmentation: Segmentation, threshold: float) -> dict[int, LossFinding]:
        """The levels that stand out with a p-value under `threshold`."""
        codes, losses, found = segmentation.codes[self.predictions.positions], self._losses, {}
        means, guessed = level_means(self.problem, self.predictions.positions), self._guessed(codes)

        def is_above(inside: Indices, per: Floats, level: float) -> bool:
            ratio = contrast(means, inside, losses[None], per)
            return bool(ratio.p_value[0] < level and ratio.inside[0] > _MATERIAL * ratio.outside[0])

        for code, level in enumerate(segmentation.levels):
            inside, ones = codes == code, np.ones(len(codes))
            plain = contrast(means, inside, np.array([losses, guessed]), ones)
            (loss, guess), (other_loss, other_guess) = plain.inside, plain.outside
            is_higher = is_above(inside, ones, threshold)
            # A level with easy labels can have a low loss, and still be predicted badly.
            loses_to_guess = (
                loss - guess > (_MATERIAL - 1) * other_loss and other_loss < other_guess
            )
            if not (is_higher or (loses_to_guess and is_above(inside, guessed, threshold))):
                continue
            varies_more = guess > other_guess and not all(
                is_above(inside, per, _SECOND_HURDLE) for per in (guessed, self._expected(inside))
            )
            figures = (
                f"where {segmentation.column!r} is {level}: {self._name} {number(loss)} against "
                f"{number(other_loss)} on the other rows. A constant guess for each level has "
                f"{number(guess)} against {number(other_guess)}"
            )
            served: Served = "harder" if is_higher and varies_more else "worse"
            ratio = loss / other_loss if other_loss else np.inf
            found[code] = LossFinding(served, ratio, _TEXTS[served].format(figures))
        return found

    @property
    def _name(self) -> str:
        name = "error rate" if self.metric.name == "accuracy" else self.metric.name
        return name.removeprefix("neg_").replace("_", " ")

    @cached_property
    def _response(self) -> Floats:
        return responses(self.problem.model, self.predictions.outputs)

    @cached_property
    def _losses(self) -> Floats:
        assert self.metric.row_loss
        return self.metric.row_loss(self._response, self.predictions.y)

    def _expected(self, inside: Indices) -> Floats:
        """For each row, the mean loss of the rows outside the level with a similar prediction."""
        predicted = self._response[:, : len(self.problem.model.outputs)].max(axis=1)
        bins = np.digitize(predicted, np.quantile(predicted, np.arange(1, _BINS) / _BINS))
        # Where no such row exists, the level's own rows stand in.
        weights = self.predictions.weights * np.where(inside, 1e-9, 1)
        return np.bincount(bins, weights * self._losses)[bins] / np.bincount(bins, weights)[bins]

    def _guessed(self, codes: Indices) -> Floats:
        """Each row's loss under its level's mean label, or a quantile if that is better."""
        assert self.metric.row_loss
        model, losses = self.problem.model, np.empty(len(codes))
        for code in np.unique(codes):
            inside = codes == code
            y, weights = self.predictions.y[inside], self.predictions.weights[inside]
            labels = np.broadcast_to(label_signal(model, y), (len(y), len(model.outputs)))
            ranks = np.arange(1, _GUESSES + 1) * len(y) // (_GUESSES + 1)
            guesses = [weights @ labels / weights.sum(), *labels[np.argsort(y[:, 0])[ranks]]]
            tried = [self.metric.row_loss(np.tile(guess, (len(y), 1)), y) for guess in guesses]
            losses[inside] = min(tried, key=weights.dot)
        return losses
