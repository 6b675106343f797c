"""FLAML's AutoML, read as a pipeline of its preprocessing and the model that it chose."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.readers.black_box import estimator
from mlflow_shapalign.models.readers.black_box import reader as black_box
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.outputs import classifier
from mlflow_shapalign.models.readers.sklearn import pipeline
from mlflow_shapalign.models.safe_call import safe_call

_TRIED_ROWS = 64
_TOLERANCE = 1e-4  # of the largest prediction; some of its learners work in float32

inputs = estimator.inputs


def read(fitted: Any, context: ReaderContext) -> Model:
    from sklearn.pipeline import Pipeline

    chosen = getattr(fitted.model, "estimator", None)
    if chosen is None or fitted._state.task.is_ts_forecast():
        return black_box.read(fitted, context, "it is a stack of FLAML's learners, or a forecast")
    steps = Pipeline([("prepare", _Preprocessing(fitted)), ("model", chosen)])
    model = pipeline.read(steps, replace(context, y=None))
    method = estimator.Method.of(fitted, "predict_proba" if model.classes else "predict")
    rows = context.examples(_TRIED_ROWS)
    with safe_call():
        expected, found = method(rows), model.respond(model.output(rows))
    if np.abs(found - expected).max() > _TOLERANCE * np.abs(expected).max():
        return black_box.read(fitted, context, "it does not predict as the model that it chose")
    if model.classes:  # FLAML may have turned the labels into numbers
        labelled = classifier(fitted, model.members[0], [fitted.classes_])
        model = replace(model, classes=labelled.classes, outputs=labelled.outputs, own_classes=None)
    return replace(model, kind=f"{type(fitted).__name__} of {type(chosen).__name__}")


@dataclass(frozen=True, eq=False)
class _Preprocessing:
    automl: Any

    def transform(self, rows: Any) -> Any:
        automl = self.automl
        return automl.model._preprocess(automl._state.task.preprocess(rows, automl._transformer))
