"""The trees' output on many rows that are mixed from two, in one pass over each tree.

A *mix* is a series of *cases*, each a row with some players from a first row and the others from a
second: the steps of a walk, or one shuffle per player. A set of cases is the bits of a uint32. A
column has few distinct values in a mix, each in some set of cases, so a split divides a set with a
few comparisons. The sets of 64 mixes go down a tree together. A leaf adds its value where a run of
its cases starts and takes it off where the run ends, and a running sum gives the outputs.
"""

from typing import Any, NamedTuple

import numpy as np

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.kernels.compiling import Array, called, inlined, kernel, kernel_array
from mlflow_shapalign.kernels.lookups import MIXES, LookupTables, look_up_mixes
from mlflow_shapalign.kernels.packed_trees import (
    PackedTrees,
    TreeArrays,
    copy_transposed,
    lanes_going_left,
    rule_of,
)
from mlflow_shapalign.kernels.packing import PATH_SLOT
from mlflow_shapalign.kernels.simd import (
    LANES,
    aligned,
    divide,
    load,
    lowest_bit,
    only,
    store,
)

_CASES = 32  # per pass over the trees
COLUMN = np.dtype(
    [
        ("player", "u4"),
        ("choice", "u4"),  # which of a mix's second rows it reads
        ("lookup", "i4"),  # its number among the lookup tables, or -1
        ("given", "i4"),  # its number among the columns whose values are given, or -1
    ]
)


class Mixes(NamedTuple):
    """A player is from the second row in the cases `start <= case < stop`, else from the first."""

    first: Indices  # (mixes,) rows of a pool
    second: Indices  # (mixes, choices)
    start: Indices  # (mixes, players + 1); the last stands for the fixed features
    stop: Indices
    cases: int


class _Batch(NamedTuple):
    """The state of 64 mixes, which are the last axis unless it says otherwise."""

    rows: Array  # (2, mix) the first rows, and the first choice of second ones
    cells: Array  # (2 columns, mix) each column in the first row, then in the second
    cases: Array  # (2 players, mix) each player's cases from the first row, then from the second
    one_case: Array  # (case, mix) the set of just that case
    keys: Array  # scratch space for `look_up_mixes`
    found: Array
    found_cases: Array
    left: Array  # (depth, mix) the cases that go left at the split `last[depth]`
    last: Array
    reach: Array  # (stack, mix) the cases that reach `node`
    node: Array  # (stack,)
    active: Array  # (stack,) a bit for each mix with any such case
    change: Array  # (outputs, mix, case + 1) in fixed point, so that equal terms cancel exactly


def mixed_outputs(
    packed: PackedTrees,
    columns: Array,
    tables: LookupTables,
    pool: Floats,
    mixes: Mixes,
    given: Floats | None = None,
) -> Floats:
    """The outputs (mixes, cases, outputs).

    `columns` has a `COLUMN` for each of the pool's, which start with `packed.columns`.
    `given` is (mixes, cases, given columns).
    """
    count, outputs, levels = len(mixes.first), len(packed.offset), packed.depth + 2
    cells = np.zeros((0 if given is None else given[0].size, count + MIXES))
    if given is not None:
        cells[:, :count] = given.T.reshape(-1, count)
    batch = _Batch(
        rows=np.zeros((2, MIXES), "u4"),
        cells=aligned((2 * len(columns), MIXES)),
        cases=aligned((2 * mixes.start.shape[1], MIXES), dtype="u4"),
        one_case=np.repeat(1 << np.arange(_CASES, dtype="u4")[:, None], MIXES, axis=1),
        keys=np.empty((2, MIXES), "u8"),
        found=aligned((1, MIXES)),
        found_cases=np.empty((1, MIXES), "u4"),
        left=aligned((levels, MIXES), dtype="u4"),
        last=np.empty(levels, "i8"),
        reach=aligned((levels, MIXES), dtype="u4"),
        node=np.empty(levels, "i8"),
        active=np.empty(levels, "i8"),
        change=np.empty((outputs, MIXES, _CASES + 1), "i8"),
    )
    # The smallest unit in which no sum of leaves overflows.
    largest = max(packed.value.max(initial=0), -packed.value.min(initial=0), 1e-280)
    unit = 2.0 ** np.ceil(np.log2(largest * len(packed.bounds)) - 61)
    sums = np.empty((count, mixes.cases, outputs), "i8")
    first, second, start, stop = (kernel_array(array, "i8") for array in mixes[:-1])
    mixes = Mixes(first, second, start, stop, int(mixes.cases))
    trees, pool = packed.arrays(np.empty(0, PATH_SLOT)), kernel_array(pool, "f8")
    _mix(trees, columns, tables, pool, mixes, cells, batch, 1 / unit, sums)
    return sums * unit + packed.offset


