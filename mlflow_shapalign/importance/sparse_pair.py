"""Two sparse rows, mixed at a cost that grows with their entries and not with their width."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mlflow_shapalign.data import Floats, Indices, Table, blocks
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.models.model import Predict

# Batches of mixed rows: a starting row, and then one row for each player that differs.
MixedRows = Iterator[sparse.csr_matrix]
_NARROW = 200  # columns, up to which dense blocks are quicker than a loop over pairs


def is_wide_sparse(rows: Table) -> bool:
    return rows.is_sparse and len(rows.names) > _NARROW


class SparsePair:
    """A row, and another that it takes values from. Only the `differing` players can matter."""

    def __init__(self, pool: Table, row: int, donor: int, players: Players) -> None:
        both = pool.data[[row, donor]]
        self._width, self._columns = both.shape[1], np.unique(both.indices)
        self._own, self._given = both[:, self._columns].toarray()
        self._player = players.of_feature[self._columns]
        differing = np.unique(self._player[self._own != self._given])
        self.differing = differing[differing < len(players)]

    def one_at_a_time(self) -> MixedRows:
        """The row itself, then with each differing player from the donor."""
        for some in self._batches(np.append(-1, self.differing)):
            yield self._mixed(self._player == some)

    def walk(self, turn: Indices) -> MixedRows:
        """The row with the donor's fixed features, then taking the differing players in turn."""
        column_turn = np.append(turn, -1)[self._player]
        for steps in self._batches(np.append(-1, np.sort(turn[self.differing]))):
            yield self._mixed(column_turn <= steps)

    def _batches(self, cases: Indices) -> list[Indices]:
        size = BLOCK_CELLS // max(1, len(self._columns))
        return [cases[part, None] for part in blocks(len(cases), size)]

    def _mixed(self, taken: NDArray[np.bool_]) -> sparse.csr_matrix:
        narrow = sparse.csr_matrix(np.where(taken, self._given, self._own))
        entries = narrow.data, self._columns[narrow.indices], narrow.indptr
        return sparse.csr_matrix(entries, (len(taken), self._width))


def predict_pairs(
    predict: Predict, pool: Table, pairs: list[SparsePair], mixes: Iterable[MixedRows]
) -> list[Floats]:
    """The outputs of each pair's mix, in few calls of bounded size."""

    def outputs_of(batch: list[sparse.csr_matrix]) -> Floats:
        return predict(replace(pool, data=sparse.vstack(batch, "csr")))

    outputs, size = [], 0
    batch: list[sparse.csr_matrix] = []
    for part in chain.from_iterable(mixes):
        if size > BLOCK_CELLS:
            outputs.append(outputs_of(batch))
            batch, size = [], 0
        batch.append(part)
        size += part.nnz + part.shape[0] * part.shape[1] // 8  # some models densify them
    ends = np.cumsum([len(pair.differing) + 1 for pair in pairs])
    return np.split(np.concatenate([*outputs, outputs_of(batch)]), ends[:-1])
