"""The loss of an AutoGluon predictor."""

from typing import Any

from mlflow_shapalign.models.loss import TrainingLoss


def training_loss(fitted: Any) -> TrainingLoss:
    if fitted.problem_type == "quantile":
        return TrainingLoss("quantile", tuple(map(float, fitted.quantile_levels)))
    return TrainingLoss("log_loss" if fitted.can_predict_proba else "squared_error")
