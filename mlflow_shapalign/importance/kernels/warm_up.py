"""Compile the kernels ahead of the work, so that a time limit is spent on rows."""

from functools import cache

import numpy as np

from mlflow_shapalign.importance.kernels.forest import Forest, lane_major
from mlflow_shapalign.importance.kernels.interventional import interventional
from mlflow_shapalign.importance.kernels.path_dependent import path_dependent
from mlflow_shapalign.importance.kernels.shuffled import shuffled_outputs
from mlflow_shapalign.models.ensemble import LEAF, Ensemble


@cache
def warm_up() -> None:
    """Run each kernel on one row and one split."""
    zero, nodes = np.zeros(1, int), np.ones(3, int)
    stump = Ensemble(
        root=zero, first_output=zero, offset=np.zeros(1), column=np.array([0, LEAF, LEAF]),
        left=nodes, right=2 * nodes, threshold=np.zeros(3), missing_left=nodes > 0,
        cover=np.ones(3), value=np.ones((3, 1)),
    )  # fmt: skip
    forest, row = Forest.of(stump), np.zeros((1, 1))
    seats, lanes = forest.seats(zero), lane_major(row)
    shuffled_outputs(forest, seats, 1, row, zero, zero[:, None])
    path_dependent(forest, seats, 1, lanes)
    interventional(forest, seats, 1, lanes, [(lanes, 1)])
