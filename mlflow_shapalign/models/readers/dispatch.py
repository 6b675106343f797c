"""Which reader takes which model."""

from inspect import ismethod
from types import ModuleType
from typing import Any

from mlflow_shapalign.errors import ShapAlignError, UnsupportedModelError, describe, storable
from mlflow_shapalign.models.inputs.columns import Inputs
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.readers import flaml
from mlflow_shapalign.models.readers.autogluon import reader as autogluon
from mlflow_shapalign.models.readers.black_box import estimator, function, pyfunc
from mlflow_shapalign.models.readers.black_box import reader as black_box
from mlflow_shapalign.models.readers.catboost import reader as catboost
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.lightgbm import folds
from mlflow_shapalign.models.readers.lightgbm import reader as lightgbm
from mlflow_shapalign.models.readers.sklearn import hist_boosting, linear, neural, pipeline, trees
from mlflow_shapalign.models.readers.sklearn.meta import (
    adaboost,
    bagging,
    calibrated,
    one_vs_rest,
    per_target,
    selecting,
    stacking,
    thresholded,
    transformed_target,
    voting,
)
from mlflow_shapalign.models.readers.xgboost import reader as xgboost
from mlflow_shapalign.models.safe_call import safe_call
from mlflow_shapalign.models.wrappers import KNOWN_PACKAGES, lineage, overridden, unwrap

_TRIED_ROWS = 200
# By the package and name of the model's class, or of one of its base classes.
_READER_OF = {
    "autogluon.TabularPredictor": autogluon,
    "catboost.CatBoost": catboost,
    "flaml.AutoML": flaml,
    "lightgbm.Booster": lightgbm,
    "lightgbm.CVBooster": folds,
    "lightgbm.LGBMModel": lightgbm,
    "mlflow.PyFuncModel": pyfunc,
    "sklearn.BaggingClassifier": bagging,
    "sklearn.BaggingRegressor": bagging,
    "sklearn.BaseDecisionTree": trees,
    "sklearn.BaseGradientBoosting": trees,
    "sklearn.BaseHistGradientBoosting": hist_boosting,
    "sklearn.BaseLibSVM": linear,
    "sklearn.BaseMultilayerPerceptron": neural,
    "sklearn.BaseSGDRegressor": linear,
    "sklearn.BaseThresholdClassifier": thresholded,
    "sklearn.BaseWeightBoosting": adaboost,
    "sklearn.CalibratedClassifierCV": calibrated,
    "sklearn.ForestClassifier": trees,
    "sklearn.ForestRegressor": trees,
    "sklearn.LinearClassifierMixin": linear,
    "sklearn.LinearModel": linear,
    "sklearn.MultiOutputClassifier": per_target,
    "sklearn.MultiOutputRegressor": per_target,
    "sklearn.OneVsRestClassifier": one_vs_rest,
    "sklearn.Pipeline": pipeline,
    "sklearn.RANSACRegressor": selecting,
    "sklearn.RFE": selecting,
    "sklearn.SelfTrainingClassifier": selecting,
    "sklearn.TransformedTargetRegressor": transformed_target,
    "sklearn._BaseStacking": stacking,
    "sklearn._BaseVoting": voting,
    "sklearn._GeneralizedLinearRegressor": linear,
    "sklearn._PLS": linear,
    "xgboost.Booster": xgboost,
    "xgboost.XGBModel": xgboost,
}
# These pass their rows on to other models, so their `inputs` also takes `inputs_of`.
_PASS_ROWS_ON = (
    calibrated,
    one_vs_rest,
    per_target,
    pipeline,
    stacking,
    thresholded,
    transformed_target,
    voting,
)


def inputs_of(fitted: Any) -> Inputs:
    """The columns that the model takes."""
    fitted = unwrap(fitted)
    _check_predicts(fitted)
    if ismethod(fitted):  # such as `booster.predict`, which takes the booster's columns
        fitted = unwrap(fitted.__self__)
    reader = _reader(fitted) or estimator
    try:
        if reader in _PASS_ROWS_ON:
            return reader.inputs(fitted, inputs_of)
        return reader.inputs(fitted)
    except ShapAlignError:
        raise
    except Exception as error:
        raise UnsupportedModelError(
            f"The {type(fitted).__name__} does not say which columns it takes. Is it fitted?",
            detail=describe(error),
        ) from error


def model_of(fitted: Any, context: ReaderContext) -> Model:
    """The model as a function of rows that have its own columns in its own order."""
    fitted = unwrap(fitted)
    reader = _reader(fitted)
    if reader is None or (context.rows.keeps_index and reader is not pyfunc):
        return black_box.read(fitted, context, estimator.NOT_TREES)
    # FLAML is no known package, as it runs the user's own learners. Its reader checks each.
    if method := overridden(fitted, *KNOWN_PACKAGES, "flaml"):
        return black_box.read(fitted, context, f"it has its own {method} method")
    try:
        return reader.read(fitted, context)
    except (ShapAlignError, MemoryError):
        raise
    except Exception as error:  # the rows are wrong, or a later release of the library differs
        model = black_box.read(fitted, context, f"it could not be read ({storable(error)})")
    examples = context.examples(_TRIED_ROWS)
    with safe_call():
        model.output(examples)  # raises if it was the rows
    return model


def _reader(fitted: Any) -> ModuleType | None:
    return next((_READER_OF[kind] for kind in lineage(fitted) if kind in _READER_OF), None)


def _check_predicts(fitted: Any) -> None:
    kinds = set(lineage(fitted))
    name = type(fitted).__name__
    if kinds & {"sklearn.ClusterMixin", "sklearn.DensityMixin"}:
        raise UnsupportedModelError(f"A {name} finds clusters; it does not predict a target.")
    function.prediction_methods(fitted)
    if next(lineage(fitted)).startswith("sklearn."):
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(fitted)
        except NotFittedError:
            raise UnsupportedModelError(f"The {name} is not fitted. Call fit first.") from None
