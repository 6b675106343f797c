"""Mean |SHAP| of each feature and group: what the rankings and the verdict rest on."""

from collections import defaultdict

import numpy as np

from mlflow_shapalign.analysis.accumulators.first_rows import FirstRows
from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.analysis.passes.permutation import PermutationPass
from mlflow_shapalign.analysis.passes.shap import ShapBlock
from mlflow_shapalign.analysis.ranking.agreement import Estimate, MethodRankings
from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.running_mean import RunningMean
from mlflow_shapalign.results.names import GROUP_SHAPLEY, INTERVENTIONAL, PERMUTATION

_FEWEST_RANDOM_BACKGROUND = 8  # fewer rows are a chosen baseline, not a sample


class MeanImportance:
    """Unlike the other statistics, it is also read during the pass, to decide when to stop."""

    def __init__(
        self, problem: Problem, grouping: Grouping, pfi: PermutationPass, background_rows: int
    ) -> None:
        self._features, self._groups = problem.features, grouping.players
        self._problem, self._background_rows = problem, background_rows
        self.first_rows = FirstRows(problem, (INTERVENTIONAL, GROUP_SHAPLEY))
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
        add(self._of_groups[GROUP_SHAPLEY], block.group_values)

    def of_features(self) -> MethodRankings:
        values = {INTERVENTIONAL: self.first_rows.values(INTERVENTIONAL)}
        return self._rankings(self._features, self._of_features, values)

    def of_groups(self) -> MethodRankings:
        values = {
            INTERVENTIONAL: self._groups.add_up(self.first_rows.values(INTERVENTIONAL)),
            GROUP_SHAPLEY: self.first_rows.values(GROUP_SHAPLEY),
        }
        return self._rankings(self._groups, self._of_groups, values)

    def _rankings(
        self, players: Players, means: dict[str, RunningMean], with_background: dict[str, Floats]
    ) -> MethodRankings:
        noise = {name: self._background_noise(values) for name, values in with_background.items()}
        estimates = {name: Estimate(mean, noise.get(name, 0.0)) for name, mean in means.items()}
        return MethodRankings(players.names, estimates, self._problem.settings.top_k)

    def _background_noise(self, values: Floats) -> Floats | float:
        """(replicates, players): how far mean |SHAP| would move with another background.

        Another background shifts all of a player's values by minus the mean of its rows' own
        values, exactly so for an additive model. Mean |SHAP| moves by that shift times the mean
        sign of the values.
        """
        problem = self._problem
        if self._background_rows < _FEWEST_RANDOM_BACKGROUND:
            return 0.0
        influence = (values * np.sign(values).mean(axis=0)).mean(axis=2)
        given = None if problem.background is None else len(problem.background)
        weights = problem.resampling.background_weights(len(values), self._background_rows, given)
        return -weights @ (influence - influence.mean(axis=0))
