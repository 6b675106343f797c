"""What the gate's rules read. Each part is computed once, when a rule first asks for it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mlflow_shapalign.comparison.comparable import same_rows
from mlflow_shapalign.comparison.feature_changes import feature_changes, weighted_median
from mlflow_shapalign.comparison.score_change import ScoreChange
from mlflow_shapalign.comparison.shares import Shares, compare_shares
from mlflow_shapalign.results.analysis import Analysis

# A change in the predictions matters once its square is this share of the baseline's mean squared
# residual: that is about how much it would add to the loss.
NOTABLE_COST = 0.03
_FALSE_ALARM = 0.01  # of each test, over all features together
_LEAST_RESIDUAL = 0.02  # of the predictions' variance, or any change to a perfect fit would count
_NOTABLE_FALL, _NOTABLE_ERRORS = 0.05, 2.0  # a share of the loss, and standard errors
_ABANDONED = 0.15  # of its former effect
_INVERTED = 0.5  # of all effects together
_RELIED_ON = 0.05  # share of the importance
_DRIFT = 0.1  # share of rows, on top of twice the noise of two samples


def residual_variance(predictions: pd.DataFrame) -> float:
    """The mean squared residual of `Analysis.predictions`. Without labels, their variance."""
    residual = (predictions["rms_residual"] ** 2).sum(skipna=False)
    variance = (predictions["spread"] ** 2).sum()
    return float(variance if np.isnan(residual) else max(residual, _LEAST_RESIDUAL * variance)) or 1


@dataclass(frozen=True)
class Evidence:
    baseline: Analysis
    candidate: Analysis
    score_tolerance: float | None = None
    accepted: frozenset[str] = frozenset()  # features whose change was meant

    @cached_property
    def same_rows(self) -> bool:
        return same_rows(self.baseline.scope, self.candidate.scope)

    @cached_property
    def score(self) -> ScoreChange | None:
        return ScoreChange.of(self.baseline.score, self.candidate.score)

    @cached_property
    def scores_worse(self) -> bool:
        """A fall in score too small to fire `score_fell`. It lowers other rules' thresholds."""
        least = max(_NOTABLE_FALL, self.score_tolerance or 0)
        return bool(self.score and self.score.is_beyond(least, _NOTABLE_ERRORS))

    @cached_property
    def outputs(self) -> pd.DataFrame:
        """The names of the outputs that belong together: by name, or else by position."""
        old, new = (side.predictions["output"].tolist() for side in (self.baseline, self.candidate))
        if set(self.baseline.scope.outputs) == set(self.candidate.scope.outputs):
            old = new = [name for name in old if name in new]
        return pd.DataFrame(zip(old, new, strict=False), columns=["baseline", "candidate"])

    @cached_property
    def predictions(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Both sides' `Analysis.predictions`, with the same rows under the baseline's names."""
        old, new = (
            getattr(self, side).predictions.set_index("output").loc[self.outputs[side]]
            for side in ("baseline", "candidate")
        )
        return old, new.set_axis(old.index)

    @cached_property
    def has_residuals(self) -> bool:
        return all(side["rms_residual"].notna().all() for side in self.predictions)

    @cached_property
    def output_variance(self) -> float:
        return float((self.predictions[0]["spread"] ** 2).sum())

    @cached_property
    def residual_variance(self) -> float:
        return residual_variance(self.predictions[0])

    @cached_property
    def curve_changes(self) -> tuple[pd.DataFrame, float]:
        return feature_changes(self.baseline, self.candidate, self.outputs)

    @cached_property
    def changes(self) -> pd.DataFrame:
        """`feature_changes`, with what they would cost and whether they are beyond noise."""
        table, _ = self.curve_changes
        chance = _FALSE_ALARM / max(1, len(table))
        residual_cost = table["residual_gap"] / self.residual_variance
        residuals_moved = (table["residual_chance"] < chance) & (residual_cost >= NOTABLE_COST)
        predictions_moved = (table["prediction_chance"] < chance) & (
            table["prediction_gap"]
            >= NOTABLE_COST * max(self.output_variance, self.residual_variance)
        )
        rows = min(side.scope.rows_explained for side in (self.baseline, self.candidate))
        return table.assign(
            cost=table["power"] * self.output_variance / self.residual_variance,
            residual_cost=residual_cost,
            residuals_moved=residuals_moved,
            # The mean prediction by level includes the effects of correlated features.
            joint_moved=residuals_moved & table["fits_worse"] | predictions_moved,
            inputs_drifted=table["input_distance"] > _DRIFT + 2 * np.sqrt(2 / rows),
        )

    @cached_property
    def typical_change(self) -> float:
        """The median `change`, without the feature that changed most: the noise of retraining."""
        others = self.changes.sort_values("change").iloc[:-1]
        weights = np.sqrt(others[["old_size", "new_size"]].to_numpy(float)).sum(axis=1)
        return weighted_median(others["change"].to_numpy(), weights) if weights.any() else 0.0

    @cached_property
    def is_inverted(self) -> bool:
        """Whether the effects point the other way as a whole, also without the largest one."""
        changes = self.changes.sort_values("opposed")
        opposed, possible = changes["opposed"], changes[["old_size", "new_size"]].min(axis=1)
        rest = opposed.iloc[:-1].sum()
        return bool(
            opposed.sum() >= _INVERTED
            and rest >= max(_RELIED_ON, _INVERTED * possible.iloc[:-1].sum())
        )

    @cached_property
    def not_excused(self) -> pd.Index:
        """The features whose change no correlated partner made up for."""
        changes = self.changes
        # Partners trade some credit in any retrain, but not all of it with a fall in score.
        is_abandoned = changes["new_size"] < _ABANDONED * changes["old_size"]
        return changes.index[changes["joint_moved"] | is_abandoned & self.scores_worse]

    @cached_property
    def shares(self) -> Shares:
        """Among the features that are not accepted, since a new one takes from all the others."""
        old, new = self.baseline.importance.index, self.candidate.importance.index
        features = old.union(new, sort=False).rename("feature")
        if len(others := features[~features.isin(self.accepted)]):
            features = others
        return compare_shares(self.baseline, self.candidate, features, self.not_excused)

    @cached_property
    def with_partners(self) -> pd.Index:
        """The features that are in a correlated group."""
        return self.shares.group.index[self.shares.group.duplicated(keep=False)]

    @cached_property
    def excused(self) -> pd.Index:
        return self.with_partners.difference(self.not_excused)

    @cached_property
    def waived(self) -> set[str]:
        """The accepted features, and their correlated partners, whose credit moves with theirs."""
        groups = [*self.baseline.groups.values(), *self.candidate.groups.values()]
        touched = (members for members in groups if self.accepted.intersection(members))
        return set(self.accepted).union(*touched)

    @cached_property
    def relied_on(self) -> pd.DataFrame:
        """The rows of `changes` for the features with a notable share in either model."""
        shifts = self.shares.shifts
        leading = shifts.index[shifts[["baseline", "candidate"]].max(axis=1) >= _RELIED_ON]
        return self.changes[self.changes.index.isin(leading)]
