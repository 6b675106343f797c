"""Mean |SHAP| of each feature and group: what the rankings and the verdict rest on."""

from collections import defaultdict

import numpy as np

from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.analysis.passes.permutation import PermutationPass
from mlflow_shapalign.analysis.passes.shap import ShapBlock
from mlflow_shapalign.analysis.ranking.agreement import MethodRankings
from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.running_mean import RunningMean
from mlflow_shapalign.results.names import GROUP_SHAPLEY, PERMUTATION


class MeanImportance:
    """Unlike the other statistics, it is also read during the pass, to decide when to stop."""

    def __init__(self, problem: Problem, grouping: Grouping, pfi: PermutationPass) -> None:
        self._features, self._groups = problem.features, grouping.players
        self._top_k = problem.settings.top_k
        self._of_features: dict[str, RunningMean] = defaultdict(
            lambda: RunningMean(problem.resampling, len(self._features))
        )
        self._of_groups: dict[str, RunningMean] = defaultdict(
            lambda: RunningMean(problem.resampling, len(self._groups))
        )
        if pfi.result:
            self._of_features[PERMUTATION] = pfi.result.importances[0]
            self._of_groups[PERMUTATION] = pfi.result.importances[-1]

    def update(self, block: ShapBlock) -> None:
        def add(mean: RunningMean, values: Floats) -> None:
            mean.add_rows(block.positions, np.abs(values).mean(axis=2), block.weights)

        for perturbation, values in block.values.items():
            add(self._of_features[perturbation], values)
            add(self._of_groups[perturbation], self._groups.add_up(values))
        add(self._of_groups[GROUP_SHAPLEY], block.group_values)

    def of_features(self) -> MethodRankings:
        return MethodRankings(self._features.names, self._of_features, self._top_k)

    def of_groups(self) -> MethodRankings:
        return MethodRankings(self._groups.names, self._of_groups, self._top_k)
