"""The loss of a LightGBM model, from the parameters at the end of its text format."""

import re
from typing import Any

from mlflow_shapalign.models.loss import LossName, TrainingLoss
from mlflow_shapalign.models.readers.lightgbm.dump import booster_of

_NAMES: dict[str, LossName] = {
    "regression": "squared_error",
    "regression_l1": "absolute_error",
    "huber": "huber",
    "fair": "huber",
    "mape": "percentage_error",
    "quantile": "quantile",
    "poisson": "poisson",
    "gamma": "gamma",
    "tweedie": "tweedie",
    "cross_entropy": "cross_entropy",
    "binary": "log_loss",
    "multiclass": "log_loss",
    "multiclassova": "log_loss",
    "lambdarank": "ranking",
    "rank_xendcg": "ranking",
    "custom": "custom",
}
_PARAMETER = {
    "huber": "alpha",
    "fair": "fair_c",
    "quantile": "alpha",
    "tweedie": "tweedie_variance_power",
}


def training_loss(fitted: Any) -> TrainingLoss:
    text = booster_of(fitted).model_to_string(1)
    line = re.search(r"^objective=(\S+)", text, re.MULTILINE)
    objective = line[1] if line else "custom"
    if objective not in _PARAMETER:
        return TrainingLoss(_NAMES.get(objective, "unknown"))
    stated = re.search(rf"^\[{_PARAMETER[objective]}: (.+)\]$", text, re.MULTILINE)
    return TrainingLoss(_NAMES[objective], (float(stated[1]),)) if stated else TrainingLoss()
