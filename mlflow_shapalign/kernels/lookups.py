"""`Lookup` columns as hash tables, and their values in rows that are mixed from two."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mlflow_shapalign.data import Indices
from mlflow_shapalign.kernels.compiling import Array, inlined
from mlflow_shapalign.models.combined import Lookup

MIXES = 64  # that go down a tree together
_SLOTS_PER_KEY = 4
_EMPTY = np.iinfo("u8").max


class LookupTables(NamedTuple):
    """A key's slot is given by its high bits, or is the next free one. So keys stay sorted."""

    bounds: Array  # (lookups + 1,) where each one's `inputs` and `multipliers` start
    inputs: Array
    multipliers: Array
    first_slot: Array  # (lookups + 1,)
    shift: Array  # (lookups,) the low bits to drop
    default: Array  # (lookups,)
    keys: Array  # (slots,)
    values: Array


def lookup_tables(lookups: Sequence[Lookup], position: Indices) -> LookupTables:
    """`position` gives the place of each of the ensemble's columns among the kernel's."""
    shifts, keys, values = [], [], []
    for lookup in lookups:
        bits, rank = (
            (_SLOTS_PER_KEY * len(lookup.keys) + 1).bit_length(),
            np.arange(len(lookup.keys)),
        )
        home = (lookup.keys >> np.uint64(64 - bits)).astype("i8")
        slot = np.maximum.accumulate(home - rank) + rank
        size = max(2**bits, slot.max(initial=0) + 2)
        shifts.append(64 - bits)
        keys.append(np.full(size, _EMPTY, "u8"))
        values.append(np.full(size, lookup.default))
        keys[-1][slot], values[-1][slot] = lookup.keys, lookup.values

    def joined(arrays: Sequence[Array], dtype: str) -> Array:
        return np.concatenate([np.empty(0, dtype), *arrays], dtype=dtype, casting="unsafe")

    return LookupTables(
        bounds=np.cumsum([0, *(len(lookup.inputs) for lookup in lookups)], dtype="i8"),
        inputs=joined([position[lookup.inputs] for lookup in lookups], "u4"),
        multipliers=joined([lookup.multipliers for lookup in lookups], "u8"),
        first_slot=np.cumsum([0, *map(len, keys)], dtype="u8"),
        shift=np.array(shifts, "u8"),
        default=np.array([lookup.default for lookup in lookups], "f8"),
        keys=joined(keys, "u8"),
        values=joined(values, "f8"),
    )


@inlined
def look_up_mixes(
    tables: LookupTables, lookup: int, moved: int, column: int, columns: Array, batch: Any
) -> None:
    """Fill `batch.found` with one value of the column per mix, and `found_cases` with its cases.

    It is the value in the first case that has the input `moved` from the second row. One before
    the first input stands for the cases that have none of them from the second row.
    """
    key, case, cases, found = batch.keys[0], batch.keys[1], batch.found_cases[0], batch.found[0]
    first, last = tables.bounds[lookup], tables.bounds[lookup + 1]
    from_second = batch.cases[2 * columns[tables.inputs[max(moved, first)]].player + 1]
    for lane in range(MIXES):
        own = np.int64(from_second[lane]) if moved >= first else 0
        key[lane], case[lane], cases[lane] = 0, own & -own, -1
    for index in range(first, last):
        source, multiplier = tables.inputs[index], tables.multipliers[index]
        from_second = batch.cases[2 * columns[source].player + 1]
        in_first, in_second = batch.cells[2 * source], batch.cells[2 * source + 1]
        for lane in range(MIXES):
            one, other, taken = in_first[lane], in_second[lane], from_second[lane]
            is_taken = taken & case[lane] != 0
            key[lane] += multiplier * np.uint64(np.int64(np.int32(other if is_taken else one)))
            cases[lane] &= taken if is_taken else ~taken
    if moved < first:
        for lane in range(MIXES):
            found[lane] = batch.cells[2 * column, lane]
        return
    keys, values = tables.keys, tables.values
    first_slot, shift, default = (
        tables.first_slot[lookup],
        tables.shift[lookup],
        tables.default[lookup],
    )
    for lane in range(MIXES):
        slot = first_slot + (key[lane] >> shift)
        while keys[slot] < key[lane]:
            slot += np.uint64(1)
        value = values[slot]
        found[lane] = value if keys[slot] == key[lane] else default
