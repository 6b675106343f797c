"""Telling what kind of object a model is, and unwrapping it, without importing its library."""

from collections.abc import Iterator
from typing import Any

# The packages whose `predict` methods we know. One from any other package may do anything.
# imbalanced-learn is here because its Pipeline only skips samplers, which our reader does too.
KNOWN_PACKAGES = ("autogluon", "catboost", "imblearn", "lightgbm", "mlflow", "sklearn", "xgboost")
_PREDICTION_METHODS = ("predict", "predict_proba", "decision_function")
_INNER_MODEL = {
    "sklearn.BaseSearchCV": "best_estimator_",
    "sklearn.FrozenEstimator": "estimator",
    "optuna_integration.OptunaSearchCV": "best_estimator_",
}


def unwrap(fitted: Any) -> Any:
    """The estimator inside any searches and `FrozenEstimator`s, or else `fitted` itself."""
    for name in lineage(fitted):
        inner = getattr(fitted, _INNER_MODEL[name], None) if name in _INNER_MODEL else None
        if inner is not None and not overridden(fitted, name.partition(".")[0]):
            return unwrap(inner)
    return fitted


def lineage(fitted: Any) -> Iterator[str]:
    """The object's class and then its base classes, each as `package.Class`."""
    return (f"{_package(kind)}.{kind.__name__}" for kind in type(fitted).__mro__)


def overridden(fitted: Any, *packages: str) -> str | None:
    """The name of a prediction method that was defined outside these packages, if any."""
    for method in _PREDICTION_METHODS:
        owner = next((kind for kind in type(fitted).__mro__ if method in vars(kind)), None)
        if method in getattr(fitted, "__dict__", ()) or (owner and _package(owner) not in packages):
            return method
    return None


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]
