"""Interventional Shapley values of a black box, by antithetic permutation sampling.

A walk turns a background row into the explained row, one player at a time in random order, and
credits each player with the step in the output. Every background row is walked in an order and in
its reverse, so the values always add up, and are exact for interactions of up to two players.
"""

import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table, blocks
from mlflow_shapalign.importance.batching import BLOCK_CELLS
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.importance.shapley.attribution import Attribution
from mlflow_shapalign.importance.sparse_pair import SparsePair, is_wide_sparse, predict_pairs
from mlflow_shapalign.models.model import Predict

_FEWEST_ORDERS = 32  # per row, so a small background is used several times
_MOST_REPEATED_STEPS = 2**14  # caps those repeats where there are many players


def orders_per_row(background_rows: int, players: int) -> int:
    fewest = min(_FEWEST_ORDERS, max(1, _MOST_REPEATED_STEPS // players))
    return background_rows * -(-fewest // background_rows)


def estimate(
    predict: Predict, players: Players, rows: Table, seeds: Indices, background: Table, orders: int
) -> Attribution:
    """Estimate the values of these rows, each from its own seed."""
    count = len(players)
    # turn[walk, player] is the step after which the player has the explained row's value.
    forward = np.stack([_turns(players, orders, np.random.default_rng(s)) for s in seeds])
    turn = np.concatenate([forward, count - 1 - forward], axis=1).reshape(-1, count)
    row = np.repeat(np.arange(len(rows), dtype="i4"), 2 * orders)
    start = len(rows) + np.arange(len(turn), dtype="i4") % len(background)
    walk = _sparse_walks if is_wide_sparse(rows) else _dense_walks
    values, base = walk(predict, players, rows.followed_by(background), start, row, turn)
    return Attribution(values / (2 * orders), base.reshape(len(rows), 2 * orders, -1).mean(axis=1))


def _turns(players: Players, orders: int, rng: np.random.Generator) -> Indices:
    """Each player's place in random orders. For Owen values, a group's players stay together."""
    keys = rng.random((orders, len(players)))
    if players.group is not None:
        keys += rng.random((orders, players.group.max() + 1)).argsort()[:, players.group]
    return keys.argsort().argsort().astype("i4")


def _dense_walks(
    predict: Predict, players: Players, pool: Table, start: Indices, row: Indices, turn: Indices
) -> tuple[Floats, Floats]:
    """The credit summed over each row's walks, and the output at the start of each walk."""
    feature_turn = np.vstack([turn.T, np.full(len(turn), -1, "i4")])[players.of_feature]

    def outputs_at(walks: slice, steps: Indices) -> Floats:
        taken = feature_turn[:, walks, None] < steps
        source = np.where(taken, row[walks, None], start[walks, None])
        mixed = predict(pool.gather(source.reshape(len(source), -1), row[walks].repeat(len(steps))))
        return mixed.reshape(-1, len(steps), mixed.shape[1])

    steps, batch = np.arange(len(players) + 1, dtype="i4"), max(1, BLOCK_CELLS // len(pool.names))
    outputs = np.concatenate(
        [
            np.concatenate(
                [outputs_at(walks, steps[part]) for part in blocks(len(steps), batch)], 1
            )
            for walks in blocks(len(turn), batch // len(steps))
        ]
    )
    credit = np.take_along_axis(np.diff(outputs, axis=1), turn[:, :, None], axis=1)
    return credit.reshape(row[-1] + 1, -1, *credit.shape[1:]).sum(axis=1), outputs[:, 0]


def _sparse_walks(
    predict: Predict, players: Players, pool: Table, start: Indices, row: Indices, turn: Indices
) -> tuple[Floats, Floats]:
    """Like `_dense_walks`, without the steps at which the two rows have the same value."""
    pairs = [SparsePair(pool, *ends, players) for ends in zip(start, row, strict=True)]
    paths = predict_pairs(predict, pool, pairs, map(SparsePair.walk, pairs, turn))
    credit = np.zeros((row[-1] + 1, len(players), paths[0].shape[1]))
    for walk, path in enumerate(paths):
        moved = pairs[walk].differing
        credit[row[walk], moved[np.argsort(turn[walk, moved])]] += np.diff(path, axis=0)
    return credit, np.stack([path[0] for path in paths])
