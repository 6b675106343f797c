"""LightGBM's CVBooster, read as the mean of its folds' predictions."""

from dataclasses import replace
from typing import Any

from mlflow_shapalign.errors import UnsupportedModelError
from mlflow_shapalign.models.composition import on_response_scale, sum_of
from mlflow_shapalign.models.inputs.columns import Inputs
from mlflow_shapalign.models.loss import TrainingLoss
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.lightgbm import loss, reader


def inputs(fitted: Any) -> Inputs:
    if not fitted.boosters:
        raise UnsupportedModelError("The CVBooster is empty. Take it from lightgbm.cv.")
    return reader.inputs(fitted.boosters[0])


def read(fitted: Any, context: ReaderContext) -> Model:
    folds = [on_response_scale(reader.read(booster, context)) for booster in fitted.boosters]
    like = replace(folds[0], kind=type(fitted).__name__)
    return sum_of(folds, [1 / len(folds)] * len(folds), like)


def training_loss(fitted: Any) -> TrainingLoss:
    return loss.training_loss(fitted.boosters[0])
