"""The walk over each tree, with the explained rows and the background."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.kernels.compiling import Array, inlined, kernel, kernel_array
from mlflow_shapalign.kernels.interventional.leaf_credit import (
    Pairing,
    credit_pairs,
    credit_players,
    find_partners,
    mark_paired,
    pairing_for,
    unmixed_rows,
    weigh_background,
)
from mlflow_shapalign.kernels.interventional.owen_credit import (
    PathGroups,
    Slots,
    credit_owen,
    path_groups,
    slots_of,
)
from mlflow_shapalign.kernels.interventional.row_patterns import (
    BACKGROUND,
    EXPLAINED,
    LEFT,
    RIGHT,
    Edge,
    RowPatterns,
    chunks_of,
    find_patterns,
    list_paired,
    row_patterns,
    split_rows,
)
from mlflow_shapalign.kernels.interventional.row_values import (
    Credits,
    add_leaves,
    credits_for,
    name_terms,
    width_of,
)
from mlflow_shapalign.kernels.interventional.tiled_credit import Tiles, credit_in_tiles, tiles_for
from mlflow_shapalign.kernels.packed_trees import PackedTrees, TreeArrays, subtree_end
from mlflow_shapalign.kernels.packing import SPLIT
from mlflow_shapalign.kernels.pair_cells import PairCells, pairs_among
from mlflow_shapalign.kernels.simd import LANES, aligned

# The search for partners costs about as much as a leaf. It pays with this many splits below.
_SPLITS_WORTH_A_LIST, _SPLITS_WORTH_A_SHORTER_LIST = 16, 2
# Of the background. The explained rows have no say, so that a row's values never depend on others.
_FEWEST_ROWS_FOR_TILES = 24


class _Sides(NamedTuple):
    """Of the explained rows, and of the background."""

    cells: tuple[Array, Array]
    rules: tuple[Array, Array]  # the splits, as they apply to those cells


class _Path(NamedTuple):
    splits: Array  # (depth,) from the root to the current one
    slot_player: Array  # (slot,)


class _Sums(NamedTuple):
    values: Array  # (outputs, cells, rows)
    background_output: Array  # (outputs,) summed over the background rows


def interventional(
    packed: PackedTrees,
    path_slots: Array,
    players: int,
    rows: Floats,
    background: list[tuple[Floats, int]],
    pairs: PairCells | None = None,
    groups: Indices | None = None,
    row_splits: Array | None = None,
) -> tuple[Floats, Floats]:
    """The values (outputs, players + 1, rows) and the trees' mean output on the background.

    The last player is the fixed one. `rows` comes from `lane_major`, and so does each block of the
    background, which is paired with its number of rows before padding. With `pairs`, the values
    are interactions: (outputs, cells, rows). With each player's number in `groups`, they are Owen
    values. `row_splits` replaces the splits' rules for `rows`, if those have other columns.
    """
    slots = int(path_slots["slots"][packed.bounds[0] : packed.bounds[-1]].max())
    levels, outputs = packed.depth + 1, len(packed.offset)
    share, weights = 1 / sum(size for _, size in background), _shapley_weights(slots)
    cells = pairs.spare if pairs else players
    sums = _Sums(
        values=aligned((outputs, cells + 1, rows.shape[1])),
        background_output=np.zeros(outputs),
    )
    splits = kernel_array(packed.splits, SPLIT)
    rules = splits if row_splits is None else kernel_array(row_splits, SPLIT), splits
    trees, path = packed.arrays(path_slots), _Path(np.zeros(levels, "i8"), np.zeros(slots, "i8"))
    for block, size in background:
        patterns = row_patterns((rows.shape[1], size), levels, slots)
        pairing = pairing_for(patterns, size, weights * share)
        on_path, tiles = path_groups(pairing, groups, weights), tiles_for(pairing)
        credits = credits_for(patterns, players, slots, pairs)
        sides = _Sides((kernel_array(rows, "f8"), kernel_array(block, "f8")), rules)
        _interventional_shap(trees, sides, path, patterns, pairing, on_path, tiles, credits, sums)
    return sums.values, sums.background_output * share


@lru_cache(maxsize=32)
def _shapley_weights(slots: int) -> Floats:
    """A table whose entry [b, a] holds w(a, b) and w(b, a)."""
    a, b = np.arange(1, slots + 1), np.arange(1, slots + 1)[:, None]
    gain = np.zeros((slots + 1, slots + 1))
    gain[:, 1:] = np.cumprod(np.vstack([1 / a, b / (a + b)]), axis=0)
    return np.stack([gain, gain.T], axis=-1).copy()


@kernel
def _interventional_shap(
    trees: TreeArrays,
    sides: _Sides,
    path: _Path,
    patterns: RowPatterns,
    pairing: Pairing,
    groups: PathGroups,
    tiles: Tiles,
    credits: Credits,
    sums: _Sums,
) -> None:
    fixed_player, value = len(credits.pairs.place) - 1, trees.value
    is_large = patterns.below[BACKGROUND, 0, LEFT].number >= _FEWEST_ROWS_FOR_TILES
    for tree in range(len(trees.first_output)):
        number, first_output = trees.bounds[tree], trees.first_output[tree]
        while number < trees.bounds[tree + 1]:
            split, path_slot = trees.splits[number], trees.path_slots[number]
            arrival, level = _arrive(trees, number, path), split.depth + 1
            rows = patterns.below[EXPLAINED, level - 1, arrival]
            if rows.number == 0 or not _has_nonzero(trees.live, number):
                number = subtree_end(trees.splits, number)
                continue
            is_fixed = path_slot.player == fixed_player
            for side in range(2):  # a loop, so that `split_rows` is compiled only once
                edge, rule = Edge(side, level, arrival, path_slot), sides.rules[side][number]
                split_rows(patterns, sides.cells[side], rule, trees.words, edge, is_fixed)
            number += 1

            # Two leaves share the explained rows' keys. They share the background's too, if
            # no two of those keys can have the same pattern.
            two_leaves = _is_live_leaf(value, split.left) and _is_live_leaf(value, split.right)
            shared = two_leaves, two_leaves and not (path_slot.earlier or is_fixed)
            for branch, child in enumerate((split.left, split.right)):
                if not (_is_live_leaf(value, child) or _is_worth_a_list(trees.splits, child, rows)):
                    continue
                edge = Edge(EXPLAINED, level, branch, path_slot)
                counts = find_patterns(patterns, edge, shared, child >= 0)
                if child >= 0:
                    _drop_unpaired(patterns, pairing, counts, edge)
                    continue

                reached = unmixed_rows(pairing, counts[BACKGROUND], chunks_of(path_slot))
                for output in range(value.shape[1]):
                    sums.background_output[first_output + output] += reached * value[~child, output]
                slots = slots_of(groups, path.slot_player, path_slot, fixed_player)
                in_tiles, by_slot = is_large and not credits.of_pairs, credits.by_slot[branch]
                if in_tiles:
                    in_tiles = credit_in_tiles(pairing, tiles, groups, counts, slots, by_slot)
                if not in_tiles:
                    _credit_one_by_one(pairing, groups, counts, slots, credits, branch)
                if not (two_leaves and branch == LEFT):
                    values = sums.values[first_output:]
                    terms = name_terms(credits, path.slot_player, slots.number, values.shape)
                    add_leaves(values, value, split, credits, in_tiles, terms, patterns, edge)


@inlined
def _is_worth_a_list(splits: Array, child: int, rows: Any) -> bool:
    fewest = _SPLITS_WORTH_A_SHORTER_LIST if rows.listed_in else _SPLITS_WORTH_A_LIST
    return child >= 0 and subtree_end(splits, child) - child >= fewest


@inlined
def _drop_unpaired(
    patterns: RowPatterns, pairing: Pairing, counts: tuple[int, int], edge: Edge
) -> None:
    find_partners(pairing, counts, chunks_of(edge.path_slot))
    mark_paired(pairing, counts)
    for side in range(2):
        list_paired(patterns, Edge(side, *edge[1:]), pairing.paired[side])


@inlined
def _credit_one_by_one(
    pairing: Pairing,
    groups: PathGroups,
    counts: tuple[int, int],
    slots: Slots,
    credits: Credits,
    branch: int,
) -> None:
    chunks, credit = width_of(slots.number) // LANES, credits.by_pattern[branch]
    find_partners(pairing, counts, chunks)
    weigh_background(pairing, counts[BACKGROUND], chunks, np.int64(slots.fixed >= 0))
    if credits.of_pairs:
        width = width_of(pairs_among(slots.number))
        credit_pairs(pairing, counts, slots.number, slots.fixed, width, credit)
    elif slots.are_grouped:
        credit_owen(pairing, groups, counts, chunks, credit)
    else:
        credit_players(pairing, counts, chunks, credit)


@inlined
def _arrive(trees: TreeArrays, number: int, path: _Path) -> int:
    """Put a split on the path, and return the branch that it is on."""
    depth, path_slot = np.int64(trees.splits[number].depth), trees.path_slots[number]
    path.splits[depth], path.slot_player[path_slot.slot] = number, path_slot.player
    return RIGHT if depth and trees.splits[path.splits[depth - 1]].right == number else LEFT


@inlined
def _has_nonzero(table: Array, row: int) -> bool:
    found = False
    for column in range(table.shape[1]):
        found |= table[row, column] != 0
    return found


@inlined
def _is_live_leaf(value: Array, child: int) -> bool:
    return child < 0 and _has_nonzero(value, ~child)
