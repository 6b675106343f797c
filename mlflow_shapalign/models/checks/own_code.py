"""Whether a model runs any code but that of the libraries whose predictions go row by row."""

from typing import Any

import numpy as np

from mlflow_shapalign.models.wrappers import KNOWN_PACKAGES, lineage, overridden

_STEP_METHODS = ("transform", "predict")


def runs_own_code(fitted: Any) -> bool:
    """True for a function, a pyfunc, and any model with a custom step at any depth."""
    package, _, name = next(lineage(fitted)).partition(".")
    if package not in KNOWN_PACKAGES or package == "mlflow" or overridden(fitted, *KNOWN_PACKAGES):
        return True
    if name == "DummyClassifier":  # it may be random
        return True
    if name == "FunctionTransformer":
        functions = (fitted.func, fitted.inverse_func)
        return not all(one is None or isinstance(one, np.ufunc) for one in functions)
    return package in ("sklearn", "imblearn") and _holds_own_code(list(vars(fitted).values()))


def _holds_own_code(value: Any) -> bool:
    if isinstance(value, list | tuple):
        # An ensemble's many fitted copies are alike, and a pipeline's steps are tuples.
        alike = len(value) > 100 and not isinstance(value[0], tuple)
        return any(map(_holds_own_code, value[:1] if alike else value))
    is_step = any(hasattr(type(value), method) for method in _STEP_METHODS)
    return is_step and hasattr(type(value), "fit") and runs_own_code(value)
