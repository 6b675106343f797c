"""The importances, SHAP values and rows that the alert detectors read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.results.names import INTERVENTIONAL


@dataclass(frozen=True)
class AlertContext:
    problem: Problem
    grouping: Grouping
    importance: pd.DataFrame
    values: Floats  # interventional SHAP values of the first rows: (rows, features, outputs)

    @cached_property
    def shares(self) -> pd.Series:
        """Each feature's share of the interventional importance, the largest first."""
        importance = self.importance[INTERVENTIONAL]
        return (importance / (importance.sum() or 1)).sort_values(ascending=False, kind="stable")

    @property
    def group_of_leader(self) -> list[str]:
        """The leading feature, then the others in its group."""
        groups = self.importance["group"][self.shares.index]
        return list(groups.index[groups == groups.iloc[0]])

    def relied_on(self, least_share: float) -> list[tuple[str, int]]:
        """The features with at least this share, each with its column in the feature sample."""
        column = {name: at for at, name in enumerate(self.grouping.sample.names)}
        leading = self.shares.index[self.shares >= least_share]
        return [(name, column[name]) for name in leading if name in column]

    def first_labels(self, rows: int) -> Floats:
        """(rows, targets) for the first rows, with NaN where a row has no label."""
        if self.problem.labels is None:
            return np.full((rows, 1), np.nan)
        return self.problem.labels.values[self.problem.resampling.order[:rows]]
