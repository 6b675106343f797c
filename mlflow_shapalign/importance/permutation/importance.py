"""`permutation_importance`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlflow_shapalign.data import Dataset
from mlflow_shapalign.deadlines import NO_DEADLINE
from mlflow_shapalign.errors import DataError
from mlflow_shapalign.importance.conditional.importance import ConditionalShuffles
from mlflow_shapalign.importance.permutation.default_metric import (
    importance_metric,
    needs_predictions,
    own_metric,
)
from mlflow_shapalign.importance.permutation.predictions import predict_labelled
from mlflow_shapalign.importance.permutation.scoring import score_shuffles
from mlflow_shapalign.importance.players import Groups, Players
from mlflow_shapalign.importance.prepare import prepare
from mlflow_shapalign.importance.resampling import interval
from mlflow_shapalign.models.calls.random_state import random_state_kept
from mlflow_shapalign.settings import Settings

_CALIBRATION_ROWS = 10_000


@random_state_kept()
def permutation_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    metric: str | Callable[..., float] | None = None,
    n_repeats: int = 10,
    groups: Groups | None = None,
    conditional: bool = False,
    sample_weight: Any = None,
    offset: str | None = None,
    cluster: str | None = None,
    output_columns: str | Sequence[str] | Mapping[Any, str] = (),
    random_state: int = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """How much the score falls when a feature or group is shuffled, with a 95% interval.

    Parameters
    ----------
    model
        A fitted model, an MLflow pyfunc, or a function from rows to predictions.
    X, y
        Hold-out rows and their labels. Rows without a label are left out.
    metric
        A scikit-learn scorer, its name, or a function `scorer(model, X, y)`. Default: the loss that
        the model was trained on. A miscalibrated classifier is recalibrated first.
    n_repeats
        Shuffles per feature.
    groups
        Names, each with its columns. A group's columns are shuffled together.
    conditional
        Shuffle only among rows that are alike in the correlated other features, so that shuffled
        rows stay possible. It measures what a feature or group adds that the others do not have.
    sample_weight
        One weight of zero or more per row.
    offset
        The column of X that was added to the margin in training, such as the log of an exposure.
    cluster
        The column of X that says which rows go together, such as a customer's ID. The interval
        then resamples whole clusters. Default: detected from the rows.
    output_columns
        Which of a pyfunc's or function's output columns to explain, where their names leave a
        doubt: a name, a list of names, or a dict from each class to its column.
    random_state
        The seed of the shuffles and the bootstrap.
    n_jobs
        Threads, or workers of the active joblib backend. Default: all.

    Returns
    -------
    pandas.DataFrame
        `importance`, `low` and `high` for each feature or group. Its `attrs` hold the `metric` and
        `rows_scored`, and with `conditional` the `partners` of each that has any.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = RandomForestRegressor(30, random_state=0).fit(X[:300], y[:300])
    >>> sorted(permutation_importance(model, X[300:], y[300:])["importance"].nlargest(2).index)
    ['bmi', 's5']
    """
    settings = Settings.of(
        metric=metric,
        n_repeats=n_repeats,
        groups=groups,
        offset=offset,
        cluster=cluster,
        output_columns=output_columns,
        random_state=random_state,
        n_jobs=n_jobs,
        max_rows=None,
        time_limit=None,
    )
    problem = prepare(model, Dataset.of(X, y, sample_weight=sample_weight), settings)
    if problem.labels is None or len(problem.labelled_positions) < 2:
        raise DataError("Permutation importance needs at least two rows with a label in y.")
    players = Players.of(problem.rows.names, settings.groups)
    chosen = own_metric(problem)
    if needs_predictions(problem):
        predictions = predict_labelled(problem, NO_DEADLINE, _CALIBRATION_ROWS)
        chosen = importance_metric(problem, chosen, predictions)
    attrs: dict[str, Any] = {"metric": chosen.name}
    unmatched, parts = np.arange(len(players)), []
    if conditional:
        shuffles = ConditionalShuffles(problem, players, np.arange(len(problem.rows.names)))
        attrs["partners"], unmatched = shuffles.partners, np.setdiff1d(unmatched, shuffles.matched)
        if shuffles.partners:
            parts.append((shuffles.matched, shuffles.score(chosen, NO_DEADLINE)))
    if len(unmatched):
        found = score_shuffles(problem, [players.only(unmatched)], chosen, NO_DEADLINE)
        parts.append((unmatched, found))

    figures = np.empty((len(players), 3))
    for places, found in parts:
        (importances,) = found.importances
        figures[places] = np.vstack([importances.mean, interval(importances.replicates())]).T
    index = pd.Index(players.names, name="group" if groups else "feature")
    table = pd.DataFrame(figures, index, ["importance", "low", "high"])
    table.attrs = attrs | {"rows_scored": min(len(found.positions) for _, found in parts)}
    return table
