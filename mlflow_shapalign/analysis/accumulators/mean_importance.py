"""Mean |SHAP| of each feature and group: what the rankings and the verdict rest on."""

from collections import defaultdict
from functools import partial

import numpy as np

from mlflow_shapalign.analysis.accumulators.background_noise import (
    background_noise,
    interaction_parts,
)
from mlflow_shapalign.analysis.accumulators.first_rows import FirstRows
from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.analysis.passes.permutation import PermutationPass
from mlflow_shapalign.analysis.passes.shap import ShapBlock
from mlflow_shapalign.analysis.ranking.agreement import Estimate, MethodRankings
from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.running_mean import RunningMean
from mlflow_shapalign.results.names import GROUP_SHAPLEY, INTERVENTIONAL, OWEN, PERMUTATION


class MeanImportance:
    """Unlike the other statistics, it is also read during the pass, to decide when to stop."""

    def __init__(
        self, problem: Problem, grouping: Grouping, pfi: PermutationPass, background_rows: int
    ) -> None:
        self._features, self._groups = problem.features, grouping.players
        self._problem, self._sample = problem, grouping.sample
        self._noise = partial(background_noise, problem, background_rows)
        self._interaction_parts: Floats = np.empty(0)
        self.first_rows = FirstRows(problem, (INTERVENTIONAL, OWEN))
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

        self.first_rows.update(block)
        for perturbation, values in block.values.items():
            add(self._of_features[perturbation], values)
            add(self._of_groups[perturbation], self._groups.add_up(values))
        add(self._of_features[OWEN], block.owen_values)
        add(self._of_groups[GROUP_SHAPLEY], block.group_values)

    def of_features(self) -> MethodRankings:
        noise = {
            method: self._noise(self.first_rows.values(method), self._interactions())
            for method in (INTERVENTIONAL, OWEN)
        }
        return self._rankings(self._features, self._of_features, noise)

    def of_groups(self) -> MethodRankings:
        interactions = self._groups.add_up(self._interactions())
        noise = {
            method: self._noise(self._groups.add_up(self.first_rows.values(summed)), interactions)
            for method, summed in ((INTERVENTIONAL, INTERVENTIONAL), (GROUP_SHAPLEY, OWEN))
        }
        return self._rankings(self._groups, self._of_groups, noise)

    def _interactions(self) -> Floats:
        values = self.first_rows.values(INTERVENTIONAL)
        if len(self._interaction_parts) != len(values):
            self._interaction_parts = interaction_parts(values, self._features.names, self._sample)
        return self._interaction_parts

    def _rankings(
        self, players: Players, means: dict[str, RunningMean], noise: dict[str, Floats | float]
    ) -> MethodRankings:
        estimates = {name: Estimate(mean, noise.get(name, 0.0)) for name, mean in means.items()}
        return MethodRankings(players.names, estimates, self._problem.settings.top_k)
