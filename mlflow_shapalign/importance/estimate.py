"""Estimated interventional Shapley values of a black box.

A walk turns a background row into the explained row, one player at a time in random order, and
credits each player with the step in the output. Every background row is walked in an order and in
its reverse, so the values always add up, and are exact for interactions of up to two players.
"""

import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table, blocks
from mlflow_shapalign.importance.checked import BLOCK_CELLS
from mlflow_shapalign.importance.players import Players
from mlflow_shapalign.models.model import Predict

_FEWEST_ORDERS = 32  # a small background is walked several times


def orders_per_row(background_rows: int) -> int:
    return background_rows * -(-_FEWEST_ORDERS // background_rows)


def estimate(
    predict: Predict, players: Players, rows: Table, seeds: Indices, background: Table
) -> tuple[Floats, Floats]:
    """Values (rows, players, outputs) and base values (rows, outputs), given each row's seed."""
    count, orders = len(players), orders_per_row(len(background))
    unshuffled = np.broadcast_to(np.arange(count, dtype="i4"), (orders, count))
    # turn[walk, player] is the step after which the player has the explained row's value.
    forward = np.stack([np.random.default_rng(s).permuted(unshuffled, axis=1) for s in seeds])
    turn = np.concatenate([forward, count - 1 - forward], axis=1).reshape(-1, count)
    row = np.repeat(np.arange(len(rows), dtype="i4"), 2 * orders)
    start = len(rows) + np.arange(len(turn), dtype="i4") % len(background)
    feature_turn = np.vstack([turn.T, np.full(len(turn), -1, "i4")])[players.of_feature]
    pool = rows.followed_by(background)

    def outputs_at(walks: slice, steps: Indices) -> Floats:
        taken = feature_turn[:, walks, None] < steps
        source = np.where(taken, row[walks, None], start[walks, None])
        mixed = predict(pool.gather(source.reshape(len(source), -1)))
        return mixed.reshape(-1, len(steps), mixed.shape[1])

    steps, batch = np.arange(count + 1, dtype="i4"), max(1, BLOCK_CELLS // len(rows.names))
    outputs = np.concatenate(
        [
            np.concatenate(
                [outputs_at(walks, steps[part]) for part in blocks(len(steps), batch)], 1
            )
            for walks in blocks(len(turn), batch // len(steps))
        ]
    )
    credit = np.take_along_axis(np.diff(outputs, axis=1), turn[:, :, None], axis=1)
    per_row = (len(rows), 2 * orders)
    return (
        credit.reshape(*per_row, count, -1).mean(axis=1),
        outputs[:, 0].reshape(*per_row, -1).mean(axis=1),
    )
