"""One tree member's Shapley values, as tasks for the kernels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from operator import iadd

import numpy as np

from mlflow_shapalign.data import Floats, Table, blocks
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.compiled import CompiledModel, RowBlock
from mlflow_shapalign.importance.compiled_trees import CompiledTrees
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.shapley.attribution import Attribution
from mlflow_shapalign.importance.shapley.linear import LinearExplainer
from mlflow_shapalign.kernels.interventional import MAX_ROWS, interventional
from mlflow_shapalign.kernels.packed_trees import Array, PackedTrees, lane_major
from mlflow_shapalign.kernels.pair_cells import PairCells
from mlflow_shapalign.kernels.path_dependent import path_dependent
from mlflow_shapalign.kernels.simd import LANES
from mlflow_shapalign.kernels.turn_tables import TurnTables, looked_up, tables_pay, turn_tables

# The trees are cut into parts for the workers. The cut never depends on `n_jobs`, so sums are
# always taken in the same order and results are equal to the bit.
_PARTS = 8
_LARGEST_PART = 100_000  # splits; Ctrl-C has to wait for the running part
_LEAST_LOOKED_UP = 4e7  # splits times rows, in a part that makes its own tables
_FEWEST_DEALT_ROWS = 16  # of the background, for each part of a forest

# What a kernel gives for some of the trees: values (outputs, cells + 1, rows), and mean outputs.
PartResult = tuple[Floats, Floats]


class TreeExplainer:
    """Gives a value for each player, or with `pairs` for each pair of players: its *cells*."""

    def __init__(
        self,
        member: CompiledTrees,
        players: Players,
        background: list[RowBlock],
        part_size: float,
        pairs: PairCells | None,
        deal: int | None,
        rows: int,
    ) -> None:
        packed = member.packed
        self._member, self._players, self._pairs = member, players, pairs
        self._path_slots = member.path_slots(players.of_feature)
        trees, looks_up = len(packed.first_output), not pairs and tables_pay(packed, rows)
        if looks_up and deal is None:
            part_size = max(part_size, _LEAST_LOOKED_UP / rows)
        per_part = -(-trees * part_size // max(1, len(packed.splits)))
        parts = [packed.part(some) for some in blocks(trees, int(per_part))]
        encoded = [block.split_on_by(member) for block in background]
        self._is_interventional = bool(background)
        backgrounds = (
            [_in_lanes(encoded)] * len(parts)
            if deal is None
            else [_in_lanes([rows]) for rows in _dealt(np.vstack(encoded), len(parts), deal)]
        )
        self.parts = [
            _Part(some, self._path_slots, players, pairs, own, looks_up)
            for some, own in zip(parts, backgrounds, strict=True)
        ]
        # The interventional kernel keeps each row's pattern of failed players at every depth.
        slots = int(self._path_slots["slots"].max(initial=1))
        per_row = 4 * (packed.depth + 1) * (-(-slots // LANES) + 1)
        if pairs:  # and a few credits for each pair of players on a path
            per_row += 4 * slots**2
        self.largest_block = max(LANES, 16 * BLOCK_CELLS // per_row)

    def tasks(self, rows: RowBlock) -> list[Callable[[], PartResult]]:
        encoded = lane_major(rows.split_on_by(self._member))
        return [partial(part.explain, encoded) for part in self.parts]

    def summed(self, results: list[PartResult], rows: RowBlock) -> Floats:
        """The sum of the results of `tasks`: (outputs, cells, rows)."""
        packed, count = (
            self._member.packed,
            self._pairs.spare if self._pairs else len(self._players),
        )
        sums = [values for values, _ in results] or [
            np.zeros((len(packed.offset), count, len(rows)))
        ]
        sums[0] = np.require(sums[0], requirements=["W"])  # a cluster may send it read-only
        return reduce(iadd, sums)[:, :count, : len(rows)]

    def add_up(self, results: list[PartResult], rows: RowBlock) -> Attribution:
        """The players' values and the base value, from the results of `tasks`."""
        packed, values = self._member.packed, self.summed(results, rows).T
        if self._players.any_fixed:
            base = self._member.output(rows.split_on_by(self._member)) - values.sum(axis=1)
        elif self._is_interventional:
            base = packed.offset + sum(mean for _, mean in results)
        else:
            base = packed.mean
        return Attribution(values, np.broadcast_to(base, (len(rows), len(packed.offset))))


def tree_explainers(
    compiled: CompiledModel,
    players: Players,
    background: Table | None,
    pairs: PairCells | None = None,
    deal: int | None = None,
    rows: int = 0,
) -> list[TreeExplainer | LinearExplainer | None]:
    """One for each member, and None for a black box.

    With the seed `deal`, the rows of the background are dealt out among the parts of the trees.
    `rows` is how many may be explained in all.
    """
    parts = []
    if background:
        size = min(MAX_ROWS, 4 * BLOCK_CELLS // compiled.width)
        parts = [RowBlock(background.take(span)) for span in blocks(len(background), size)]
    # Each part of the trees adds one pass over the values, so it must hold enough work.
    fewest_splits = 4 * pairs.spare if pairs else 8 * len(players)
    part_size = min(max(compiled.splits / _PARTS, fewest_splits), _LARGEST_PART)
    if background and deal is not None:
        part_size = min(part_size, compiled.splits * _FEWEST_DEALT_ROWS / len(background))
    return [
        TreeExplainer(trees, players, parts, part_size, pairs, deal, rows)
        if trees
        else (
            LinearExplainer(member.linear, players, parts, pairs)
            if member.linear and member.has_exact_part
            else None
        )
        for member, trees in compiled.members
    ]


def _in_lanes(background: list[Floats]) -> list[tuple[Floats, int]]:
    return [(lane_major(rows), len(rows)) for rows in background]


def _dealt(rows: Floats, parts: int, seed: int) -> Floats:
    """(parts, some rows, columns). All rows are used about equally often."""
    each = int(np.clip(-(-len(rows) // parts), min(len(rows), _FEWEST_DEALT_ROWS), MAX_ROWS))
    return rows[np.resize(np.random.default_rng(seed).permutation(len(rows)), (parts, each))]


@dataclass
class _Part:
    """Some of the trees, with all that a worker needs to explain rows."""

    packed: PackedTrees
    path_slots: Array
    players: Players
    pairs: PairCells | None
    background: list[tuple[Floats, int]]
    looks_up: bool
    _tables: TurnTables | None = None  # made for the first block of rows

    def explain(self, rows: Floats) -> PartResult:
        game, group = (self.packed, self.path_slots, len(self.players)), self.players.group
        if self.looks_up:
            self._tables = self._tables or turn_tables(*game, self.background, group)
            return looked_up(self._tables, len(self.players), rows), self._tables.mean
        if self.background:
            return interventional(*game, rows, self.background, self.pairs, group)
        return path_dependent(*game, rows, self.pairs), self.packed.mean
