"""Shuffle the proposed features as one, and shorten the list until that is harmless."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from mlflow_shapalign import deadlines
from mlflow_shapalign.analysis.droppable.limits import Limits, bounds
from mlflow_shapalign.analysis.droppable.proposal import Proposal, propose
from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.analysis.passes.budget import DROPPABLE_SHARE, deadline
from mlflow_shapalign.analysis.passes.permutation import PermutationPass
from mlflow_shapalign.importance.batching import SLACK
from mlflow_shapalign.importance.permutation.scoring import score_shuffles
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.results.analysis import Alert, Score
from mlflow_shapalign.results.droppable import DropTest

_MOST_TESTS = 4
_LEFT_AFTER_FAILURE = 0.7
_FEWEST_ROWS = 1000
_REPEATS = 3  # more would narrow the interval by about a tenth


@dataclass(frozen=True)
class Droppable:
    features: list[str] = field(default_factory=list)
    test: DropTest = field(default_factory=DropTest)

    @classmethod
    def withheld(cls, reason: str) -> Self:
        return cls([], DropTest(withheld=reason))

    def unless_distrusted(self, alerts: list[Alert], alerts_checked: bool) -> Self:
        """Beside a leak every other feature looks useless, and on training rows none does."""
        if self.test.withheld:
            return self
        if alerts:
            return self.withheld("an alert casts doubt on the model or its hold-out")
        if not alerts_checked:
            return self.withheld("the model could not be tested for skill and leaks")
        return self


def find_droppable(
    problem: Problem, grouping: Grouping, pfi: PermutationPass, score: Score | None
) -> Droppable:
    """The features that the model does not use, and then those that pass the test together."""
    if pfi.doubt or not (pfi.result and score):
        return Droppable.withheld(pfi.doubt or "the model has no score")
    until, lost = deadline(problem, DROPPABLE_SHARE), "no list of features to leave out"
    with problem.stopwatch.timing("droppable"), deadlines.optional(lost, until + SLACK):
        names = problem.features.names
        used = problem.features.holding(problem.compiled.used_features)
        unused = [names[feature] for feature in np.setdiff1d(np.arange(len(names)), used)]
        limits = Limits.of(problem, pfi, score, until)
        proposal = propose(names, used, grouping, pfi.result, limits)
        count = len(proposal.features)
        for _ in range(_MOST_TESTS):
            if count and (test := _passed_test(problem, pfi, proposal, count, limits, until)):
                return Droppable(unused + proposal.features[:count], test)
            count = int(_LEFT_AFTER_FAILURE * count)
        return Droppable(unused)
    return Droppable.withheld("the time limit left no time for it")


def _passed_test(
    problem: Problem,
    pfi: PermutationPass,
    proposal: Proposal,
    count: int,
    limits: Limits,
    until: float,
) -> DropTest | None:
    """Shuffle the first `count` features as one. None if that may cost too much."""
    assert pfi.result
    features, scored = proposal.features[:count], len(pfi.result.positions)
    rows = max(_FEWEST_ROWS, limits.rows_needed(proposal.summed_pfi[:, count - 1], scored))
    quicker = problem.with_effort(pfi.rows_for(rows), _REPEATS)
    together = Players({"": features}, np.where(np.isin(problem.rows.names, features), 0, 1))
    cost = pfi.further(
        lambda metric: score_shuffles(quicker, [together], metric, until), "what can be left out"
    )
    replicates = cost.replicates() + proposal.optimism[count - 1]
    if not limits.allow(replicates, cost.rows).all():
        return None
    high = max(bounds(replicates)[1, 0], cost.mean[0])
    return DropTest(rows=cost.rows, cost=cost.mean[0], high=high, loss=limits.loss)
