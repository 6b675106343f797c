"""Compile the kernels first, so that compiling does not count towards a time limit."""

from functools import cache

import numpy as np

from mlflow_shapalign.kernels.interventional import interventional
from mlflow_shapalign.kernels.packed_trees import PackedTrees, lane_major
from mlflow_shapalign.kernels.path_dependent import path_dependent
from mlflow_shapalign.kernels.shuffled import shuffled_outputs
from mlflow_shapalign.models.ensemble import LEAF, Ensemble


@cache
def warm_up() -> None:
    """Run each kernel on one row and one split."""
    zero, nodes = np.zeros(1, int), np.ones(3, int)
    stump = Ensemble(
        root=zero,
        first_output=zero,
        offset=np.zeros(1),
        column=np.array([0, LEAF, LEAF]),
        left=nodes,
        right=2 * nodes,
        threshold=np.zeros(3),
        missing_left=nodes > 0,
        cover=np.ones(3),
        value=np.ones((3, 1)),
    )
    packed, row = PackedTrees.of(stump), np.zeros((1, 1))
    path_slots, lanes = packed.path_slots(zero), lane_major(row)
    shuffled_outputs(packed, path_slots, 1, row, zero, zero[:, None])
    path_dependent(packed, path_slots, 1, lanes)
    interventional(packed, path_slots, 1, lanes, [(lanes, 1)])
