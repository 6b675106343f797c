"""The loss of an XGBoost model."""

import json
from typing import Any

import numpy as np

from mlflow_shapalign.models.loss import LossName, TrainingLoss
from mlflow_shapalign.models.readers.xgboost.dump import Dump, booster_of

_NAMES: dict[str, LossName] = {
    "reg:squarederror": "squared_error",
    "reg:absoluteerror": "absolute_error",
    "reg:pseudohubererror": "huber",
    "reg:squaredlogerror": "log_error",
    "reg:quantileerror": "quantile",
    "reg:expectileerror": "expectile",
    "count:poisson": "poisson",
    "reg:gamma": "gamma",
    "reg:tweedie": "tweedie",
    "reg:logistic": "cross_entropy",
    "binary:logistic": "log_loss",
    "binary:logitraw": "log_loss",
    "multi:softprob": "log_loss",
    "multi:softmax": "log_loss",
    "binary:hinge": "hinge",
    "rank:pairwise": "ranking",
    "rank:ndcg": "ranking",
    "rank:map": "ranking",
    "survival:cox": "cox",
    "survival:aft": "aft",
}
_PARAMETER = {
    "huber": ("pseudo_huber_param", "huber_slope"),
    "quantile": ("quantile_loss_param", "quantile_alpha"),
    "expectile": ("expectile_loss_param", "expectile_alpha"),
    "tweedie": ("tweedie_regression_param", "tweedie_variance_power"),
}
_UNFITTED_INTERCEPT = 0.5


def training_loss(fitted: Any) -> TrainingLoss:
    booster = booster_of(fitted)
    learner = json.loads(booster.save_config())["learner"]
    name = _NAMES.get(learner["objective"]["name"], "unknown")
    if callable(getattr(fitted, "objective", None)):
        return TrainingLoss("custom")
    if name == "squared_error" and _hides_custom_objective(booster, learner["learner_model_param"]):
        return TrainingLoss("custom")
    if name not in _PARAMETER:
        return TrainingLoss(name)
    group, key = _PARAMETER[name]
    return TrainingLoss(name, _numbers(learner["objective"][group][key]))


def _hides_custom_objective(booster: Any, parameters: dict[str, str]) -> bool:
    """A booster trained with `obj=` reports squared error, but keeps the default `base_score`."""
    intercepts = set(_numbers(parameters["base_score"]))
    if parameters["boost_from_average"] != "1" or intercepts != {_UNFITTED_INTERCEPT}:
        return False
    # Squared error on balanced 0/1 labels gives the same `base_score`. It shows in the trees: the
    # first root's mean residual is 0, and all roots have the same cover, up to subsampling noise.
    trees = Dump.of(booster).model.get("trees")
    if not trees or "sum_hessian" not in trees[0]:
        return True
    first, last = trees[0]["sum_hessian"][0], trees[-1]["sum_hessian"][0]
    residual, noise = trees[0]["base_weights"][0], 4 * np.sqrt(first)
    return abs(residual) * first > noise / 2 or abs(first - last) > noise


def _numbers(text: str) -> tuple[float, ...]:
    """One float32 or a list of them, as the shortest decimals that round to them."""
    return tuple(float(str(np.float32(part))) for part in text.strip("[]()").split(",") if part)
