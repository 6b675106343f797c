"""The loss of a CatBoost model."""

from typing import Any

from mlflow_shapalign.models.loss import LossName, TrainingLoss

RANKING_PREFIXES = ("Pair", "Yeti", "LambdaMart", "Stochastic", "Query", "Group")
_NAMES: dict[str, LossName] = {
    "RMSE": "squared_error",
    "MultiRMSE": "squared_error",
    "MultiRMSEWithMissingValues": "squared_error",
    "RMSEWithUncertainty": "squared_error",
    "MAE": "absolute_error",
    "Huber": "huber",
    "LogCosh": "huber",
    "MAPE": "percentage_error",
    "RMSPE": "percentage_error",
    "Quantile": "quantile",
    "MultiQuantile": "quantile",
    "LogLinQuantile": "quantile",
    "Expectile": "expectile",
    "Poisson": "poisson",
    "Tweedie": "tweedie",
    "Logloss": "log_loss",
    "CrossEntropy": "log_loss",
    "Focal": "log_loss",
    "MultiClass": "log_loss",
    "MultiClassOneVsAll": "log_loss",
    "MultiLogloss": "log_loss",
    "MultiCrossEntropy": "log_loss",
    "Cox": "cox",
    "SurvivalAft": "aft",
}
# The name of each loss's parameter, and the value that applies where it is not stated.
_PARAMETER = {
    "huber": ("delta", "1"),
    "quantile": ("alpha", "0.5"),
    "expectile": ("alpha", "0.5"),
    "tweedie": ("variance_power", "1.5"),
}


def training_parameters(fitted: Any) -> dict[str, Any]:
    """Empty for the result of `catboost.sum_models`, which has none."""
    return fitted.get_all_params() if "params" in fitted.get_metadata() else {}


def training_loss(fitted: Any) -> TrainingLoss:
    own_name, _, options = training_parameters(fitted).get("loss_function", "").partition(":")
    if "UserDefined" in own_name:
        return TrainingLoss("custom")
    name = "ranking" if own_name.startswith(RANKING_PREFIXES) else _NAMES.get(own_name, "unknown")
    if name not in _PARAMETER:
        return TrainingLoss(name)
    key, default = _PARAMETER[name]
    stated = dict(option.partition("=")[::2] for option in options.split(";"))
    return TrainingLoss(name, tuple(map(float, stated.get(key, default).split(","))))
