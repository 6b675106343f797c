"""The rows that stand in for absent features in interventional values."""

import numpy as np

from mlflow_shapalign.data import Table
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.resampling import random_order

# Each background row costs a black box two predictions per player and explained row.
_MOST_BLACK_BOX_ROWS = 64
# Under a time limit, a very large model gets fewer rows: this many over its size, for each second.
_SIZE_PER_SECOND, _FEWEST_ROWS = 1.6e7, 32


def background_size(problem: Problem) -> int:
    """The rows of the background when time is not short. It does not depend on the clock."""
    compiled, settings = problem.compiled, problem.settings
    size = min(settings.background_size, len(_pool(problem)))
    if not compiled.exact and "background_size" not in settings.model_fields_set:
        size = min(size, _MOST_BLACK_BOX_ROWS)
    for_the_limit = (settings.time_limit or np.inf) * _SIZE_PER_SECOND / compiled.size
    return int(min(size, max(_FEWEST_ROWS, for_the_limit)))


def sample_background(problem: Problem, size: int | None = None) -> Table:
    """A seeded sample of the given background, or else of the rows themselves."""
    rows, seed = _pool(problem), problem.settings.random_state
    size = size or background_size(problem)
    if problem.background is None:  # the rows that are explained first
        return rows.take(random_order(len(rows), seed)[:size])
    return rows.sample(size, np.random.default_rng([seed, 1]))


def _pool(problem: Problem) -> Table:
    return problem.rows if problem.background is None else problem.background
