"""Conditional PFI of the features: what each adds that its correlated partners do not have."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mlflow_shapalign import deadlines
from mlflow_shapalign.analysis.groups.grouping import Grouping
from mlflow_shapalign.analysis.passes.budget import CONDITIONAL_SHARE, deadline
from mlflow_shapalign.analysis.passes.permutation import PermutationPass
from mlflow_shapalign.data import Indices
from mlflow_shapalign.importance.conditional.importance import ConditionalShuffles
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.running_mean import RunningMean
from mlflow_shapalign.results.names import CONDITIONAL

_CELLS = 30_000  # rows times correlated features
_FEWEST_ROWS = 500
_REPEATS = 4  # further rows narrow an interval more than further shuffles do
_PARTNERS_NAMED = 5


@dataclass(frozen=True)
class ConditionalPass:
    importance: RunningMean | None = None  # None without PFI, or with too little time
    partners: dict[str, list[str]] = field(default_factory=dict)
    rows: int = 0  # on which the features with partners were scored


def conditional_pass(problem: Problem, grouping: Grouping, pfi: PermutationPass) -> ConditionalPass:
    if not pfi.result:
        return ConditionalPass()
    plain, candidates = pfi.result.importances[0], _correlated_features(problem, grouping)
    shuffled = len(np.intersect1d(candidates, problem.compiled.used_features))
    if not shuffled:
        return ConditionalPass(plain)
    rows = pfi.rows_for(max(_FEWEST_ROWS, _CELLS // shuffled))
    until = deadline(problem, CONDITIONAL_SHARE)
    with problem.stopwatch.timing(CONDITIONAL), deadlines.optional("no conditional PFI", until):
        quicker = problem.with_effort(rows, _REPEATS)
        shuffles = ConditionalShuffles(quicker, problem.features, candidates)
        if not shuffles.partners:
            return ConditionalPass(plain)
        found = pfi.further(lambda metric: shuffles.score(metric, until), "conditional PFI")
        return ConditionalPass(
            plain.with_columns(shuffles.matched, found),
            {name: partners[:_PARTNERS_NAMED] for name, partners in shuffles.partners.items()},
            found.rows,
        )
    return ConditionalPass()


def _correlated_features(problem: Problem, grouping: Grouping) -> Indices:
    """Those with any association beyond chance, also one too weak to form a group."""
    names, dependence = pd.Index(problem.rows.names), grouping.dependence
    if problem.features.any_fixed:  # the grouping did not look at these
        return np.arange(len(names))
    others = np.count_nonzero(dependence.linked, axis=1) - (dependence.linked.diagonal() > 0)
    return names.get_indexer(dependence.names[others > 0])
