"""The kernels that copy an ensemble's nodes into the records that the algorithms read."""

from typing import NamedTuple

import numpy as np

from mlflow_shapalign.kernels.compiling import Array, inlined, kernel
from mlflow_shapalign.kernels.simd import ALL_LANES
from mlflow_shapalign.models.ensemble import LEAF

MAX_DEPTH = 10_000
MALFORMED = -1

SPLIT = np.dtype(
    [
        ("threshold", "f8"),
        ("left_share", "f8"),  # the part of the node's cover that went left
        ("column", "u4"),
        ("left", "i4"),  # another split, or if negative a leaf: ~left is its row in `value`
        ("right", "i4"),
        ("first_word", "u4"),  # where the set of categories that go left starts
        ("words", "u4"),  # the length of that set; 0 for a numeric split
        ("depth", "u2"),
        ("missing_left", "u2"),  # all lanes or none
    ]
)
# The distinct players on the path from the root to a split are numbered 0, 1, ...: their slots.
PATH_SLOT = np.dtype(
    [
        ("player", "u4"),
        ("earlier", "u2"),  # 1 + the depth of this player's previous split on the path, or 0
        ("slot", "u2"),
        ("slots", "u4"),  # how many are in use, this split's included
    ]
)
# A node that is yet to be copied. `reach` is the part of the root's cover that gets to it.
PENDING_NODE = np.dtype(
    [("node", "i8"), ("depth", "i8"), ("parent", "i8"), ("is_right", "i8"), ("reach", "f8")]
)


class Nodes(NamedTuple):
    """The fields of an `Ensemble`, with fixed dtypes."""

    root: Array  # (trees + 1,) ends with the number of nodes
    first_output: Array
    column: Array
    left: Array
    right: Array
    threshold: Array
    missing_left: Array
    cover: Array
    category_bounds: Array
    value: Array


class PackedSplits(NamedTuple):
    """What `pack_splits` fills. `PackedTrees` describes the fields."""

    splits: Array
    bounds: Array
    live: Array
    mean: Array


@kernel
def pack_splits(nodes: Nodes, packed_column: Array, stack: Array, packed: PackedSplits) -> int:
    """Copy each tree's splits in preorder. Returns the greatest depth, or `MALFORMED`."""
    splits, count, deepest = packed.splits, 0, 0
    for tree in range(len(nodes.root) - 1):
        root, size = nodes.root[tree], nodes.root[tree + 1] - nodes.root[tree]
        top = 0
        stack[0].node, stack[0].depth, stack[0].reach = root, 0, 1.0
        while top >= 0:
            pending = stack[top]
            node, depth, reach = pending.node, pending.depth, pending.reach
            number = ~node if nodes.column[node] == LEAF else count
            if depth and pending.is_right:
                splits[pending.parent].right = number
            elif depth:
                splits[pending.parent].left = number
            if number < 0:
                first_output = nodes.first_output[tree]
                for output in range(nodes.value.shape[1]):
                    packed.mean[first_output + output] += reach * nodes.value[node, output]
                top -= 1
                continue

            left, right = nodes.left[node], nodes.right[node]
            words = nodes.category_bounds[node + 1] - nodes.category_bounds[node]
            children_in_tree = (left > 0) & (left < size) & (right > 0) & (right < size)
            if not children_in_tree or words < 0 or count == len(splits) or depth == MAX_DEPTH:
                return MALFORMED
            split = splits[count]
            cover = nodes.cover[root + left] + nodes.cover[root + right]
            split.left_share = nodes.cover[root + left] / cover if cover > 0 else 0.5
            split.threshold, split.column = nodes.threshold[node], packed_column[nodes.column[node]]
            split.first_word, split.words = nodes.category_bounds[node], words
            split.depth, split.missing_left = depth, ALL_LANES * nodes.missing_left[node]

            on_right, on_left = stack[top], stack[top + 1]
            on_right.node, on_right.reach = root + right, reach * (1 - split.left_share)
            on_left.node, on_left.reach = root + left, reach * split.left_share
            on_right.is_right, on_left.is_right = 1, 0
            on_right.depth = on_left.depth = depth + 1
            on_right.parent = on_left.parent = count
            top += 1
            count += 1
            deepest = max(deepest, depth + 1)
        packed.bounds[tree + 1] = count
    _mark_live(splits, count, nodes.value, packed.live)
    return deepest


@inlined
def _mark_live(splits: Array, count: int, value: Array, live: Array) -> None:
    """Mark the splits with a non-zero leaf below them. Children come after their parent."""
    for number in range(count - 1, -1, -1):
        for child in (splits[number].left, splits[number].right):
            for output in range(value.shape[1]):
                if value[~child, output] != 0 if child < 0 else live[child, output] != 0:
                    live[number, output] = 1


@kernel
def assign_path_slots(splits: Array, column_player: Array, path: Array, path_slots: Array) -> None:
    """Fill `path_slots`. `path` is scratch space for the current split at each depth."""
    for number in range(len(splits)):
        depth, own = np.int64(splits[number].depth), path_slots[number]
        path[depth] = number
        own.player = column_player[splits[number].column]
        earlier = depth
        while earlier > 0 and path_slots[path[earlier - 1]].player != own.player:
            earlier -= 1
        slots_above = np.int64(path_slots[path[depth - 1]].slots) if depth else 0
        own.earlier = earlier
        own.slot = np.int64(path_slots[path[earlier - 1]].slot) if earlier else slots_above
        own.slots = slots_above if earlier else slots_above + 1
