"""For each feature, how far its curves moved between two analyses.

SHAP values of different libraries and scales differ by a common factor, which is taken out first.
The output's own scale is checked elsewhere, on predictions.
"""

from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from mlflow_shapalign.comparison.curves import Alignment, Curve, Series, input_distance, read_curves
from mlflow_shapalign.data import Floats
from mlflow_shapalign.results.analysis import Analysis

_USUAL_LEVELS = 15  # a feature with more levels is allowed more noise
_SWAP_CANDIDATES = 4  # the levels that moved most


class FeatureChange(NamedTuple):
    """Sizes are shares of the mean absolute effect of all features together."""

    old_size: float = 0
    new_size: float = 0
    distance: float = 0  # between the two effect curves
    opposed: float = 0  # the part of the effect that points the other way, beyond its noise
    power: float = 0  # the squared distance, as a share of the squares of all effects
    swapped: tuple[str, ...] = ()  # the two levels whose exchange removes most of `power`
    swap_gain: float = 0  # the share of it that the exchange removes
    # Mean squared gaps between the curves of residuals and of predictions, less their noise, with
    # their p-values.
    residual_gap: float = 0
    residual_chance: float = 1
    fits_worse: bool = False
    prediction_gap: float = 0
    prediction_chance: float = 1
    input_distance: float = 0
    levels: int = 0


def feature_changes(
    baseline: Analysis, candidate: Analysis, outputs: pd.DataFrame
) -> tuple[pd.DataFrame, float]:
    """A `FeatureChange` and its `change` for each feature with a curve, and the common factor."""
    old = read_curves(baseline, outputs["baseline"].tolist())
    new = read_curves(candidate, outputs["candidate"].tolist())
    names = list(old | new)
    pairs = [
        (old.get(name) or _unused(new[name]), new.get(name) or _unused(old[name])) for name in names
    ]
    sizes = np.array([[_sizes(curve) for curve in pair] for pair in pairs]).reshape(-1, 2, 2)
    factor = common_factor(sizes[:, :, 0], baseline.scope.scale == candidate.scope.scale)
    sizes[:, 1] /= factor, factor**2
    total, power = (whole or 1 for whole in sizes.sum(axis=0).mean(axis=0))
    changes = [_change(*pair, factor, total, power) for pair in pairs]
    table = pd.DataFrame(changes, names, FeatureChange._fields)
    # Retraining moves a curve by about the square root of its size, and of its number of levels
    # where it has many. Dividing by both makes `change` comparable between features.
    roots = table["old_size"] ** 0.5 + table["new_size"] ** 0.5
    roots *= (table["levels"].clip(lower=_USUAL_LEVELS) / _USUAL_LEVELS) ** 0.5
    table["change"] = table["distance"] / roots.where(roots > 0, 1)
    return table, factor


def _unused(other: Curve) -> Curve:
    """The curve of a feature that a model lacks or ignores. What it predicts there is not known."""
    zeros = np.zeros_like(other.effect.mean)
    unknown = Series(zeros + np.nan, zeros + np.nan)
    return replace(
        other, spread=zeros, effect=Series(zeros, zeros), prediction=unknown, residual=unknown
    )


def _sizes(curve: Curve) -> tuple[float, float]:
    """The mean absolute and the mean squared effect.

    A feature that acts only in interactions has a flat curve, whose noise must not pass for its
    size. So its spread counts instead, where that is much larger.
    """
    effect = np.abs(curve.effect.centred(curve.weights).mean)
    size, power = (
        max((effect**n @ curve.weights).sum(), ((curve.spread / 2) ** n @ curve.weights).sum())
        for n in (1, 2)
    )
    return size, power


def common_factor(sizes: Floats, same_scale: bool) -> float:
    """The median ratio of sizes (features, 2), which a few broken features cannot sway."""
    old, new = sizes[(sizes > 0).all(axis=1)].T
    if not len(old):
        return 1.0
    ratios, weights = new / old, np.sqrt(np.minimum(old / old.sum(), new / new.sum()))
    if same_scale:  # breaks the tie where there are only two or three features
        ratios, weights = np.append(ratios, 1), np.append(weights, 0.99 * weights.max())
    return weighted_median(ratios, weights)


