"""LightGBM's CVBooster, read as the mean of its folds' predictions."""

from dataclasses import replace
from typing import Any

from mlflow_shapalign.errors import UnsupportedModelError
from mlflow_shapalign.models.inputs.columns import Inputs
from mlflow_shapalign.models.links import IDENTITY, Elementwise
from mlflow_shapalign.models.loss import TrainingLoss
from mlflow_shapalign.models.model import Member, Model
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.lightgbm import loss, reader

_AFTER_LINK = "its folds are averaged after their link, so it is no sum of trees"


def inputs(fitted: Any) -> Inputs:
    if not fitted.boosters:
        raise UnsupportedModelError("The CVBooster is empty. Take it from lightgbm.cv.")
    return reader.inputs(fitted.boosters[0])


def read(fitted: Any, context: ReaderContext) -> Model:
    folds = [reader.read(booster, context) for booster in fitted.boosters]
    first = replace(folds[0], kind=type(fitted).__name__)
    members = [replace(fold.members[0], weight=1 / len(folds)) for fold in folds]
    if first.respond is IDENTITY:
        return replace(first, members=tuple(members))
    linked = tuple(replace(member, link=Elementwise(first.respond)) for member in members)
    mean = Member(replace(first, members=linked).output, why_black_box=_AFTER_LINK)
    scale = "probability" if first.classes else "prediction"
    return replace(first, members=(mean,), respond=IDENTITY, scale=scale)


def training_loss(fitted: Any) -> TrainingLoss:
    return loss.training_loss(fitted.boosters[0])
