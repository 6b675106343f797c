"""What the shift of each feature does to the model's predictions.

Each row of the batch gets a twin in which every feature has its stored distribution again. A
feature's move is the mean of two steps between the twins: changing it first, and changing it last.
That is its Shapley value, but for interactions of three or more features.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mlflow_shapalign.analysis.passes.budget import deadline
from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.importance.batching import BLOCK_CELLS, FIRST_ROWS, BatchScheduler
from mlflow_shapalign.importance.compiled import RowBlock
from mlflow_shapalign.importance.permutation.predictions import responses_of
from mlflow_shapalign.importance.permutation.shuffles import outputs_task
from mlflow_shapalign.importance.prepare import Problem


class OutputMoves(NamedTuple):
    """Of as many of the rows as the time allowed."""

    predictions: Floats  # (rows, outputs)
    moves: Floats  # (features, outputs) of the mean prediction
    squared_changes: (
        Floats  # (features, outputs) of a prediction, if that feature alone is restored
    )


def output_moves(problem: Problem, rows: Indices, restored: dict[str, pd.Series]) -> OutputMoves:
    """`restored` has the twins' values of these rows, for each feature that has stored levels."""
    own = problem.rows.take(rows)
    twins, players = _with_columns(own, restored), problem.features
    largest = BLOCK_CELLS // max(problem.compiled.width, len(players) * len(problem.model.outputs))
    predictions = []
    moves, squares = np.zeros((2, len(players), len(problem.model.outputs)))
    with BatchScheduler("Checking", len(rows), FIRST_ROWS, largest, deadline(problem)) as blocks:
        for span in blocks.up_to(len(rows)):
            pool = RowBlock(own.take(span).followed_by(twins.take(span)))
            each = np.arange(len(pool))
            twin = np.roll(each, len(pool) // 2)[:, None, None]
            found = outputs_task(problem.compiled, players, pool, each, twin)()
            plain, changed = (responses_of(problem, np.tile(rows[span], 2), part) for part in found)
            undone, done = np.split(changed[:, 0] - plain[:, None], 2)
            weights = problem.weights[rows[span]]
            predictions.append(plain[: len(weights)])
            moves += np.tensordot(weights, done - undone, 1) / 2
            squares += np.tensordot(weights, np.square(undone), 1)
    total = problem.weights[rows[: blocks.done]].sum()
    return OutputMoves(np.concatenate(predictions), moves / total, squares / total)


def _with_columns(table: Table, columns: dict[str, pd.Series]) -> Table:
    """The table in its own form, with these columns replaced."""
    frame = table.frame().reset_index(drop=True)
    frame = pd.DataFrame({name: columns.get(name, own) for name, own in frame.items()})
    if table.is_frame:
        return replace(table, data=frame.set_axis(table.data.index))
    values = frame.to_numpy()
    return replace(table, data=sparse.csr_matrix(values) if table.is_sparse else values)
