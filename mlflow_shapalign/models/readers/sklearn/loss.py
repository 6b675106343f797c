"""The loss of a scikit-learn estimator, or of the estimators that it wraps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mlflow_shapalign.models.loss import LossName, TrainingLoss
from mlflow_shapalign.models.wrappers import lineage

# The values of the `loss` and `criterion` parameters.
_NAMES: dict[str, LossName] = {
    "squared_error": "squared_error",
    "friedman_mse": "squared_error",
    "squared_epsilon_insensitive": "squared_error",
    "absolute_error": "absolute_error",
    "epsilon_insensitive": "absolute_error",
    "huber": "huber",
    "quantile": "quantile",
    "poisson": "poisson",
    "gamma": "gamma",
    "log_loss": "log_loss",
    "exponential": "log_loss",
    "modified_huber": "log_loss",
    "gini": "log_loss",
    "entropy": "log_loss",
    "hinge": "hinge",
    "squared_hinge": "hinge",
    "perceptron": "hinge",
}
_STATE_THEIR_LOSS = {
    "BaseGradientBoosting",
    "BaseHistGradientBoosting",
    "BaseSGD",
    "LinearSVC",
    "MLPRegressor",
}
_FIXED_LOSS: dict[str, LossName] = {
    "LinearRegression": "squared_error",
    "Ridge": "squared_error",
    "ElasticNet": "squared_error",
    "PoissonRegressor": "poisson",
    "GammaRegressor": "gamma",
    "LogisticRegression": "log_loss",
    "MLPClassifier": "log_loss",
    "BaseSVC": "hinge",
}
# Wrappers that predict what their inner models do, with the attribute that holds those.
_INNER_MODELS = {
    "BaseBagging": "estimators_",
    "BaseThresholdClassifier": "estimator_",
    "MultiOutputClassifier": "estimators_",
    "MultiOutputRegressor": "estimators_",
    "OneVsRestClassifier": "estimators_",
    "RegressorChain": "estimators_",
    "RFE": "estimator_",
    "StackingRegressor": "final_estimator_",
    "VotingRegressor": "estimators_",
}
_TWEEDIE_SPECIAL_CASES: dict[float, LossName] = {0: "squared_error", 1: "poisson", 2: "gamma"}


def training_loss(fitted: Any, loss_of: Callable[[Any], TrainingLoss]) -> TrainingLoss:
    kinds = [kind.removeprefix("sklearn.") for kind in lineage(fitted)]
    for kind in kinds:
        if kind == "Pipeline":
            return loss_of(fitted.steps[-1][1])
        if kind == "TransformedTargetRegressor":
            return _of_transformed_target(fitted, loss_of(fitted.regressor_))
        if kind in _INNER_MODELS:
            # A FixedThresholdClassifier around a fitted model has no `estimator_`.
            inner = getattr(fitted, _INNER_MODELS[kind], None)
            inner = fitted.estimator if inner is None else inner
            inner = inner if isinstance(inner, list) else [inner]
            copies = kind == "BaseBagging"
            return TrainingLoss.shared_by([loss_of(one) for one in inner[: 1 if copies else None]])
        if kind in ("BaseDecisionTree", "BaseForest"):
            return _named(fitted.criterion, fitted)
        if kind in _STATE_THEIR_LOSS:
            return _named(getattr(fitted, "loss", "squared_error"), fitted)
        if kind in _FIXED_LOSS:
            return TrainingLoss(_FIXED_LOSS[kind])
        if kind == "QuantileRegressor":
            return _named("quantile", fitted)
        if kind == "HuberRegressor":
            return TrainingLoss("huber", (float(fitted.epsilon * fitted.scale_),))
        if kind == "TweedieRegressor":
            special = _TWEEDIE_SPECIAL_CASES.get(fitted.power)
            return TrainingLoss(special) if special else TrainingLoss("tweedie", (fitted.power,))
    return TrainingLoss()


def _named(stated: Any, fitted: Any) -> TrainingLoss:
    if not isinstance(stated, str):
        return TrainingLoss("custom")
    name, is_boosting = _NAMES.get(stated, "unknown"), hasattr(fitted, "estimators_")
    if name == "quantile":
        return TrainingLoss(name, (float(fitted.alpha if is_boosting else fitted.quantile),))
    if name == "huber":  # gradient boosting changes delta each round, and keeps the last
        return TrainingLoss(name, (fitted._loss.closs.delta if is_boosting else fitted.epsilon,))
    return TrainingLoss(name)


def _of_transformed_target(fitted: Any, inner: TrainingLoss) -> TrainingLoss:
    if inner.name == "squared_error" and fitted.func in (np.log, np.log1p, np.log2, np.log10):
        return TrainingLoss("log_error")
    # A monotonic transform of the target preserves its quantiles, but not its mean.
    return inner if inner.name in ("quantile", "absolute_error") else TrainingLoss()
