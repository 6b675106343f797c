"""An ensemble laid out for the kernels, and the split rule that they all use."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.kernels.compiling import Array, inlined, kernel_array
from mlflow_shapalign.kernels.packing import (
    MALFORMED,
    MAX_DEPTH,
    PATH_SLOT,
    PENDING_NODE,
    SPLIT,
    Nodes,
    PackedSplits,
    assign_path_slots,
    pack_splits,
)
from mlflow_shapalign.kernels.simd import (
    LANES,
    TILE_COLUMNS,
    TILE_ROWS,
    aligned,
    at_most,
    in_set,
    load,
    load_columns,
    store,
)
from mlflow_shapalign.models.ensemble import LEAF, Ensemble

_PADDED_TO = 2 * LANES  # the most rows that a kernel takes at once, on any processor


class MalformedTreesError(Exception):
    """The ensemble's arrays do not form trees. Kernels check no bounds, so packing must."""


class TreeArrays(NamedTuple):
    """The arrays of `PackedTrees` and one assignment of players, as a kernel's argument."""

    splits: Array
    path_slots: Array
    bounds: Array
    first_output: Array
    words: Array
    value: Array
    live: Array


@dataclass(frozen=True)
class PackedTrees:
    """The trees that have a split. Each is a run of `splits`, in preorder."""

    splits: Array  # `SPLIT` records
    bounds: Array  # (trees + 1,) where each tree's run starts
    first_output: Array  # (trees,) the first of the outputs that the tree adds to
    words: Array  # the sets of categories as bits, and a vector of zeros
    value: Floats  # (nodes, outputs per leaf)
    live: Array  # (splits, outputs per leaf) whether any leaf below is non-zero
    offset: Floats  # the ensemble's offset plus its one-leaf trees
    mean: Floats  # the cover-weighted mean output
    columns: Indices  # the ensemble's columns that are split on; a split's column indexes these
    depth: int  # the most splits on a path
    symmetric: bool  # whether every tree is full, with the same split all along each level

    @classmethod
    def of(cls, ensemble: Ensemble) -> Self:
        nodes, offset = _nodes_of(ensemble), np.array(ensemble.offset, "f8")
        words = () if ensemble.category_words is None else ensemble.category_words
        if not _fit_together(nodes, len(words), len(offset)):
            raise MalformedTreesError("the arrays of the trees do not fit together")

        uses, width = np.bincount(nodes.column + 1, minlength=1)[1:], nodes.value.shape[1]
        packed = PackedSplits(
            splits=np.empty(uses.sum(), SPLIT),
            bounds=np.zeros(len(nodes.root), "i8"),
            live=np.zeros((uses.sum(), width), "u1"),
            mean=offset.copy(),
        )
        stack = np.empty(MAX_DEPTH + 2, PENDING_NODE)
        depth = pack_splits(nodes, np.cumsum(uses > 0) - 1, stack, packed)
        if depth == MALFORMED:
            raise MalformedTreesError(f"a tree is deeper than {MAX_DEPTH:,} or has a broken link")

        roots = nodes.root[:-1]
        one_leaf = nodes.column[roots] == LEAF
        outputs = nodes.first_output[one_leaf, None] + np.arange(width)
        np.add.at(offset, outputs, nodes.value[roots[one_leaf]])
        splits = packed.splits[: packed.bounds[-1]]
        bounds = np.append(packed.bounds[:-1][~one_leaf], packed.bounds[-1])
        return cls(
            splits=splits,
            bounds=bounds,
            first_output=nodes.first_output[~one_leaf],
            words=np.pad(kernel_array(words, "u4"), (0, LANES)),
            value=nodes.value,
            live=packed.live,
            offset=offset,
            mean=packed.mean,
            columns=np.flatnonzero(uses),
            depth=depth,
            symmetric=_are_symmetric(splits, bounds),
        )

    def part(self, trees: slice) -> Self:
        """Some of the trees, sharing the same arrays."""
        bounds = self.bounds[trees.start : trees.stop + 1]
        return replace(self, bounds=bounds, first_output=self.first_output[trees])

    def path_slots(self, column_player: Indices) -> Array:
        """A `PATH_SLOT` record for each split, given the player of each of `columns`."""
        path_slots, path = np.empty(len(self.splits), PATH_SLOT), np.empty(self.depth + 1, "u4")
        assign_path_slots(self.splits, kernel_array(column_player, "u4"), path, path_slots)
        return path_slots

    @cached_property
    def leaves_in_order(self) -> Array:
        """The leaves of symmetric trees from left to right, tree by tree. Else empty."""
        if not self.symmetric:
            return np.empty(0, "i4")
        children = np.column_stack([self.splits["left"], self.splits["right"]])
        return children[children < 0]

    def arrays(self, path_slots: Array) -> TreeArrays:
        return TreeArrays(
            self.splits,
            path_slots,
            self.bounds,
            self.first_output,
            self.words,
            self.value,
            self.live,
        )


