"""A black box's outputs along walks, which cost a prediction for each step."""

import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table, blocks
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.sparse_pair import SparsePair, is_wide_sparse, predict_pairs
from mlflow_shapalign.kernels.mixed_rows import Mixes
from mlflow_shapalign.models.model import Predict


def predicted_walks(predict: Predict, players: Players, pool: Table, walks: Mixes) -> Floats:
    """(walks, steps + 1, outputs)."""
    walk = _sparse_walks if is_wide_sparse(pool) else _dense_walks
    return walk(predict, players, pool, walks)


def _dense_walks(predict: Predict, players: Players, pool: Table, walks: Mixes) -> Floats:
    start, row = walks.first.astype("i4"), walks.second[:, 0].astype("i4")
    moved_from = walks.start.T.astype("i4")[players.of_feature]
    # Many walks share an end. A start is a background row, unless it takes from the explained one.
    takes = players.any_fixed or pool.keeps_index
    ends = {0: walks.first + takes * len(pool) * walks.second[:, 0], walks.cases - 1: row}

    def outputs_at(some: slice, steps: Indices) -> Floats:
        # (features, steps, walks), since numpy is slow where the last axis is short.
        source = (moved_from[:, None, some] <= steps[:, None]) * (row[some] - start[some])
        source += start[some]
        twin = np.arange(source[0].size).reshape(len(steps), -1)  # the first equal mixed row
        for at in np.flatnonzero(np.isin(steps, list(ends))):
            end = ends[steps[at]][some]
            _, first, place = np.unique(end, return_index=True, return_inverse=True)
            twin[at] = twin[at, first][place]
        is_new = twin.ravel() == np.arange(twin.size)
        own = np.tile(row[some], len(steps))[is_new]
        mixed = predict(pool.gather(source.reshape(len(source), -1).compress(is_new, axis=1), own))
        return mixed[np.cumsum(is_new)[twin.T] - 1]

    steps, batch = np.arange(walks.cases, dtype="i4"), max(1, BLOCK_CELLS // len(pool.names))
    return np.concatenate(
        [
            np.concatenate([outputs_at(some, steps[part]) for part in blocks(len(steps), batch)], 1)
            for some in blocks(len(row), batch // len(steps))
        ]
    )


def _sparse_walks(predict: Predict, players: Players, pool: Table, walks: Mixes) -> Floats:
    """Like `_dense_walks`, without predicting the steps at which the two rows are the same."""
    ends = zip(walks.first, walks.second[:, 0], strict=True)
    pairs, turns = [SparsePair(pool, *rows, players) for rows in ends], walks.start[:, :-1]
    paths = predict_pairs(predict, pool, pairs, map(SparsePair.walk, pairs, turns))
    return np.stack(
        [
            path.repeat(np.diff([0, *np.sort(turn[pair.differing]), walks.cases]), axis=0)
            for path, pair, turn in zip(paths, pairs, turns, strict=True)
        ]
    )