@kernel
def _mix(
    trees: TreeArrays,
    columns: Array,
    tables: LookupTables,
    pool: Array,
    mixes: Mixes,
    given: Array,
    batch: _Batch,
    scale: float,
    sums: Array,
) -> None:
    for first_mix in range(0, len(sums), MIXES):
        count = min(MIXES, len(sums) - first_mix)
        _fill_cells(pool, columns, mixes, first_mix, count, batch)
        for first_case in range(0, mixes.cases, _CASES):
            cases = min(_CASES, mixes.cases - first_case)
            _start_pass(mixes, first_mix, count, first_case, batch)
            for tree in range(len(trees.first_output)):
                top, batch.node[0], batch.active[0] = 0, trees.bounds[tree], -1
                for lane in range(MIXES):
                    batch.reach[0, lane] = (1 << cases) - 1 if lane < count else 0
                while top >= 0:
                    top &= 0xFFFF  # proves to the compiler that this index is not negative
                    node = batch.node[top]
                    if node < 0:
                        _add_leaf(trees.value[~node], scale, trees.first_output[tree], top, batch)
                        top -= 1
                        continue
                    split = trees.splits[node]
                    if not _is_decided(trees.splits, node, batch.last):
                        window = (first_mix, first_case, cases, mixes.cases)
                        _decide(split, trees.words, columns, tables, given, window, batch)
                    top = _descend(split, top, batch)

            for output in range(sums.shape[2]):
                for lane in range(count):
                    total = 0
                    for case in range(cases):
                        total += batch.change[output, lane, case]
                        sums[first_mix + lane, first_case + case, output] = total


@inlined
def _fill_cells(
    pool: Array, columns: Array, mixes: Mixes, first_mix: int, count: int, batch: _Batch
) -> None:
    for lane in range(count):
        batch.rows[0, lane] = mixes.first[first_mix + lane]
        batch.rows[1, lane] = mixes.second[first_mix + lane, 0]
    for side in range(2):
        copy_transposed(pool, batch.rows[side], batch.cells, side * MIXES, 2 * MIXES)
    for column in range(len(columns)):
        for lane in range(count if columns[column].choice else 0):
            second = mixes.second[first_mix + lane, columns[column].choice]
            batch.cells[2 * column + 1, lane] = pool[second, column]


@inlined
def _start_pass(mixes: Mixes, first_mix: int, count: int, first_case: int, batch: _Batch) -> None:
    for lane in range(count):
        for player in range(mixes.start.shape[1]):
            start = min(max(mixes.start[first_mix + lane, player] - first_case, 0), _CASES)
            stop = min(max(mixes.stop[first_mix + lane, player] - first_case, 0), _CASES)
            from_second = (1 << stop) - (1 << start)
            batch.cases[2 * player, lane] = ~from_second
            batch.cases[2 * player + 1, lane] = from_second
        for output in range(len(batch.change)):
            for case in range(_CASES + 1):
                batch.change[output, lane, case] = 0
    for depth in range(len(batch.last)):
        batch.last[depth] = -1


