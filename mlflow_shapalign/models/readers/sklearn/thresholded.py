"""scikit-learn's classifiers that only move another classifier's decision threshold."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from mlflow_shapalign.models import dispatch
from mlflow_shapalign.models.context import ReaderContext
from mlflow_shapalign.models.inputs.columns import Inputs
from mlflow_shapalign.models.model import Model


def inputs(source: Any) -> Inputs:
    return dispatch.inputs_of(_inner(source))


def read(source: Any, given: ReaderContext) -> Model:
    model = dispatch.model_of(_inner(source), given)
    tuned = hasattr(source, "best_threshold_")
    threshold = source.best_threshold_ if tuned else source.threshold
    if isinstance(threshold, str):  # "auto"
        return model
    on_scores = source.response_method == "decision_function" or not model.has_probabilities
    positive = source._curve_scorer._get_pos_label() if tuned else source.pos_label
    if positive == model.classes[0][0]:
        threshold = -threshold if on_scores else 1 - threshold
    else:  # a response on the threshold counts as positive too
        threshold = np.nextafter(threshold, -np.inf)
    if on_scores and model.has_probabilities:
        respond = expit if model.scale == "probability" else model.respond
        threshold = respond(np.array([threshold]))[0]
    return replace(model, threshold=float(threshold))


def _inner(source: Any) -> Any:
    return getattr(source, "estimator_", source.estimator)
