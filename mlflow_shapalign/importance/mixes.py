"""Trees on rows that are mixed from two, also where a column is made from several features."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table, blocks
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.compiled import RowBlock
from mlflow_shapalign.importance.compiled_trees import CompiledTrees
from mlflow_shapalign.kernels.compiling import Array
from mlflow_shapalign.kernels.mixed_rows import COLUMN, Mixes, mixed_outputs
from mlflow_shapalign.models.combined import MemberOutputs


@dataclass(frozen=True)
class TreeMixer:
    """Gives some trees' outputs on mixes of a pool's rows. It carries all its data, for a task."""

    member: CompiledTrees
    columns: Array
    pool: Table
    encoded: Floats
    player: Indices  # of each feature
    choice: Indices  # of each feature: which of a mix's second rows it reads

    @classmethod
    def of(
        cls,
        member: CompiledTrees,
        player: Indices,
        pool: RowBlock,
        choice: Indices | None = None,
    ) -> Self:
        trees, read = member.trees, member.read_columns
        choice = np.zeros_like(player) if choice is None else choice
        columns = np.zeros(len(trees.source), COLUMN)
        columns["player"], columns["choice"] = player[trees.source], choice[trees.source]
        columns["lookup"] = columns["given"] = -1
        columns["lookup"][[lookup.column for lookup in trees.lookups]] = range(len(trees.lookups))
        columns["given"][trees.given_columns] = range(len(trees.given_columns))
        return cls(member, columns[read], pool.table, pool.read_by(member), player, choice)

    def __call__(self, mixes: Mixes, earlier: MemberOutputs) -> Floats:
        """(mixes, cases, outputs). `earlier` has the same for the members before this one."""
        member, trees = self.member, self.member.trees
        given = [self._computed(mixes)] if trees.computed else []
        given += [earlier.columns_of(trees.stacked)] if trees.stacked else []
        cells = np.concatenate(given, axis=2) if given else None
        return mixed_outputs(member.packed, self.columns, member.tables, self.encoded, mixes, cells)

    def _computed(self, mixes: Mixes) -> Floats:
        """The computed columns. The model's steps run only where one of their sources changes."""
        trees = self.member.trees
        assert trees.computed
        moving = np.unique(self.player[trees.computed.features])
        start, stop = mixes.start[:, moving], mixes.stop[:, moving]
        # Each of those players gives one row per mix: the first case in which it has moved.
        mix, mover = np.nonzero(start < stop)
        values = np.empty((len(start), 1 + len(moving), len(trees.computed.columns)))
        place = {column: place for place, column in enumerate(self.member.read_columns)}
        values[:, 0] = self.encoded[:, [place[c] for c in trees.computed.columns]][mixes.first]
        for part in blocks(len(mix), BLOCK_CELLS // max(len(self.player), len(trees.source))):
            some, case = mix[part], start[mix[part], mover[part], None]
            moved = (mixes.start[some] <= case) & (case < mixes.stop[some])
            second, first = mixes.second[some][:, self.choice], mixes.first[some, None]
            rows = self.pool.gather(np.where(moved[:, self.player], second, first).T)
            values[some, 1 + mover[part]] = trees.encode(rows)[:, trees.computed.columns]
        # A case has the values of the player that moved last, of those that are still moved.
        cases = np.arange(mixes.cases)
        last, latest = np.zeros((2, len(start), mixes.cases), int)
        for number, (own_start, own_stop) in enumerate(zip(start.T, stop.T, strict=True), 1):
            since = own_start[:, None]
            is_later = (latest <= since) & (since <= cases) & (cases < own_stop[:, None])
            last, latest = np.where(is_later, number, last), np.where(is_later, since, latest)
        return values[np.arange(len(start))[:, None], last]
