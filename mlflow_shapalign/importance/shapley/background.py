"""The rows that stand in for absent features in interventional values."""

import numpy as np

from mlflow_shapalign.data import Table
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.resampling import random_order

# Each background row costs a black box two predictions per player and explained row.
_MOST_BLACK_BOX_ROWS = 64
# Under a time limit, a very large model gets fewer rows: this many over its size, for each second.
_SIZE_PER_SECOND, _FEWEST_ROWS = 1.6e7, 32
_FEWEST_TREES_TO_DEAL_TO = 20


def background_size(problem: Problem) -> int:
    """The rows of the background when time is not short. It does not depend on the clock."""
    wanted = _wanted(problem)
    return wanted if is_dealt_out(problem) else int(min(wanted, _affordable(problem)))


def is_dealt_out(problem: Problem) -> bool:
    """Whether each part of a very large forest gets only some of the background's rows.

    Its values are then estimates. But as its trees are alike, they are far closer to those of the
    whole background than the exact values of a small one would be.
    """
    forest, *others = problem.compiled.compiled_trees
    if others or not forest or problem.compiled.needs_sampling:
        return False
    ensemble = forest.trees.ensemble
    has_many_alike = ensemble.is_forest and len(ensemble.root) >= _FEWEST_TREES_TO_DEAL_TO
    return has_many_alike and _affordable(problem) < _wanted(problem) / 2


def _wanted(problem: Problem) -> int:
    settings = problem.settings
    size = min(settings.background_size, len(_pool(problem)))
    if not problem.compiled.is_read and "background_size" not in settings.model_fields_set:
        size = min(size, _MOST_BLACK_BOX_ROWS)
    return size


def _affordable(problem: Problem) -> float:
    seconds = problem.settings.time_limit or np.inf
    return max(_FEWEST_ROWS, seconds * _SIZE_PER_SECOND / problem.compiled.size)


def sample_background(problem: Problem, size: int | None = None) -> Table:
    """A seeded sample of the given background, or else of the rows themselves."""
    rows, seed = _pool(problem), problem.settings.random_state
    size = size or background_size(problem)
    if problem.background is None:  # the rows that are explained first
        return rows.take(random_order(len(rows), seed)[:size])
    return rows.sample(size, np.random.default_rng([seed, 1]))


def _pool(problem: Problem) -> Table:
    return problem.rows if problem.background is None else problem.background