@inlined
def _is_decided(splits: Array, node: int, last: Array) -> bool:
    """Whether the last split at this depth was the same, as it is in a symmetric tree."""
    split = splits[node]
    known, last[split.depth] = last[split.depth], node
    other = splits[max(known, 0)]
    same = (other.column == split.column) & (other.threshold == split.threshold)
    numeric = (other.words == 0) & (split.words == 0)
    return (known >= 0) & same & numeric & (other.missing_left == split.missing_left)


@inlined
def _decide(
    split: Any,
    words: Array,
    columns: Array,
    tables: LookupTables,
    given: Array,
    window: tuple[int, int, int, int],
    batch: _Batch,
) -> None:
    """Fill `batch.left` at the split's depth."""
    column, rule, left = columns[split.column], rule_of(split), batch.left[split.depth]
    if column.given < 0 and column.lookup < 0:
        cells, own = 2 * split.column, 2 * column.player
        for lane in range(0, MIXES, LANES):
            first = lanes_going_left(rule, words, batch.cells, cells, lane)
            second = lanes_going_left(rule, words, batch.cells, cells + 1, lane)
            from_second = load(batch.cases, (own + 1, lane))
            store(
                left,
                (lane,),
                only(first, load(batch.cases, (own, lane))) | only(second, from_second),
            )
        return
    for lane in range(0, MIXES, LANES):
        store(left, (lane,), 0)
    if column.lookup >= 0:
        _decide_lookup(split, words, columns, tables, batch)
        return
    first_mix, first_case, cases, all_cases = window
    for case in range(cases):
        at = (column.given * all_cases + first_case + case, first_mix)
        _add_left(rule, words, given, at, batch.one_case[case], left)


@called
def _decide_lookup(
    split: Any, words: Array, columns: Array, tables: LookupTables, batch: _Batch
) -> None:
    lookup = columns[split.column].lookup
    for moved in range(tables.bounds[lookup] - 1, tables.bounds[lookup + 1]):
        look_up_mixes(tables, lookup, moved, split.column, columns, batch)
        _add_left(
            rule_of(split),
            words,
            batch.found,
            (0, 0),
            batch.found_cases[0],
            batch.left[split.depth],
        )


@inlined
def _add_left(
    rule: Any, words: Array, cells: Array, at: tuple[int, int], cases: Array, left: Array
) -> None:
    """Add `cases` to `left`, for the mixes whose value in `cells` from `at` on goes left."""
    for lane in range(0, MIXES, LANES):
        going = lanes_going_left(rule, words, cells, at[0], at[1] + lane)
        store(left, (lane,), load(left, (lane,)) | only(going, load(cases, (lane,))))


@inlined
def _descend(split: Any, top: int, batch: _Batch) -> int:
    """Replace the split on the stack by the children that any case reaches. Returns the top."""
    right, left = divide(batch.reach, (top, 0), (top + 1, 0), batch.left, (split.depth, 0))
    batch.node[top], batch.active[top] = split.right, right
    batch.node[top + 1], batch.active[top + 1] = split.left, left
    if right == 0:
        batch.node[top] = ~0  # a leaf that no mix is at
    return top + (left != 0)


@inlined
def _add_leaf(value: Array, scale: float, first_output: int, top: int, batch: _Batch) -> None:
    for output in range(len(value)):
        term, change = np.int64(value[output] * scale), batch.change[first_output + output]
        active = batch.active[top] if term else 0
        while active:
            lane = np.uint64(lowest_bit(active))
            active &= active - 1
            edges = np.int64(batch.reach[top, lane])
            edges ^= edges << 1
            while edges:
                change[lane, np.uint64(lowest_bit(edges))] += term
                edges &= edges - 1
                change[lane, np.uint64(lowest_bit(edges))] -= term
                edges &= edges - 1
