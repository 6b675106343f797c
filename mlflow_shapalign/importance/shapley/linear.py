"""A linear member's interventional values: each player's term, minus its mean in the background."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.compiled import RowBlock
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.shapley.attribution import Attribution
from mlflow_shapalign.kernels.pair_cells import PairCells
from mlflow_shapalign.models.model import Linear


class LinearExplainer:
    """It is used like a `TreeExplainer`, but has no work that is worth a task."""

    parts = ()
    largest_block = BLOCK_CELLS

    def __init__(
        self, linear: Linear, players: Players, background: list[RowBlock], pairs: PairCells | None
    ) -> None:
        self._linear, self._players, self._pairs = linear, players, pairs
        total = sum(np.ones((1, len(block))) @ block.columns_of(linear) for block in background)
        mean_row = total / sum(map(len, background))
        self._means = linear.terms(mean_row, players.of_feature, len(players))[0, :-1]

    def tasks(self, rows: RowBlock) -> list[Callable[[], Any]]:
        return []

    def summed(self, results: list[Any], rows: RowBlock) -> Floats:
        """The interactions (outputs, pairs, rows), which are all zero."""
        assert self._pairs
        return np.zeros((len(self._linear.offset), self._pairs.spare, len(rows)))

    def add_up(self, results: list[Any], rows: RowBlock) -> Attribution:
        terms = rows.terms(self._linear, self._players)
        return Attribution(terms[:, :-1] - self._means, terms[:, -1] + self._means.sum(axis=0))
