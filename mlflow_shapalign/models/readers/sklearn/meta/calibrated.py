"""CalibratedClassifierCV: the mean, over its folds, of a calibrator on a classifier's output."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from mlflow_shapalign.data import Floats
from mlflow_shapalign.models.composition import followed_by, sum_of
from mlflow_shapalign.models.inputs.columns import Inputs
from mlflow_shapalign.models.links import Sigmoid, Softmax, shares
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.readers.context import InputsOf, ReaderContext
from mlflow_shapalign.models.readers.sklearn.meta import parts

_TINY = 1e-12  # scikit-learn adds it to a probability before taking the logarithm
_WIDEST_TOLERANCE = 1e-2


def inputs(fitted: Any, inputs_of: InputsOf) -> Inputs:
    return parts.shared_inputs(fitted, [fitted.calibrated_classifiers_[0].estimator], inputs_of)


@parts.through_parts
def read(fitted: Any, context: ReaderContext, like: Model) -> Model:
    folds = [_calibrated(fold, context) for fold in fitted.calibrated_classifiers_]
    parts.check_all_classes(folds, like)
    mean = sum_of(folds, [1 / len(folds)] * len(folds), like)
    return replace(mean, kind=f"{like.kind} of {folds[0].kind}")


def _calibrated(fold: Any, context: ReaderContext) -> Model:
    on_scores, calibrators = hasattr(fold.estimator, "decision_function"), fold.calibrators
    method = "decision_function" if on_scores else "predict_proba"
    model = parts.read_part(fold.estimator, method, context)
    function: Callable[[Floats], Floats]
    if fold.method == "temperature":
        function = partial(_with_temperature, float(calibrators[0].beta_), on_scores)
    elif fold.method == "sigmoid":
        slope, intercept = -np.array([(one.a_, one.b_) for one in calibrators], np.float64).T
        function = partial(_platt, slope, intercept)
    else:
        knots = [np.array([one.X_thresholds_, one.y_thresholds_], "f8") for one in calibrators]
        function, model = partial(_isotonic, knots), _allowing_for_steps(model, knots)
    return followed_by(model, function)


def _platt(slope: Floats, intercept: Floats, scores: Floats) -> Floats:
    margins = scores * slope
    margins += intercept
    return _normalised(expit(margins, out=margins))


def _isotonic(knots: Sequence[Floats], scores: Floats) -> Floats:
    each = [np.interp(scores[..., output], *own) for output, own in enumerate(knots)]
    return _normalised(np.stack(each, axis=-1))


def _normalised(probabilities: Floats) -> Floats:
    return probabilities if probabilities.shape[-1] == 1 else shares(probabilities)


def _with_temperature(inverse: float, on_scores: bool, outputs: Floats) -> Floats:
    if outputs.shape[-1] > 1:
        return Softmax()(inverse * (outputs if on_scores else np.log(outputs + _TINY)))
    if on_scores:  # the two classes' logits are minus and plus the score
        return Sigmoid(2 * inverse)(outputs)
    second = outputs.clip(0, 1)
    return Sigmoid(inverse)(np.log((second + _TINY) / (1 - second + _TINY)))


def _allowing_for_steps(model: Model, knots: Sequence[Floats]) -> Model:
    """Widen the self-check's tolerance: a steep step magnifies a library's rounding to float32."""
    steepest = max((np.diff(y) / np.diff(x)).max(initial=1) for x, y in knots)

    def widened(form: Any) -> Any:
        return form and replace(form, tolerance=min(steepest * form.tolerance, _WIDEST_TOLERANCE))

    members = (replace(m, trees=widened(m.trees), linear=widened(m.linear)) for m in model.members)
    return replace(model, members=tuple(members))
