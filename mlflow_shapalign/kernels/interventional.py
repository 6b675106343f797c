"""Exact interventional Shapley values, Owen values and interactions.

At a leaf of value v, let B be the players whose splits the explained row fails, and A those that
a background row fails. Some mixture of the two rows reaches the leaf only if A and B are disjoint.
Then

    each player in A gets v w(|A|, |B|), each in B gets -v w(|B|, |A|),
    where w(a, b) = (a - 1)! b! / (a + b)!.

The sums run over pairs of patterns (see `row_patterns`) and reach the rows by look-up, so the cost
grows with rows plus background, not with their product.

Fixed features form one extra player, which every background row fails and |A| does not count.
Interactions take the same walk, with a cell per pair of players in place of one per player.
So do Owen values, with the weights of `owen_credit`.

The formula is that of Independent Tree SHAP in Lundberg et al. (2020), "From local explanations to
global understanding with explainable AI for trees", doi:10.1038/s42256-019-0138-9. Grouping rows by
pattern is also how Woodelf (Nadel and Wettenstein, 2026) gets its cost.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.kernels.compiling import Array, inlined, kernel
from mlflow_shapalign.kernels.leaf_credit import (
    Pairing,
    credit_pairs,
    credit_players,
    find_partners,
    mark_paired,
    pairing_for,
)
from mlflow_shapalign.kernels.owen_credit import PathGroups, credit_owen, find_groups, path_groups
from mlflow_shapalign.kernels.packed_trees import PackedTrees, TreeArrays
from mlflow_shapalign.kernels.pair_cells import PairCells, cell_of, pair_cells, pairs_among
from mlflow_shapalign.kernels.row_patterns import (
    Arrival,
    Edge,
    are_scattered,
    are_worth_listing,
    chunks_of,
    enter_split,
    follow_edge,
    rounded_up,
    row_patterns,
)
from mlflow_shapalign.kernels.simd import LANES, add_transposed, aligned, load, store


class _Scratch(NamedTuple):
    path: Array  # (depth,) the splits from the root to the current one
    slot_player: Array  # (slot,)
    term_cell: Array  # (term,) a leaf has a term for each slot, or for each pair of slots
    credit: Array  # (side, pattern * term) at a leaf of value 1
    pattern_of_key: Array  # (side, key)
    key_values: Array  # (key * term,) what the split's leaves give each key's rows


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
) -> tuple[Floats, Floats]:
    """The values (outputs, players + 1, rows) and the trees' mean output on the background.

    The last player is the fixed one. `rows` comes from `lane_major`, and so does each block of the
    background, which is paired with its number of rows before padding. With `pairs`, the values
    are interactions: (outputs, cells, rows). With each player's number in `groups`, they are Owen
    values.
    """
    slots = int(path_slots["slots"][packed.bounds[0] : packed.bounds[-1]].max())
    chunks, levels, outputs = -(-slots // LANES), packed.depth + 1, len(packed.offset)
    share = 1 / sum(size for _, size in background)
    weights = _shapley_weights(slots) * share
    explained = row_patterns(rows, rows.shape[1], levels, chunks)
    capacity = len(explained.pattern_rows)
    cells, terms = (pairs.spare, slots * (slots - 1) // 2) if pairs else (players, slots)
    width = (terms // LANES + 2) * LANES  # whole vectors, and one that a store may spill into
    sums = _Sums(
        values=aligned((outputs, cells + 1, rows.shape[1])),
        background_output=np.zeros(outputs),
        of_pairs=pairs is not None,
        pairs=pairs or pair_cells(players, np.empty(0, int)),
    )
    for block, size in background:
        reference = row_patterns(block, size, levels, chunks)
        pairing = pairing_for(explained, reference, weights)
        scratch = _Scratch(
            path=np.zeros(levels, "i8"),
            slot_player=np.zeros(chunks * LANES, "i8"),
            term_cell=np.zeros(width, "i8"),
            credit=aligned((2, capacity * width)),
            pattern_of_key=np.zeros((2, capacity), "u2"),
            key_values=aligned((capacity * width,)),
        )
        on_path = path_groups(pairing, groups, _shapley_weights(slots))
        _interventional_shap(packed.arrays(path_slots), pairing, on_path, scratch, sums)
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
    trees: TreeArrays, pairing: Pairing, groups: PathGroups, scratch: _Scratch, sums: _Sums
) -> None:
    splits, path_slots, value, path = trees.splits, trees.path_slots, trees.value, scratch.path
    explained, fixed_player = pairing.explained, len(sums.pairs.place) - 1
    for tree in range(len(trees.first_output)):
        first_output, deepest = trees.first_output[tree], 0
        for number in range(trees.bounds[tree], trees.bounds[tree + 1]):
            split, path_slot = splits[number], path_slots[number]
            depth = np.int64(split.depth)
            if depth > deepest:  # below a split that no pair of rows reaches
                continue
            path[depth], scratch.slot_player[path_slot.slot] = number, path_slot.player
            is_reached = _enter(trees, pairing, path, depth, fixed_player)
            deepest = depth + is_reached
            if not (is_reached and _has_leaf(split)):
                continue

            fixed_slot, slots = -1, np.int64(path_slot.slots)
            for slot in range(slots):
                fixed_slot = slot if scratch.slot_player[slot] == fixed_player else fixed_slot
            terms = _name_cells(scratch, sums, slots)
            grouped = len(groups.of_player) > 0 and find_groups(groups, scratch.slot_player, slots)
            width = (terms + LANES - 1) // LANES * LANES
            chunks, keys = chunks_of(path_slot), explained.key_count[depth]
            for side in range(2):
                leaf = ~split.right if side else ~split.left
                has_value = False
                for output in range(value.shape[1]):
                    has_value |= leaf >= 0 and value[leaf, output] != 0
                if not has_value:
                    continue
                counts = _follow(pairing, Edge(depth, path_slot, side == 0), fixed_player)
                reached = find_partners(pairing, counts, chunks, np.int64(fixed_slot >= 0))
                if sums.of_pairs:
                    credit_pairs(pairing, counts, slots, fixed_slot, width, scratch.credit[side])
                elif grouped:
                    credit_owen(pairing, groups, counts, chunks, scratch.credit[side])
                else:
                    credit_players(pairing, counts, chunks, scratch.credit[side])
                for key in range(rounded_up(keys)):
                    scratch.pattern_of_key[side, key] = explained.pattern_of_key[key]
                for output in range(value.shape[1]):
                    sums.background_output[first_output + output] += reached * value[leaf, output]

            for output in range(value.shape[1]):
                left = value[~split.left, output] if split.left < 0 else 0.0
                right = value[~split.right, output] if split.right < 0 else 0.0
                if left != 0 or right != 0:
                    _fill_key_values(scratch, width, keys, left, right)
                    values = sums.values[first_output + output]
                    if explained.listed[depth]:
                        rows = explained.row_of_key[depth, :keys]
                        _add_to_listed_rows(values, scratch, terms, width, rows)
                    else:
                        _add_to_rows(values, scratch, terms, width, explained.key_of_row[depth + 1])


@inlined
def _enter(trees: TreeArrays, pairing: Pairing, path: Array, depth: int, fixed_player: int) -> bool:
    """Take both sides to the split at the end of the path. Returns whether any pair gets there."""
    explained, background, split = pairing.explained, pairing.background, trees.splits[path[depth]]
    counts, chunks, lists = (1, 1), 0, (False, False)
    if depth:
        parent = path[depth - 1]
        edge = Edge(depth - 1, trees.path_slots[parent], trees.splits[parent].left == path[depth])
        counts, chunks = _follow(pairing, edge, fixed_player), chunks_of(edge.path_slot)
        if are_scattered(explained, edge, counts[0]) or background.listed[edge.depth]:
            mark_paired(pairing, counts, chunks)
            lists = (
                are_worth_listing(explained, edge, counts[0]),
                are_worth_listing(background, edge, counts[1]),
            )
    for side in range(2):  # a loop, so that `enter_split` is compiled only once
        patterns = background if side else explained
        arrival = Arrival(counts[side], chunks, lists[side])
        enter_split(patterns, split, trees.words, arrival, side == 1 and _has_leaf(split))
    return explained.key_count[depth] > 0 and background.key_count[depth] > 0


@inlined
def _has_leaf(split: Any) -> bool:
    return split.left < 0 or split.right < 0


@inlined
def _follow(pairing: Pairing, edge: Edge, fixed_player: int) -> tuple[int, int]:
    """Find both sides' patterns below an edge, and return their numbers."""
    return (
        follow_edge(pairing.explained, edge, np.bool_(0)),
        follow_edge(pairing.background, edge, edge.path_slot.player == fixed_player),
    )


