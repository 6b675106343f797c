"""Values of many rows by look-up.

A row's values in a fragment depend only on its turns there. So the general kernels explain one
made-up row for each set of turns, and a real row's turns are its place in that table.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mlflow_shapalign.data import Floats, Indices
from mlflow_shapalign.kernels.compiling import Array, kernel
from mlflow_shapalign.kernels.fragments import Fragments, most_turns
from mlflow_shapalign.kernels.interventional import interventional
from mlflow_shapalign.kernels.keyed_rows import add_by_key
from mlflow_shapalign.kernels.outputs import tree_outputs
from mlflow_shapalign.kernels.packed_trees import PackedTrees, lane_major, lanes_going_left, rule_of
from mlflow_shapalign.kernels.path_dependent import path_dependent
from mlflow_shapalign.kernels.simd import LANES, TILE_COLUMNS, aligned, filled, load, only, store

_MOST_TURNS = 10
_ROWS_PER_ENTRY = 8  # of a table, from which it pays
_MOST_TABLE_CELLS = 2**23
_TILE = 1024  # rows, whose cells and values stay in the cache


class TurnTables(NamedTuple):
    splits: Array  # (fragment, turn) `SPLIT` records
    turns: Array  # (fragment,) how many it has
    shared: Array  # (fragment,) how many of them are those of the fragment before
    words: Array
    first_output: Array  # (fragment,)
    terms: Array  # (fragment,) how many players it has
    player: Array  # (fragment, term) the fixed player for any further term
    table: Array  # (outputs per leaf, fragment, turns, term); a turn to the right is a bit
    mean: Floats  # the trees' mean output on the background


def tables_pay(packed: PackedTrees, rows: int) -> bool:
    turns = most_turns(packed)
    if not 0 < turns <= _MOST_TURNS or rows < _ROWS_PER_ENTRY << turns:
        return False
    # A tree that is not symmetric has about one fragment for every three splits.
    fragments = len(packed.first_output) if packed.symmetric else len(packed.splits) / 3
    return fragments * packed.value.shape[1] * (turns << turns) <= _MOST_TABLE_CELLS


def turn_tables(
    packed: PackedTrees,
    path_slots: Array,
    players: int,
    background: list[tuple[Floats, int]],
    groups: Indices | None = None,
) -> TurnTables:
    """Takes the arguments of `interventional`. Without a background it is path-dependent."""
    fragments, turns = Fragments.of(packed), most_turns(packed)
    slots, player = _players_apart(fragments, path_slots, players, turns)
    (count, width), outputs = player.shape, packed.value.shape[1]
    apart = replace(fragments.trees, first_output=np.zeros(count, "i8"), offset=np.zeros(outputs))
    on_turns = apart.splits.copy()
    on_turns["column"], on_turns["threshold"], on_turns["words"] = fragments.turn, 0.5, 0
    rows = lane_major(1.0 * ((np.arange(2**turns)[:, None] >> np.arange(turns)) & 1))
    if background:
        in_group = None if groups is None else np.append(groups, -1)[player.ravel()]
        values, _ = interventional(
            apart, slots, player.size, rows, background, groups=in_group, row_splits=on_turns
        )
    else:
        values = path_dependent(replace(apart, splits=on_turns), slots, player.size, rows)
    table = aligned((outputs, count, rows.shape[1], width))
    table[:] = values[:, :-1].reshape(outputs, count, width, -1).swapaxes(2, 3)

    origin = fragments.origin_of_turns(turns)
    return TurnTables(
        splits=packed.splits[origin],
        turns=(origin >= 0).sum(axis=1),
        shared=np.append(0, np.cumprod(origin[1:] == origin[:-1], axis=1).sum(axis=1)),
        words=packed.words,
        first_output=fragments.trees.first_output,
        terms=width - (player != players)[:, ::-1].argmax(axis=1),
        player=player,
        table=table,
        mean=_mean_output(packed, background),
    )


def _players_apart(
    fragments: Fragments, path_slots: Array, fixed_player: int, turns: int
) -> tuple[Array, Indices]:
    """Give each fragment players of its own, so that the kernels keep their values apart.

    Returns the path slots with those players, and the real player of each: (fragment, term).
    """
    slots, fragment, turn = path_slots[fragments.origin], fragments.of_split, fragments.turn
    width = -(-turns // TILE_COLUMNS) * TILE_COLUMNS
    player = np.full((len(fragments.trees.first_output), width), fixed_player, "i8")
    player[fragment, turn] = slots["player"]
    term = (player[:, :, None] == player[:, None]).argmax(axis=2)  # the first turn of its player
    own = fragment * width + term[fragment, turn]
    slots["player"] = np.where(slots["player"] == fixed_player, player.size, own)
    return slots, np.where(term == np.arange(width), player, fixed_player)


def _mean_output(packed: PackedTrees, background: list[tuple[Floats, int]]) -> Floats:
    """Without the offset, and zero without a background."""
    zeros = np.zeros_like(packed.offset)
    outputs = [
        tree_outputs(replace(packed, offset=zeros), block)[:, :size] for block, size in background
    ]
    return np.hstack(outputs).mean(axis=1) if background else zeros


def looked_up(tables: TurnTables, players: int, rows: Floats) -> Floats:
    """Values (outputs, players + 1, rows) of rows from `lane_major`."""
    values = aligned((len(tables.mean), players + 1, rows.shape[1]))
    keys = aligned((tables.splits.shape[1] + 1, _TILE), dtype="u2")
    _add_looked_up(tables, tables.player * rows.shape[1], rows, keys, values)
    return values


@kernel
def _add_looked_up(
    tables: TurnTables, cell_start: Array, rows: Array, keys: Array, values: Array
) -> None:
    """`keys[n]` has the first n turns of a tile's rows."""
    for start in range(0, rows.shape[1], _TILE):
        count = min(_TILE, rows.shape[1] - start)
        for fragment in range(len(tables.turns)):
            for turn in range(tables.shared[fragment], tables.turns[fragment]):
                split = tables.splits[fragment, turn]
                rule, column = rule_of(split), split.column
                for row in range(0, count, LANES):
                    left = lanes_going_left(rule, tables.words, rows, column, start + row)
                    key = load(keys, (turn, row))
                    store(keys, (turn + 1, row), key | only(~left, filled(key, 1 << turn)))
            for output in range(len(tables.table)):
                add_by_key(
                    values[tables.first_output[fragment] + output],
                    cell_start[fragment],
                    tables.terms[fragment],
                    start,
                    tables.table[output, fragment],
                    tables.table.shape[3],
                    keys[tables.turns[fragment], :count],
                )
