"""How much the features that are left out may cost."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mlflow_shapalign.analysis.passes.permutation import PermutationPass
from mlflow_shapalign.analysis.score import score_part
from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.resampling import interval
from mlflow_shapalign.results.analysis import Score

# Shares of the model's loss. A shuffle costs about twice as much as retraining without.
_TOLERATED = 0.01  # a set fails if it is shown to cost more than this,
_AT_WORST = 0.05  # or is not shown to cost less than this
_NEGLIGIBLE = 0.001  # a feature that helps may still go, if it is shown to gain less than this
_PRECISION = 0.02  # rows are enough once they bound a cost this closely
_GAINS = 2  # a weak model's loss counts as at most this many times the sum of its importances


def bounds(replicates: Floats) -> Floats:
    """The lower and the upper bound, each with 95% confidence."""
    return interval(replicates, 0.9)


@dataclass(frozen=True)
class Limits:
    loss: float | None  # by the metric of PFI; unknown for the user's own scorer
    scale: float  # what the limits are shares of
    step: float  # how much one row can change the summed score, where that moves in steps

    @classmethod
    def of(cls, problem: Problem, pfi: PermutationPass, score: Score, until: float) -> Self:
        assert pfi.result
        gains = _GAINS * pfi.result.importances[-1].mean.clip(min=0).sum()
        if callable(problem.settings.metric):
            return cls(None, gains, gains)
        if pfi.metric and pfi.predictions and pfi.metric is not pfi.own_metric:
            score = score_part(problem, pfi.metric, pfi.predictions, until) or score
        is_loss = score.sign < 0
        loss = max(0, -score.value if is_loss else 1 - score.value)
        return cls(loss, min(loss, gains), 0.0 if is_loss or score.metric == "r2" else 1.0)

    @property
    def negligible(self) -> float:
        return _NEGLIGIBLE * self.scale

    def allow(self, replicates: Floats, rows: int) -> NDArray[np.bool_]:
        """Whether each column's cost is within the limits."""
        low, high = bounds(replicates)
        # Under accuracy, few rows may show no change at all, and so no noise either.
        high += self.step / rows
        return (low <= _TOLERATED * self.scale) & (high <= _AT_WORST * self.scale)

    def rows_needed(self, replicates: Floats, rows: int) -> int:
        """How many of the `rows` behind these replicates of a cost are enough to test it."""
        noise, wanted = np.ptp(bounds(replicates)) / 2, _PRECISION * self.scale
        return rows if self.step or noise >= wanted else int(rows * (noise / wanted) ** 2)