@inlined
def _name_cells(scratch: _Scratch, sums: _Sums, slots: int) -> int:
    """Fill `term_cell`, and return the number of terms."""
    slot_player, term_cell = scratch.slot_player, scratch.term_cell
    for slot in range(slots):
        if sums.of_pairs:
            for other in range(slot):
                cell = cell_of(sums.pairs, slot_player[slot], slot_player[other])
                term_cell[pairs_among(slot) + other] = cell
        else:
            term_cell[slot] = slot_player[slot]
    terms = pairs_among(slots) if sums.of_pairs else slots
    for term in range(terms, terms + 3):  # a tile may pass the last term; the last cell is unused
        term_cell[term] = sums.values.shape[1] - 1
    return terms


@inlined
def _fill_key_values(scratch: _Scratch, width: int, keys: int, left: float, right: float) -> None:
    """Add up both leaves' credits. A side without a leaf has a stale credit, times zero."""
    credit, pattern_of_key = scratch.credit, scratch.pattern_of_key
    for term in range(0, width, LANES):
        for key in range(keys):
            both = load(credit, (0, pattern_of_key[0, key] * width + term)) * left
            both = both + load(credit, (1, pattern_of_key[1, key] * width + term)) * right
            store(scratch.key_values, (key * width + term,), both)


@inlined
def _add_to_listed_rows(
    values: Array, scratch: _Scratch, terms: int, width: int, rows: Array
) -> None:
    """Like `_add_to_rows`, where each key is one of these rows."""
    for key in range(len(rows)):
        row, of_key = rows[key], scratch.key_values[key * width :]
        for term in range(terms):
            values[np.uint64(scratch.term_cell[term]), row] += of_key[term]


@inlined
def _add_to_rows(values: Array, scratch: _Scratch, terms: int, width: int, keys: Array) -> None:
    """values[cell of term, row] += key_values[key of row, term], in tiles of 4 x 4."""
    rows, term_cell, key_values = values.shape[1], scratch.term_cell, scratch.key_values
    for term in range(0, terms, 4):
        a, b = term_cell[term] * rows, term_cell[term + 1] * rows
        c, d = term_cell[term + 2] * rows, term_cell[term + 3] * rows
        for tile in range(rows >> 2):
            row = 4 * tile
            offsets = (
                term + width * np.int64(keys[row]),
                term + width * np.int64(keys[row + 1]),
                term + width * np.int64(keys[row + 2]),
                term + width * np.int64(keys[row + 3]),
            )
            add_transposed(values, (a + row, b + row, c + row, d + row), key_values, offsets)
