"""Rows sorted into classes by the players whose splits they fail, refined down a tree."""

from typing import Any, NamedTuple

import numpy as np

from mlflow_shapalign.data import Floats
from mlflow_shapalign.importance.kernels.compiling import step
from mlflow_shapalign.importance.kernels.forest import Array, lanes_going_left
from mlflow_shapalign.importance.kernels.lanes import ALL_LANES, LANES, append_bits

MAX_ROWS = 8192  # keys and counts have sixteen bits
# With this many rows per key, working on the empty classes too is cheaper than finding them.
_ROWS_PER_KEY = 16


class Classes(NamedTuple):
    """The classes at each depth of the path. At a split, a row's key is 2 * class + goes_left."""

    rows: Array  # lane-major
    size: int  # rows without the padding
    keys: Array  # (depth + 1, rows)
    key_counts: Array  # (depth, keys); all 1 where they were not counted
    class_count: Array  # (depth,)
    masks: Array  # (depth, chunk, class): a bit per failed slot, in chunks of sixteen
    # Of the edge followed last: each key's class beyond it, and each class's number of rows.
    class_of_key: Array
    members: Array
    class_of_mask: Array  # a guess, to be checked against `masks`


def classes_of(rows: Floats, size: int, levels: int, chunks: int) -> Classes:
    capacity = rows.shape[1] + 64  # masks are read 64 at a time
    return Classes(
        rows,
        size,
        keys=np.zeros((levels + 1, rows.shape[1]), "u2"),
        key_counts=np.zeros((levels, 2 * capacity), "u2"),
        class_count=np.ones(levels, "i8"),
        masks=np.zeros((levels, chunks, capacity), "u2"),
        class_of_key=np.zeros(2 * capacity, "u2"),
        members=np.zeros(capacity, "u4"),
        class_of_mask=np.zeros(ALL_LANES + 1, "u2"),
    )


@step
def reach_split(
    classes: Classes, split: Any, words: Array, parent: Any, went_left: bool, all_fail: bool,
    must_count: bool,
) -> None:  # fmt: skip
    """Follow the edge from the parent's seat to `split`, and give every row its key there."""
    depth, keys = np.int64(split.depth), classes.keys
    source = depth
    if depth:
        follow(classes, depth - 1, parent, went_left, all_fail)
        if classes.class_count[depth] < 2 * classes.class_count[depth - 1]:
            source = depth + 1
            old, new = keys[depth], keys[source]
            for row in range(len(old)):
                new[row] = classes.class_of_key[old[row]]
    for start in range(0, keys.shape[1], LANES):
        left = lanes_going_left(split, words, classes.rows, split.column, start)
        append_bits(keys, (source, start), (depth + 1, start), left)

    key_count, counts = 2 * classes.class_count[depth], classes.key_counts[depth]
    counted = must_count or key_count * _ROWS_PER_KEY > classes.size
    for key in range(key_count):
        counts[key] = not counted
    if counted:
        new = keys[depth + 1]
        for row in range(classes.size):
            counts[new[row]] += 1


@step
def follow(classes: Classes, depth: int, seat: Any, left: bool, all_fail: bool) -> None:
    """Form the classes beyond one edge of the split at `depth`, dropping the empty ones."""
    chunk, bit = np.int64(seat.slot) // LANES, 1 << (seat.slot & (LANES - 1))
    chunks = (np.int64(seat.slots) + LANES - 1) // LANES
    kept = 0 if bit == 1 and not seat.earlier else ALL_LANES  # a new chunk starts empty
    failing = (bit if left or all_fail else 0, bit if not left or all_fail else 0)
    before, after = classes.masks[depth, chunk], classes.masks[depth + 1, chunk]
    counts, members, class_of_key = classes.key_counts[depth], classes.members, classes.class_of_key
    # Only a player met before can make two classes equal. Leaving them apart is slower, not wrong.
    merging = (seat.earlier or all_fail) and chunks == 1

    count = np.uint32(0)
    for old in range(classes.class_count[depth]):
        inherited = before[old] & kept
        for side in range(2):
            key, mask = 2 * old + side, np.uint16(inherited | failing[side])
            rows, target = counts[key], count
            after[count], members[count] = mask, rows
            if merging:
                guess = np.uint32(classes.class_of_mask[mask])
                known = (guess < count) & (after[min(guess, count)] == mask)
                target = guess if known else count
                members[target] += rows * known
                classes.class_of_mask[mask] = target
            class_of_key[key] = target
            count = np.uint32(count + ((rows > 0) & (target == count)))
    classes.class_count[depth + 1] = count

    for other in range(chunks):
        if other != chunk:
            before, after = classes.masks[depth, other], classes.masks[depth + 1, other]
            for key in range(2 * classes.class_count[depth]):
                after[class_of_key[key]] = before[key >> 1]
