"""Each row's SHAP values, kept only under the setting `log_shap_values`."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd

from mlflow_shapalign.analysis.accumulators.statistic import Leaders
from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.analysis.passes.shap import ShapBlock
from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.prepare import Problem


class RowValues:
    def __init__(self, problem: Problem, grouping: Grouping) -> None:
        self._problem = problem
        self._blocks: dict[str, list[Floats]] = defaultdict(list)

    def update(self, block: ShapBlock) -> None:
        if self._problem.settings.log_shap_values:
            for perturbation, values in block.values.items():
                self._blocks[perturbation].append(values)

    def result(self, leaders: Leaders) -> dict[str, Any]:
        if not self._blocks:
            return {}
        problem, values = self._problem, np.concatenate(self._blocks[leaders.perturbation])
        rows = problem.resampling.order[: len(values)]
        if problem.dataset.row_numbers is not None:
            rows = problem.dataset.row_numbers[rows]
        index = pd.MultiIndex.from_product([rows, problem.model.outputs], names=["row", "output"])
        cells = values.swapaxes(1, 2).reshape(len(index), -1)
        table = pd.DataFrame(cells, index, problem.features.names)
        table = table.sort_index(level="row", sort_remaining=False)
        return {"shap_values": table.reset_index(allow_duplicates=True)}
