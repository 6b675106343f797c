"""`explain` and `permutation_importance`."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from mlflow_shapalign.data import Dataset, Table
from mlflow_shapalign.errors import DataError
from mlflow_shapalign.importance.batching import NO_DEADLINE
from mlflow_shapalign.importance.compiled import CheckedModel
from mlflow_shapalign.importance.permutation.metrics import choose_metric
from mlflow_shapalign.importance.permutation.scoring import Permutation
from mlflow_shapalign.importance.players import Groups, Players, check_columns
from mlflow_shapalign.importance.prepare import HoldOut
from mlflow_shapalign.importance.resampling import interval
from mlflow_shapalign.models.read import read_model
from mlflow_shapalign.settings import Settings


def permutation_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    metric: str | Callable[..., float] | None = None,
    n_repeats: int = 10,
    groups: Groups | None = None,
    sample_weight: Any = None,
    random_state: int = 0,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """How much the score falls when a feature or group is shuffled, with a 95% interval.

    The default metric is log loss for classifiers and squared error for regressors. The interval
    (`low`, `high`) comes from resampling rows. Rows without a label are left out.

    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.ensemble import RandomForestRegressor
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = RandomForestRegressor(30, random_state=0).fit(X[:300], y[:300])
    >>> sorted(permutation_importance(model, X[300:], y[300:])["importance"].nlargest(2).index)
    ['bmi', 's5']
    """
    settings = Settings.of(
        metric=metric, n_repeats=n_repeats, groups=groups, random_state=random_state,
        n_jobs=n_jobs, max_rows=None, time_limit=None,
    )  # fmt: skip
    reading = read_model(model, Dataset.of(X, y, sample_weight=sample_weight))
    hold_out = HoldOut.of(Table.of(X), reading.rows, reading.labels, random_state)
    if reading.labels is None or len(hold_out.labelled_positions()) < 2:
        raise DataError("Permutation importance needs at least two rows with a label in y.")
    check_columns(hold_out.given, reading.rows, settings)
    players = Players.of(reading.rows.names, settings.groups)
    chosen = choose_metric(reading.model, reading.labels, settings.metric)
    checked = CheckedModel.of(reading.model, reading.rows)
    permutation = Permutation(checked, hold_out, reading.labels, [players], settings)
    permuted = permutation.score(chosen, NO_DEADLINE)
    (tally,) = permuted.tallies
    low, high = interval(tally.replicates())
    table = pd.DataFrame(
        {"importance": tally.mean, "low": low, "high": high},
        index=pd.Index(players.names, name="group" if groups else "feature"),
    )
    table.attrs = {"metric": chosen.name, "rows_scored": len(permuted.scored)}
    return table
