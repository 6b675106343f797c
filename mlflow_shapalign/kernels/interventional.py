"""Exact interventional Shapley values.

At a leaf of value v, let B be the players whose splits the explained row fails, and A those that
a background row fails. Some mixture of the two rows reaches the leaf only if A and B are disjoint.
Then

    each player in A gets v w(|A|, |B|), each in B gets -v w(|B|, |A|),
    where w(a, b) = (a - 1)! b! / (a + b)!.

The sums run over pairs of patterns (see `row_patterns`) and reach the rows by look-up, so the cost
grows with rows plus background, not with their product.

Fixed features form one extra player, which every background row fails and |A| does not count.

The formula is that of Independent Tree SHAP in Lundberg et al. (2020), "From local explanations to
global understanding with explainable AI for trees", doi:10.1038/s42256-019-0138-9. Grouping rows by
pattern is also how Woodelf (Nadel and Wettenstein, 2026) gets its cost.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mlflow_shapalign.data import Floats
from mlflow_shapalign.kernels.compiling import Array, inlined, kernel
from mlflow_shapalign.kernels.leaf_credit import Pairing, credit_patterns, pairing_for
from mlflow_shapalign.kernels.packed_trees import PackedTrees, TreeArrays
from mlflow_shapalign.kernels.row_patterns import (
    Edge,
    chunks_of,
    enter_split,
    follow_edge,
    row_patterns,
)
from mlflow_shapalign.kernels.simd import LANES, add_transposed, aligned, load, store


class _Scratch(NamedTuple):
    path: Array  # (depth,) the splits from the root to the current one
    slot_player: Array  # (slot,)
    credit: Array  # (side, chunk, pattern, slot) at a leaf of value 1
    pattern_of_key: Array  # (side, key)
    key_values: Array  # (chunk, key, slot) what the split's leaves give each key's rows


class _Sums(NamedTuple):
    values: Array  # (outputs, players + 1, rows)
    background_output: Array  # (outputs,) summed over the background rows


def interventional(
    packed: PackedTrees,
    path_slots: Array,
    players: int,
    rows: Floats,
    background: list[tuple[Floats, int]],
) -> tuple[Floats, Floats]:
    """The values (outputs, players + 1, rows) and the trees' mean output on the background.

    The last player is the fixed one. `rows` comes from `lane_major`, and so does each block of the
    background, which is paired with its number of rows before padding.
    """
    slots = int(path_slots["slots"][packed.bounds[0] : packed.bounds[-1]].max())
    chunks, levels, outputs = -(-slots // LANES), packed.depth + 1, len(packed.offset)
    share = 1 / sum(size for _, size in background)
    weights = _shapley_weights(slots) * share
    explained = row_patterns(rows, rows.shape[1], levels, chunks)
    capacity = len(explained.pattern_rows)
    sums = _Sums(aligned((outputs, players + 1, rows.shape[1])), np.zeros(outputs))
    for block, size in background:
        reference = row_patterns(block, size, levels, chunks)
        pairing = pairing_for(explained, reference, weights)
        scratch = _Scratch(
            path=np.zeros(levels, "i8"),
            slot_player=np.zeros(chunks * LANES, "i8"),
            credit=aligned((2, chunks, capacity, LANES)),
            pattern_of_key=np.zeros((2, capacity), "u2"),
            key_values=aligned((chunks, capacity, LANES)),
        )
        _interventional_shap(packed.arrays(path_slots), pairing, scratch, sums)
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
    trees: TreeArrays, pairing: Pairing, scratch: _Scratch, sums: _Sums
) -> None:
    splits, path_slots, value, path = trees.splits, trees.path_slots, trees.value, scratch.path
    explained, background = pairing.explained, pairing.background
    fixed_player = sums.values.shape[1] - 1
    for tree in range(len(trees.first_output)):
        first_output = trees.first_output[tree]
        for number in range(trees.bounds[tree], trees.bounds[tree + 1]):
            split, path_slot = splits[number], path_slots[number]
            depth = np.int64(split.depth)
            path[depth] = number
            parent = path[depth - 1] if depth else number
            went_left = splits[parent].left == number
            below_fixed = path_slots[parent].player == fixed_player
            has_leaf = split.left < 0 or split.right < 0
            # A loop, so that `enter_split` is compiled only once.
            for patterns, is_background in ((explained, False), (background, True)):
                edge = Edge(depth - 1, path_slots[parent], went_left, is_background and below_fixed)
                enter_split(patterns, split, trees.words, edge, is_background and has_leaf)
            if not has_leaf:
                continue

            fixed_slots = 0
            for level in range(depth + 1):
                above = path_slots[path[level]]
                scratch.slot_player[above.slot] = above.player
                fixed_slots |= above.player == fixed_player
            chunks, keys = chunks_of(path_slot), explained.key_count[depth]
            for side in range(2):
                leaf = ~split.right if side else ~split.left
                has_value = False
                for output in range(value.shape[1]):
                    has_value |= leaf >= 0 and value[leaf, output] != 0
                if not has_value:
                    continue
                is_fixed = path_slot.player == fixed_player
                counts = (
                    follow_edge(explained, Edge(depth, path_slot, side == 0, np.bool_(0))),
                    follow_edge(background, Edge(depth, path_slot, side == 0, is_fixed)),
                )
                reached = credit_patterns(
                    pairing, counts, chunks, fixed_slots, scratch.credit[side]
                )
                for key in range(keys):
                    scratch.pattern_of_key[side, key] = explained.pattern_of_key[key]
                for output in range(value.shape[1]):
                    sums.background_output[first_output + output] += reached * value[leaf, output]

            for output in range(value.shape[1]):
                left = value[~split.left, output] if split.left < 0 else 0.0
                right = value[~split.right, output] if split.right < 0 else 0.0
                if left != 0 or right != 0:
                    _fill_key_values(scratch, chunks, keys, left, right)
                    values, key_of_row = sums.values[first_output + output], explained.key_of_row
                    _add_to_rows(values, scratch, np.int64(path_slot.slots), key_of_row[depth + 1])


@inlined
def _fill_key_values(scratch: _Scratch, chunks: int, keys: int, left: float, right: float) -> None:
    """Add up both leaves' credits. A side without a leaf has a stale credit, times zero."""
    credit, pattern_of_key = scratch.credit, scratch.pattern_of_key
    for chunk in range(chunks):
        for key in range(keys):
            both = load(credit, (0, chunk, pattern_of_key[0, key], 0)) * left
            both = both + load(credit, (1, chunk, pattern_of_key[1, key], 0)) * right
            store(scratch.key_values, (chunk, key, 0), both)


@inlined
def _add_to_rows(values: Array, scratch: _Scratch, slots: int, keys: Array) -> None:
    """values[player of slot, row] += key_values[key of row, slot], in tiles of 4 x 4."""
    rows, slot_player, key_values = values.shape[1], scratch.slot_player, scratch.key_values
    for slot in range(0, slots, 4):
        # A tile may pass the last slot. Those slots name stale players, but add zero to them.
        a, b = slot_player[slot] * rows, slot_player[slot + 1] * rows
        c, d = slot_player[slot + 2] * rows, slot_player[slot + 3] * rows
        first = slot // LANES * key_values.shape[1] * LANES + slot % LANES
        for tile in range(rows >> 2):
            row = 4 * tile
            offsets = (
                first + LANES * np.int64(keys[row]),
                first + LANES * np.int64(keys[row + 1]),
                first + LANES * np.int64(keys[row + 2]),
                first + LANES * np.int64(keys[row + 3]),
            )
            add_transposed(values, (a + row, b + row, c + row, d + row), key_values, offsets)
