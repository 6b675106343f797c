"""Objects that only hand a prediction on to another model. This module imports no library."""

from collections.abc import Iterator
from typing import Any

_PREDICTION_METHODS = ("predict", "predict_proba", "decision_function")
_INNER_MODEL = {
    "sklearn.BaseSearchCV": "best_estimator_",
    "sklearn.FrozenEstimator": "estimator",
    "optuna_integration.OptunaSearchCV": "best_estimator_",
}


def unwrap(source: Any) -> Any:
    """The estimator inside any searches and `FrozenEstimator`s, or else `source` itself."""
    for name in lineage(source):
        inner = getattr(source, _INNER_MODEL[name], None) if name in _INNER_MODEL else None
        if inner is not None and not overridden(source, name.partition(".")[0]):
            return unwrap(inner)
    return source


def lineage(source: Any) -> Iterator[str]:
    """`package.Class` of the object's class and of its bases, which needs no import to test."""
    return (f"{_package(kind)}.{kind.__name__}" for kind in type(source).__mro__)


def overridden(source: Any, *packages: str) -> str | None:
    """A prediction method that the object has from elsewhere than these packages."""
    for method in _PREDICTION_METHODS:
        owner = next((kind for kind in type(source).__mro__ if method in vars(kind)), None)
        if method in getattr(source, "__dict__", ()) or (owner and _package(owner) not in packages):
            return method
    return None


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]
