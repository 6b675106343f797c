"""Rows grouped by which players' splits they fail, refined on the way down a tree.

A row fails a player if it leaves the current path at one of that player's splits. A *pattern* is
the set of failed players, as a mask with one bit per path slot, stored in chunks of sixteen bits.
At a split, a *key* is the rows of one pattern that go the same way. Patterns and keys are far fewer
than rows, so only the step from a row to its key costs time per row.

Deep in a tree that no longer holds: nearly every row has its own pattern, and most rows have no
partner left on the other side. From there on, the rows that have one are *listed*, each as its own
key, and the others are dropped.
"""

from typing import Any, NamedTuple

import numpy as np

from mlflow_shapalign.data import Floats
from mlflow_shapalign.kernels.compiling import Array, inlined
from mlflow_shapalign.kernels.packed_trees import lanes_going_left
from mlflow_shapalign.kernels.simd import ALL_LANES, LANES, aligned, append_bits

MAX_ROWS = 8192  # keys and counts are stored in sixteen bits
# With this many rows per possible key, carrying the empty keys is cheaper than finding them.
_ROWS_PER_KEY = 16
_ROWS_PER_PATTERN = 4  # with more, listing would seldom pay for the search for partners


class RowPatterns(NamedTuple):
    """The keys at every split of the current path, and the patterns of the edge followed last."""

    rows: Array  # (columns, padded rows)
    size: int  # the number of rows without padding
    key_of_row: Array  # (depth + 1, padded rows)
    key_count: Array  # (depth,)
    key_masks: Array  # (depth, chunk, key) the key's pattern before the split
    key_left: Array  # (depth, key) all bits set if the key goes left, else none
    key_rows: Array  # (depth, key) the number of rows, or 1 if they were not counted
    listed: Array  # (depth,) whether the keys are single rows; `key_of_row` is then stale
    row_of_key: Array  # (depth, key) if they are
    cells: Array  # (1, key) the listed rows' values in one column
    masks: Array  # (chunk, pattern)
    pattern_rows: Array  # (pattern,) the number of rows
    paired: Array  # (pattern,) 1 if it has a partner
    pattern_of_key: Array  # (key,); `enter_split` also uses it as scratch space
    pattern_of_mask: Array  # (mask,) never cleared, so an entry counts only if `masks` confirms it


def row_patterns(rows: Floats, size: int, levels: int, chunks: int) -> RowPatterns:
    capacity = rows.shape[1] + 64  # masks are read 64 at a time
    return RowPatterns(
        rows,
        size,
        key_of_row=np.zeros((levels + 1, rows.shape[1]), "u2"),
        key_count=np.zeros(levels, "i8"),
        key_masks=np.zeros((levels, chunks, capacity), "u2"),
        key_left=np.zeros((levels, capacity), "u2"),
        key_rows=np.zeros((levels, capacity), "u2"),
        listed=np.zeros(levels, "?"),
        row_of_key=np.zeros((levels, capacity), "u2"),
        cells=aligned((1, capacity)),
        masks=np.zeros((chunks, capacity), "u2"),
        pattern_rows=np.zeros(capacity, "u2"),
        paired=np.zeros(capacity, "u2"),
        pattern_of_key=np.zeros(2 * capacity, "u2"),
        pattern_of_mask=np.zeros(ALL_LANES + 1, "u2"),
    )


class Edge(NamedTuple):
    """One of the two ways down from a split on the current path."""

    depth: int | np.int64  # of that split
    path_slot: Any
    is_left: bool


class Arrival(NamedTuple):
    """How the rows come to a split, once `follow_edge` has found their patterns."""

    patterns: int  # how many there are
    chunks: int
    lists: bool  # whether to list the rows; `paired` must then be filled


@inlined
def enter_split(
    patterns: RowPatterns, split: Any, words: Array, arrival: Arrival, must_count: bool
) -> None:
    """Find the keys at a split."""
    depth = np.int64(split.depth)
    # Either way fills `key_left` with 2 * the key's pattern + 1 if it goes left.
    if arrival.lists:
        found = _list_rows(patterns, split, words)
    else:
        found = _group_rows(patterns, split, words, arrival.patterns, must_count)
    keys = patterns.key_left[depth]
    for chunk in range(arrival.chunks):
        before, after = patterns.masks[chunk], patterns.key_masks[depth, chunk]
        for key in range(found):
            after[key] = before[np.uint64(keys[key] >> 1)]
    for key in range(rounded_up(found)):
        keys[key] = (keys[key] & 1) * ALL_LANES
    patterns.key_count[depth], patterns.listed[depth] = found, arrival.lists


@inlined
def _group_rows(
    patterns: RowPatterns, split: Any, words: Array, count: int, must_count: bool
) -> np.int64:
    """Give every row its key, out of the two candidates that each of `count` patterns has."""
    depth, key_of_row = np.int64(split.depth), patterns.key_of_row
    keys, pattern_level = key_of_row[depth + 1], depth
    if depth and count < patterns.key_count[depth - 1]:  # some of the parent's keys were merged
        pattern_level = depth + 1
        _renumber(key_of_row[depth], patterns.pattern_of_key, keys)
    for start in range(0, len(keys), LANES):
        left = lanes_going_left(split, words, patterns.rows, split.column, start)
        append_bits(key_of_row, (pattern_level, start), (depth + 1, start), left)

    # Candidates without rows are dropped. `tally` holds each one's rows, and then its new number.
    tally = patterns.pattern_of_key
    counted = must_count or 2 * count * _ROWS_PER_KEY > patterns.size
    for candidate in range(2 * count):
        tally[candidate] = not counted
    for row in range(patterns.size * counted):
        tally[keys[row]] += 1
    key_rows, kept, found = patterns.key_rows[depth], patterns.key_left[depth], np.uint32(0)
    for candidate in range(2 * count):
        rows = tally[candidate]
        key_rows[found], kept[found], tally[candidate] = rows, candidate, found
        found = np.uint32(found + (rows > 0))
    if found < 2 * count:
        _renumber(keys, tally, keys)
    return np.int64(found)


