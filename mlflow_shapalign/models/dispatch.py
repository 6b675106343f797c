"""Which reader takes which model. A library is imported only for its own models."""

from dataclasses import replace
from importlib import import_module
from types import ModuleType
from typing import Any

import pandas as pd

from mlflow_shapalign.data import Table
from mlflow_shapalign.errors import UnsupportedModelError
from mlflow_shapalign.models.calling import cause
from mlflow_shapalign.models.columns import Inputs
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.readers import estimator, function
from mlflow_shapalign.models.wrappers import lineage, overridden, unwrap

_READER_OF = {
    "lightgbm.Booster": "lightgbm",
    "lightgbm.LGBMModel": "lightgbm",
    "sklearn.BaseDecisionTree": "sklearn_trees",
    "sklearn.BaseGradientBoosting": "sklearn_trees",
    "sklearn.ForestClassifier": "sklearn_trees",
    "sklearn.ForestRegressor": "sklearn_trees",
}
_LIBRARIES = {name.partition(".")[0] for name in _READER_OF}


def inputs_of(source: Any) -> Inputs:
    source = unwrap(source)
    _check_predicts(source)
    try:
        return (_reader(source) or function).inputs(source)
    except UnsupportedModelError:
        raise
    except Exception as error:
        raise UnsupportedModelError(
            f"The {type(source).__name__} does not say what it takes ({cause(error)}). Is it fitted?"
        ) from error


def model_of(source: Any, rows: Table, y: pd.DataFrame | None = None) -> Model:
    """The model as a function of rows that have its own columns in its own order."""
    source = unwrap(source)
    reader = _reader(source)
    method = reader and overridden(source, *_LIBRARIES)
    if reader and not method:
        return reader.read(source, rows)
    why = f"it has its own {method} method" if method else estimator.NOT_TREES
    if estimator.target_classes(source) or "sklearn.RegressorMixin" in lineage(source):
        return estimator.read(source, rows, why)
    model = function.read(source, rows, y, why)
    return replace(model, kind=getattr(source, "__name__", model.kind))


def _reader(source: Any) -> ModuleType | None:
    name = next((_READER_OF[kind] for kind in lineage(source) if kind in _READER_OF), None)
    return import_module(f"mlflow_shapalign.models.readers.{name}") if name else None


def _check_predicts(source: Any) -> None:
    kinds = set(lineage(source))
    name = type(source).__name__
    if kinds & {"sklearn.ClusterMixin", "sklearn.DensityMixin"}:
        raise UnsupportedModelError(f"A {name} finds clusters; it does not predict a target.")
    if "sklearn.BaseEstimator" in kinds and type(source).__module__.startswith("sklearn."):
        from sklearn.exceptions import NotFittedError
        from sklearn.utils.validation import check_is_fitted

        try:
            check_is_fitted(source)
        except NotFittedError:
            raise UnsupportedModelError(f"The {name} is not fitted. Call fit first.") from None
