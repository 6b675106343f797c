"""Rows on their way down a tree, grouped by which players' splits they fail.

A row fails a player if it leaves the current path at one of that player's splits. Its *pattern* is
the set of failed players, as a mask with one bit per path slot, stored in chunks of sixteen bits.
Rows with the same pattern share a *key*. Keys are far fewer than rows, so the costly work is done
for each key, and reaches the rows by look-up.

Deep in a tree, most rows have no partner left on the other side. From there on, the rows that have
one are *listed*, and the others are dropped.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from mlflow_shapalign.kernels.compiling import Array, inlined
from mlflow_shapalign.kernels.packed_trees import lanes_going_left, rule_of
from mlflow_shapalign.kernels.simd import (
    ALL_LANES,
    LANES,
    aligned,
    at_most,
    disjoint,
    filled,
    first_lanes,
    load,
    load_wide,
    lowest_bit,
    only,
    store,
)

MAX_ROWS = 8192  # keys and counts are stored in sixteen bits
EXPLAINED, BACKGROUND = range(2)  # the sides
LEFT, RIGHT, BOTH = range(3)  # the branches of a split
# With this many rows per possible pattern, working on absent ones is cheaper than finding them.
_ROWS_PER_PATTERN = 16
_MOST_KEPT_APART = 32  # rows of a background that is too small to gain by grouping
_MOST_LISTED = 0.75  # of the rows, when a list is begun; listed rows cost more
_HASH_FACTOR = 40503  # 2**16 over the golden ratio

# How many rows are left, and which of the `lists` has them. That is 0 while none was dropped.
_ROWS = np.dtype([("number", "i8"), ("listed_in", "i8")])
_KEYS = np.dtype([("number", "i8"), ("are_codes", "?"), ("for_both", "?")], align=True)


class RowPatterns(NamedTuple):
    """The rows below each split of the current path, and the patterns that were found last."""

    below: Array  # (side, level, branch) `_ROWS` records
    row_masks: Array  # (side, level, branch, chunk, row)
    lists: Array  # (level * side * branch, row)
    cells: Array  # (1, row) the listed rows' values in one column
    codes: Array  # (row,) its masks in sixteen bits, hashed if they are longer
    row_of_code: Array  # (code,) never cleared, as only fresh entries are read
    tally: Array  # (key,) scratch space
    lanes: Array  # 0, 1, ..., 63
    found: Array  # (side,) `_KEYS` records
    key_of_row: Array  # (side, row) its code if those are few, or else one row that is like it
    keys: Array  # (side, pattern)
    masks: Array  # (side, chunk, pattern)
    pattern_rows: Array  # (side, pattern) the number of rows, if they were counted


def row_patterns(sizes: tuple[int, int], levels: int, slots: int) -> RowPatterns:
    """`sizes` has each side's rows."""
    capacity = (max(sizes) // 64 + 1) * 64  # masks are read 64 at a time
    chunks, patterns = -(-slots // LANES), min(capacity, max(64, 2 << slots))
    below = np.zeros((2, levels, 2), _ROWS)
    below["number"][:, 0, LEFT] = sizes
    key_of_row, (codes, tally) = aligned((2, 2, capacity), dtype="u2")
    keys, pattern_rows = aligned((2, 2, patterns), dtype="u2")
    return RowPatterns(
        below,
        row_masks=aligned((2, levels, 2, chunks, capacity), dtype="u2"),
        lists=np.empty((4 * levels, capacity), "u2"),
        cells=aligned((1, capacity)),
        codes=codes,
        row_of_code=np.empty(ALL_LANES + 1, "u2"),
        tally=tally,
        lanes=np.arange(64, dtype="u2"),
        found=np.zeros(2, _KEYS),
        key_of_row=key_of_row,
        keys=keys,
        masks=aligned((2, chunks, patterns), dtype="u2"),
        pattern_rows=pattern_rows,
    )


class Edge(NamedTuple):
    """One side's way down from a split on the current path."""

    side: int
    level: int  # that it leads to: the split's depth plus one
    branch: int
    path_slot: Any  # of the split


@inlined
def split_rows(
    patterns: RowPatterns, cells: Array, split: Any, words: Array, edge: Edge, is_fixed: bool
) -> None:
    """Fill the rows' masks below both branches of a split, which is itself on `edge.branch`.

    Every background row fails the fixed player, whichever way it goes.
    """
    (side, level, branch, path_slot), column = edge, int64(split.column)
    rows = patterns.below[side, level - 1, branch]
    patterns.below[side, level, LEFT] = patterns.below[side, level, RIGHT] = rows
    count = rows.number
    if rows.listed_in:
        of_all, listed = cells[column], patterns.lists[rows.listed_in]
        cells, column = patterns.cells, 0
        for row in range(count):
            cells[0, row] = of_all[listed[row]]

    above, below = patterns.row_masks[side, level - 1, branch], patterns.row_masks[side, level]
    own, bit = np.int64(path_slot.slot) // LANES, 1 << path_slot.slot % LANES
    is_stale = bit == 1 and not path_slot.earlier  # the split opens a new chunk
    rule, valid = rule_of(split), 0 if is_stale else ALL_LANES
    forced = ALL_LANES if is_fixed and side == BACKGROUND else 0
    for row in range(0, count, LANES):
        left = lanes_going_left(rule, words, cells, column, row)
        before = load(above, (own, row)) & valid
        store(below, (LEFT, own, row), before | only(~left | forced, filled(before, bit)))
        store(below, (RIGHT, own, row), before | only(left | forced, filled(before, bit)))
    for chunk in range(chunks_of(path_slot)):
        for row in range(0, count * (chunk != own), LANES):
            store(below, (LEFT, chunk, row), load(above, (chunk, row)))
            store(below, (RIGHT, chunk, row), load(above, (chunk, row)))


@inlined
def find_patterns(
    patterns: RowPatterns, edge: Edge, shared: tuple[bool, bool], count_all: bool
) -> tuple[int, int]:
    """Fill `masks` for both sides below an edge, and return the numbers of patterns.

    `shared` says for each side whether the two branches get the same keys.
    """
    _, level, branch, path_slot = edge
    for side in range(2):
        if side == BACKGROUND and patterns.below[side, 0, LEFT].number <= _MOST_KEPT_APART:
            _keep_apart(patterns, Edge(side, level, branch, path_slot))
            continue
        if not (shared[side] and branch == RIGHT):
            for_keys = Edge(side, level, BOTH if shared[side] else branch, path_slot)
            _find_keys(patterns, for_keys, count_all or side == BACKGROUND)
        _take_masks(patterns, Edge(side, level, branch, path_slot))
    return patterns.found[EXPLAINED].number, patterns.found[BACKGROUND].number


@inlined
def _keep_apart(patterns: RowPatterns, edge: Edge) -> None:
    """Make each row a key of its own, and take its masks."""
    side, level, branch, path_slot = edge
    patterns.found[side].number = rows_below(patterns, edge).number
    for row in range(0, _MOST_KEPT_APART, LANES):
        own = load(patterns.lanes, (row,))
        store(patterns.key_of_row, (side, row), own)
        store(patterns.keys, (side, row), own)
        store(patterns.pattern_rows, (side, row), 1)
        for chunk in range(chunks_of(path_slot)):
            masks = load(patterns.row_masks, (side, level, branch, chunk, row))
            store(patterns.masks, (side, chunk, row), masks)


@inlined
def _find_keys(patterns: RowPatterns, edge: Edge, must_count: bool) -> None:
    """Give a key to each row. Rows share one only if their patterns below the edge are equal."""
    masks, rows = patterns.row_masks[edge.side, edge.level], rows_below(patterns, edge).number
    codes, key_of_row = patterns.codes, patterns.key_of_row[edge.side]
    bits = _fill_codes(masks, edge, rows, codes)
    rows_per_code = 1 if must_count else _ROWS_PER_PATTERN
    are_codes = bits < LANES and rows >= (rows_per_code << bits)
    possible = 1 << bits if are_codes else rows
    if are_codes:
        for row in range(0, rows, LANES):
            store(key_of_row, (row,), load(codes, (row,)))
    else:
        for row in range(rows):
            patterns.row_of_code[codes[row]] = row
        for row in range(rows):
            key_of_row[row] = patterns.row_of_code[codes[row]]
        if bits > LANES:
            _undo_collisions(masks, edge, rows, key_of_row)

    tally, count = patterns.tally, np.uint64(0)
    if must_count:
        for key in range(0, possible, LANES):
            store(tally, (key,), 0)
        for row in range(rows):
            tally[key_of_row[row]] += 1
    keys, pattern_rows = patterns.keys[edge.side], patterns.pattern_rows[edge.side]
    for start in range(0, possible, 64):
        present = first_lanes(possible - start)
        if must_count:
            present &= ~disjoint(tally, (start,), ALL_LANES)
        elif not are_codes:
            own = load_wide(patterns.lanes, (0,), 64) + start
            present &= at_most(load_wide(key_of_row, (start,), 64) - own, 0)
        while present:
            at = np.uint64(start + lowest_bit(present))
            present &= present - 1
            keys[count], pattern_rows[count] = at, tally[at]
            count += np.uint64(1)
    found = patterns.found[edge.side]
    found.number, found.are_codes, found.for_both = count, are_codes, edge.branch == BOTH


@inlined
def _fill_codes(masks: Array, edge: Edge, rows: int, codes: Array) -> int:
    """Returns how many bits a code would need to be exact.

    The code for both branches is the left one's, and a bit for the rows that fail on both.
    """
    first, path_slot = edge.branch % BOTH, edge.path_slot
    may_fail_both = edge.branch == BOTH and path_slot.earlier > 0
    own, slot = np.int64(path_slot.slot) // LANES, path_slot.slot % LANES
    bit = may_fail_both << slot
    to_extra_bit = 1 << (min(path_slot.slots, LANES - 1) - slot)  # a factor that moves it there
    for row in range(0, rows, LANES):
        on_both = load(masks, (LEFT, own, row)) & load(masks, (RIGHT, own, row)) & bit
        store(codes, (row,), load(masks, (first, 0, row)) + on_both * to_extra_bit)
    for chunk in range(1, chunks_of(path_slot)):
        for row in range(0, rows, LANES):
            spread = load(codes, (row,)) * _HASH_FACTOR
            store(codes, (row,), spread + load(masks, (first, chunk, row)))
    return int64(path_slot.slots) + may_fail_both


@inlined
def _undo_collisions(masks: Array, edge: Edge, rows: int, key_of_row: Array) -> None:
    """A row that only has the same hash as another becomes its own key."""
    for branch in range(edge.branch % BOTH, min(edge.branch + 1, BOTH)):
        for chunk in range(chunks_of(edge.path_slot)):
            of_rows = masks[branch, chunk]
            for row in range(rows):
                if of_rows[row] != of_rows[key_of_row[row]]:
                    key_of_row[row] = row


@inlined
def _take_masks(patterns: RowPatterns, edge: Edge) -> None:
    """Fill `masks` with the keys' patterns below one branch."""
    side, level, branch, path_slot = edge
    keys, masks, found = patterns.keys[side], patterns.masks[side], patterns.found[side]
    if found.are_codes:
        # On the right, a row fails the split's player if it passes on the left, or fails on both.
        own = (found.for_both and branch == RIGHT) << path_slot.slot
        on_path = first_lanes(path_slot.slots)
        for start in range(0, found.number, LANES):
            codes = load(keys, (start,))
            fails = at_most(on_path + 1, codes) | at_most(codes & own, 0)
            store(masks, (0, start), codes & (on_path ^ own) | only(fails, filled(codes, own)))
        return
    for chunk in range(chunks_of(path_slot)):
        of_rows = patterns.row_masks[side, level, branch, chunk]
        for pattern in range(found.number):
            masks[chunk, pattern] = of_rows[keys[pattern]]


@inlined
def list_paired(patterns: RowPatterns, edge: Edge, paired: Array) -> None:
    """Drop the rows whose pattern is not `paired`, unless they are too few to gain by it."""
    (side, level, branch, path_slot), rows = edge, rows_below(patterns, edge)
    is_paired, staying = patterns.tally, 0
    for pattern in range(patterns.found[side].number):
        is_paired[patterns.keys[side, pattern]] = paired[pattern]
        staying += patterns.pattern_rows[side, pattern] * paired[pattern]
    if staying > _MOST_LISTED * rows.number and not rows.listed_in:
        return
    kept, count = patterns.codes, np.uint64(0)
    for row in range(rows.number):
        kept[count] = row
        count += np.uint64(is_paired[patterns.key_of_row[side, row]])
    own_list = 4 * level + 2 * side + branch
    listed, above = patterns.lists[own_list], patterns.lists[rows.listed_in]
    for row in range(staying):
        listed[row] = above[kept[row]] if rows.listed_in else kept[row]
    for chunk in range(chunks_of(path_slot)):
        masks = patterns.row_masks[side, level, branch, chunk]
        for row in range(staying):
            masks[row] = masks[kept[row]]
    rows.number, rows.listed_in = staying, own_list


@inlined
def rows_below(patterns: RowPatterns, edge: Edge) -> Any:
    return patterns.below[edge.side, edge.level, edge.branch % BOTH]


@inlined
def chunks_of(path_slot: Any) -> Any:
    return (np.int64(path_slot.slots) + LANES - 1) // LANES
