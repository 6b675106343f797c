"""Identifiers that the model relies on. New rows will not share their pattern."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from mlflow_shapalign.analysis.alerts.context import AlertContext
from mlflow_shapalign.data import Floats
from mlflow_shapalign.results.analysis import Alert

_LEAST_SHARE, _LEAST_SHARE_IF_REPEATED = 0.02, 0.05
_FEWEST_VALUES = 30
_LARGEST_ID = 2.0**64  # every larger float is a whole number
_UNLIKELY_REPEATS = 7  # if this many values should repeat by chance and none does, it is by design
_ROUGH = 0.5  # the part of an effect's variance that lies between neighbouring values
_ID_NAME = re.compile(r"(^|[\W_])(?i:u?u?id|guid|key)($|[\W_])|[a-z](Id|ID|Key)$")
_COUNTER_NAME = re.compile(r"(^|[\W_])(?i:index|number|no|nr)$|[a-z](Index|Number|No)$")
_SERIAL = r"\D{0,12}\d{2,}|[0-9a-fA-F-]{16,}"  # such as C00123, or a UUID


def id_columns(context: AlertContext) -> Iterator[Alert]:
    sample = context.grouping.sample
    for name, column in context.relied_on(_LEAST_SHARE):
        values, share = sample.values[:, column], context.shares[name]
        known = values[~np.isnan(values)]
        distinct = len(np.unique(known))
        if distinct < _FEWEST_VALUES or (known % 1).any() or np.abs(known).max() > _LARGEST_ID:
            continue
        if distinct == len(known):
            is_id = _is_row_id(name, known, sample.categorical[column])
            pattern = "with another value in every row"
        else:
            is_id = share >= _LEAST_SHARE_IF_REPEATED and _is_repeated_id(context, name, column)
            pattern = f"with {distinct:,} values that repeat"
        if is_id:
            text = (
                f"{name!r} looks like an ID, {pattern}, yet carries {share:.0%} of the importance. "
                "New IDs will not share that pattern; consider training without it."
            )
            yield Alert(kind="id_column", features=[name], text=text)


def _is_row_id(name: str, values: Floats, categorical: bool) -> bool:
    expected_repeats = len(values) ** 2 / 2 / (np.ptp(values) + 1)
    is_named = _ID_NAME.search(name) or _COUNTER_NAME.search(name)
    return bool(categorical or is_named or expected_repeats > _UNLIKELY_REPEATS)


def _is_repeated_id(context: AlertContext, name: str, column: int) -> bool:
    problem, sample = context.problem, context.grouping.sample
    if _ID_NAME.search(name):
        return True
    if sample.categorical[column]:
        rows = problem.rows.take(problem.resampling.order[: len(sample.values)])
        labels = rows.select([name]).frame()[name].dropna().astype(str)
        return bool(labels.str.fullmatch(_SERIAL).mean() > 0.9)
    # A quantity has an effect that changes gradually. Serial numbers have one that jumps about.
    count = min(len(context.values), len(sample.values))
    effects = context.values[:count, problem.features.names.index(name)]
    by_value = pd.DataFrame(effects).groupby(sample.values[:count, column]).mean()
    is_serial = len(by_value) >= max(_FEWEST_VALUES, np.ptp(by_value.index) / 2)
    jumps = by_value.diff().pow(2).mean().sum() / 2
    return bool(is_serial and jumps > _ROUGH * by_value.var().sum())
