"""scikit-learn's decision trees and what is built from them: forests, bagging and boosting."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mlflow_shapalign.data import Floats, Indices, Table, blocks
from mlflow_shapalign.models.ensemble import LEAF, Ensemble, float32_threshold, starts
from mlflow_shapalign.models.inputs.columns import Inputs
from mlflow_shapalign.models.inputs.encoding import Encoder, as_numbers, check_cells
from mlflow_shapalign.models.model import Model, Trees
from mlflow_shapalign.models.readers import members, objectives
from mlflow_shapalign.models.readers.black_box import estimator
from mlflow_shapalign.models.readers.cache import cached
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.members import NotTrees
from mlflow_shapalign.models.readers.outputs import classifier, regressor
from mlflow_shapalign.models.safe_call import safe_call
from mlflow_shapalign.models.wrappers import lineage, overridden

_FIELDS: dict[str, tuple[str, type]] = {
    "column": ("feature", np.int32),
    "left": ("children_left", np.int32),
    "right": ("children_right", np.int32),
    "threshold": ("threshold", np.float64),
    "missing_left": ("missing_go_to_left", np.bool_),
    "cover": ("weighted_n_node_samples", np.float64),
}
_SCANNED_CELLS = 2**22
_LARGEST = float(np.finfo(np.float32).max)


def inputs(fitted: Any) -> Inputs:
    found = estimator.inputs(fitted)
    if not found.columns:
        return found
    return Inputs.named(replace(column, kind="numeric") for column in found.columns)


def read(fitted: Any, context: ReaderContext) -> Model:
    rows = context.rows
    check_rows(fitted, rows)
    if "sklearn.BaseGradientBoosting" in lineage(fitted):
        return _read_boosting(fitted, rows)
    classes = estimator.classes_of(fitted)
    predict = OnNumbers(estimator.Method.of(fitted, "predict_proba" if classes else "predict"))
    member = members.member_of(predict, lambda: _average(fitted, classes, rows))
    if classes:
        return classifier(fitted, member, classes)
    return regressor(fitted, member, _regression_outputs(fitted))


def check_rows(fitted: Any, rows: Table) -> None:
    check_cells(rows)
    if len(doubtful := _not_finite(rows)):  # let the model refuse NaN or infinity, if it does
        with safe_call():
            estimator.Method.of(fitted, "predict").raw(as_numbers(rows.take(doubtful)))


def is_tree(fitted: Any) -> bool:
    return "sklearn.BaseDecisionTree" in lineage(fitted) and not overridden(fitted, "sklearn")


@dataclass(frozen=True, eq=False)
class OnNumbers:
    method: estimator.Method

    def __call__(self, rows: Table) -> Floats:
        return self.method(as_numbers(rows))


def _not_finite(rows: Table) -> Indices:
    """The first row with a NaN and the first with a value too large for float32, if any."""
    found: dict[str, int] = {}
    for block in blocks(len(rows), _SCANNED_CELLS // len(rows.names)):
        cells = as_numbers(rows.take(block)).data
        for kind, is_such in (("gap", cells != cells), ("large", abs(cells) > _LARGEST)):
            if len(hits := is_such.nonzero()[0]):
                found.setdefault(kind, block.start + hits[0])
    return np.array(list(found.values()), np.intp)


def _regression_outputs(fitted: Any) -> int:
    return int(getattr(fitted, "estimators_", [fitted])[0].n_outputs_)


def _average(fitted: Any, classes: list[Any] | None, rows: Table) -> Trees:
    trees = getattr(fitted, "estimators_", [fitted])
    state = partial(_state, trees, *getattr(fitted, "estimators_features_", ()))
    return Encoder().trees(cached(fitted, state, lambda: _mean_of(trees, fitted, classes)), rows)


def _state(trees: Sequence[Any], *more: Any) -> list[Any]:
    """The trees' own arrays, not copied, and whatever more an ensemble is made from."""
    states = (tree.tree_.__getstate__() for tree in trees)
    arrays = [state[part] for state in states for part in ("nodes", "values")]
    return [*arrays, *map(np.ascontiguousarray, more)]


