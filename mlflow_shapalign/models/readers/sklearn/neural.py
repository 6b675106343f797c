"""scikit-learn's neural networks, read as a function of their first layer, which is linear.

A mixed row then costs no pass through a pipeline, and no product with that layer's weights.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy.special import expit

from mlflow_shapalign.data import Floats
from mlflow_shapalign.models.inputs.encoding import check_cells
from mlflow_shapalign.models.links import IDENTITY, Softmax
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.readers.black_box import estimator
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.sklearn.linear import OnFiniteNumbers, linear_member

_MOST_WEIGHTS = 100_000  # of the first layer; a row takes that much memory for each walk
_ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "exp": np.exp,
    "identity": IDENTITY,
    "logistic": expit,
    "relu": lambda units: np.maximum(units, 0),
    "softmax": Softmax(),
    "tanh": np.tanh,
}

inputs = estimator.inputs


def read(fitted: Any, context: ReaderContext) -> Model:
    whole = estimator.read(fitted, context)
    if fitted.coefs_[0].size > _MOST_WEIGHTS:
        return whole
    check_cells(context.rows)
    weights = [layer.astype(np.float64) for layer in fitted.coefs_]
    names = [*[fitted.activation] * (len(weights) - 1), fitted.out_activation_]
    first = replace(linear_member(weights[0], fitted.intercepts_[0]), is_hidden=True)
    # The network without its activations. It is no part of the output, but has exact values that
    # are close to the network's, so less is left to sample.
    guide = linear_member(reduce(np.matmul, weights), np.zeros(weights[-1].shape[1]))
    method = estimator.Method.of(fitted, "predict_proba" if whole.classes else "predict")
    return replace(
        whole,
        members=(first, guide),
        top=_LaterLayers(weights[1:], fitted.intercepts_[1:], [_ACTIVATIONS[n] for n in names]),
        own_output=OnFiniteNumbers(method),
        own_classes=None,
    )


@dataclass(frozen=True, eq=False)
class _LaterLayers:
    weights: list[Floats]
    intercepts: list[Floats]
    activations: list[Callable[[Floats], Floats]]  # of every layer, the first included

    def __call__(self, member_outputs: Sequence[Floats]) -> Floats:
        first, *later = self.activations
        units = first(member_outputs[0])
        for weights, intercept, activate in zip(self.weights, self.intercepts, later, strict=True):
            units = activate(np.tensordot(units, weights, 1) + intercept)
        return units
