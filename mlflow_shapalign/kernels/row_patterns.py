"""Rows sorted into classes by the players whose splits they fail, refined down a tree."""

from typing import Any, NamedTuple

import numpy as np

from mlflow_shapalign.data import Floats
from mlflow_shapalign.kernels.compiling import step
from mlflow_shapalign.kernels.packed_trees import Array, lanes_going_left
from mlflow_shapalign.kernels.simd import ALL_LANES, LANES, append_bits

MAX_ROWS = 8192  # keys and counts have sixteen bits
# With this many rows per key, working on the empty keys too is cheaper than finding them.
_ROWS_PER_KEY = 16


class Classes(NamedTuple):
    """A mask has a bit per failed slot, in chunks of sixteen. A class is the rows of one mask.

    At a split, a key is the rows of one class that go the same way. Keys are kept for every split
    on the path, and classes for the edge followed last.
    """

    rows: Array  # lane-major
    size: int  # rows without the padding
    key_of_row: Array  # (depth + 1, rows)
    key_count: Array  # (depth,)
    key_masks: Array  # (depth, chunk, key)
    key_left: Array  # (depth, key): all bits or none
    key_rows: Array  # (depth, key): 1 where they were not counted
    masks: Array  # (chunk, class)
    members: Array  # (class,) rows
    renumbered: Array  # each key's class
    class_of_mask: Array  # a guess, to be checked against `masks`


def classes_of(rows: Floats, size: int, levels: int, chunks: int) -> Classes:
    capacity = rows.shape[1] + 64  # masks are read 64 at a time
    return Classes(
        rows,
        size,
        key_of_row=np.zeros((levels + 1, rows.shape[1]), "u2"),
        key_count=np.zeros(levels, "i8"),
        key_masks=np.zeros((levels, chunks, capacity), "u2"),
        key_left=np.zeros((levels, capacity), "u2"),
        key_rows=np.zeros((levels, capacity), "u2"),
        masks=np.zeros((chunks, capacity), "u2"),
        members=np.zeros(capacity, "u2"),
        renumbered=np.zeros(2 * capacity, "u2"),
        class_of_mask=np.zeros(ALL_LANES + 1, "u2"),
    )


@step
def reach_split(
    classes: Classes, split: Any, words: Array, parent: Any, went_left: bool, all_fail: bool,
    must_count: bool,
) -> None:  # fmt: skip
    """Follow the edge from the parent's seat to `split`, and give every row its key there."""
    depth, key_of_row, number = np.int64(split.depth), classes.key_of_row, classes.renumbered
    keys, source, count, chunks = key_of_row[depth + 1], depth, 1, 0
    if depth:
        count, chunks = follow(classes, depth - 1, parent, went_left, all_fail), chunks_of(parent)
        if count < classes.key_count[depth - 1]:
            source = depth + 1
            _renumber(key_of_row[depth], number, keys)
    for start in range(0, len(keys), LANES):
        left = lanes_going_left(split, words, classes.rows, split.column, start)
        append_bits(key_of_row, (source, start), (depth + 1, start), left)

    counted = must_count or 2 * count * _ROWS_PER_KEY > classes.size
    for pair in range(2 * count):
        number[pair] = not counted
    for row in range(classes.size * counted):
        number[keys[row]] += 1
    key_rows, pairs, found = classes.key_rows[depth], classes.key_left[depth], np.uint32(0)
    for pair in range(2 * count):
        rows = number[pair]
        key_rows[found], pairs[found], number[pair] = rows, pair, found
        found = np.uint32(found + (rows > 0))
    if found < 2 * count:
        _renumber(keys, number, keys)
    for chunk in range(chunks):
        for key in range(found):
            classes.key_masks[depth, chunk, key] = classes.masks[chunk, pairs[key] >> 1]
    for key in range(found):
        pairs[key] = (pairs[key] & 1) * ALL_LANES
    classes.key_count[depth] = found


@step
def follow(classes: Classes, depth: int, seat: Any, left: bool, all_fail: bool) -> np.int64:
    """Form the classes beyond one edge of the split at `depth`. Gives their number."""
    keys, own_chunk = classes.key_count[depth], np.int64(seat.slot) // LANES
    own_bit = np.uint16(1 << (seat.slot & (LANES - 1)))
    passing, forced = np.uint16(ALL_LANES * left), np.uint16(ALL_LANES * all_fail)
    goes, key_rows, members = classes.key_left[depth], classes.key_rows[depth], classes.members
    for chunk in range(chunks_of(seat)):
        bit = np.uint16(own_bit * (chunk == own_chunk))
        kept = np.uint16(0 if bit == 1 and not seat.earlier else ALL_LANES)  # a new chunk is empty
        before, after = classes.key_masks[depth, chunk], classes.masks[chunk]
        for key in range(keys):
            after[key] = before[key] & kept | (goes[key] ^ passing | forced) & bit

    # Only a player met before can make two masks equal. Leaving them apart is slower, not wrong.
    if not (seat.earlier or all_fail) or seat.slots > LANES:
        for key in range(keys):
            members[key], classes.renumbered[key] = key_rows[key], key
        return keys
    masks, count = classes.masks[0], np.uint32(0)
    for key in range(keys):
        mask = masks[key]
        guess = np.uint32(min(classes.class_of_mask[mask], count))
        masks[count], members[count] = mask, 0
        found = guess if masks[guess] == mask else count
        members[found] += key_rows[key]
        classes.class_of_mask[mask] = classes.renumbered[key] = found
        count = np.uint32(count + (found == count))
    return np.int64(count)


@step
def chunks_of(seat: Any) -> np.int64:
    return (np.int64(seat.slots) + LANES - 1) // LANES


@step
def _renumber(old: Array, number: Array, new: Array) -> None:
    for row in range(len(old)):
        new[row] = number[old[row]]
