"""The importances, SHAP values and rows that the alert detectors read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mlflow_shapalign.analysis.alerts.label_signal import label_signal
from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.results.analysis import shares_of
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
        return shares_of(self.importance[INTERVENTIONAL]).sort_values(
            ascending=False, kind="stable"
        )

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

    def first_signal(self, rows: int) -> tuple[NDArray[np.bool_], Floats]:
        """Which of the first rows have a label, and the `label_signal` of those."""
        problem = self.problem
        if problem.labels is None:
            return np.zeros(rows, bool), np.empty((0, 1))
        y = problem.labels.values[problem.resampling.order[:rows]]
        labelled = np.asarray(~np.isnan(y).any(axis=1))
        return labelled, label_signal(problem.model, y[labelled])
