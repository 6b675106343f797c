"""Exact interaction values of pairs of players, for a model that is a weighted sum of trees."""

import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.compiled import CompiledModel, RowBlock
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.shapley.trees import tree_explainers
from mlflow_shapalign.importance.workers import run_all
from mlflow_shapalign.kernels.pair_cells import pair_cells

# Interventional blocks are large, as each pays for the background again. The others save memory.
_INTERVENTIONAL_ROWS, _PATH_DEPENDENT_ROWS = 2048, 512


def why_no_interactions(compiled: CompiledModel) -> str | None:
    """Why the model has no exact interaction values, as a clause. None if it has them."""
    model = compiled.model
    if not compiled.is_read:
        return f"is a black box here ({'; '.join(compiled.notes)})"
    if model.top:
        return "passes its trees' margins through a link, which adds interactions of its own"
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
        parts = max(1, sum(len(explainer.parts) for explainer in self._of_trees))
        limits = [
            self._block_rows,
            2 * BLOCK_CELLS // self._problem.compiled.width,
            8 * BLOCK_CELLS // (cells * parts),
            *(explainer.largest_block for explainer in self._of_trees),
        ]
        return max(1, min(limits))

    def explain(self, rows: RowBlock) -> Floats:
        """(outputs, pairs, rows): each pair's whole interaction, twice what shap's matrix holds."""
        tasks = [trees.tasks(rows) for trees in self._of_trees]
        results = iter(run_all([t for own in tasks for t in own], self._problem.settings.n_jobs))
        return self._problem.model.weighted_sum(
            trees.summed([next(results) for _ in own], rows)
            for trees, own in zip(self._of_trees, tasks, strict=True)
        )