class Rule(NamedTuple):
    """The fields of a `SPLIT` that decide. A loop can keep this copy in registers."""

    threshold: float
    first_word: int
    words: int
    missing_left: int


@inlined
def rule_of(split: Any) -> Rule:
    return Rule(split.threshold, split.first_word, split.words, split.missing_left)


@inlined
def lanes_going_left(split: Any, words: Array, values: Array, column: int, start: int) -> int:
    """Apply the split rule of `Ensemble` to the sixteen values from `values[column, start]` on."""
    lanes = load(values, (column, start))
    if split.words:
        left = in_set(lanes, words, split.first_word, split.words)
    else:
        left = at_most(lanes, split.threshold)
    is_nan = ~at_most(lanes, lanes)
    return left | split.missing_left & is_nan


@inlined
def subtree_end(splits: Array, number: int) -> int:
    """The first split after this one and all below it."""
    while max(splits[number].left, splits[number].right) >= 0:
        number = max(splits[number].left, splits[number].right)
    return number + 1


@inlined
def copy_transposed(pool: Array, rows: Array, cells: Array, first: int, step: int) -> None:
    """`cells.flat[first + step * column + i] = pool[rows[i], column]`, for a multiple of 8 rows."""
    columns = pool.shape[1]
    if columns < TILE_COLUMNS:
        for column in range(columns):
            for index in range(len(rows)):
                cells[0, first + step * column + index] = pool[rows[index], column]
        return
    for column in range(0, columns, TILE_COLUMNS):
        start = min(column, columns - TILE_COLUMNS)  # the last tile overlaps the one before
        for index in range(0, len(rows), TILE_ROWS):
            tile = load_columns(pool, rows, index, columns, start)
            for offset in range(TILE_COLUMNS):
                store(cells, (0, first + step * (start + offset) + index), tile[offset])


def lane_major(rows: Floats) -> Floats:
    """Transpose to (columns, rows), and repeat the last row up to a multiple of 32."""
    padded = aligned((rows.shape[1], -(-len(rows) // _PADDED_TO) * _PADDED_TO))
    padded[:, : len(rows)] = rows.T
    padded[:, len(rows) :] = rows[-1:].T
    return padded


def _nodes_of(ensemble: Ensemble) -> Nodes:
    count, bounds = len(ensemble.value), ensemble.category_bounds
    return Nodes(
        root=np.append(ensemble.root, count).astype("i8"),
        first_output=kernel_array(ensemble.first_output, "i8"),
        column=kernel_array(ensemble.column, "i4"),
        left=kernel_array(ensemble.left, "i4"),
        right=kernel_array(ensemble.right, "i4"),
        threshold=kernel_array(ensemble.threshold, "f8"),
        missing_left=kernel_array(ensemble.missing_left, "?"),
        cover=kernel_array(ensemble.cover, "f8"),
        category_bounds=np.zeros(count + 1, "i8") if bounds is None else kernel_array(bounds, "i8"),
        value=kernel_array(ensemble.value, "f8"),
    )


def _are_symmetric(splits: Array, bounds: Array) -> bool:
    sizes = np.diff(bounds)
    if not len(sizes) or (sizes & (sizes + 1)).any():  # a quick test that most models fail
        return False
    levels = np.maximum.reduceat(splits["depth"], bounds[:-1]) + 1
    if (np.log2(sizes + 1).round() != levels).any():
        return False
    leftmost = np.repeat(bounds[:-1], sizes) + splits["depth"]
    rule = ("column", "threshold", "missing_left", "words", "first_word")
    return all((splits[field] == splits[field][leftmost]).all() for field in rule)


def _fit_together(nodes: Nodes, words: int, outputs: int) -> bool:
    """Whether lengths agree and indices are in range. `pack_splits` checks the children."""
    (count, width), bounds = nodes.value.shape, nodes.category_bounds
    per_node = (nodes.column, nodes.left, nodes.right, nodes.threshold, nodes.missing_left)
    return bool(
        {len(array) for array in (*per_node, nodes.cover, bounds[1:])} == {count}
        and len(nodes.first_output) == len(nodes.root) - 1
        and np.all((nodes.first_output >= 0) & (nodes.first_output + width <= outputs))
        and nodes.root[0] >= 0
        and np.all(np.diff(nodes.root) > 0)
        and nodes.column.min(initial=0) >= LEAF
        and 0 <= bounds.min() <= bounds.max() <= words
    )
