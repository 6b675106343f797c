"""The trees' output with one player at a time taken from a donor row, for permutation importance.

A shuffle can change a tree's leaf only where the row's own path splits on the player. So each row
goes down each tree once, with fifteen donors in the lanes of a vector and itself in the last lane.
The donors that turn the other way at a split start a *detour*, which is followed to its leaves.
A batch of trees advances one level at a time, so that memory reads overlap and no branch is needed.
In a symmetric tree a detour needs no walk, as the donors' turns alone give its leaves.

Permutation importance is from Breiman (2001), "Random forests", doi:10.1023/A:1010933404324.
"""

from typing import NamedTuple

import numpy as np

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.kernels.compiling import Array, inlined, kernel, kernel_array
from mlflow_shapalign.kernels.packed_trees import (
    PackedTrees,
    TreeArrays,
    copy_transposed,
    lanes_going_left,
)
from mlflow_shapalign.kernels.simd import (
    ALL_LANES,
    LANES,
    TILE_ROWS,
    aligned,
    bit_count,
    load,
    only,
    store,
)

_OWN_LANE = LANES - 1
_BATCH_SPLITS = 512  # about this many on a row's own paths per batch, so that queues stay in cache
_DETOUR = np.dtype([("player", "u4"), ("tree", "u4")])


class _Batch(NamedTuple):
    """The state of one row in a batch of trees. The three queues hold cursors (see `_cursor`)."""

    cells: Array  # (columns, lane) the donors' values, then the row's own
    own_node: Array  # (tree,) where the row itself is
    unfinished: Array  # the trees in which it has not reached a leaf
    departed: Array  # (tree, depth + 1) donors that left at a split by the player at `depth`
    detours: Array
    queued: Array  # cursors that just moved
    at_split: Array
    at_leaf: Array
    leaves: Array  # `PackedTrees.leaves_in_order`
    change: Array  # ((players + 1) * outputs, lane) what each donor does to the row's output
    change_rows: Array  # the numbers of its rows, padded to whole tiles
    by_lane: Array  # `change`, transposed


class _Outputs(NamedTuple):
    plain: Array
    shuffled: Array


def shuffled_outputs(
    packed: PackedTrees,
    path_slots: Array,
    players: int,
    pool: Floats,
    own: Indices,
    donors: Indices,
    donor_of_column: Indices,
) -> tuple[Floats, Floats]:
    """The outputs (rows, outputs) and the shuffled outputs (rows, repeats, players, outputs).

    `own` (rows,) and `donors` (rows, repeats, choices) index the rows of `pool`, which has
    `packed.columns`. `donor_of_column` says which of the choices each column is taken from.
    """
    pool, outputs = kernel_array(pool, "f8"), len(packed.offset)
    choice = kernel_array(donor_of_column, "i8")
    plain, parts = np.empty((len(own), outputs)), []
    for first in range(0, donors.shape[1], _OWN_LANE):
        some = donors[:, first : first + _OWN_LANE]
        lane_rows = np.empty((len(own), donors.shape[2], LANES), "i8")
        lane_rows[..., : some.shape[1]] = some.swapaxes(1, 2)
        lane_rows[..., some.shape[1] :] = own[:, None, None]
        plain[:] = packed.offset
        parts.append(np.empty((len(own), some.shape[1], players * outputs)))
        batch = _empty_batch(packed, players, pool.shape[1])
        _shuffle_players(
            packed.arrays(path_slots), pool, lane_rows, choice, batch, _Outputs(plain, parts[-1])
        )
    shuffled = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
    return plain, shuffled.reshape(*donors.shape[:2], players, outputs)


