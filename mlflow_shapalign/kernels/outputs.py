"""The trees' plain output. Rows go down a tree together, and part where their ways do."""

import numpy as np

from mlflow_shapalign.data import Floats
from mlflow_shapalign.kernels.compiling import Array, kernel
from mlflow_shapalign.kernels.packed_trees import PackedTrees, TreeArrays, lanes_going_left
from mlflow_shapalign.kernels.packing import PATH_SLOT
from mlflow_shapalign.kernels.simd import ALL_LANES, LANES, aligned, first_lanes, load, only, store

_TILE = 64  # rows that go together; a set of them is an integer with a bit for each


def tree_outputs(packed: PackedTrees, rows: Floats) -> Floats:
    """The outputs (outputs, rows) of rows from `lane_major`."""
    outputs = aligned((len(packed.offset), rows.shape[1]))
    outputs += packed.offset[:, None]
    stack = np.empty((packed.depth + 1, 2), "i8")
    _add_leaves(packed.arrays(np.empty(0, PATH_SLOT)), rows, stack, outputs)
    return outputs


@kernel
def _add_leaves(trees: TreeArrays, rows: Array, stack: Array, outputs: Array) -> None:
    """`stack` holds the nodes that are yet to be visited, each with the rows that reach it."""
    for tree in range(len(trees.first_output)):
        for start in range(0, rows.shape[1], _TILE):
            vectors = range(0, min(_TILE, rows.shape[1] - start), LANES)  # their first rows
            every_row = first_lanes(len(vectors) * LANES)
            stack[0, 0], stack[0, 1], waiting = trees.bounds[tree], every_row, 1
            while waiting:
                waiting -= 1
                node, reaching = stack[waiting, 0], stack[waiting, 1]
                while node >= 0:
                    split, left = trees.splits[node], 0
                    for row in vectors:
                        first = start + row
                        lanes = lanes_going_left(split, trees.words, rows, split.column, first)
                        left |= (lanes & ALL_LANES) << row
                    if reaching & left == 0:
                        node = split.right
                        continue
                    if reaching & ~left:
                        stack[waiting, 0], stack[waiting, 1] = split.right, reaching & ~left
                        waiting += 1
                    node, reaching = split.left, reaching & left
                for output in range(trees.value.shape[1]):
                    value = trees.value[~node, output]
                    for row in vectors:
                        at = (trees.first_output[tree] + output, start + row)
                        store(outputs, at, load(outputs, at) + only(reaching >> row, value))
