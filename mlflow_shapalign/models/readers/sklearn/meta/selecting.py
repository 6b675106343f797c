"""Wrappers that predict with one model, on an array of all or some of the columns."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.readers.black_box import estimator
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.sklearn.meta import parts

inputs = estimator.inputs


def read(fitted: Any, context: ReaderContext) -> Model:
    kept = getattr(fitted, "support_", np.ones(len(context.rows.names), bool))
    model = parts.read_on_columns(fitted.estimator_, np.flatnonzero(kept), context)
    return replace(model, kind=f"{type(fitted).__name__} of {model.kind}")
