"""How each feature's values in a batch differ from those of the stored analysis."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtr

from mlflow_shapalign.comparison.batch.stored_levels import MISSING, OTHER, StoredLevels
from mlflow_shapalign.data import Floats

DEFECTS = ("missing", "unseen", "out_of_range")


def input_shifts(
    frame: pd.DataFrame, stored: dict[str, StoredLevels], design_effect: float
) -> pd.DataFrame:
    """A row per feature: the shares in `Batch.inputs`, and how likely each is by chance alone.

    `design_effect` is how many times the noise would grow if each cluster's rows were all alike.
    """
    rows = {name: _shift(frame[name], levels, design_effect) for name, levels in stored.items()}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("feature")


def _shift(column: pd.Series, stored: StoredLevels, design_effect: float) -> dict[str, object]:
    sizes = np.array([len(column), stored.counts.sum()])
    now = np.bincount(stored.codes(column), minlength=len(stored.counts)) / len(column)
    both = np.array([now, stored.shares])
    noise = (1 / sizes).sum()
    chance = partial(_chance, now - stored.shares, np.average(both, 0, sizes), stored.is_numeric)
    varied = stored.shares[OTHER] > 0 or stored.shares.max() < 1
    is_constant = bool(varied and not column.hasnans and column.nunique() == 1)
    found: dict[str, object] = {
        "shifted": np.abs(now - stored.shares).sum() / 2,
        "shifted_chance": chance(noise),
        "shifted_chance_by_cluster": chance(noise * design_effect),
        "constant": is_constant,
        # Rare categories share a level, so a column that is stuck at one need not shift.
        "constant_chance": 0.0 if is_constant and now[OTHER] else chance(noise),
        "pooled": stored.shares[OTHER],
        "direction": _direction(stored, now),
    }
    shares = both[:, MISSING], both[:, OTHER], np.array(stored.beyond_range(column))
    for defect, pair in zip(DEFECTS, shares, strict=True):
        found[defect], found[f"{defect}_chance"] = _excess(pair, sizes)
    return found


def _chance(gaps: Floats, pooled: Floats, is_ordered: bool, noise: float) -> float:
    """Of such gaps between two samples' shares. Bins are also tested for a shift up or down."""
    filled = pooled > 0
    chance = chdtrc(max(1, filled.sum() - 1), (gaps[filled] ** 2 / pooled[filled]).sum() / noise)
    place = pooled.cumsum() - pooled / 2 - 0.5  # the levels' mean ranks, centred
    if is_ordered and (variance := pooled @ place**2):
        chance = 2 * min(chance, chdtrc(1, (gaps @ place) ** 2 / variance / noise))
    return float(chance)


def _excess(shares: Floats, sizes: Floats) -> tuple[float, float]:
    """How far the batch's share exceeds the stored one, and the one-sided chance of that."""
    pooled, excess = np.average(shares, weights=sizes), max(0.0, shares[0] - shares[1])
    error = np.sqrt(pooled * (1 - pooled) * (1 / sizes).sum())
    return excess, float(ndtr(-excess / error)) if error else 1.0


def _direction(stored: StoredLevels, now: Floats) -> str:
    """The end of the sentence "The feature has drifted: ...". It quotes only stored levels."""
    if stored.named.empty:
        return "its values differ"
    gains = (now - stored.shares)[:OTHER]
    at = int(np.abs(gains).argmax())
    share = f"{now[at]:.0%} of the rows, against {stored.shares[at]:.0%} before"
    level = stored.named["level"].iloc[at]
    if not stored.is_numeric:
        return f"it is {level!r} in {share}"
    below = np.cumsum(gains)
    trend = "higher" if below.sum() < 0 else "lower"
    is_trend = abs(below.sum()) > 0.5 * np.abs(below).sum()
    return f"its values are {trend if is_trend else 'spread otherwise'} ({level} in {share})"
