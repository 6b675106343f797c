"""An ensemble laid out for the kernels, and the split rule."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.kernels.compiling import kernel, step
from mlflow_shapalign.kernels.simd import (
    ALL_LANES,
    LANES,
    aligned,
    at_most,
    in_set,
    load,
)
from mlflow_shapalign.models.ensemble import LEAF, Ensemble

Array = NDArray[Any]

# `left` and `right` number a split, or if negative a leaf: ~child is its row in `value`.
SPLIT = np.dtype(
    [
        ("threshold", "f8"),
        ("left_share", "f8"),
        ("column", "u4"),
        ("left", "i4"),
        ("right", "i4"),
        ("first_word", "u4"),
        ("words", "u4"),
        ("depth", "u2"),
        ("missing_left", "u2"),
    ]
)
# A split's place among the players on its path. `earlier` is 1 + the depth of the nearest split
# above it by the same player, or 0; `slot` numbers the distinct players; `slots` counts them.
PATH_SLOT = np.dtype([("player", "u4"), ("earlier", "u2"), ("slot", "u2"), ("slots", "u4")])
MAX_DEPTH = 10_000


class MalformedTreesError(Exception):
    """The arrays are no trees that the kernels can walk."""


@step
def lanes_going_left(split: Any, words: Array, values: Array, row: int, start: int) -> int:
    """The split rule of `Ensemble`, for the sixteen values from `values[row, start]` on."""
    lanes = load(values, (row, start))
    if split.words:
        left = in_set(lanes, words, split.first_word, split.words)
    else:
        left = at_most(lanes, split.threshold)
    return left | split.missing_left & ~at_most(lanes, lanes)


@dataclass(frozen=True)
class PackedTrees:
    """The trees that split at all, each as a run of `splits` in preorder."""

    splits: Array
    bounds: Array  # (trees + 1,) where each tree's run starts
    first_output: Array
    words: Array
    value: Floats
    live: Array  # (splits, outputs per leaf): whether any leaf below is non-zero
    offset: Floats  # with the one-leaf trees
    mean: Floats  # the cover-weighted mean output
    columns: Indices  # the ensemble's columns that are split on; `splits` counts among these
    depth: int  # the most splits on a path

    @classmethod
    def of(cls, ensemble: Ensemble) -> Self:
        nodes, width = ensemble.value.shape
        bounds = ensemble.category_bounds
        bounds = np.zeros(nodes + 1) if bounds is None else bounds
        words = kernel_array(
            () if ensemble.category_words is None else ensemble.category_words, "u4"
        )
        column = kernel_array(ensemble.column, "i4")
        first_output = kernel_array(ensemble.first_output, "i8")
        value, offset = kernel_array(ensemble.value, "f8"), np.array(ensemble.offset, "f8")
        root = np.append(ensemble.root, nodes).astype("i8")
        per_node = (column, ensemble.left, ensemble.right, ensemble.threshold, ensemble.cover)
        if (
            {len(array) for array in (*per_node, ensemble.missing_left, bounds[1:])} != {nodes}
            or len(first_output) != len(root) - 1
            or not np.all((first_output >= 0) & (first_output + width <= len(offset)))
            or not (root[0] >= 0 and np.all(np.diff(root) > 0))
            or not (
                column.min(initial=0) >= LEAF and bounds.min() >= 0 and bounds.max() <= len(words)
            )
        ):
            raise MalformedTreesError("the arrays of the trees do not fit together")

        uses = np.bincount(column + 1, minlength=1)[1:]
        splits = np.empty(uses.sum(), SPLIT)
        live = np.zeros((len(splits), width), "u1")
        starts, mean = np.zeros(len(root), "i8"), offset.copy()
        depth = _arrange(
            root, first_output, column, np.cumsum(uses > 0) - 1,
            kernel_array(ensemble.left, "i4"), kernel_array(ensemble.right, "i4"),
            kernel_array(ensemble.threshold, "f8"), kernel_array(ensemble.missing_left, "?"),
            kernel_array(ensemble.cover, "f8"), kernel_array(bounds, "i8"), value,
            np.empty((MAX_DEPTH + 2, 3), "i8"), np.empty(MAX_DEPTH + 2),
            splits, starts, live, mean,
        )  # fmt: skip
        if depth < 0:
            raise MalformedTreesError(f"a tree is deeper than {MAX_DEPTH:,} or has a broken link")

        stump = column[root[:-1]] == LEAF
        np.add.at(offset, first_output[stump, None] + np.arange(width), value[root[:-1][stump]])
        starts = np.append(starts[:-1][~stump], starts[-1])
        columns = np.flatnonzero(uses)
        return cls(
            splits[: starts[-1]], starts, first_output[~stump], words, value, live, offset, mean,
            columns, depth,
        )  # fmt: skip

    def part(self, trees: slice) -> Self:
        """The same arrays, walked for some of the trees only."""
        bounds = self.bounds[trees.start : trees.stop + 1]
        return replace(self, bounds=bounds, first_output=self.first_output[trees])

    def path_slots(self, column_player: Indices) -> Array:
        """A `PATH_SLOT` for each split, given the player of each of `columns`."""
        path_slots = np.empty(len(self.splits), PATH_SLOT)
        _seat(
            self.splits,
            kernel_array(column_player, "u4"),
            np.empty(self.depth + 1, "u4"),
            path_slots,
        )
        return path_slots


def lane_major(rows: Floats) -> Floats:
    """(rows, columns) as (columns, rows), the last row repeated up to whole sets of lanes."""
    padded = aligned((rows.shape[1], -(-len(rows) // LANES) * LANES))
    padded[:, : len(rows)] = rows.T
    padded[:, len(rows) :] = rows[-1:].T
    return padded


def kernel_array(array: Any, dtype: str) -> Array:
    # numba would compile once more for every other dtype, order or read-only flag.
    return np.require(array, dtype, ["C", "W", "A", "E"])


@kernel
def _arrange(
    root: Array, first_output: Array, column: Array, used_column: Array, left: Array, right: Array,
    threshold: Array, missing_left: Array, cover: Array, category_bounds: Array, value: Array,
    waiting: Array, reach: Array, splits: Array, starts: Array, live: Array, mean: Array,
) -> int:  # fmt: skip
    """Fill `splits`, `starts`, `live` and `mean`. Gives the greatest depth, or -1 for no tree."""
    count = deepest = 0
    for tree in range(len(root) - 1):
        first, size = root[tree], root[tree + 1] - root[tree]
        # Waiting nodes: the node, its depth, and 2 * its parent + 1 if it is the right child.
        waiting[0, 0], waiting[0, 1], waiting[0, 2], reach[0] = first, 0, -1, 1.0
        top = 0
        while top >= 0:
            node, depth, link, share = waiting[top, 0], waiting[top, 1], waiting[top, 2], reach[top]
            number = ~node if column[node] == LEAF else count
            if link >= 0 and link & 1:
                splits[link >> 1].right = number
            elif link >= 0:
                splits[link >> 1].left = number
            if number < 0:
                for output in range(value.shape[1]):
                    mean[first_output[tree] + output] += share * value[node, output]
                top -= 1
                continue
            words = category_bounds[node + 1] - category_bounds[node]
            linked = (
                (left[node] > 0) & (left[node] < size) & (right[node] > 0) & (right[node] < size)
            )
            if not linked or words < 0 or count == len(splits) or depth == MAX_DEPTH:
                return -1
            low, high = first + left[node], first + right[node]
            split = splits[count]
            both = cover[low] + cover[high]
            split.left_share = cover[low] / both if both > 0 else 0.5
            split.threshold, split.column, split.depth = (
                threshold[node],
                used_column[column[node]],
                depth,
            )
            split.first_word, split.words = category_bounds[node], words
            split.missing_left = ALL_LANES * missing_left[node]
            waiting[top, 0], waiting[top, 1], waiting[top, 2] = high, depth + 1, 2 * count + 1
            reach[top] = share * (1 - split.left_share)
            top += 1
            waiting[top, 0], waiting[top, 1], waiting[top, 2] = low, depth + 1, 2 * count
            reach[top] = share * split.left_share
            count += 1
            if depth >= deepest:
                deepest = depth + 1
        starts[tree + 1] = count
    for number in range(count - 1, -1, -1):
        for child in (splits[number].left, splits[number].right):
            for output in range(value.shape[1]):
                if value[~child, output] != 0 if child < 0 else live[child, output] != 0:
                    live[number, output] = 1
    return deepest


@kernel
def _seat(splits: Array, column_player: Array, path: Array, path_slots: Array) -> None:
    for number in range(len(splits)):
        depth, seat = np.int64(splits[number].depth), path_slots[number]
        path[depth] = number
        seat.player = column_player[splits[number].column]
        earlier = depth
        while earlier > 0 and path_slots[path[earlier - 1]].player != seat.player:
            earlier -= 1
        above = np.int64(path_slots[path[depth - 1]].slots) if depth else 0
        seat.earlier = earlier
        seat.slot = np.int64(path_slots[path[earlier - 1]].slot) if earlier else above
        seat.slots = above if earlier else above + 1
