"""Fields that are set only for rows of one outcome, such as the reason for a cancellation."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtr

from mlflow_shapalign.analysis.alerts.context import AlertContext
from mlflow_shapalign.data import Floats
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.results.analysis import Alert

_FEWEST_SET = 10  # rows in which the field is set
_LEAST_COVERED = 0.15  # of the rows with that outcome
_MOST_EXCEPTIONS = 0.04  # of the rows with another outcome that chance would put among them
_CHANCE = 1e-6  # the significance level
_LEAST_SHARE_OF_FIELD = 0.01
_USUAL_OUTCOME = 0.7  # an outcome with a larger share of the rows is too common to be marked

Flags = NDArray[np.bool_]


def leaks_in_missing(context: AlertContext) -> Iterator[Alert]:
    sample, model = context.grouping.sample, context.problem.model
    labelled, signal = context.first_signal(len(sample.values))
    if labelled.sum() < 2 * _FEWEST_SET:
        return
    outcomes = _outcomes(model, signal)
    for name, column in context.relied_on(_LEAST_SHARE_OF_FIELD):
        values = sample.values[labelled, column]
        patterns = {
            "is missing": (np.isnan(values), outcomes),
            "has a value": (~np.isnan(values), outcomes),
        }
        usual, counts = np.unique(values, return_counts=True)
        # An unset field may hold 0 or "none" in place of NaN. The common outcome is not tested,
        # since many honest features have values that rule out a rare event.
        if model.task == "binary" and counts.max() > len(values) / 2:
            not_usual = outcomes[:, outcomes.mean(axis=0) <= _USUAL_OUTCOME]
            patterns["is off its usual value"] = values != usual[counts.argmax()], not_usual
        for wording, (rows, marked) in patterns.items():
            if _marks_an_outcome(rows, marked):
                text = (
                    f"Possible leak: {name!r} {wording} in {rows.sum():,} of {len(rows):,} rows, "
                    "and nearly all of those have the same outcome. Check that it is not set "
                    "after the outcome is known."
                )
                yield Alert(kind="leak", features=[name], text=text)
                break


def _outcomes(model: Model, signal: Floats) -> Flags:
    """(rows, outcomes): each class, or a high and a low label."""
    if model.task == "multiclass":
        return signal > 0
    if model.classes:
        return np.hstack([signal > 0, signal <= 0])
    low, high = np.quantile(signal, [0.4, 0.6], axis=0)  # the halves, with room for noise
    return np.hstack([signal > low, signal < high, signal <= low])


def _marks_an_outcome(rows: Flags, outcomes: Flags) -> bool:
    if (count := rows.sum()) < _FEWEST_SET:
        return False
    hits, base_rate = outcomes[rows].sum(axis=0), outcomes.mean(axis=0)
    is_pure = count - hits <= _MOST_EXCEPTIONS * count * (1 - base_rate)
    covers = hits >= _LEAST_COVERED * outcomes.sum(axis=0)
    is_surprising = bdtr(count - hits, count, 1 - base_rate) < _CHANCE
    return bool((is_pure & covers & is_surprising).any())
