"""Survival labels in the forms that libraries take, as bounds on each row's time of event."""

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype

from mlflow_shapalign.data import Floats
from mlflow_shapalign.data.arrays import finite_numbers
from mlflow_shapalign.errors import DataError
from mlflow_shapalign.models.model import Model


def is_survival(y: pd.DataFrame, model: Model) -> bool:
    """Whether the model says so, or one output is given a boolean event and a time."""
    if model.classes or len(model.outputs) != 1:
        return False
    has_event = y.shape[1] == 2 and sum(map(is_bool_dtype, y.dtypes)) == 1
    return model.loss.is_survival or has_event


def event_bounds(y: pd.DataFrame) -> Floats:
    """(rows, 2) the earliest and latest time of each event. The latest is inf if it is censored."""
    if y.shape[1] == 1:  # XGBoost's and CatBoost's Cox: a censored time is negative
        signed = finite_numbers(y.iloc[:, 0], "y")
        return _from_events(np.abs(signed), signed > 0)
    if y.shape[1] != 2:
        raise DataError(
            f"y has {y.shape[1]:,} columns, but a survival model needs times that are negative if "
            "censored, an event and a time, or a lower and an upper bound."
        )
    first, second = (finite_numbers(c.replace(np.inf, -1), "y") for _, c in y.items())
    events = [np.isin(column[~np.isnan(column)], (0, 1)).all() for column in (first, second)]
    if any(events):
        event_first = is_bool_dtype(y.dtypes.iloc[0]) or not events[1]
        event, time = (first, second) if event_first else (second, first)
        return _from_events(np.where(np.isnan(event), np.nan, time), event == 1)
    upper = np.where(second == -1, np.inf, second)  # CatBoost writes infinity as -1
    if (first > upper).any():
        raise DataError(
            "y has two columns, but neither is an event of 0 or 1, and the first is not a lower "
            "bound of the second. Pass survival labels in one of these forms."
        )
    return np.column_stack([first.clip(0), upper])


def signed_times(bounds: Floats) -> Floats:
    """One number per row: the latest time of its event, or minus the time it was censored at."""
    lower, upper = bounds.T
    return np.where(np.isnan(lower), np.nan, np.where(np.isinf(upper), -lower, upper))


def _from_events(time: Floats, happened: np.ndarray) -> Floats:
    return np.column_stack([time, np.where(happened, time, np.inf)])
