"""Mean |SHAP| of the leading features for each class or target."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from mlflow_shapalign.analysis.accumulators.statistic import Leaders
from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.analysis.passes.shap import ShapBlock
from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.results.names import PERTURBATIONS

_MOST_FEATURES = 100


class OutputImportance:
    def __init__(self, problem: Problem, grouping: Grouping) -> None:
        self._features, self._outputs = pd.Index(problem.features.names), problem.model.outputs
        shape = len(self._features), len(self._outputs)
        self._sums: dict[str, Floats] = defaultdict(lambda: np.zeros(shape))
        self._weight = 0.0

    def update(self, block: ShapBlock) -> None:
        if len(self._outputs) == 1:  # it would repeat `Analysis.importance`
            return
        self._weight += block.weights.sum()
        for perturbation, values in block.values.items():
            self._sums[perturbation] += np.einsum("r,rfo->fo", block.weights, np.abs(values))

    def result(self, leaders: Leaders) -> dict[str, Any]:
        shown = leaders.features[:_MOST_FEATURES] if self._sums else []
        index = pd.MultiIndex.from_product([self._outputs, shown], names=["output", "feature"])
        rows = self._features.get_indexer(shown)
        means = {name: sums[rows].T.ravel() / self._weight for name, sums in self._sums.items()}
        table = pd.DataFrame(means, index).reindex(columns=PERTURBATIONS)
        return {"output_importance": table.reset_index()}