def _mean_of(trees: Sequence[Any], fitted: Any, classes: list[Any] | None) -> Ensemble:
    width = sum(map(len, classes)) if classes else _regression_outputs(fitted)
    members.check_size(sum(tree.tree_.node_count for tree in trees), width)
    values = [
        _probabilities(tree, classes) if classes else tree.tree_.value[:, :, 0] for tree in trees
    ]
    value = np.concatenate(values) / len(trees)
    ensemble = ensemble_of(trees, value, np.zeros(len(trees), np.intp), np.zeros(value.shape[1]))
    if "sklearn.BaseBagging" in lineage(fitted):  # each tree has its own draw of the columns
        drawn = fitted.estimators_features_
        sizes = [tree.tree_.node_count for tree in trees]
        place = np.repeat(starts(np.array([len(d) for d in drawn])), sizes) + ensemble.column
        column = np.where(ensemble.column == LEAF, LEAF, np.concatenate(drawn)[place])
        ensemble = replace(ensemble, column=column)
    return replace(ensemble, is_forest=True)


def _probabilities(tree: Any, classes: list[Any]) -> Floats:
    """Each node's share of every explained class."""
    shares = tree.tree_.value
    if len(classes) == 1 and shares.shape[2] < len(classes[0]):  # its sample missed a class
        shares = np.zeros((len(shares), 1, len(classes[0])))
        shares[:, :, tree.classes_.astype(np.intp)] = tree.tree_.value
    return np.hstack(
        [shares[:, i, int(len(known) == 2) : len(known)] for i, known in enumerate(classes)]
    )


def _read_boosting(fitted: Any, rows: Table) -> Model:
    labels = getattr(fitted, "classes_", None)
    outputs = fitted.estimators_.shape[1]
    method = estimator.Method.of(fitted, "predict" if labels is None else "decision_function")
    member = members.member_of(OnNumbers(method), lambda: _boosted(fitted, rows))
    objective = objectives.Objective()
    if labels is not None:
        objective = objectives.CLASS_MARGINS if outputs > 1 else objectives.LOG_ODDS
    if fitted.loss == "exponential":
        objective = objectives.HALF_LOG_ODDS
    return objectives.margin_model(fitted, member, objective, outputs, labels)


def _boosted(fitted: Any, rows: Table) -> Trees:
    start = fitted.init_
    constant = isinstance(start, str) or type(start).__name__ in (
        "DummyRegressor",
        "DummyClassifier",
    )
    if not constant or getattr(start, "strategy", "") == "stratified":
        raise NotTrees(f"it boosts from the predictions of a {type(start).__name__} (init)")
    trees = fitted.estimators_.ravel()
    members.check_size(sum(tree.tree_.node_count for tree in trees))
    offset = fitted._raw_predict_init(np.zeros((1, fitted.n_features_in_)))[0]

    def summed() -> Ensemble:
        value = np.concatenate([tree.tree_.value[:, 0] for tree in trees]) * fitted.learning_rate
        return ensemble_of(trees, value, np.arange(len(trees)) % len(offset), offset)

    state = partial(_state, trees, offset, fitted.learning_rate)
    return Encoder().trees(cached(fitted, state, summed), rows)


def ensemble_of(
    trees: Sequence[Any], value: Floats, first_output: Indices, offset: Floats
) -> Ensemble:
    sizes = np.array([tree.tree_.node_count for tree in trees])
    root = starts(sizes)
    nodes: dict[str, Any] = {
        field: np.empty(sizes.sum(), dtype) for field, (_, dtype) in _FIELDS.items()
    }
    for tree, first, size in zip(trees, root.tolist(), sizes.tolist(), strict=True):
        for field, (own, _) in _FIELDS.items():  # all fields of one tree, for the CPU cache
            nodes[field][first : first + size] = getattr(tree.tree_, own)
    np.maximum(nodes["column"], LEAF, out=nodes["column"])  # scikit-learn marks a leaf with -2
    splits = np.flatnonzero(nodes["column"] != LEAF)
    nodes["threshold"][splits] = float32_threshold(nodes["threshold"][splits])
    return Ensemble(root=root, first_output=first_output, offset=offset, value=value, **nodes)
