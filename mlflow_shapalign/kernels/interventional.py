"""Exact interventional Shapley values.

At a leaf of value v, let B be the players whose splits the explained row fails, and A those that
a background row fails. Some mixture of the two reaches the leaf only if A and B are disjoint. Then

    each player in A gets v w(|A|, |B|), each in B gets -v w(|B|, |A|),
    where w(a, b) = (a - 1)! b! / (a + b)!.

Rows that fail the same players form a class, and classes are refined on the way down the tree. The
sums run over pairs of classes and reach the rows by look-up, so the cost grows with rows plus
background, not with their product.

Fixed features are one more player, which every background row fails and which counts for nothing.
"""

from functools import lru_cache

import numpy as np

from mlflow_shapalign.data import Floats
from mlflow_shapalign.kernels.compiling import kernel, step
from mlflow_shapalign.kernels.packed_trees import Array, PackedTrees
from mlflow_shapalign.kernels.row_patterns import (
    Classes,
    chunks_of,
    classes_of,
    follow,
    reach_split,
)
from mlflow_shapalign.kernels.simd import (
    LANES,
    add_transposed,
    aligned,
    bit_count,
    disjoint,
    filled,
    load,
    lowest_bit,
    only,
    store,
)


def interventional(
    packed: PackedTrees,
    path_slots: Array,
    players: int,
    rows: Floats,
    background: list[tuple[Floats, int]],
) -> tuple[Floats, Floats]:
    """Values (outputs, players + 1, rows), the fixed player last, and the trees' mean output.

    Rows are lane-major. The background comes in lane-major blocks, each with its number of rows.
    """
    slots = int(path_slots["slots"][packed.bounds[0] : packed.bounds[-1]].max())
    chunks, levels = -(-slots // LANES), packed.depth + 1
    share = 1 / sum(size for _, size in background)
    weights = _shapley_weights(slots) * share
    explained = classes_of(rows, rows.shape[1], levels, chunks)
    values = aligned((len(packed.offset), players + 1, rows.shape[1]))
    total = np.zeros(len(packed.offset))
    for block, size in background:
        reference = classes_of(block, size, levels, chunks)
        capacity, reference_capacity = len(explained.members), len(reference.members)
        _walk(
            packed.splits, path_slots, packed.bounds, packed.first_output, packed.words, packed.value,
            weights, explained, reference, values, total,
            np.zeros(levels, "i8"), np.zeros(chunks * LANES, "i8"),
            np.zeros(reference_capacity, "u4"),
            np.zeros((capacity, reference_capacity // 64), "i8"),
            aligned((chunks, reference_capacity, LANES)), aligned((2, chunks, capacity, LANES)),
            np.zeros((2, capacity), "u2"), aligned((chunks, capacity, LANES)),
        )  # fmt: skip
    return values, total * share


@lru_cache(maxsize=32)
def _shapley_weights(slots: int) -> Floats:
    """[b, a] holds w(a, b) and w(b, a)."""
    a, b = np.arange(1, slots + 1), np.arange(1, slots + 1)[:, None]
    gain = np.zeros((slots + 1, slots + 1))
    gain[:, 1:] = np.cumprod(np.vstack([1 / a, b / (a + b)]), axis=0)
    return np.stack([gain, gain.T], axis=-1).copy()


@kernel
def _walk(
    splits: Array, path_slots: Array, bounds: Array, first_output: Array, words: Array, value: Array,
    weights: Array, explained: Classes, reference: Classes, values: Array, total: Array,
    path: Array, slot_player: Array, sizes: Array, partners: Array, spread: Array,
    credit: Array, credit_of_key: Array, table: Array,
) -> None:  # fmt: skip
    fixed_player = values.shape[1] - 1
    for tree in range(len(first_output)):
        for number in range(bounds[tree], bounds[tree + 1]):
            split, seat, depth = splits[number], path_slots[number], np.int64(splits[number].depth)
            path[depth] = number
            parent = path[depth - 1] if depth else number
            went_left = splits[parent].left == number
            below_fixed = path_slots[parent].player == fixed_player
            has_leaf = split.left < 0 or split.right < 0
            for classes, is_background in ((explained, False), (reference, True)):
                reach_split(
                    classes, split, words, path_slots[parent], went_left,
                    is_background and below_fixed, is_background and has_leaf,
                )  # fmt: skip
            if not has_leaf:
                continue

            slots, fixed_slots = np.int64(seat.slots), 0
            for above in range(depth + 1):
                slot_player[path_slots[path[above]].slot] = path_slots[path[above]].player
                fixed_slots |= path_slots[path[above]].player == fixed_player
            chunks, keys = chunks_of(seat), explained.key_count[depth]
            for side in range(2):
                leaf = ~split.right if side else ~split.left
                matters = False
                for output in range(value.shape[1]):
                    matters |= leaf >= 0 and value[leaf, output] != 0
                if not matters:
                    continue
                count = follow(explained, depth, seat, side == 0, np.bool_(0))
                others = follow(reference, depth, seat, side == 0, seat.player == fixed_player)
                reached = _credit_classes(
                    explained.masks, count, reference.masks, reference.members, others, chunks,
                    fixed_slots, weights, sizes, partners, spread, credit[side],
                )  # fmt: skip
                for key in range(keys):
                    credit_of_key[side, key] = explained.renumbered[key]
                for output in range(value.shape[1]):
                    total[first_output[tree] + output] += reached * value[leaf, output]

            for output in range(value.shape[1]):
                left = value[~split.left, output] if split.left < 0 else 0.0
                right = value[~split.right, output] if split.right < 0 else 0.0
                if left == 0 and right == 0:
                    continue
                for chunk in range(chunks):
                    for key in range(keys):
                        # A side without value reads some earlier, finite credit, times zero.
                        both = load(credit, (0, chunk, credit_of_key[0, key], 0)) * left
                        both = both + load(credit, (1, chunk, credit_of_key[1, key], 0)) * right
                        store(table, (chunk, key, 0), both)
                _add_to_rows(
                    values[first_output[tree] + output], slot_player, slots, table,
                    explained.key_of_row[depth + 1],
                )  # fmt: skip


@step
def _credit_classes(
    masks: Array, count: int, other_masks: Array, members: Array, others: int, chunks: int,
    fixed_slots: int, weights: Array, sizes: Array, partners: Array, spread: Array, credit: Array,
) -> int:  # fmt: skip
    """Fill each explained class's credit per slot, against the others, at a leaf of value 1.

    Gives the number of background rows that reach the leaf by themselves.
    """
    reached = 0
    for a in range(others):
        size = -fixed_slots
        for chunk in range(chunks):
            size += bit_count(other_masks[chunk, a])
            store(spread, (chunk, a, 0), only(other_masks[chunk, a], members[a]))
        sizes[a] = size
        reached += members[a] * (size == 0)

    words = (others + 63) >> 6
    real = ~(-2 << ((others - 1) & 63))  # of the last word
    for chunk in range(chunks):
        for b in range(count):
            for word in range(words):
                found = disjoint(other_masks, (chunk, 64 * word), masks[chunk, b])
                partners[b, word] = found & (
                    partners[b, word] if chunk else real | -(word < words - 1)
                )

    for b in range(count):
        size = 0
        for chunk in range(chunks):
            size += bit_count(masks[chunk, b])
        weight = weights[np.uint64(size)]
        for chunk in range(chunks):
            gain, loss = filled(0.0), 0.0
            for word in range(words):
                remaining = partners[b, word]
                while remaining:
                    partner = np.uint64(64 * word + lowest_bit(remaining))
                    remaining &= remaining - 1
                    gain = gain + load(spread, (chunk, partner, 0)) * weight[sizes[partner], 0]
                    loss += members[partner] * weight[sizes[partner], 1]
            store(credit, (chunk, b, 0), gain - only(masks[chunk, b], loss))
    return reached


@step
def _add_to_rows(values: Array, slot_player: Array, slots: int, table: Array, keys: Array) -> None:
    """values[player of slot, row] += table[key of row, slot], four slots and rows at a time."""
    rows = values.shape[1]
    for slot in range(0, slots, 4):
        # Slots past the last hold zero, so their stale players come to no harm.
        a, b = slot_player[slot] * rows, slot_player[slot + 1] * rows
        c, d = slot_player[slot + 2] * rows, slot_player[slot + 3] * rows
        at = slot // LANES * table.shape[1] * LANES + slot % LANES
        for group in range(rows >> 2):
            row = 4 * group
            sources = (
                at + LANES * np.int64(keys[row]),
                at + LANES * np.int64(keys[row + 1]),
                at + LANES * np.int64(keys[row + 2]),
                at + LANES * np.int64(keys[row + 3]),
            )
            add_transposed(values, (a + row, b + row, c + row, d + row), table, sources)
