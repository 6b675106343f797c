"""Which reader takes which model. A library is imported only for its own models."""

from dataclasses import replace
from importlib import import_module
from inspect import ismethod
from types import ModuleType
from typing import Any

from mlflow_shapalign.errors import ShapAlignError, UnsupportedModelError
from mlflow_shapalign.models.calling import behind, cause
from mlflow_shapalign.models.context import ReaderContext
from mlflow_shapalign.models.inputs.columns import Inputs, Selection, has_names, positions
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.readers.black_box import estimator, function
from mlflow_shapalign.models.wrappers import lineage, overridden, unwrap

_TRIED_ROWS = 200
_READER_OF = {
    "autogluon.TabularPredictor": "autogluon.reader",
    "catboost.CatBoost": "catboost.reader",
    "lightgbm.Booster": "lightgbm.reader",
    "lightgbm.LGBMModel": "lightgbm.reader",
    "mlflow.PyFuncModel": "black_box.pyfunc",
    "sklearn.BaggingClassifier": "sklearn.trees",
    "sklearn.BaggingRegressor": "sklearn.trees",
    "sklearn.BaseDecisionTree": "sklearn.trees",
    "sklearn.BaseGradientBoosting": "sklearn.trees",
    "sklearn.BaseHistGradientBoosting": "sklearn.hist_boosting",
    "sklearn.BaseThresholdClassifier": "sklearn.thresholded",
    "sklearn.ForestClassifier": "sklearn.trees",
    "sklearn.ForestRegressor": "sklearn.trees",
    "sklearn.MultiOutputClassifier": "sklearn.per_target",
    "sklearn.MultiOutputRegressor": "sklearn.per_target",
    "sklearn.Pipeline": "sklearn.pipeline",
    "xgboost.Booster": "xgboost.reader",
    "xgboost.XGBModel": "xgboost.reader",
}
# imbalanced-learn's Pipeline has its own predict only to skip the samplers, as our reader does.
_LIBRARIES = {"imblearn", *(name.partition(".")[0] for name in _READER_OF)}


def inputs_of(source: Any) -> Inputs:
    source = unwrap(source)
    _check_predicts(source)
    if ismethod(source):  # such as `booster.predict`, which takes its owner's columns
        source = unwrap(source.__self__)
    try:
        return (_reader(source) or estimator).inputs(source)
    except ShapAlignError:
        raise
    except Exception as error:
        raise UnsupportedModelError(
            f"The {type(source).__name__} does not say which columns it takes ({cause(error)}). "
            "Is it fitted?"
        ) from error


def model_of(source: Any, given: ReaderContext) -> Model:
    """The model as a function of rows that have its own columns in its own order."""
    source = unwrap(source)
    reader = _reader(source)
    if reader is None:
        return _black_box(source, given, estimator.NOT_TREES)
    if method := overridden(source, *_LIBRARIES):
        return _black_box(source, given, f"it has its own {method} method")
    try:
        return reader.read(source, given)
    except (ShapAlignError, MemoryError):
        raise
    except Exception as error:  # either the rows are wrong, or a later release has changed
        model = _black_box(source, given, f"it could not be read ({cause(error)})")
    model.output(given.examples(_TRIED_ROWS))  # raises in the first case
    return model


def matched_model(source: Any, given: ReaderContext) -> Model:
    """The model as a function of rows that have its columns by name, in any order."""
    inputs = inputs_of(source) if has_names(given.rows) else Inputs()
    selection = Selection(positions(given.rows, inputs), len(given.rows.names))
    return behind(model_of(source, given.through(selection)), selection, selection.order)


def _black_box(source: Any, given: ReaderContext, why: str) -> Model:
    if estimator.target_classes(source) or "sklearn.RegressorMixin" in lineage(source):
        return estimator.read(source, given, why)
    model = function.read(source, given, why)
    return replace(model, kind=getattr(source, "__name__", model.kind))


def _reader(source: Any) -> ModuleType | None:
    name = next((_READER_OF[kind] for kind in lineage(source) if kind in _READER_OF), None)
    return import_module(f"mlflow_shapalign.models.readers.{name}") if name else None


def _check_predicts(source: Any) -> None:
    kinds = set(lineage(source))
    name = type(source).__name__
    if kinds & {"sklearn.ClusterMixin", "sklearn.DensityMixin"}:
        raise UnsupportedModelError(f"A {name} finds clusters; it does not predict a target.")
    function.prediction_method(source)
    if next(lineage(source)).startswith("sklearn."):
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(source)
        except NotFittedError:
            raise UnsupportedModelError(f"The {name} is not fitted. Call fit first.") from None
