"""The one form that every library's trees are read into."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mlflow_shapalign.data import Floats, Indices

LEAF = -1


@dataclass(frozen=True)
class Ensemble:
    """A sum of binary trees, as flat arrays over the nodes of all trees.

    The output is `offset` plus, for each tree, the `value` of the leaf that the row reaches, added
    to the outputs from the tree's `first_output` on. Averages and weights are part of `value`.

    There is one split rule, over float64 columns. Readers bend their library's rule to it:
    NaN goes left if `missing_left`. Otherwise a numeric split sends x left if x <= `threshold`,
    and a categorical split sends x left if x >= 0 and bit int(x) of the node's set is on.
    """

    root: Indices  # (trees,) ascending; a tree's nodes lie together, its root first
    first_output: Indices  # (trees,)
    offset: Floats  # (outputs,)
    column: Indices  # (nodes,) LEAF at a leaf
    left: Indices  # (nodes,) counted from the tree's root; ignored at a leaf
    right: Indices
    threshold: Floats
    missing_left: NDArray[np.bool_]
    cover: Floats  # (nodes,) training weight; only the ratio between siblings counts
    value: Floats  # (nodes, outputs per leaf); ignored at a split
    # Node n's set is category_words[category_bounds[n]:category_bounds[n + 1]], lowest bit first.
    # A node without words is numeric. None: no categorical splits.
    category_bounds: Indices | None = None
    category_words: NDArray[np.uint32] | None = None
