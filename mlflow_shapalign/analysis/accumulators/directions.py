"""Effects in words, such as "rises with Income". A shape that noise could make gets none."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.results.effects import DIRECTION_COLUMNS

_FEATURES = 12
_SMALLEST_TURN = 0.2  # of a curve's range; a smaller move against the trend is a wiggle
_SMALLEST_GAP = 0.05  # of the range; categories closer than this are tied
_LEAST_EXPLAINED = 0.2  # of the SHAP values' variance; the rest depends on other features
_MOST_NAMED = 2  # categories in a sentence


class _Curve(NamedTuple):
    """One feature's effect on one output. Each field has a value per level."""

    level: np.ndarray
    kind: np.ndarray
    start: Floats
    end: Floats
    rows: Floats
    effect: Floats
    low: Floats
    high: Floats
    spread: Floats

    def take(self, levels: np.ndarray) -> "_Curve":
        return _Curve(*(field[levels] for field in self))

    @property
    def variance(self) -> float:
        """The variance of the effect, with each level weighted by its rows."""
        mean = np.average(self.effect, weights=self.rows)
        return float(np.average((self.effect - mean) ** 2, weights=self.rows))

    def above(self) -> np.ndarray:
        """Whether level i lies above level j beyond noise, at 5% for all pairs together."""
        levels, error = len(self.level), (self.high - self.low) / (2 * ndtri(0.975))
        noise = -ndtri(0.05 / max(2, levels * (levels - 1))) * np.hypot(error[:, None], error)
        gaps = self.effect[:, None] - self.effect
        return gaps > np.maximum(noise, _SMALLEST_GAP * np.ptp(self.effect))


def directions(effects: pd.DataFrame) -> pd.DataFrame:
    """A row per leading feature and output. The output that a feature moves most comes first."""
    leading = effects["feature"].unique()[:_FEATURES]
    table = effects[effects["feature"].isin(leading) & effects["effect"].notna()]
    every = _Curve(*(table[field].to_numpy() for field in _Curve._fields))
    curves = {
        key: every.take(levels)
        for key, levels in table.groupby(["feature", "output"], sort=False).indices.items()
    }
    rank = {feature: place for place, feature in enumerate(leading)}
    keys = sorted(curves, key=lambda key: (rank[key[0]], -curves[key].variance))
    rows = [(*key, _sentence(curves[key], key[0]), _sentence(curves[key], None)) for key in keys]
    return pd.DataFrame(rows, columns=DIRECTION_COLUMNS)


def _sentence(curve: _Curve, feature: str | None) -> str:
    """The effect in words, or "". With `feature` None, the name is left out."""
    within = np.average(curve.spread**2, weights=curve.rows)
    if curve.variance <= _LEAST_EXPLAINED * (curve.variance + within):
        return ""
    is_missing = curve.kind == "missing"
    known, parts = curve.take(~is_missing), []
    # A shape that is tiny beside the effect of a missing value is not worth a word.
    if len(known.level) > 1 and np.ptp(known.effect) > _SMALLEST_TURN * np.ptp(curve.effect):
        is_flag = len(known.level) == 2 and (known.start == known.end).all()
        is_number = known.kind[0] == "bin" and not is_flag
        parts.append((_trend if is_number else _extremes)(known, feature))
    if is_missing.any() and len(known.level):
        above, missing = curve.above(), f"when {feature} is missing" if feature else "when missing"
        if above[is_missing][:, ~is_missing].all():
            parts.append(f"highest {missing}")
        elif above[~is_missing][:, is_missing].all():
            parts.append(f"lowest {missing}")
    if len(parts) == 2 and parts[0].startswith(("high", "low")):  # of the known levels only
        return f"{parts[1]}; otherwise {parts[0]}"
    return "; ".join(filter(None, parts))


def _trend(curve: _Curve, feature: str | None) -> str:
    turns, above = _turning_points(curve.effect), curve.above()
    if len(turns) > 3 or not all(above[a, b] or above[b, a] for a, b in pairwise(turns)):
        return ""
    first, then = ("rises", "falls") if above[turns[1], turns[0]] else ("falls", "rises")
    text = f"{first} with {feature or 'it'}"
    return text if len(turns) == 2 else f"{text}, then {then}"


def _turning_points(effect: Floats) -> list[int]:
    """The indices of the curve's alternating minima and maxima, ignoring wiggles."""
    least = _SMALLEST_TURN * np.ptp(effect)
    start = next(at for at in range(len(effect)) if np.ptp(effect[: at + 1]) > least)
    turns = sorted([int(effect[: start + 1].argmin()), int(effect[: start + 1].argmax())])
    for at in range(start + 1, len(effect)):
        onward = (effect[at] - effect[turns[-1]]) * np.sign(effect[turns[-1]] - effect[turns[-2]])
        if onward > 0:
            turns[-1] = at
        elif onward < -least:
            turns.append(at)
    return turns


def _extremes(curve: _Curve, feature: str | None) -> str:
    above, order = curve.above(), np.argsort(-curve.effect, kind="stable")
    ends = {"highest": _apart(above, order), "lowest": _apart(above.T, order[::-1])}
    if len(order) == 2:
        ends = {"higher": ends["highest"]}
    prefix = f"{feature} = " if feature else ""
    parts: list[str] = []
    for word, levels in ends.items():
        if len(levels) and "other" not in curve.kind[levels]:
            names = [name if feature else f"'{name}'" for name in curve.level[levels]]
            parts.append(f"{word} for {prefix * (not parts)}{' or '.join(names)}")
    return ", ".join(parts)


def _apart(above: np.ndarray, order: Indices) -> Indices:
    """The first few levels, if they lie above all the others."""
    for count in range(1, min(_MOST_NAMED, len(order) // 2) + 1):
        if above[np.ix_(order[:count], order[count:])].all():
            return order[:count]
    return order[:0]
