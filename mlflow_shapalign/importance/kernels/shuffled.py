"""The trees' output with one player at a time taken from other rows.

A shuffle changes a tree's leaf only where the row's own path splits on the player. So each row is
walked once. Lanes hold its donors, the last lane the row itself; the donors that turn the other way
at a split leave the path together, and only those detours are walked. Detours advance one level at
a time through a queue, which needs no branch and lets their memory reads overlap.
"""

import numpy as np

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.importance.kernels.compiling import kernel, step
from mlflow_shapalign.importance.kernels.forest import Array, Forest, kernel_array, lanes_going_left
from mlflow_shapalign.importance.kernels.lanes import ALL_LANES, LANES, aligned, load, only, store

_OWN = LANES - 1
_BATCH = 128  # detours that are collected before they are walked
# Where a detour left the row's own path, and a group of its lanes on the way down.
_DETOUR = np.dtype([("player", "u4"), ("own_leaf", "u4"), ("output", "u4")])
_WALKER = np.dtype([("node", "i4"), ("lanes", "u2"), ("detour", "u2")])


def shuffled_outputs(
    forest: Forest,
    column_player: Indices,
    players: int,
    pool: Floats,
    own: Indices,
    donors: Indices,
) -> tuple[Floats, Floats]:
    """Outputs (rows, outputs) and shuffled outputs (rows, repeats, players, outputs).

    `own` (rows,) and `donors` (rows, repeats) number rows of `pool`, which has `forest.columns`.
    """
    pool, outputs = kernel_array(pool, "f8"), len(forest.offset)
    column_player = kernel_array(column_player, "u4")
    plain = np.empty((len(own), outputs))
    parts = []
    for first in range(0, max(donors.shape[1], 1), _OWN):
        some = donors[:, first : first + _OWN]
        sources = np.repeat(np.asarray(own, "i8")[:, None], LANES, axis=1)
        sources[:, : some.shape[1]] = some
        parts.append(np.empty((len(own), some.shape[1], players, outputs)))
        capacity = LANES * (_BATCH + forest.depth) + 2
        _walk(
            forest.splits, forest.bounds, forest.first_output, forest.words, forest.value,
            forest.offset, column_player, pool, sources, plain, parts[-1],
            aligned((pool.shape[1], LANES)), aligned((players, outputs, LANES)),
            np.full(players, ALL_LANES),
            np.empty(capacity, _DETOUR), np.empty((3, capacity), _WALKER),
        )  # fmt: skip
    return plain, parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


@kernel
def _walk(
    splits: Array, bounds: Array, first_output: Array, words: Array, value: Array, offset: Array,
    column_player: Array, pool: Array, sources: Array, plain: Array, shuffled: Array,
    cells: Array, change: Array, on_path: Array, detours: Array, queues: Array,
) -> None:  # fmt: skip
    trees, width, seeds, arrived = len(first_output), value.shape[1], queues[0], queues[2]
    for row in range(len(sources)):
        for lane in range(LANES):
            source = pool[sources[row, lane]]
            for column in range(len(source)):
                cells[column, lane] = source[column]
        for output in range(len(offset)):
            plain[row, output] = offset[output]

        waiting = 0
        for tree in range(trees):
            node, first = bounds[tree], waiting
            while node >= 0:
                split = splits[np.uint64(node)]
                player = column_player[split.column]
                left = lanes_going_left(split, words, cells, split.column, 0)
                own_left = left >> _OWN
                leaving = on_path[player] & (left ^ -own_left)
                on_path[player] ^= leaving
                low, high = np.int64(split.left), np.int64(split.right)
                node = low if own_left else high
                _write(seeds, waiting, low + high - node, leaving, waiting)
                detours[np.uint64(waiting)].player = player
                waiting += leaving != 0
            for index in range(first, waiting):
                on_path[detours[index].player] = ALL_LANES
                detours[index].own_leaf, detours[index].output = ~node, first_output[tree]
            for output in range(width):
                plain[row, first_output[tree] + output] += value[~node, output]

            if waiting >= _BATCH or tree == trees - 1:
                ended = _walk_detours(splits, words, column_player, cells, detours, queues, waiting)
                for index in range(ended):
                    walker, detour = arrived[index], detours[arrived[index].detour]
                    for output in range(width):
                        gap = (
                            value[np.uint32(~walker.node), output] - value[detour.own_leaf, output]
                        )
                        at = (detour.player, detour.output + output, 0)
                        store(change, at, load(change, at) + only(walker.lanes, gap))
                waiting = 0

        for player in range(len(change)):
            for output in range(len(offset)):
                for repeat in range(shuffled.shape[1]):
                    moved = plain[row, output] + change[player, output, repeat]
                    shuffled[row, repeat, player, output] = moved
                store(change, (player, output, 0), 0.0)


@step
def _walk_detours(
    splits: Array, words: Array, column_player: Array, cells: Array, detours: Array, queues: Array,
    waiting: int,
) -> int:  # fmt: skip
    """Take the walkers in queue 0 down to their leaves, into queue 2. Gives how many arrive."""
    walking, leaving, arrived, ended = queues[1], queues[0], queues[2], 0
    while waiting:
        active = 0
        for index in range(waiting):
            walker = leaving[index]
            walking[np.uint64(active)] = arrived[np.uint64(ended)] = walker
            active += walker.node >= 0
            ended += walker.node < 0
        waiting = 0
        for index in range(active):
            split, detour = splits[np.uint32(walking[index].node)], walking[index].detour
            lanes = walking[index].lanes
            left = lanes_going_left(split, words, cells, split.column, 0)
            shuffled_here = -np.int64(column_player[split.column] == detours[detour].player)
            left = lanes & (left & shuffled_here | -(left >> _OWN) & ~shuffled_here)
            _write(leaving, waiting, split.left, left, detour)
            waiting += left != 0
            _write(leaving, waiting, split.right, lanes ^ left, detour)
            waiting += left != lanes
    return ended


@step
def _write(queue: Array, index: int, node: int, lanes: int, detour: int) -> None:
    walker = queue[np.uint64(index)]
    walker.node, walker.lanes, walker.detour = node, lanes, detour
