"""Conditional PFI of the players that have partners. For any other it equals PFI."""

from functools import partial

import numpy as np

from mlflow_shapalign.data import Indices
from mlflow_shapalign.importance.conditional.matching import Match, match_rows
from mlflow_shapalign.importance.permutation.metrics import Metric
from mlflow_shapalign.importance.permutation.scoring import (
    PermutationResult,
    first_matched_window,
    score_shuffles,
)
from mlflow_shapalign.importance.permutation.shuffles import Donors
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.prepare import Problem


class ConditionalShuffles:
    """Finds the players' partners among `features`, and scores those that have any."""

    def __init__(self, problem: Problem, players: Players, features: Indices) -> None:
        used = players.holding(problem.compiled.used_features)
        self._problem = problem
        self._match = partial(match_rows, problem, players=players.only(used), features=features)
        self._first_rows = first_matched_window(problem)
        self._first = self._match(self._first_rows)
        self._among_used = list(self._first)
        self.matched = used[self._among_used]  # the players that the model uses and have partners
        self._players = players.only(self.matched)
        partners = [match.partners for match in self._first.values()]
        self.partners = dict(zip(self._players.names, partners, strict=True))

    def score(self, metric: Metric, deadline: float) -> PermutationResult:
        """The importances of the `matched` players, of which there must be some."""
        return score_shuffles(self._problem, [self._players], metric, deadline, self._donors)

    def _donors(self, rows: Indices, random: Indices) -> Donors:
        found = self._first if np.array_equal(rows, self._first_rows) else self._match(rows)
        # In a later window, a weak partner may not stand out from chance.
        matches = [found.get(player, Match([], random, random)) for player in self._among_used]
        return Donors(
            np.stack([match.alike for match in matches]).transpose(1, 2, 0),
            np.stack([match.giving for match in matches]).transpose(1, 2, 0),
        )
