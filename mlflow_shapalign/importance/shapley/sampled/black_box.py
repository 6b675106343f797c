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
    batch = max(1, BLOCK_CELLS // len(pool.names))

    def outputs_at(some: Indices, steps: Indices) -> Floats:
        # (features, steps, walks), since numpy is slow where the last axis is short.
        source = (moved_from[:, None, some] <= steps[:, None]) * (row[some] - start[some])
        source += start[some]
        mixed = predict(
            pool.gather(source.reshape(len(source), -1), np.tile(row[some], len(steps)))
        )
        return mixed.reshape(len(steps), -1, mixed.shape[1]).swapaxes(0, 1)

    def outputs_of(chosen: Indices, steps: Indices) -> Floats:
        return np.concatenate(
            [
                np.hstack(
                    [outputs_at(chosen[some], steps[part]) for part in blocks(len(steps), batch)]
                )
                for some in blocks(len(chosen), batch // len(steps))
            ]
        )

    def shared_end(ends: Indices, step: int) -> Floats:
        _, distinct, place = np.unique(ends, return_index=True, return_inverse=True)
        return outputs_of(distinct, np.array([step]))[place]

    # A walk starts at its background row, unless that takes something from the explained one.
    origin = walks.first + len(pool) * walks.second[:, 0] * (players.any_fixed or pool.keeps_index)
    between = np.arange(1, walks.cases - 1, dtype="i4")
    middle = [outputs_of(np.arange(len(row)), between)] if len(between) else []
    return np.hstack([shared_end(origin, 0), *middle, shared_end(row, walks.cases - 1)])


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
