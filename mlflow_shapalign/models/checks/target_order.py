"""Refusing columns of y that are in another order than the model's outputs."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.errors import DataError, listed
from mlflow_shapalign.models.calls.metered import rows_to_check
from mlflow_shapalign.models.inputs.labels import Labels
from mlflow_shapalign.models.model import Model

_ROWS = 512
_FEWEST_ROWS = 20
_STANDARD_ERRORS = 4
_MOST_ERROR_LEFT = 0.8  # as a share of the present error


def check_target_order(model: Model, rows: Table, labels: Labels, names: list[object]) -> None:
    """Most libraries keep no names of targets, so only the labels can show that two are swapped."""
    targets = labels.values.shape[1]
    if targets < 2 or targets != len(model.outputs) or model.one_target or model.targets_by_name:
        return
    known = np.flatnonzero(~np.isnan(labels.values).any(axis=1))
    if len(known) < _FEWEST_ROWS:
        return
    known = known[:: -(-len(known) // _ROWS)]
    known = known[: rows_to_check(model.output, rows.take(known), calls=4)]
    y, predicted = labels.values[known], model.respond(model.output(rows.take(known)))
    if model.classes and not model.has_probabilities:
        predicted = (predicted > model.threshold).astype(np.float64)
    errors = np.stack([np.abs(y - column[:, None]).mean(axis=0) for column in predicted.T])
    _, order = linear_sum_assignment(np.log(errors + np.finfo("f8").tiny))
    moved = np.flatnonzero(order != np.arange(targets))
    source = np.argsort(order)
    if len(moved) and all(
        fits_far_better(predicted[:, source[t]], predicted[:, t], y[:, t]) for t in moved
    ):
        raise DataError(
            "y's columns seem to be in another order than the model's outputs, which fit them far "
            f"better as {listed((names[t] for t in order), 20)}. Pass y in the order of training."
        )


def fits_far_better(candidate: Floats, present: Floats, y: Floats) -> bool:
    """Whether the candidate's absolute error is much smaller, and beyond chance."""
    new, old = np.abs(candidate - y), np.abs(present - y)
    known = np.isfinite(new + old)
    if known.sum() < _FEWEST_ROWS:
        return False
    gain = (old - new)[known]
    beyond_chance = gain.mean() > _STANDARD_ERRORS * gain.std() / np.sqrt(len(gain))
    return bool(beyond_chance and new[known].mean() < _MOST_ERROR_LEFT * old[known].mean())
