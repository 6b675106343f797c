"""A tiny call of each kernel that an analysis may need, to compile it ahead of its first use."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mlflow_shapalign.kernels.interventional import interventional
from mlflow_shapalign.kernels.linear_walks import linear_walks
from mlflow_shapalign.kernels.lookups import lookup_tables
from mlflow_shapalign.kernels.mixed_rows import COLUMN, Mixes, mixed_outputs
from mlflow_shapalign.kernels.outputs import tree_outputs
from mlflow_shapalign.kernels.packed_trees import PackedTrees, lane_major
from mlflow_shapalign.kernels.path_dependent import path_dependent
from mlflow_shapalign.kernels.shuffled import shuffled_outputs
from mlflow_shapalign.kernels.turn_tables import looked_up, turn_tables
from mlflow_shapalign.models.ensemble import LEAF, Ensemble


def warm_up_calls() -> Iterator[Callable[[], object]]:
    """Calls on one row and one split. Those that most analyses need come first."""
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
    yield lambda: tree_outputs(packed, lanes)
    yield lambda: shuffled_outputs(packed, path_slots, 1, row, zero, zero[:, None, None], zero)
    yield lambda: path_dependent(packed, path_slots, 1, lanes)
    yield lambda: interventional(packed, path_slots, 1, lanes, [(lanes, 1)])
    to_cut = replace(packed, symmetric=False)
    yield lambda: looked_up(turn_tables(to_cut, path_slots, 1, []), 1, lanes)
    yield lambda: linear_walks(np.zeros((1, 1, 1)), zero, zero, zero[:, None])
    columns, cases = np.array([(0, 0, -1, -1)], COLUMN), np.zeros((1, 2), int)
    mixes, tables = Mixes(zero, zero[:, None], cases, cases + 1, 1), lookup_tables([], zero)
    yield lambda: mixed_outputs(packed, columns, tables, row, mixes)