def weighted_median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)
    return float(values[order][np.searchsorted(weights[order].cumsum(), weights.sum() / 2)])


def _change(old: Curve, new: Curve, factor: float, total: float, power: float) -> FeatureChange:
    moved = input_distance(old, new)
    aligned = Alignment.of(old, new)
    weights = aligned.weights
    before, after = aligned.both(old.effect, new.effect)
    a, b = before.mean, after.mean / factor
    noise = before.variance + after.variance / factor**2
    opposed = np.where(a * b < 0, np.minimum(np.abs(a), np.abs(b)) - np.sqrt(noise), 0).clip(min=0)

    def mean(values: Floats) -> float:
        return float((values @ weights).sum())

    residual_gap, residual_chance = _gap(aligned, (old, new), old.residual, new.residual)
    misfits = [mean(side.mean**2) for side in aligned.both(old.residual, new.residual)]
    return FeatureChange(
        mean(np.abs(a)) / total,
        mean(np.abs(b)) / total,
        mean(np.abs(a - b)) / total,
        mean(opposed) / total,
        max(0, mean((a - b) ** 2 - noise)) / power,
        *_best_swap(old, new, factor),
        residual_gap,
        residual_chance,
        misfits[1] > misfits[0],
        *_gap(aligned, (old, new), old.prediction, new.prediction),
        moved,
        min(len(old.labels), len(new.labels)),
    )


def _gap(
    aligned: Alignment, curves: tuple[Curve, Curve], old: Series, new: Series
) -> tuple[float, float]:
    """The mean squared gap between two curves beyond its noise, and its p-value.

    The noise is that of two independent samples, even on the same rows, where it stands in for
    the noise of training: training sets are seldom smaller. The gap is a quadratic form
    in the levels' means, taken as chi-squared after Satterthwaite.
    """
    means = np.hstack([old.mean, new.mean])
    if np.isnan(means).any():
        return 0.0, 1.0
    # A small level can show far too little variance, such as one without a single positive label.
    variances = np.hstack(
        [
            np.maximum(
                side.variance, (side.variance * curve.rows @ curve.weights)[:, None] / curve.rows
            )
            for side, curve in zip((old, new), curves, strict=True)
        ]
    )
    form = aligned.squared_gap
    gap, expected = (means @ form * means).sum(), (variances @ form.diagonal()).sum()
    variance = 2 * (variances @ form**2 * variances).sum()
    if len(means) > 1:  # the outputs of classes add up to 1, so one of them tells nothing new
        variance *= len(means) / (len(means) - 1)
    if variance <= 0 or gap <= 0:
        return float(gap), float(gap <= 0)
    scale = variance / (2 * expected)
    return float(gap - expected), float(chdtrc(expected / scale, gap / scale))


def _best_swap(old: Curve, new: Curve, factor: float) -> tuple[tuple[str, ...], float]:
    """The two codes whose exchange brings the curves closest, and by what share."""
    place = {label: at for at, label in enumerate(new.labels)}
    is_code = ~old.is_bin | (old.start == old.end)
    first = [at for at, label in enumerate(old.labels) if is_code[at] and label in place]
    second = [place[old.labels[at]] for at in first]
    weights = old.weights[first] + new.weights[second]
    if len(first) < 2 or weights.sum() < 1.6:  # codes cover under 80% of the rows
        return (), 0.0
    weights /= weights.sum()
    before, after = old.effect.mean[:, first], new.effect.mean[:, second] / factor

    def squares(*pair: int) -> Floats:
        order = np.arange(len(first))
        order[list(pair)] = pair[::-1]
        gaps = before - after[:, order]
        return ((gaps - (gaps @ weights)[:, None]) ** 2).sum(axis=0) * weights

    plain = squares()
    pairs = combinations(sorted(np.argsort(-plain)[:_SWAP_CANDIDATES].tolist()), 2)
    least, pair = min((squares(*pair).sum(), pair) for pair in pairs)
    gain = 1 - least / plain.sum() if plain.any() else 0.0
    return tuple(old.labels[first[at]] for at in pair), gain
