"""VotingRegressor and soft voting: a weighted mean of predictions or probabilities."""

from typing import Any

import numpy as np

from mlflow_shapalign.models.composition import sum_of
from mlflow_shapalign.models.inputs.columns import Inputs
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.readers.context import InputsOf, ReaderContext
from mlflow_shapalign.models.readers.sklearn.meta import parts


def inputs(fitted: Any, inputs_of: InputsOf) -> Inputs:
    return parts.shared_inputs(fitted, fitted.estimators_, inputs_of)


@parts.through_parts
def read(fitted: Any, context: ReaderContext, like: Model) -> Model:
    method = "predict_proba" if getattr(fitted, "voting", "") == "soft" else "predict"
    voters = [parts.read_part(one, method, context) for one in fitted.estimators_]
    weights = np.array(fitted._weights_not_none or [1] * len(voters), np.float64)
    return sum_of(voters, list(weights / weights.sum()), like)