@inlined
def _list_rows(patterns: RowPatterns, split: Any, words: Array) -> np.int64:
    """Make a key of each row whose pattern is `paired`."""
    depth, found = np.int64(split.depth), np.uint32(0)
    rows, kept, paired = patterns.row_of_key[depth], patterns.key_left[depth], patterns.paired
    if patterns.listed[depth - 1]:
        rows_above = patterns.row_of_key[depth - 1]
        for key in range(patterns.key_count[depth - 1]):
            rows[found], kept[found] = rows_above[key], key
            found = np.uint32(found + paired[key])
    else:
        keys_above = patterns.key_of_row[depth]
        for row in range(patterns.size):
            pattern = patterns.pattern_of_key[keys_above[row]]
            rows[found], kept[found] = row, pattern
            found = np.uint32(found + paired[pattern])
    column, key_rows = patterns.rows[split.column], patterns.key_rows[depth]
    for key in range(found):
        patterns.cells[0, key] = column[rows[key]]
    for key in range(rounded_up(found)):
        key_rows[key] = 1
    for start in range(0, found, LANES):
        left = lanes_going_left(split, words, patterns.cells, 0, start)
        append_bits(patterns.key_left, (depth, start), (depth, start), left)
    return np.int64(found)


@inlined
def are_scattered(patterns: RowPatterns, edge: Edge, count: int) -> bool:
    """Whether the `count` patterns below an edge hold so few rows each that listing may pay."""
    return patterns.listed[edge.depth] or count * _ROWS_PER_PATTERN > patterns.size


@inlined
def are_worth_listing(patterns: RowPatterns, edge: Edge, count: int) -> bool:
    """Whether the rows that are `paired` are no more than all patterns. Listed rows stay so."""
    if patterns.listed[edge.depth]:
        return True
    rows = 0
    for pattern in range(count):
        rows += patterns.pattern_rows[pattern] * patterns.paired[pattern]
    return are_scattered(patterns, edge, count) and rows <= count


@inlined
def follow_edge(patterns: RowPatterns, edge: Edge, all_fail: bool | np.bool_) -> Any:
    """Turn the keys at a split into the patterns below one of its edges. Returns how many.

    With `all_fail`, every row fails the split's player, whichever way it goes.
    """
    depth, path_slot = edge.depth, edge.path_slot
    keys, own_chunk = patterns.key_count[depth], np.int64(path_slot.slot) // LANES
    own_bit = np.uint16(1 << (path_slot.slot & (LANES - 1)))
    edge_left, forced = np.uint16(ALL_LANES * edge.is_left), np.uint16(ALL_LANES * all_fail)
    key_left, key_rows = patterns.key_left[depth], patterns.key_rows[depth]
    pattern_rows = patterns.pattern_rows
    for chunk in range(chunks_of(path_slot)):
        bit = np.uint16(own_bit * (chunk == own_chunk))
        opens_chunk = bit == 1 and not path_slot.earlier  # its stored bits are stale
        valid = np.uint16(0 if opens_chunk else ALL_LANES)
        before, after = patterns.key_masks[depth, chunk], patterns.masks[chunk]
        for key in range(rounded_up(keys)):
            fails = key_left[key] ^ edge_left | forced
            after[key] = before[key] & valid | fails & bit

    # Two keys can get the same mask only if the player split earlier too, or if all rows fail.
    # Merging them just saves time, so masks of more than one chunk are left apart.
    may_merge = path_slot.earlier or all_fail
    if not may_merge or path_slot.slots > LANES or patterns.listed[depth]:
        for key in range(rounded_up(keys)):
            pattern_rows[key] = key_rows[key]
        for key in range(rounded_up(keys)):
            patterns.pattern_of_key[key] = key
        return keys
    masks, count = patterns.masks[0], np.uint32(0)
    for key in range(keys):
        mask = masks[key]
        guess = np.uint32(min(patterns.pattern_of_mask[mask], count))
        masks[count], pattern_rows[count] = mask, 0
        pattern = guess if masks[guess] == mask else count
        pattern_rows[pattern] += key_rows[key]
        patterns.pattern_of_mask[mask] = patterns.pattern_of_key[key] = pattern
        count = np.uint32(count + (pattern == count))
    return np.int64(count)


@inlined
def rounded_up(count: int) -> int:
    """A loop over this many needs no slow tail after its vector part. The arrays have the room."""
    return (count + 31) & -32


@inlined
def chunks_of(path_slot: Any) -> Any:
    return (np.int64(path_slot.slots) + LANES - 1) // LANES


@inlined
def _renumber(old: Array, new_number: Array, new: Array) -> None:
    for row in range(len(old)):
        new[row] = new_number[old[row]]
