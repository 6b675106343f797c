"""scikit-learn's classifiers that only move another classifier's decision threshold."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from mlflow_shapalign.models.inputs.columns import Inputs
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.readers.context import InputsOf, ReaderContext


def inputs(fitted: Any, inputs_of: InputsOf) -> Inputs:
    return inputs_of(_inner(fitted))


def read(fitted: Any, context: ReaderContext) -> Model:
    model = context.read(_inner(fitted))
    tuned = hasattr(fitted, "best_threshold_")
    threshold = fitted.best_threshold_ if tuned else fitted.threshold
    if isinstance(threshold, str):  # "auto"
        return model
    on_scores = fitted.response_method == "decision_function" or not model.has_probabilities
    positive = fitted._curve_scorer._get_pos_label() if tuned else fitted.pos_label
    if positive == model.classes[0][0]:
        threshold = -threshold if on_scores else 1 - threshold
    else:  # scikit-learn tests >=, and `Model.threshold` means >
        threshold = np.nextafter(threshold, -np.inf)
    if on_scores and model.has_probabilities:
        respond = expit if model.scale == "probability" else model.respond
        threshold = respond(np.array([threshold]))[0]
    return replace(model, threshold=float(threshold), own_classes=None)


def _inner(fitted: Any) -> Any:
    return getattr(fitted, "estimator_", fitted.estimator)
