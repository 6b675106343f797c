"""The trees' output with one player at a time taken from other rows.

A shuffle changes a tree's leaf only where the row's own path splits on the player. So each row is
walked once. Lanes hold its donors, the last lane the row itself; the donors that turn the other way
at a split leave the path together, and only those detours are walked. A batch of trees advances one
level at a time, which needs no branch and lets the memory reads overlap.
"""

import numpy as np

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.kernels.compiling import kernel, step
from mlflow_shapalign.kernels.packed_trees import Array, PackedTrees, kernel_array, lanes_going_left
from mlflow_shapalign.kernels.simd import ALL_LANES, LANES, aligned, load, only, store

_OWN = LANES - 1
_BATCH_SPLITS = 512  # about this many on the row's own paths, so that the queues stay in cache
_DETOUR = np.dtype([("player", "u4"), ("tree", "u4")])


def shuffled_outputs(
    packed: PackedTrees,
    path_slots: Array,
    players: int,
    pool: Floats,
    own: Indices,
    donors: Indices,
) -> tuple[Floats, Floats]:
    """Outputs (rows, outputs) and shuffled outputs (rows, repeats, players, outputs).

    `own` (rows,) and `donors` (rows, repeats) number rows of `pool`, which has `packed.columns`.
    """
    pool, outputs = kernel_array(pool, "f8"), len(packed.offset)
    plain = np.empty((len(own), outputs))
    levels = packed.depth + 1
    batch = -(-_BATCH_SPLITS // levels)
    parts = []
    for first in range(0, max(donors.shape[1], 1), _OWN):
        some = donors[:, first : first + _OWN]
        sources = np.repeat(np.asarray(own, "i8")[:, None], LANES, axis=1)
        sources[:, : some.shape[1]] = some
        plain[:] = packed.offset
        parts.append(np.empty((len(own), some.shape[1], players, outputs)))
        _walk(
            packed.splits, path_slots, packed.bounds, packed.first_output, packed.words, packed.value,
            pool, sources, plain, parts[-1],
            aligned((pool.shape[1], LANES)), aligned((players + 1, outputs, LANES)),
            np.zeros((batch, levels), "u2"), np.empty((2, batch + 1), "i8"),
            np.empty(batch * levels, _DETOUR), np.empty((3, 2 * LANES * batch * levels), "i8"),
        )  # fmt: skip
    return plain, parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


@kernel
def _walk(
    splits: Array, path_slots: Array, bounds: Array, first_output: Array, words: Array, value: Array,
    pool: Array, sources: Array, plain: Array, shuffled: Array,
    cells: Array, change: Array, gone: Array, paths: Array, detours: Array, queues: Array,
) -> None:  # fmt: skip
    own_node, arrived = paths[0], queues[2]
    for row in range(len(sources)):
        for lane in range(LANES):
            source = pool[sources[row, lane]]
            for column in range(len(source)):
                cells[column, lane] = source[column]

        for first in range(0, len(first_output), len(gone)):
            trees, outputs = min(len(gone), len(first_output) - first), first_output[first:]
            for tree in range(trees):
                own_node[tree] = bounds[first + tree]
            waiting = _walk_own_paths(
                splits, path_slots, words, cells, trees, gone, paths, detours, queues[0]
            )
            ended = _walk_detours(splits, path_slots, words, cells, detours, queues, waiting)
            for output in range(value.shape[1]):
                for tree in range(trees):
                    plain[row, outputs[tree] + output] += value[~own_node[tree], output]
                for index in range(ended):
                    leaf, lanes, number = _unpack(arrived[index])
                    detour = detours[number]
                    own_value = value[np.uint64(~own_node[detour.tree]), output]
                    moved = only(lanes, value[np.uint64(~leaf), output] - own_value)
                    at = (detour.player, outputs[detour.tree] + output, 0)
                    store(change, at, load(change, at) + moved)

        for player in range(shuffled.shape[2]):
            for output in range(plain.shape[1]):
                for repeat in range(shuffled.shape[1]):
                    shuffled[row, repeat, player, output] = (
                        plain[row, output] + change[player, output, repeat]
                    )
                store(change, (player, output, 0), 0.0)


@step
def _walk_own_paths(
    splits: Array, path_slots: Array, words: Array, cells: Array, trees: int, gone: Array, paths: Array,
    detours: Array, queue: Array,
) -> np.int64:  # fmt: skip
    """Take `paths[0]` from roots to leaves, and queue a detour per split. Gives how many.

    `gone[tree, depth + 1]` has the donors of that split's player that have left the path so far.
    """
    own_node, walking, count = paths[0], paths[1], np.uint64(0)
    for index in range(trees):
        walking[index] = index
    while trees:
        for index in range(trees):
            tree = np.uint64(walking[index])
            split, seat = splits[np.uint64(own_node[tree])], path_slots[np.uint64(own_node[tree])]
            left = lanes_going_left(split, words, cells, split.column, 0)
            own = -(left >> _OWN)
            own_node[tree] = node = split.left & own | split.right & ~own
            turning, before = left ^ own, gone[tree, seat.earlier]
            gone[tree, np.uint32(split.depth + 1)] = before | turning
            queue[count] = _walker(split.left ^ split.right ^ node, turning & ~before, count)
            detours[count].player, detours[count].tree = seat.player, tree
            count += np.uint64(1)
        active = 0
        for index in range(trees):
            walking[np.uint64(active)] = tree = np.uint64(walking[index])
            active += own_node[tree] >= 0
        trees = active
    return np.int64(count)


@step
def _walk_detours(
    splits: Array, path_slots: Array, words: Array, cells: Array, detours: Array, queues: Array,
    waiting: int,
) -> int:  # fmt: skip
    """Take the walkers in queue 0 down to their leaves, into queue 2. Gives how many arrive."""
    walking, leaving, arrived, ended = queues[1], queues[0], queues[2], 0
    while waiting:
        # Sorting apart from stepping keeps store addresses from waiting for the steps' reads.
        active = 0
        for index in range(waiting):
            walker = leaving[index]
            walking[np.uint64(active)] = arrived[np.uint64(ended)] = walker
            occupied = walker & ALL_LANES != 0
            active += occupied & (walker >= 0)
            ended += occupied & (walker < 0)
        for index in range(active):
            node, lanes, detour = _unpack(walking[index])
            split = splits[np.uint64(node)]
            left = lanes_going_left(split, words, cells, split.column, 0)
            shuffled_here = -np.int64(path_slots[np.uint64(node)].player == detours[detour].player)
            left = left & shuffled_here | -(left >> _OWN) & ~shuffled_here
            leaving[np.uint64(2 * index)] = _walker(split.left, lanes & left, detour)
            leaving[np.uint64(2 * index + 1)] = _walker(split.right, lanes & ~left, detour)
        waiting = 2 * active
    return ended


@step
def _walker(node: int, lanes: int, detour: int) -> np.int64:
    """Some lanes of a detour on their way down, as one number."""
    return np.int64(node) << 32 | np.int64(detour) << LANES | lanes & ALL_LANES


@step
def _unpack(walker: int) -> tuple[int, int, int]:
    return walker >> 32, walker & ALL_LANES, walker >> LANES & ALL_LANES
