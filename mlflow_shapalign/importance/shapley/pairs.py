"""Exact interaction values of pairs of players, for a weighted sum of trees and linear models."""

import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.compiled import CompiledModel, RowBlock
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.shapley.explainer import rows_that_fit
from mlflow_shapalign.importance.shapley.trees import tree_explainers
from mlflow_shapalign.importance.workers import run_groups
from mlflow_shapalign.kernels.pair_cells import pair_cells

# Interventional blocks are large, as each pays for the background again. The others save memory.
_INTERVENTIONAL_ROWS, _PATH_DEPENDENT_ROWS = 2048, 512


def why_no_interactions(compiled: CompiledModel) -> str | None:
    """Why the model has no exact interaction values, as a clause. None if it has them."""
    model = compiled.model
    if not compiled.is_read:
        return f"is a black box here ({'; '.join(compiled.notes)})"
    if any(member.is_hidden for member in model.members):
        return "has hidden layers, which add interactions of their own"
    if model.top:
        return "applies a function to its parts' outputs, which adds interactions of its own"
    if compiled.combines_features:
        return "splits on columns made from several features"
    return None


class PairExplainer:
    """Interactions among the chosen players. Without a background they are path-dependent."""

    def __init__(
        self, problem: Problem, players: Players, chosen: Indices, background: Table | None
    ) -> None:
        self._problem, cells = problem, pair_cells(len(players), chosen)
        self._block_rows = _INTERVENTIONAL_ROWS if background else _PATH_DEPENDENT_ROWS
        # The two players of each pair, in the order of the values.
        self.second, self.first = chosen[np.array(np.tril_indices(len(chosen), -1))]
        of_members = tree_explainers(problem.compiled, players, background, cells)
        self._of_trees = [explainer for explainer in of_members if explainer]

    def largest_block(self) -> int:
        """The most rows that `explain` should get at once."""
        cells = (len(self.first) + 1) * len(self._problem.model.outputs)
        compiled = self._problem.compiled
        return rows_that_fit(compiled, self._of_trees, cells, self._block_rows, 8 * BLOCK_CELLS)

    def explain(self, rows: RowBlock) -> Floats:
        """(outputs, pairs, rows): each pair's whole interaction, twice what shap's matrix holds."""
        tasks = [trees.tasks(rows) for trees in self._of_trees]
        results = run_groups(tasks, self._problem.settings.n_jobs)
        return self._problem.model.weighted_sum(
            trees.summed(own, rows) for trees, own in zip(self._of_trees, results, strict=True)
        )
