"""Path-dependent values of symmetric trees, such as CatBoost's, by look-up.

All splits on one level of such a tree are the same. So a row's values depend only on its turns,
one per level. `path_dependent` explains one made-up row for each sequence of turns.
"""

from dataclasses import replace

import numpy as np

from mlflow_shapalign.data import Floats
from mlflow_shapalign.kernels.compiling import Array, kernel
from mlflow_shapalign.kernels.packed_trees import (
    PackedTrees,
    TreeArrays,
    lane_major,
    lanes_going_left,
)
from mlflow_shapalign.kernels.path_dependent import path_dependent
from mlflow_shapalign.kernels.simd import LANES, aligned, bit_count, filled, load, only, store

_MOST_TABLE_CELLS = 2**24


def look_up_pays(packed: PackedTrees, rows: Floats) -> bool:
    if not packed.symmetric or rows.shape[1] < 2 << packed.depth:
        return False
    tables = len(packed.first_output) * packed.value.shape[1] * (packed.depth + 1)
    return tables << packed.depth <= _MOST_TABLE_CELLS


def looked_up(packed: PackedTrees, path_slots: Array, players: int, rows: Floats) -> Floats:
    """The same values as `path_dependent` gives."""
    values = aligned((len(packed.offset), players + 1, rows.shape[1]))
    table = _values_by_turns(packed, path_slots, players)
    _add_looked_up(packed.arrays(path_slots), rows, np.zeros(rows.shape[1], "u2"), table, values)
    return values


def _values_by_turns(packed: PackedTrees, path_slots: Array, fixed_player: int) -> Floats:
    """(tree * output, slot, turns). A turn to the right is a bit, and the root's is the highest."""
    depth, sizes, width = packed.depth, np.diff(packed.bounds), packed.value.shape[1]
    own = slice(packed.bounds[0], packed.bounds[-1])  # the kernel reads no other splits
    splits, slots = np.empty_like(packed.splits), np.empty_like(path_slots)
    splits[own], slots[own] = packed.splits[own], path_slots[own]
    on_turns, as_players = splits[own], slots[own]
    on_turns["column"] = np.repeat(np.log2(sizes + 1).round(), sizes) - 1 - on_turns["depth"]
    on_turns["threshold"], on_turns["words"] = 0.5, 0
    as_players["player"] = np.where(as_players["player"] == fixed_player, depth, as_players["slot"])
    apart = replace(
        packed,
        splits=splits,
        first_output=np.arange(len(sizes), dtype="i8") * width,
        offset=np.zeros(len(sizes) * width),
    )
    turns = np.arange(2**depth)[:, None] >> np.arange(depth) & 1
    return path_dependent(apart, slots, depth, lane_major(turns.astype("f8")))


@kernel
def _add_looked_up(
    trees: TreeArrays, rows: Array, turns: Array, table: Array, values: Array
) -> None:
    width = trees.value.shape[1]
    for tree in range(len(trees.first_output)):
        # In preorder, a tree starts with one split of each level. It has 2**levels - 1 in all.
        root, size = trees.bounds[tree], trees.bounds[tree + 1] - trees.bounds[tree]
        levels = range(root, root + bit_count(size))
        for number in levels:
            split = trees.splits[number]  # the turns of earlier trees drop out at the top
            for start in range(0, len(turns), LANES):
                left = lanes_going_left(split, trees.words, rows, split.column, start)
                before = load(turns, (start,))
                store(turns, (start,), (before + before + only(~left, filled(before, 1))) & size)
        for number in levels:
            path_slot = trees.path_slots[number]
            if path_slot.earlier:
                continue
            for output in range(width):
                of_player = values[trees.first_output[tree] + output, path_slot.player]
                by_turns = table[tree * width + output, path_slot.slot]
                for row in range(len(turns)):
                    of_player[row] += by_turns[turns[row]]
