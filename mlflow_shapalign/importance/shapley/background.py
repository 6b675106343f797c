"""The rows that stand in for absent features in interventional values."""

import numpy as np

from mlflow_shapalign.data import Table
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.resampling import random_order
from mlflow_shapalign.importance.sparse_pair import is_wide_sparse

_FEWEST_ROWS = 32
# Each background row costs a black box two predictions per player and explained row.
_MOST_BLACK_BOX_ROWS = 64
_FEWEST_BLACK_BOX_ROWS = 8
# Cells of mixed rows that one explained row may cost, per second of the time limit. Building that
# many takes about a hundredth of the limit.
_CELLS_PER_SECOND = 2e6


def sample_background(problem: Problem) -> Table:
    """A seeded sample of the given background, or else of the rows themselves.

    It is smaller than `background_size` where the model's cost would leave no time for the rows.
    """
    compiled, settings = problem.compiled, problem.settings
    rows = problem.rows if problem.background is None else problem.background
    size = settings.background_size
    if not compiled.exact and "background_size" not in settings.model_fields_set:
        cells = 2 * (1 if is_wide_sparse(rows) else compiled.features**2)
        affordable = (settings.time_limit or np.inf) * _CELLS_PER_SECOND / cells
        size = int(np.clip(affordable, _FEWEST_BLACK_BOX_ROWS, _MOST_BLACK_BOX_ROWS))
    size = min(size, max(_FEWEST_ROWS, 8 * compiled.first_block(settings.time_limit)))
    if problem.background is None:  # the rows that are explained first
        return rows.take(random_order(len(rows), settings.random_state)[:size])
    return rows.sample(size, np.random.default_rng([settings.random_state, 1]))
