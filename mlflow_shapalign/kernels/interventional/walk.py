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
from mlflow_shapalign.kernels.interventional.tiled_credit import (
    Tiles,
    credit_in_tiles,
    tiles_for,
)
from mlflow_shapalign.kernels.packed_trees import PackedTrees, TreeArrays
from mlflow_shapalign.kernels.packing import SPLIT
from mlflow_shapalign.kernels.pair_cells import PairCells, pair_cells, pairs_among
from mlflow_shapalign.kernels.simd import (
    LANES,
    aligned,
)

# The search for partners costs about as much as a leaf. It pays with this many splits below.
_SPLITS_WORTH_A_LIST, _SPLITS_WORTH_A_SHORTER_LIST = 16, 2
# Of the background. The explained rows have no say, so that a row's values never depend on others.
_FEWEST_ROWS_FOR_TILES = 24


class _Path(NamedTuple):
    splits: Array  # (depth,) from the root to the current one
    ends: Array  # (depth,) the first split after the subtree of each
    slot_player: Array  # (slot,)
    paired: Array  # (side, pattern) 1 if it has a partner


class _Sums(NamedTuple):
    values: Array  # (outputs, cells, rows)
    background_output: Array  # (outputs,) summed over the background rows
    of_pairs: bool  # whether the cells are those of `pairs`, or the players
    pairs: PairCells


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
    chunks, levels, outputs = -(-slots // LANES), packed.depth + 1, len(packed.offset)
    share, weights = 1 / sum(size for _, size in background), _shapley_weights(slots)
    cells, terms = (pairs.spare, slots * (slots - 1) // 2) if pairs else (players, slots)
    sums = _Sums(
        values=aligned((outputs, cells + 1, rows.shape[1])),
        background_output=np.zeros(outputs),
        of_pairs=pairs is not None,
        pairs=pairs or pair_cells(players, np.empty(0, int)),
    )
    splits = kernel_array(packed.splits, SPLIT)
    rules = splits if row_splits is None else kernel_array(row_splits, SPLIT), splits
    for block, size in background:
        patterns = row_patterns((rows.shape[1], size), levels, slots)
        pairing, capacity = pairing_for(patterns, size, weights * share), patterns.keys.shape[1]
        on_the_way, ends = np.zeros((2, levels), "i8")
        path = _Path(
            on_the_way, ends, np.zeros(chunks * LANES, "i8"), np.zeros((2, capacity), "u2")
        )
        on_path, tiles, credits = (
            path_groups(pairing, groups, weights),
            tiles_for(capacity),
            credits_for(len(patterns.codes), capacity, terms),
        )
        _interventional_shap(
            packed.arrays(path_slots),
            (kernel_array(rows, "f8"), kernel_array(block, "f8")),
            rules,
            path,
            patterns,
            pairing,
            on_path,
            tiles,
            credits,
            sums,
        )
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
    cells: tuple[Array, Array],  # of each side
    rules: tuple[Array, Array],
    path: _Path,
    patterns: RowPatterns,
    pairing: Pairing,
    groups: PathGroups,
    tiles: Tiles,
    credits: Credits,
    sums: _Sums,
) -> None:
    fixed_player, value = len(sums.pairs.place) - 1, trees.value
    may_tile = (
        not sums.of_pairs and patterns.below[BACKGROUND, 0, LEFT].number >= _FEWEST_ROWS_FOR_TILES
    )
    for tree in range(len(trees.first_output)):
        following, first_output = trees.bounds[tree], trees.first_output[tree]
        while following < trees.bounds[tree + 1]:
            split, path_slot = trees.splits[following], trees.path_slots[following]
            arrival, end = _arrive(trees, tree, following, path)
            level, is_fixed = split.depth + 1, path_slot.player == fixed_player
            rows = patterns.below[EXPLAINED, level - 1, arrival]
            if rows.number == 0 or not _has_nonzero(trees.live, following):
                following = end
                continue
            for side in range(2):  # a loop, so that `split_rows` is compiled only once
                edge, all_fail = (
                    Edge(side, level, arrival, path_slot),
                    is_fixed and side == BACKGROUND,
                )
                split_rows(
                    patterns, cells[side], rules[side][following], trees.words, edge, all_fail
                )
            following += 1

            # Two leaves share the explained rows' keys. They share the background's too, if
            # no two of those keys can have the same pattern.
            two_leaves = _is_live_leaf(value, split.left) and _is_live_leaf(value, split.right)
            shared = two_leaves, two_leaves and not (path_slot.earlier or is_fixed)
            for branch, child in enumerate((split.left, split.right)):
                edge = Edge(EXPLAINED, level, branch, path_slot)
                if not (_is_live_leaf(value, child) or _is_worth_a_list(split, child, end, rows)):
                    continue
                counts = find_patterns(patterns, edge, shared, child >= 0)
                if child >= 0:
                    find_partners(pairing, counts, chunks_of(path_slot))
                    mark_paired(pairing, counts, path.paired)
                    for side in range(2):
                        list_paired(
                            patterns, Edge(side, level, branch, path_slot), path.paired[side]
                        )
                    continue

                reached = unmixed_rows(pairing, counts[BACKGROUND], chunks_of(path_slot))
                for output in range(value.shape[1]):
                    sums.background_output[first_output + output] += reached * value[~child, output]
                slots = slots_of(groups, path.slot_player, path_slot, fixed_player)
                in_tiles = may_tile and credit_in_tiles(
                    pairing, tiles, groups, counts, slots, credits.by_slot[branch]
                )
                if not in_tiles:
                    _credit_one_by_one(
                        pairing, groups, counts, slots, sums.of_pairs, credits.by_pattern[branch]
                    )
                if not (two_leaves and branch == LEFT):
                    terms = name_terms(
                        credits.cell_start,
                        path.slot_player,
                        slots.number,
                        sums.pairs,
                        sums.of_pairs,
                        sums.values.shape,
                    )
                    add_leaves(
                        sums.values[first_output:],
                        value,
                        split,
                        credits,
                        in_tiles,
                        terms,
                        patterns,
                        edge,
                    )


@inlined
def _is_worth_a_list(split: Any, child: int, end: int, rows: Any) -> bool:
    splits_below = (split.right if split.right > child else end) - child
    fewest = _SPLITS_WORTH_A_SHORTER_LIST if rows.listed_in else _SPLITS_WORTH_A_LIST
    return child >= 0 and splits_below >= fewest


@inlined
def _credit_one_by_one(
    pairing: Pairing,
    groups: PathGroups,
    counts: tuple[int, int],
    slots: Slots,
    of_pairs: bool,
    credit: Array,
) -> None:
    chunks = width_of(slots.number) // LANES
    find_partners(pairing, counts, chunks)
    weigh_background(pairing, counts[BACKGROUND], chunks, np.int64(slots.fixed >= 0))
    if of_pairs:
        credit_pairs(
            pairing, counts, slots.number, slots.fixed, width_of(pairs_among(slots.number)), credit
        )
    elif slots.are_grouped:
        credit_owen(pairing, groups, counts, chunks, credit)
    else:
        credit_players(pairing, counts, chunks, credit)


@inlined
def _arrive(trees: TreeArrays, tree: int, number: int, path: _Path) -> tuple[int, int]:
    """Put a split on the path. Returns its branch, and the first split after its subtree."""
    depth, path_slot = np.int64(trees.splits[number].depth), trees.path_slots[number]
    branch, end = LEFT, trees.bounds[tree + 1]
    if depth:
        parent = trees.splits[path.splits[depth - 1]]
        branch = LEFT if parent.left == number else RIGHT
        end = parent.right if parent.right > number else path.ends[depth - 1]
    path.splits[depth], path.ends[depth] = number, end
    path.slot_player[path_slot.slot] = path_slot.player
    return branch, end


@inlined
def _has_nonzero(table: Array, row: int) -> bool:
    found = False
    for column in range(table.shape[1]):
        found |= table[row, column] != 0
    return found


@inlined
def _is_live_leaf(value: Array, child: int) -> bool:
    return child < 0 and _has_nonzero(value, ~child)
