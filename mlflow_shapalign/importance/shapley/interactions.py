"""`interactions`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.deadlines import NO_DEADLINE
from mlflow_shapalign.errors import LimitError, UnsupportedModelError
from mlflow_shapalign.importance.batching import BatchScheduler
from mlflow_shapalign.importance.compiled import RowBlock
from mlflow_shapalign.importance.players import Groups, Players
from mlflow_shapalign.importance.prepare import Problem
from mlflow_shapalign.importance.shapley.all_values import MOST_VALUES, explain_all
from mlflow_shapalign.importance.shapley.attribution import Attribution
from mlflow_shapalign.importance.shapley.explain import (
    as_explanation,
    check_perturbation,
    prepare_game,
)
from mlflow_shapalign.importance.shapley.pairs import PairExplainer, why_no_interactions
from mlflow_shapalign.models.calls.random_state import random_state_kept
from mlflow_shapalign.results.names import INTERVENTIONAL, Perturbation

if TYPE_CHECKING:
    import shap


@random_state_kept()
def interactions(
    model: Any,
    X: Any,
    *,
    perturbation: Perturbation = INTERVENTIONAL,
    background: Any = None,
    groups: Groups | None = None,
    fixed: Sequence[str] = (),
    n_jobs: int | None = None,
) -> "shap.Explanation":
    """Exact SHAP interaction values of every row of X, for a sum of trees and linear models.

    Each row gets a symmetric matrix, as in shap. A pair's interaction is halved between its two
    cells, and the diagonal holds the rest, so the matrix's rows add up to the values of `explain`.

    Parameters
    ----------
    model
        A fitted tree or linear model, alone or at the end of a Pipeline, or a logged one's URI.
    X
        The rows to explain: a pandas, Polars or Arrow table, an array or a sparse matrix.
    perturbation
        "interventional", or "tree_path_dependent", which needs no background.
    background
        Rows that stand in for absent features, usually the training rows. All of them are used.
        Default: a sample of X.
    groups
        Names, each with its columns. A group is then one player, and the interactions among its
        own members are on the diagonal.
    fixed
        Features that always keep the row's own value, and so are no players.
    n_jobs
        Threads, or workers of the active joblib backend. Default: all.

    Returns
    -------
    shap.Explanation
        Of shape (rows, players, players), or (rows, players, players, outputs) for several
        outputs. It has the same extra attributes as the result of `explain`.

    Raises
    ------
    UnsupportedModelError
        If the model is not a sum of trees and linear models. Nothing is estimated.
    LimitError
        If the values would take more than 2 GiB.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 1, 0, 1]})
    >>> model = DecisionTreeRegressor().fit(X, 8 * X.a * X.b)
    >>> interactions(model, X[3:], background=X[:1]).values
    array([[[0., 4.],
            [4., 0.]]])
    """
    problem, players, reference = prepare_game(
        model, X, perturbation, background, groups=groups, fixed=fixed, n_jobs=n_jobs
    )
    if cause := why_no_interactions(problem.compiled):
        raise UnsupportedModelError(
            f"Exact interactions need a sum of trees, and {problem.model.kind} {cause}. "
            "Pass one of its tree models if it has any, or use explain for one value per feature."
        )
    check_perturbation(problem, reference)
    matrix = _halved_pairs(problem, players, reference)
    found = explain_all(problem, players, reference)
    values, base = found.attribution
    diagonal = np.arange(len(players))
    matrix[:, diagonal, diagonal] = values.T - matrix.sum(axis=1)
    return as_explanation(problem, players, found._replace(attribution=Attribution(matrix.T, base)))


def _halved_pairs(problem: Problem, players: Players, background: Table | None) -> Floats:
    """(outputs, players, players, rows), with zeros on the diagonal."""
    rows = problem.rows
    matrix = _allocate_matrix(len(rows), len(players), len(problem.model.outputs))
    explainer = PairExplainer(problem, players, np.arange(len(players)), background)
    largest = explainer.largest_block()
    with BatchScheduler("Pairing", len(rows), largest, largest, NO_DEADLINE) as scheduler:
        for span in scheduler.up_to(len(rows)):
            pairs, start = explainer.explain(RowBlock(rows.take(span))), 0
            for player in range(len(players)):  # its pairs with the players before it are one run
                halves = pairs[:, start : start + player] / 2
                matrix[:, player, :player, span] = matrix[:, :player, player, span] = halves
                start += player
    return matrix


def _allocate_matrix(rows: int, players: int, outputs: int) -> Floats:
    per_row = outputs * players**2
    if rows * per_row <= MOST_VALUES:
        return np.zeros((outputs, players, players, rows))
    fewer_rows = f"Pass at most {MOST_VALUES // per_row:,} rows at a time, join"
    raise LimitError(
        f"The interactions of {rows:,} rows, {players:,} features and {outputs:,} outputs would "
        f"take {8 * rows * per_row / 2**30:,.1f} GiB, and the limit is {8 * MOST_VALUES // 2**30}. "
        f"{fewer_rows if per_row <= MOST_VALUES else 'Join'} features into groups, or call "
        "analyze, which keeps only the strongest pairs."
    )
