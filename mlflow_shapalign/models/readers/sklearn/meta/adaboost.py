"""AdaBoost: a weighted vote of trees for classes, and a weighted median for numbers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.models.composition import followed_by, function_of
from mlflow_shapalign.models.inputs.encoding import Encoder
from mlflow_shapalign.models.links import Sigmoid, Softmax
from mlflow_shapalign.models.model import Model, Trees
from mlflow_shapalign.models.readers import members
from mlflow_shapalign.models.readers.black_box import estimator
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.outputs import regressor
from mlflow_shapalign.models.readers.sklearn import trees
from mlflow_shapalign.models.readers.sklearn.meta import parts

inputs = estimator.inputs


@parts.through_parts
def read(fitted: Any, context: ReaderContext, like: Model) -> Model:
    of_trees = trees.is_tree(fitted.estimators_[0])
    if of_trees:
        trees.check_rows(fitted, context.rows)
    if not like.classes:
        columns = None if of_trees else np.arange(len(context.rows.names))
        rounds = [parts.read_part(one, "predict", context, columns) for one in fitted.estimators_]
        weights = fitted.estimator_weights_[: len(rounds)]
        return function_of(rounds, partial(_weighted_median, weights), like)
    if not of_trees:
        raise members.NotTrees("it combines the classes that its models predict")
    score = trees.OnNumbers(estimator.Method.of(fitted, "decision_function"))
    member = members.member_of(score, lambda: _votes(fitted, context.rows))
    model = regressor(fitted, member, len(like.outputs))
    if not context.wants_scores:
        model = followed_by(model, Sigmoid() if fitted.n_classes_ == 2 else _class_shares)
    return parts.as_whole(model, like)


def _votes(fitted: Any, rows: Table) -> Trees:
    """The decision function. A leaf adds its tree's weight to its class, at the others' cost."""
    voters, classes = fitted.estimators_, fitted.n_classes_
    members.check_size(sum(tree.tree_.node_count for tree in voters), classes)
    vote = np.where(np.eye(classes, dtype=bool), 1, -1 / (classes - 1))
    if classes == 2:
        vote = vote[:, 1:] - vote[:, :1]
    weights = fitted.estimator_weights_ / fitted.estimator_weights_.sum()
    values = []
    for tree, weight in zip(voters, weights, strict=False):  # boosting may have stopped early
        label = tree.classes_[tree.tree_.value[:, 0].argmax(axis=1)]
        values.append(weight * vote[np.searchsorted(fitted.classes_, label)])
    first_output, offset = np.zeros(len(voters), np.intp), np.zeros(vote.shape[1])
    ensemble = trees.ensemble_of(voters, np.concatenate(values), first_output, offset)
    return Encoder().trees(ensemble, rows)


def _class_shares(scores: Floats) -> Floats:
    return Softmax()(scores / (scores.shape[-1] - 1))


def _weighted_median(weights: Floats, outputs: Sequence[Floats]) -> Floats:
    predictions = np.concatenate(outputs, axis=-1)
    order = np.argsort(predictions, axis=-1)
    below = np.cumsum(weights[order], axis=-1)
    middle = (below >= below[..., -1:] / 2).argmax(axis=-1, keepdims=True)
    return np.take_along_axis(predictions, np.take_along_axis(order, middle, -1), -1)
