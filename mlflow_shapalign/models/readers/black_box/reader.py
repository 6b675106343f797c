"""A model whose trees, if it has any, are not read."""

from dataclasses import replace
from typing import Any

from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.readers.black_box import estimator, function
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.wrappers import lineage


def read(fitted: Any, context: ReaderContext, why: str) -> Model:
    """`why` is the reason that it is a black box."""
    if estimator.classes_of(fitted) or "sklearn.RegressorMixin" in lineage(fitted):
        return estimator.read(fitted, context, why)
    model = function.read(fitted, context, why)
    return replace(model, kind=getattr(fitted, "__name__", model.kind))
