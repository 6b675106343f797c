"""TransformedTargetRegressor: the inverse of the target's transform, on a regressor's output."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mlflow_shapalign.data import Floats
from mlflow_shapalign.models.composition import followed_by
from mlflow_shapalign.models.inputs.columns import Inputs
from mlflow_shapalign.models.model import Model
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
    else:
        model = followed_by(inner, inverse)
    return replace(parts.as_whole(model, like), kind=f"{like.kind} of {inner.kind}")


def _inverse(transformer: Any, outputs: Floats) -> Floats:
    with safe_call():  # on a copy, as a transformer may work in place
        found = transformer.inverse_transform(outputs.reshape(-1, outputs.shape[-1]).copy())
    return np.asarray(found, np.float64).reshape(*outputs.shape[:-1], -1)