def _empty_batch(packed: PackedTrees, players: int, columns: int) -> _Batch:
    levels, cells = packed.depth + 1, (players + 1) * len(packed.offset)
    change_rows = np.arange(-(-cells // TILE_ROWS) * TILE_ROWS, dtype="i8") % cells
    trees = -(-_BATCH_SPLITS // levels)
    queued, at_split, at_leaf = np.empty((3, 2 * LANES * trees * levels), "i8")
    return _Batch(
        cells=aligned((columns, LANES)),
        own_node=np.empty(trees, "i8"),
        unfinished=np.empty(trees + 1, "i8"),
        departed=np.zeros((trees, levels), "u2"),
        detours=np.empty(trees * levels, _DETOUR),
        queued=queued,
        at_split=at_split,
        at_leaf=at_leaf,
        leaves=packed.leaves_in_order,
        change=aligned((cells, LANES)),
        change_rows=change_rows,
        by_lane=aligned((LANES, len(change_rows))),
    )


@kernel
def _shuffle_players(
    trees: TreeArrays,
    pool: Array,
    lane_rows: Array,
    donor_of_column: Array,
    batch: _Batch,
    outputs: _Outputs,
) -> None:
    value, own_node, change = trees.value, batch.own_node, batch.change
    plain, shuffled = outputs
    for row in range(len(lane_rows)):
        copy_transposed(pool, lane_rows[row, 0], batch.cells, 0, LANES)
        for column in range(pool.shape[1]):
            choice = np.uint64(donor_of_column[column])
            for lane in range(LANES if choice else 0):
                batch.cells[column, lane] = pool[np.uint64(lane_rows[row, choice, lane]), column]

        for first in range(0, len(trees.first_output), len(own_node)):
            first_output = trees.first_output[first:]
            size = min(len(own_node), len(first_output))
            for tree in range(size):
                own_node[tree] = trees.bounds[first + tree]
            if len(batch.leaves):
                finished = _turn_in_symmetric_trees(trees, batch, first, size)
            else:
                finished = _follow_detours(trees, batch, _follow_own_paths(trees, batch, size))
            for output in range(value.shape[1]):
                for tree in range(size):
                    plain[row, first_output[tree] + output] += value[~own_node[tree], output]
                for index in range(finished):
                    leaf, lanes, number = _cursor_fields(batch.at_leaf[index])
                    detour = batch.detours[number]
                    own_value = value[np.uint64(~own_node[detour.tree]), output]
                    moved = only(lanes, value[np.uint64(~leaf), output] - own_value)
                    at = (detour.player * plain.shape[1] + first_output[detour.tree] + output, 0)
                    store(change, at, load(change, at) + moved)

        _store_shuffled(batch, plain[row], shuffled[row])


@inlined
def _store_shuffled(batch: _Batch, plain: Array, shuffled: Array) -> None:
    """Fill one row's (repeats, players * outputs), and empty `change`."""
    change, (repeats, cells) = batch.change, shuffled.shape
    for first in range(0, cells, len(plain)):
        for output in range(len(plain)):
            store(change, (first + output, 0), load(change, (first + output, 0)) + plain[output])
    copy_transposed(change, batch.change_rows, batch.by_lane, 0, len(batch.change_rows))
    for repeat in range(repeats):
        for cell in range(cells):
            shuffled[repeat, cell] = batch.by_lane[repeat, cell]
    for cell in range(cells):
        store(change, (cell, 0), 0.0)


@inlined
def _follow_own_paths(trees: TreeArrays, batch: _Batch, size: int) -> np.int64:
    """Move `own_node` from the roots to the leaves. Queues a detour per split; returns how many."""
    own_node, unfinished, count = batch.own_node, batch.unfinished, np.uint64(0)
    for index in range(size):
        unfinished[index] = index
    while size:
        for index in range(size):
            tree = np.uint64(unfinished[index])
            number = np.uint64(own_node[tree])
            split, path_slot = trees.splits[number], trees.path_slots[number]
            left = lanes_going_left(split, trees.words, batch.cells, split.column, 0)
            own_left = -(left >> _OWN_LANE)  # all bits set or none
            own_node[tree] = child = split.left & own_left | split.right & ~own_left
            other_child = split.left ^ split.right ^ child
            turning, gone_before = left ^ own_left, batch.departed[tree, path_slot.earlier]
            batch.departed[tree, np.uint32(split.depth + 1)] = gone_before | turning
            batch.queued[count] = _cursor(other_child, turning & ~gone_before, count)
            batch.detours[count].player, batch.detours[count].tree = path_slot.player, tree
            count += np.uint64(1)
        remaining = 0
        for index in range(size):
            unfinished[np.uint64(remaining)] = tree = np.uint64(unfinished[index])
            remaining += own_node[tree] >= 0
        size = remaining
    return np.int64(count)


@inlined
def _follow_detours(trees: TreeArrays, batch: _Batch, waiting: int) -> int:
    """Move the queued cursors down until all are in `at_leaf`. Returns how many end there."""
    queued, at_split, finished = batch.queued, batch.at_split, 0
    while waiting:
        # Two loops, so that where a cursor is stored never waits for a split to be loaded.
        active = 0
        for index in range(waiting):
            cursor = queued[index]
            at_split[np.uint64(active)] = batch.at_leaf[np.uint64(finished)] = cursor
            has_donors = cursor & ALL_LANES != 0
            active += has_donors & (cursor >= 0)
            finished += has_donors & (cursor < 0)
        for index in range(active):
            node, lanes, detour = _cursor_fields(at_split[index])
            split, player = trees.splits[np.uint64(node)], trees.path_slots[np.uint64(node)].player
            left = lanes_going_left(split, trees.words, batch.cells, split.column, 0)
            # Donors decide at the shuffled player's splits, and the row itself at all others.
            donors_decide = -np.int64(player == batch.detours[detour].player)
            left = left & donors_decide | -(left >> _OWN_LANE) & ~donors_decide
            queued[np.uint64(2 * index)] = _cursor(split.left, lanes & left, detour)
            queued[np.uint64(2 * index + 1)] = _cursor(split.right, lanes & ~left, detour)
        waiting = 2 * active
    return finished


@inlined
def _turn_in_symmetric_trees(trees: TreeArrays, batch: _Batch, first: int, size: int) -> np.int64:
    """Find the row's own leaves and its detours' without a walk.

    Returns how many cursors are in `at_leaf`.
    """
    at_leaf, count = batch.at_leaf, np.int64(0)
    for tree in range(size):
        # In preorder, a tree starts with one split of each level. It has 2**levels - 1 in all.
        root = batch.own_node[tree]
        levels = bit_count(trees.bounds[first + tree + 1] - root)
        # Until the last loop, a cursor's node has a bit for each level where its donors turn off.
        own_turns, of_tree = 0, count
        for level in range(levels):
            number, bit = np.uint64(root + level), 1 << (levels - 1 - level)
            split, path_slot = trees.splits[number], trees.path_slots[number]
            left = lanes_going_left(split, trees.words, batch.cells, split.column, 0)
            own_left = -(left >> _OWN_LANE)
            own_turns |= bit & ~own_left
            turning, detour = left ^ own_left, tree * batch.departed.shape[1] + path_slot.slot
            for index in range(of_tree, count if path_slot.earlier else of_tree):
                turns, lanes, its_detour = _cursor_fields(at_leaf[index])
                if its_detour == detour and lanes & turning:
                    at_leaf[count] = _cursor(turns | bit, lanes & turning, detour)
                    at_leaf[index] = _cursor(turns, lanes & ~turning, detour)
                    turning &= ~lanes
                    count += 1
            at_leaf[np.uint64(count)] = _cursor(bit, turning, detour)
            count += 1
            entry = batch.detours[np.uint64(detour)]
            entry.player, entry.tree = path_slot.player, tree
        leaves = batch.leaves[root + first + tree :]  # each tree has one more leaf than splits
        batch.own_node[tree] = leaves[own_turns]
        for index in range(np.uint64(of_tree), np.uint64(count)):
            turns, lanes, detour = _cursor_fields(at_leaf[index])
            at_leaf[index] = _cursor(leaves[np.uint64(own_turns ^ turns)], lanes, detour)
    return count


@inlined
def _cursor(node: int, lanes: int, detour: int) -> np.int64:
    """The donors of a detour that are at one node, as one number. It is negative at a leaf."""
    return np.int64(node) << 32 | np.int64(detour) << LANES | lanes & ALL_LANES


@inlined
def _cursor_fields(cursor: int) -> tuple[int, int, int]:
    return cursor >> 32, cursor & ALL_LANES, cursor >> LANES & ALL_LANES
