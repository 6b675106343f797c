"""The SHAP values of the first rows, for work that can only be done once features are ranked."""

from collections.abc import Sequence

import numpy as np

from mlflow_shapalign.analysis.passes.shap import ShapBlock
from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.results.names import OWEN

_MOST_ROWS = 2000


class FirstRows:
    """Rows come in random order, so these are a random sample. They are never stored."""

    def __init__(self, problem: Problem, methods: Sequence[str]) -> None:
        cells = len(problem.features) * len(problem.model.outputs)
        self._wanted = max(1, min(_MOST_ROWS, 2 * BLOCK_CELLS // cells))
        self._blocks: dict[str, list[Floats]] = {method: [] for method in methods}

    def update(self, block: ShapBlock) -> None:
        if (wanted := self._wanted - block.positions[0]) > 0:
            for method, values in (block.values | {OWEN: block.owen_values}).items():
                if method in self._blocks:
                    self._blocks[method].append(values[:wanted].copy())

    def values(self, method: str) -> Floats:
        """(rows, players, outputs) for a perturbation, or for Owen values."""
        blocks = self._blocks[method]
        if len(blocks) > 1:
            blocks[:] = [np.concatenate(blocks)]
        return blocks[0]
