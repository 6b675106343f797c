"""One feature's stored curves, and two analyses' curves brought to the same points."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mlflow_shapalign.data import Floats
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.effects import MISSING, POOLED

_INTERVAL_WIDTH = 2 * 1.96  # standard errors


class Series(NamedTuple):
    """Means with the squares of their standard errors, each (outputs, levels or points)."""

    mean: Floats
    variance: Floats

    def at(self, mixing: Floats) -> "Series":
        return Series(self.mean @ mixing, self.variance @ mixing**2)

    def centred(self, weights: Floats) -> "Series":
        return Series(self.mean - (self.mean @ weights)[:, None], self.variance * (1 - weights))


@dataclass(frozen=True)
class Curve:
    """The levels of one feature, and what the model does at each."""

    labels: list[str]
    is_bin: NDArray[np.bool_]
    start: Floats
    end: Floats
    median: Floats
    rows: Floats
    spread: Floats  # of the SHAP values within each level: (outputs, levels)
    effect: Series
    prediction: Series
    residual: Series

    @property
    def weights(self) -> Floats:
        return self.rows / self.rows.sum()


def read_curves(analysis: Analysis, outputs: Sequence[str]) -> dict[str, Curve]:
    """The curve of each feature in `analysis.effects`, for these outputs in this order."""
    if not outputs:
        return {}
    table = analysis.effects
    place = pd.Index(outputs).get_indexer(table["output"])
    feature, names = pd.factorize(table["feature"])
    order = np.lexsort((place, feature))  # stable, so levels keep their order
    order = order[place[order] >= 0]
    columns = {name: table[name].to_numpy()[order] for name in table}
    columns["effect_se"] = (columns["high"] - columns["low"]) / _INTERVAL_WIDTH
    ends = np.searchsorted(feature[order], np.arange(len(names) + 1))
    # Only differences between class margins mean anything, and probabilities sum to a constant.
    compete = analysis.scope.task == "multiclass" and len(outputs) == len(analysis.scope.outputs)

    def curve(span: slice) -> Curve:
        own = {name: cells[span].reshape(len(outputs), -1) for name, cells in columns.items()}
        effect, prediction, residual = (
            Series(own[name], own[f"{name}_se"] ** 2)
            for name in ("effect", "prediction", "residual")
        )
        if compete:
            effect = Series(effect.mean - effect.mean.mean(axis=0), effect.variance)
        levels = (own[name][0] for name in ("start", "end", "median", "rows"))
        labels, is_bin = own["level"][0].tolist(), own["kind"][0] == "bin"
        start, end, median, rows = levels
        return Curve(
            labels, is_bin, start, end, median, rows, own["spread"], effect, prediction, residual
        )

    return {name: curve(slice(ends[at], ends[at + 1])) for at, name in enumerate(names)}


@dataclass(frozen=True)
class Alignment:
    """The points at which both curves are known. `old` and `new` interpolate: (levels, points)."""

    old: Floats
    new: Floats
    weights: Floats  # the share of rows at each point, over both analyses

    @classmethod
    def of(cls, old: Curve, new: Curve) -> Self:
        """Bins are interpolated between their medians. Other levels are matched by label."""
        by_value = old.is_bin.any() and new.is_bin.any()
        place = {label: at for at, label in enumerate(new.labels)}
        if old.labels != new.labels:  # the pools of rare categories differ too
            place.pop(POOLED, None)
        matched = [
            (at, place[label])
            for at, label in enumerate(old.labels)
            if label in place and not (by_value and old.is_bin[at])
        ]
        first, second = np.array(matched, int).reshape(-1, 2).T
        mixings = [np.eye(len(old.labels))[:, first], np.eye(len(new.labels))[:, second]]
        weights = old.weights[first] + new.weights[second]
        if by_value:
            medians = [curve.median[curve.is_bin] for curve in (old, new)]
            low, high = max(x[0] for x in medians), min(x[-1] for x in medians)
            points = np.concatenate(medians).clip(low, high)
            mixings = [
                np.hstack([mixing, _interpolation(curve, points)])
                for mixing, curve in zip(mixings, (old, new), strict=True)
            ]
            weights = np.concatenate([weights, old.weights[old.is_bin], new.weights[new.is_bin]])
        return cls(mixings[0], mixings[1], weights / (weights.sum() or 1))

    @cached_property
    def squared_gap(self) -> Floats:
        """The matrix M for which x @ M @ x is the mean squared gap between two centred curves.

        Here x is the old curve's values followed by the new one's.
        """
        gaps = np.vstack([self.old, -self.new])
        gaps -= (gaps @ self.weights)[:, None]
        return gaps * self.weights @ gaps.T

    def both(self, old: Series, new: Series) -> tuple[Series, Series]:
        """Centred, since another background or base rate shifts a whole curve."""
        return old.at(self.old).centred(self.weights), new.at(self.new).centred(self.weights)


def _interpolation(curve: Curve, points: Floats) -> Floats:
    bins = np.flatnonzero(curve.is_bin)
    place = np.interp(points, curve.median[bins], bins)
    return np.maximum(0, 1 - np.abs(np.arange(len(curve.labels))[:, None] - place))


def input_distance(old: Curve, new: Curve) -> float:
    """The least share of rows that must take other values to turn one column into the other."""
    before, after = (dict(zip(c.labels, c.weights.tolist(), strict=True)) for c in (old, new))
    if old.is_bin.any() and new.is_bin.any():
        missing = abs(before.get(MISSING, 0) - after.get(MISSING, 0))
        return max(missing, _excess_below(old, new), _excess_below(new, old))
    return max(_excess_in_categories(before, after), _excess_in_categories(after, before))


def _excess_in_categories(one: dict[str, float], other: dict[str, float]) -> float:
    """A category that only `one` names may be in the other's pool of rare ones."""
    named = {label: share for label, share in one.items() if label != POOLED}
    shared = sum(max(0, share - other[label]) for label, share in named.items() if label in other)
    own = sum(share for label, share in named.items() if label not in other)
    return shared + max(0, own - other.get(POOLED, 0))


def _excess_below(one: Curve, other: Curve) -> float:
    """A lower bound, from the bins, on the one-sided Kolmogorov-Smirnov distance."""
    limits = np.where(one.start == one.end, np.nextafter(one.end, np.inf), one.end)[one.is_bin]
    at_most = (other.start < limits[:, None]) @ other.weights
    return float((one.weights[one.is_bin].cumsum() - at_most).max())
