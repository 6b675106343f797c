"""One tree member's Shapley values, as tasks for the kernels."""

from collections.abc import Callable
from functools import partial, reduce
from operator import iadd

import numpy as np

from mlflow_shapalign.data import Floats, blocks
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.compiled import CompiledTrees, RowBlock
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.shapley.attribution import Attribution
from mlflow_shapalign.kernels.interventional import interventional
from mlflow_shapalign.kernels.packed_trees import Array, PackedTrees, lane_major
from mlflow_shapalign.kernels.path_dependent import path_dependent
from mlflow_shapalign.kernels.simd import LANES

# What a kernel gives for some of the trees: values (outputs, players + 1, rows), and mean outputs.
PartResult = tuple[Floats, Floats]


class TreeExplainer:
    def __init__(
        self, member: CompiledTrees, players: Players, background: list[RowBlock], part_size: float
    ) -> None:
        packed = member.packed
        self._member, self._players = member, players
        self._path_slots = member.path_slots(players.of_feature)
        self._background = [
            (lane_major(block.encoded_for(member)), len(block)) for block in background
        ]
        trees = len(packed.first_output)
        per_part = -(-trees * part_size // max(1, len(packed.splits)))
        self.parts = [packed.part(some) for some in blocks(trees, int(per_part))]
        # The interventional kernel keeps each row's pattern of failed players at every depth.
        chunks = -(-int(self._path_slots["slots"].max(initial=1)) // LANES)
        self.largest_block = max(LANES, 16 * BLOCK_CELLS // ((packed.depth + 1) * (chunks + 3)))

    def tasks(self, rows: RowBlock) -> list[Callable[[], PartResult]]:
        encoded = lane_major(rows.encoded_for(self._member))
        shared = (self._path_slots, len(self._players), encoded, self._background)
        return [partial(_explain_part, part, *shared) for part in self.parts]

    def add_up(self, results: list[PartResult], rows: RowBlock) -> Attribution:
        """Sum the results of `tasks`."""
        packed, count = self._member.packed, len(self._players)
        sums = [values for values, _ in results] or [
            np.zeros((len(packed.offset), count, len(rows)))
        ]
        sums[0] = np.require(sums[0], requirements=["W"])  # a cluster may send it read-only
        values = reduce(iadd, sums)[:, :count, : len(rows)].transpose(2, 1, 0)
        if self._players.any_fixed:
            base = self._member.output(rows.encoded_for(self._member)) - values.sum(axis=1)
        elif self._background:
            base = packed.offset + sum(mean for _, mean in results)
        else:
            base = packed.mean
        return Attribution(values, np.broadcast_to(base, (len(rows), len(packed.offset))))


def _explain_part(
    packed: PackedTrees,
    path_slots: Array,
    players: int,
    rows: Floats,
    background: list[tuple[Floats, int]],
) -> PartResult:
    if not background:
        return path_dependent(packed, path_slots, players, rows), packed.mean
    return interventional(packed, path_slots, players, rows, background)
