"""TransformedTargetRegressor: the inverse of the target's transform, on a regressor's output."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.models.calls.metered import Metered
from mlflow_shapalign.models.composition import followed_by
from mlflow_shapalign.models.inputs.columns import Inputs
from mlflow_shapalign.models.model import Model, Predict
from mlflow_shapalign.models.readers.context import InputsOf, ReaderContext
from mlflow_shapalign.models.readers.sklearn.meta import parts
from mlflow_shapalign.models.readers.sklearn.step_inputs import (
    AFFINE_SCALERS,
    builtin_name,
    is_passthrough,
)
from mlflow_shapalign.models.safe_call import safe_call


def inputs(fitted: Any, inputs_of: InputsOf) -> Inputs:
    return parts.shared_inputs(fitted, [fitted.regressor_], inputs_of)


@parts.through_parts
def read(fitted: Any, context: ReaderContext, like: Model) -> Model:
    inner, transformer = parts.read_part(fitted.regressor_, "predict", context), fitted.transformer_
    inverse, outputs = partial(_inverse, transformer), len(inner.outputs)
    if builtin_name(transformer) in AFFINE_SCALERS or is_passthrough(transformer):
        shift = inverse(np.zeros(outputs))
        model = parts.mapped(inner, inverse(np.eye(outputs)) - shift, shift)
    elif _is_ufunc(transformer):
        model = followed_by(inner, inverse)
    else:
        metered = Metered(lambda rows: inverse(rows.data))
        model = followed_by(inner, partial(_as_rows, metered), calls_model=True)
    return replace(parts.as_whole(model, like), kind=f"{like.kind} of {inner.kind}")


def _is_ufunc(transformer: Any) -> bool:
    """Whether the inverse is a function such as `np.exp`, which is quick and thread-safe."""
    is_function = builtin_name(transformer) == "FunctionTransformer"
    # `np.frompyfunc` wraps Python code, and takes only objects.
    return is_function and "d->d" in getattr(transformer.inverse_func, "types", ())


def _as_rows(predict: Predict, outputs: Floats) -> Floats:
    rows = Table.of(outputs.reshape(-1, outputs.shape[-1]))
    return predict(rows).reshape(*outputs.shape[:-1], -1)


def _inverse(transformer: Any, outputs: Floats) -> Floats:
    with safe_call():  # on a copy, as a transformer may work in place
        found = transformer.inverse_transform(outputs.reshape(-1, outputs.shape[-1]).copy())
    return np.asarray(found, np.float64).reshape(*outputs.shape[:-1], -1)
