"""The public `explain` and `interactions`, which also take the URI of a logged model."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from mlflow_shapalign.data import Dataset
from mlflow_shapalign.importance.shapley.explain import explain as _explain
from mlflow_shapalign.importance.shapley.interactions import interactions as _interactions

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def _taking_a_uri(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    call: Callable[..., Result] = function

    def loading(model: Any, X: Any, **keywords: Any) -> Result:
        if not isinstance(model, str):
            return call(model, X, **keywords)
        # Imported here, so that explaining a fitted model does not import MLflow.
        from mlflow_shapalign.tracking.loading.flavors import load_model

        given = Dataset.of(X, background=keywords.get("background"))
        loaded = load_model(model, given.X)
        ordered = loaded.ordered(given, [])
        if ordered.X is not given.X:
            X = ordered.X.data
        if ordered.background and ordered.background is not given.background:
            keywords["background"] = ordered.background.data
        with loaded.in_use():
            return call(loaded.model, X, **keywords)

    public = wraps(function)(loading)
    public.__module__ = __name__  # where pickle looks for it
    return public  # type: ignore[return-value]


explain = _taking_a_uri(_explain)
interactions = _taking_a_uri(_interactions)
