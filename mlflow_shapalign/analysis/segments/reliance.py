"""Mean |SHAP| at each level, and whether the model relies on other features there."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from mlflow_shapalign.analysis.accumulators.level_means import LevelMeans
from mlflow_shapalign.analysis.segments.segmentation import Segmentation, contrast
from mlflow_shapalign.data import Floats

_LEADING = 10  # features of the whole model
_LEADING_PER_LEVEL = 2
# How far a feature's share of the importance must rise: in points, and as a factor.
_MATERIAL_POINTS, _MATERIAL_FACTOR = 0.1, 1.5


class RelianceFinding(NamedTuple):
    feature: str
    rise: float
    text: str


@dataclass(frozen=True)
class Reliance:
    features: list[str]  # the most important first
    sizes: Floats  # |SHAP| of the explained rows: (features, rows)
    means: LevelMeans

    def table(self, segmentation: Segmentation) -> pd.DataFrame:
        """A row per level and leading feature. Levels with under 10 explained rows are left out."""
        shown, levels = self._shown(segmentation), len(segmentation.levels)
        codes = segmentation.codes[: self.sizes.shape[1]]
        found = self.means.by_level(self.sizes[shown], codes, levels)
        total = self.means.by_level(self.sizes.sum(axis=0)[None], codes, levels).mean
        margin = stdtrit(np.maximum(found.independent - 1, 1), 0.975) * found.error
        figures = {
            "importance": found.mean,
            "low": np.maximum(found.mean - margin, 0),
            "high": found.mean + margin,
            "share": found.mean / np.where(total > 0, total, 1),
        }
        keys = {
            "column": segmentation.column,
            "level": np.repeat(segmentation.levels, len(shown)),
            "feature": [self.features[at] for at in shown] * levels,
            "rows": np.bincount(codes, minlength=levels)[:levels].repeat(len(shown)),
        }
        table = pd.DataFrame(keys | {name: part.T.ravel() for name, part in figures.items()})
        return table.dropna(subset="importance")

    def judge(
        self, segmentation: Segmentation, own: Collection[str], threshold: float
    ) -> dict[int, RelianceFinding]:
        """`own` is the column's group. Its SHAP values follow the level, so they are left out."""
        is_other = np.array([name not in own for name in self.features])
        tested = [at for at in self._shown(segmentation) if is_other[at]]
        codes, total = segmentation.codes[: self.sizes.shape[1]], self.sizes[is_other].sum(axis=0)
        # If the column itself decides nearly everything, a shift among the others matters little.
        weight = self.means.weights @ total / (self.means.weights @ self.sizes.sum(axis=0) or 1)
        found = {}
        for code, level in enumerate(segmentation.levels if tested else ()):
            inside, outside, p_value = contrast(
                self.means, codes == code, self.sizes[tested], total
            )
            stands_out = (
                (p_value * is_other.sum() < threshold)
                & (inside > outside + _MATERIAL_POINTS)
                & (inside > outside * _MATERIAL_FACTOR)
                & (weight * (inside - outside) > _MATERIAL_POINTS / 2)
            )
            if stands_out.any():
                at = np.argmax(np.where(stands_out, inside - outside, 0))
                feature = self.features[tested[at]]
                found[code] = RelianceFinding(
                    feature,
                    inside[at] - outside[at],
                    f"Where {segmentation.column!r} is {level}, the model leans more on "
                    f"{feature!r}: {inside[at]:.0%} of the other features' importance, against "
                    f"{outside[at]:.0%} on the other rows. Check that this makes sense there.",
                )
        return found

    def _shown(self, segmentation: Segmentation) -> list[int]:
        codes, shown = segmentation.codes[: self.sizes.shape[1]], set(range(_LEADING))
        for code in range(len(segmentation.levels)):
            sums = self.sizes[:, codes == code] @ self.means.weights[codes == code]
            shown.update(np.argsort(-sums, kind="stable")[:_LEADING_PER_LEVEL].tolist())
        return sorted(at for at in shown if at < len(self.features))
