"""CalibratedClassifierCV: the mean, over its folds, of a calibrator on a classifier's output."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy.special import expit

from mlflow_shapalign.data import Floats
from mlflow_shapalign.models.composition import followed_by, sum_of
from mlflow_shapalign.models.inputs.columns import Inputs
from mlflow_shapalign.models.links import Sigmoid, Softmax, shares
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.readers.black_box.estimator import Method
from mlflow_shapalign.models.readers.context import InputsOf, ReaderContext
from mlflow_shapalign.models.readers.sklearn.meta import parts
from mlflow_shapalign.models.safe_call import safe_call

_TINY = 1e-12  # before 1.10, scikit-learn adds it to a probability to take the logarithm
_DIGITS = 13
_LOGIT_SLOPE, _WIDEST_TOLERANCE = 100, 1e-2


def inputs(fitted: Any, inputs_of: InputsOf) -> Inputs:
    return parts.shared_inputs(fitted, [fitted.calibrated_classifiers_[0].estimator], inputs_of)


@parts.through_parts
def read(fitted: Any, context: ReaderContext, like: Model) -> Model:
    folds = [_calibrated(fold, context) for fold in fitted.calibrated_classifiers_]
    parts.check_all_classes(folds, like)
    mean = sum_of(folds, [1 / len(folds)] * len(folds), like)
    return replace(mean, kind=f"{like.kind} of {folds[0].kind}")


def _calibrated(fold: Any, context: ReaderContext) -> Model:
    # From 1.10 on, scikit-learn prefers probabilities to scores, and calibrates their logits.
    newer_order = getattr(import_module("sklearn.calibration"), "_CLASSIFIER_RESPONSE_METHODS", ())
    methods = newer_order or ("decision_function", "predict_proba")
    method = next(name for name in methods if hasattr(fold.estimator, name))
    model, calibrators = parts.read_part(fold.estimator, method, context), fold.calibrators
    if fold.method == "isotonic":
        knots = [np.array([one.X_thresholds_, one.y_thresholds_], "f8") for one in calibrators]
        steepest = max((np.diff(y) / np.diff(x)).max(initial=1) for x, y in knots)
        return followed_by(_with_wider_tolerance(model, steepest), partial(_isotonic, knots))
    if method == "predict_proba" and (newer_order or fold.method == "temperature"):
        model = _as_logits(model, fold, context, is_clipped=bool(newer_order))
    if fold.method == "sigmoid":
        slope, intercept = -np.array([(one.a_, one.b_) for one in calibrators], np.float64).T
        return followed_by(model, partial(_platt, slope, intercept))
    inverse = float(calibrators[0].beta_)  # of the temperature
    if len(model.outputs) > 1:
        return followed_by(model, lambda logits: Softmax()(inverse * logits))
    # Two classes get minus and plus the score as their logits.
    return followed_by(model, Sigmoid(2 * inverse if method == "decision_function" else inverse))


def _as_logits(model: Model, fold: Any, context: ReaderContext, *, is_clipped: bool) -> Model:
    """Log-odds, or the logarithm of each class's probability if a softmax is to follow."""
    with safe_call():
        found = Method.of(fold.estimator, "predict_proba", context).raw(context.examples(2))
    least = float(np.finfo(np.asarray(found).dtype).eps)
    for_softmax, is_sum = fold.method == "temperature" and len(model.outputs) > 1, not model.top

    def logits(probabilities: Floats) -> Floats:
        if is_sum:  # a forest's certainty must not be lost in rounding, which a logit magnifies
            probabilities = probabilities.round(_DIGITS)
        if is_clipped:
            probabilities = probabilities.clip(least, 1 - least)
        tiny = 0 if is_clipped else _TINY
        return np.log((probabilities + tiny) / (1 if for_softmax else 1 - probabilities + tiny))

    return followed_by(_with_wider_tolerance(model, _LOGIT_SLOPE), logits)


def _platt(slope: Floats, intercept: Floats, scores: Floats) -> Floats:
    margins = scores * slope
    margins += intercept
    return _normalised(expit(margins, out=margins))


def _isotonic(knots: Sequence[Floats], scores: Floats) -> Floats:
    each = [np.interp(scores[..., output], *own) for output, own in enumerate(knots)]
    return _normalised(np.stack(each, axis=-1))


def _normalised(probabilities: Floats) -> Floats:
    return probabilities if probabilities.shape[-1] == 1 else shares(probabilities)


def _with_wider_tolerance(model: Model, slope: float) -> Model:
    """For the self-check: a steep function magnifies a library's rounding to float32."""

    def widened(form: Any) -> Any:
        return form and replace(form, tolerance=min(slope * form.tolerance, _WIDEST_TOLERANCE))

    members = (replace(m, trees=widened(m.trees), linear=widened(m.linear)) for m in model.members)
    return replace(model, members=tuple(members))
