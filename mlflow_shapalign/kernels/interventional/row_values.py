"""From the credit of each pattern at a split's leaves to the values of the rows."""

from typing import Any, NamedTuple

import numpy as np

from mlflow_shapalign.kernels.compiling import Array, inlined
from mlflow_shapalign.kernels.interventional.row_patterns import (
    BOTH,
    EXPLAINED,
    LEFT,
    RIGHT,
    Edge,
    RowPatterns,
    rows_below,
)
from mlflow_shapalign.kernels.keyed_rows import add_by_key
from mlflow_shapalign.kernels.pair_cells import PairCells, cell_of, pair_cells, pairs_among
from mlflow_shapalign.kernels.simd import (
    LANES,
    TILE_COLUMNS,
    TILE_ROWS,
    aligned,
    load,
    load_columns,
    store,
)


class Credits(NamedTuple):
    """A leaf has a *term* for each slot, or for each pair of slots. Its value counts as 1 here."""

    by_pattern: Array  # (branch, pattern * term) where pairs are taken one by one
    by_slot: Array  # (branch, slot, pattern) where they are taken in tiles
    by_key: Array  # (key * term,) of both leaves, with their values
    cell_start: Array  # (term,) the flat offset of its cell in the values
    slots: Array  # 0, 1, ..., 15
    of_pairs: bool  # whether the cells are those of `pairs`, or the players
    pairs: PairCells


def credits_for(
    patterns: RowPatterns, players: int, slots: int, pairs: PairCells | None
) -> Credits:
    keys, capacity = len(patterns.codes), patterns.keys.shape[1]
    terms = slots * (slots - 1) // 2 if pairs else slots
    width = -(-terms // LANES) * LANES
    return Credits(
        by_pattern=aligned((2, capacity * width + LANES)),  # a store may spill over
        by_slot=aligned((3, LANES, capacity)),
        by_key=aligned((keys * width,)),
        cell_start=np.zeros(width + TILE_COLUMNS, "i8"),
        slots=np.arange(LANES, dtype="u2"),
        of_pairs=pairs is not None,
        pairs=pairs or pair_cells(players, np.empty(0, int)),
    )


@inlined
def name_terms(credits: Credits, slot_player: Array, slots: int, shape: tuple[int, ...]) -> int:
    """Fill `cell_start` for values of this shape, and return the number of terms."""
    (_, cells, rows), cell_start, of_pairs = shape, credits.cell_start, credits.of_pairs
    for slot in range(slots):
        if of_pairs:
            for other in range(slot):
                cell = cell_of(credits.pairs, slot_player[slot], slot_player[other])
                cell_start[pairs_among(slot) + other] = cell * rows
        else:
            cell_start[slot] = slot_player[slot] * rows
    terms = pairs_among(slots) if of_pairs else slots
    for term in range(terms, terms + TILE_COLUMNS):  # a tile may pass the last term
        cell_start[term] = (cells - 1) * rows  # nothing reads the last cell
    return terms


@inlined
def add_leaves(
    values: Array,
    value: Array,
    split: Any,
    credits: Credits,
    in_tiles: bool,
    terms: int,
    patterns: RowPatterns,
    edge: Edge,
) -> None:
    """Add to `values` (outputs, cells, rows) what a split's leaves give."""
    keys = patterns.keys[EXPLAINED, : patterns.found[EXPLAINED].number]
    rows = rows_below(patterns, edge)
    key_of_row = patterns.key_of_row[EXPLAINED, : rows.number]
    for output in range(value.shape[1]):
        left = value[~split.left, output] if split.left < 0 else 0.0
        right = value[~split.right, output] if split.right < 0 else 0.0
        if left == 0 and right == 0:
            continue
        if in_tiles:
            _fill_from_slots(credits, terms, keys, (left, right))
        else:
            _fill_from_patterns(credits, terms, keys, (left, right))
        if rows.listed_in:
            listed = patterns.lists[rows.listed_in, : rows.number]
            _add_to_listed_rows(values[output], credits, terms, key_of_row, listed)
        else:
            starts, width = credits.cell_start, width_of(terms)
            add_by_key(values[output], starts, terms, 0, credits.by_key, width, key_of_row)


@inlined
def _fill_from_patterns(
    credits: Credits, terms: int, keys: Array, leaves: tuple[float, float]
) -> None:
    """Fill `by_key`. A branch without a leaf has a stale credit, times zero."""
    width = width_of(terms)
    for term in range(0, width, LANES):
        for pattern in range(len(keys)):
            left = load(credits.by_pattern, (LEFT, pattern * width + term))
            right = load(credits.by_pattern, (RIGHT, pattern * width + term))
            both = left * leaves[LEFT] + right * leaves[RIGHT]
            store(credits.by_key, (keys[pattern] * width + term,), both)


@inlined
def _fill_from_slots(
    credits: Credits, terms: int, keys: Array, leaves: tuple[float, float]
) -> None:
    """The same from `by_slot`."""
    by_slot = credits.by_slot
    for slot in range(terms):
        for first in range(0, len(keys), LANES):
            left, right = load(by_slot, (LEFT, slot, first)), load(by_slot, (RIGHT, slot, first))
            store(by_slot, (BOTH, slot, first), left * leaves[LEFT] + right * leaves[RIGHT])
    for slot in range(0, terms, TILE_ROWS):
        for first in range(0, len(keys), TILE_COLUMNS):
            columns = load_columns(by_slot[BOTH], credits.slots, slot, by_slot.shape[2], first)
            for offset in range(TILE_COLUMNS):
                if first + offset < len(keys):
                    key = keys[np.uint64(first + offset)]
                    store(credits.by_key, (key * LANES + slot,), columns[offset])


@inlined
def _add_to_listed_rows(
    values: Array, credits: Credits, terms: int, key_of_row: Array, rows: Array
) -> None:
    for index in range(len(rows)):
        row, first = rows[index], key_of_row[index] * width_of(terms)
        for term in range(terms):
            at = np.uint64(credits.cell_start[term] + row)
            values[0, at] += credits.by_key[np.uint64(first + term)]


@inlined
def width_of(terms: int) -> int:
    return (terms + LANES - 1) & -LANES
