"""StackingRegressor and StackingClassifier: a final estimator on the outputs of other models."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.models.calls.metered import Metered
from mlflow_shapalign.models.calls.own_thread import on_own_thread
from mlflow_shapalign.models.composition import followed_by, function_of, sum_of
from mlflow_shapalign.models.inputs.columns import Inputs
from mlflow_shapalign.models.model import Linear, Model, Predict
from mlflow_shapalign.models.readers.black_box import estimator
from mlflow_shapalign.models.readers.context import InputsOf, ReaderContext
from mlflow_shapalign.models.readers.members import NotTrees
from mlflow_shapalign.models.readers.sklearn.linear import finite_numbers, linear_member
from mlflow_shapalign.models.readers.sklearn.meta import parts
from mlflow_shapalign.models.safe_call import safe_call

_SAMPLE_ROWS = 64


def inputs(fitted: Any, inputs_of: InputsOf) -> Inputs:
    return parts.shared_inputs(fitted, fitted.estimators_, inputs_of)


@parts.through_parts
def read(fitted: Any, context: ReaderContext, like: Model) -> Model:
    if len(like.classes) > 1:
        raise NotTrees("it stacks models of several targets")
    pairs = zip(fitted.estimators_, fitted.stack_method_, strict=True)
    firsts = [parts.read_part(one, method, context) for one, method in pairs]
    with safe_call():
        transform = estimator.Method.of(fitted, "transform", context)
        stacked = Table.of(transform.raw(context.examples(_SAMPLE_ROWS)))
    behind = replace(context, rows=stacked, background=None, y=None, output_columns=())
    final = behind.read(fitted.final_estimator_)
    linear = final.members[0].linear
    if linear and linear.encode is finite_numbers and len(final.members) == 1 and not final.top:
        model = _weighted_by(linear, firsts, like)
    elif fitted.passthrough:
        raise NotTrees("its final estimator is not linear, and also reads the features")
    else:
        top = partial(_final_output, Metered(final.output), stacked)
        model = function_of(firsts, top, like, calls_model=True)
    if not context.wants_scores:
        model = followed_by(model, final.respond)
    return replace(parts.as_whole(model, like), threshold=final.threshold)


def _weighted_by(final: Linear, firsts: list[Model], like: Model) -> Model:
    """The margin of a linear final estimator. It takes the models' outputs, then the features."""
    ends = np.cumsum([len(first.outputs) for first in firsts])
    *weights, of_features = np.split(final.coefficients, ends)
    shifts = [final.offset, *[np.zeros_like(final.offset)] * (len(firsts) - 1)]
    terms = list(map(parts.mapped, firsts, weights, shifts))
    if len(of_features):
        passed = linear_member(of_features, np.zeros_like(final.offset))
        terms.append(replace(like, members=(passed,)))
    return sum_of(terms, [1.0] * len(terms), like)


def _final_output(final: Predict, stacked: Table, outputs: Sequence[Floats]) -> Floats:
    columns = np.concatenate(outputs, axis=-1)
    rows = Table(columns.reshape(-1, len(stacked.names)), stacked.names)
    found = on_own_thread(safe_call()(final), rows)
    return found.reshape(*columns.shape[:-1], -1)
