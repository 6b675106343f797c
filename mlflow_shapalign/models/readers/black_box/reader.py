"""A model whose trees, if it has any, are not read."""

from dataclasses import replace
from typing import Any

from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.readers.black_box import estimator, function
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.wrappers import KNOWN_PACKAGES, lineage, overridden


def read(fitted: Any, context: ReaderContext, why: str) -> Model:
    """`why` is the reason that it is a black box."""
    classes = estimator.classes_of(fitted) or []
    says_its_task = classes or "sklearn.RegressorMixin" in lineage(fitted)
    if len(classes) > 1 or (says_its_task and not overridden(fitted, *KNOWN_PACKAGES)):
        return estimator.read(fitted, context, why)
    if says_its_task and not classes:  # a regressor, even if its labels could be classes
        context = replace(context, is_regressor=True)
    model = function.read(fitted, context, why)
    return replace(model, kind=getattr(fitted, "__name__", model.kind))
