"""Conditional PFI of the players that have partners. For any other it equals PFI."""

from functools import partial

import numpy as np

from mlflow_shapalign.data import Indices
from mlflow_shapalign.importance.conditional.matching import Matching
from mlflow_shapalign.importance.permutation.metrics import Metric
from mlflow_shapalign.importance.permutation.scoring import (
    PermutationResult,
    Redraw,
    first_window,
    score_shuffles,
)
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.prepare import Problem


class ConditionalShuffles:
    """Finds the players' partners among `features`, on at most `most_rows` labelled rows."""

    def __init__(
        self, problem: Problem, players: Players, features: Indices, most_rows: int | None = None
    ) -> None:
        used = players.holding(problem.compiled.used_features)
        self._problem, self._most_rows = problem, most_rows
        self._match = partial(Matching.of, problem, players=players.only(used), features=features)
        self._first_rows = first_window(problem, most_rows)
        self._first = self._match(self._first_rows)
        self._among_used = np.array(list(self._first.partners), int)
        self.matched = used[self._among_used]  # the players that the model uses and have partners
        self._players = players.only(self.matched)
        self.partners = dict(zip(self._players.names, self._first.partners.values(), strict=True))

    def score(self, metric: Metric, deadline: float) -> PermutationResult:
        """The importances of the `matched` players, of which there must be some."""
        return score_shuffles(
            self._problem, [self._players], metric, deadline, self._most_rows, self._donors_among
        )

    def _donors_among(self, rows: Indices) -> Redraw:
        matching = self._first if np.array_equal(rows, self._first_rows) else self._match(rows)
        return partial(matching.donors, self._among_used)
