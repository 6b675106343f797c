"""Identifiers that the model relies on. New rows will not share their pattern."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from mlflow_shapalign.analysis.alerts.context import AlertContext
from mlflow_shapalign.data import Floats
from mlflow_shapalign.results.analysis import Alert

_LEAST_SHARE, _LEAST_SHARE_IF_REPEATED = 0.02, 0.04  # of the importance
_FEWEST_VALUES, _FEWEST_ROWS_PER_VALUE = 30, 2.5
_MOST_OFF_UNIFORM = 0.13  # Kolmogorov-Smirnov distance from a uniform distribution
_LARGEST_ID = 2.0**64  # every larger float is a whole number
_UNLIKELY_REPEATS = 7  # if this many values should repeat by chance and none does, it is by design
_ROUGH = 0.5  # half the mean squared step between neighbouring values' means, over their variance
_SURE = 3.3  # standard errors
_ID_NAME = re.compile(r"(^|[\W_])(?i:u?u?id|guid|key)($|[\W_])|[a-z](Id|ID|Key)$")
_COUNTER_NAME = re.compile(r"(^|[\W_])(?i:index|number|no|nr)$|[a-z](Index|Number|No)$")
_ENTITY_NAME = re.compile(
    r"(?i)(account|client|customer|cust|device|employee|member|patient|subject|user)"
    r"[\W_]?(code|id|no|nr|num|number)?"
)
_PLACE_NAME = re.compile(r"(?i)zip|post")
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
            pattern = "with a different value in every row"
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
    if _ID_NAME.search(name) or _ENTITY_NAME.fullmatch(name):
        return True
    if _PLACE_NAME.search(name):  # codes of places come again in new rows
        return False
    if sample.categorical[column]:
        rows = problem.rows.take(problem.resampling.order[: len(sample.values)])
        labels = rows.select([name]).frame()[name].dropna().astype(str)
        return bool(labels.str.fullmatch(_SERIAL).mean() > 0.9)
    values = sample.values[: len(context.values), column]
    if not _are_serial_numbers(values[~np.isnan(values)]):
        return False
    effects = context.values[: len(values), problem.features.names.index(name)]
    labelled, signal = context.first_signal(len(values))
    return _jumps_about(values, effects) or _jumps_about(values[labelled], signal)


def _are_serial_numbers(values: Floats) -> bool:
    """Serial numbers fill their range densely and evenly, whereas a count or an age tails off."""
    distinct = len(np.unique(values))
    if not _FEWEST_VALUES <= distinct <= len(values) / _FEWEST_ROWS_PER_VALUE:
        return False
    off_uniform = np.abs(
        (np.sort(values) - values.min()) / np.ptp(values) - np.linspace(0, 1, len(values))
    )
    return bool(distinct >= np.ptp(values) / 2 and off_uniform.max() < _MOST_OFF_UNIFORM)


def _jumps_about(values: Floats, outcomes: Floats) -> bool:
    """Whether the mean outcome jumps between neighbouring values, as it does for IDs.

    Along a real quantity it changes gradually.
    """
    by_value = pd.DataFrame(outcomes).groupby(values)
    means, rows = by_value.mean(), by_value.size()
    if len(means) < _FEWEST_VALUES:
        return False
    noise = by_value.var().mean().sum() * (1 / rows).mean()
    jumps = means.diff().pow(2).mean().sum() / 2
    by_chance = noise * (1 + _SURE * np.sqrt(3 / len(means)))  # von Neumann (1941)
    return bool(jumps > max(_ROUGH * means.var().sum(), by_chance))
