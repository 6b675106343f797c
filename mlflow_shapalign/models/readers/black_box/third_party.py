"""Estimators of libraries that we have no reader for. Their attributes are checked by a call."""

from typing import Any

import numpy as np

from mlflow_shapalign.data import Table
from mlflow_shapalign.errors import DataError, ShapAlignError
from mlflow_shapalign.models.inputs.columns import Inputs, Selection, has_names, positions
from mlflow_shapalign.models.readers.black_box import estimator, function
from mlflow_shapalign.models.readers.black_box.output.returned import Call, is_copy

_TRIED_ROWS = 32


def checked_inputs(fitted: Any, stated: Inputs, table: Table) -> Inputs:
    """The inputs that the model states, unless it only predicts from the table as it is.

    An AutoML library may state the columns that it derives from the user's, as FLAML does.
    """
    if not (stated.count and estimator.is_third_party(getattr(fitted, "__self__", fitted))):
        return stated
    rows = table.sample(_TRIED_ROWS, np.random.default_rng(0))
    try:
        as_stated = Selection(positions(rows, stated), len(rows.names))(rows)
    except DataError:
        as_stated = None
    if as_stated is not None and _output(fitted, as_stated) is not None:
        return stated
    if (output := _output(fitted, rows)) is None:
        return stated
    if stated.columns and has_names(rows):
        # A model that reads by position also predicts from the wrong columns.
        reversed_output = _output(fitted, rows.select(rows.names[::-1]))
        if reversed_output is not None and not all(
            is_copy(column, output[name]) for name, column in reversed_output.items()
        ):
            return stated
    return Inputs()


def _output(fitted: Any, rows: Table) -> Any:
    methods = function.prediction_methods(fitted)
    method = "predict" if "predict" in methods else methods[0]
    try:
        return Call(estimator.Method(fitted, method).raw)(rows)
    except ShapAlignError:
        return None
