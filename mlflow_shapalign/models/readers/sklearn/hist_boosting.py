"""scikit-learn's HistGradientBoosting models."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.models.ensemble import LEAF, Ensemble, starts
from mlflow_shapalign.models.inputs.columns import Column, Inputs
from mlflow_shapalign.models.inputs.encoding import Encoder, category_index, check_cells
from mlflow_shapalign.models.model import Model, Trees
from mlflow_shapalign.models.readers import members, objectives
from mlflow_shapalign.models.readers.black_box import estimator
from mlflow_shapalign.models.readers.cache import cached
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.outputs import as_columns
from mlflow_shapalign.models.readers.sklearn.step_inputs import categorical_column

_WORDS_PER_SET = 8


def inputs(fitted: Any) -> Inputs:
    found = estimator.inputs(fitted)
    if not found.columns:
        return found
    known = _categories(fitted)
    return Inputs.named(
        categorical_column(column.name, known[i]) if i in known else Column(column.name, "numeric")
        for i, column in enumerate(found.columns)
    )


def read(fitted: Any, context: ReaderContext) -> Model:
    rows, known = context.rows, _categories(fitted)
    check_cells(rows, {i: category_index(values.tolist()) for i, values in known.items()})
    own = _Own(fitted, tuple(known))
    member = members.member_of(own.margin, lambda: _trees(own, rows))
    labels, outputs = getattr(fitted, "classes_", None), fitted.n_trees_per_iteration_
    if labels is not None:
        objective = objectives.CLASS_MARGINS if outputs > 1 else objectives.LOG_ODDS
    else:
        objective = objectives.LOG_SCALE if own.is_on_log_scale else objectives.Objective()
    return objectives.margin_model(fitted, member, objective, outputs, labels)


@dataclass(frozen=True, eq=False)
class _Own:
    model: Any
    categorical: tuple[int, ...]

    @property
    def is_on_log_scale(self) -> bool:
        return objectives.has_log_link(self.model._loss)

    def margin(self, rows: Table) -> Floats:
        if hasattr(self.model, "classes_"):
            return as_columns(self.model.decision_function(self._input(rows)))
        prediction = as_columns(self.model.predict(self._input(rows)))
        return np.log(prediction) if self.is_on_log_scale else prediction

    def encode(self, rows: Table) -> Floats:
        """The model's own encoding, which moves the categorical columns to the front."""
        return self.model._preprocess_X(self._input(rows), reset=False)

    def _input(self, rows: Table) -> Any:
        plain = rows if self.categorical else replace(rows, data=Encoder()(rows))
        return estimator.as_trained(self.model, plain)


def _categories(fitted: Any) -> dict[int, Any]:
    if fitted.is_categorical_ is None:
        return {}
    categories = fitted._preprocessor.named_transformers_["encoder"].categories_
    return dict(zip(np.flatnonzero(fitted.is_categorical_).tolist(), categories, strict=True))


def _trees(own: _Own, rows: Table) -> Trees:
    trees = [tree for one_round in own.model._predictors for tree in one_round]
    offset = own.model._baseline_prediction.ravel().astype(np.float64)
    arrays = [array for tree in trees for array in (tree.nodes, tree.raw_left_cat_bitsets)]
    ensemble = cached(own.model, lambda: [offset, *arrays], lambda: _ensemble(trees, offset))
    if not own.categorical:
        return Encoder().trees(ensemble, rows)
    return Trees(ensemble, own.encode, np.argsort(~own.model.is_categorical_, kind="stable"))


def _ensemble(trees: list[Any], offset: Floats) -> Ensemble:
    sizes = np.array([len(tree.nodes) for tree in trees])
    members.check_size(sizes.sum())
    nodes = np.frombuffer(b"".join(tree.nodes.tobytes() for tree in trees), trees[0].nodes.dtype)
    is_leaf = nodes["is_leaf"].astype(bool)
    categorical = nodes["is_categorical"].astype(bool) & ~is_leaf
    sets = [tree.raw_left_cat_bitsets for tree in trees]
    chosen = np.repeat(starts(np.array([len(s) for s in sets])), sizes) + nodes["bitset_idx"]
    return Ensemble(
        root=starts(sizes),
        first_output=np.arange(len(trees)) % len(offset),
        offset=offset,
        column=np.where(is_leaf, LEAF, nodes["feature_idx"]),
        left=nodes["left"].astype(np.intp),
        right=nodes["right"].astype(np.intp),
        threshold=nodes["num_threshold"].copy(),
        missing_left=nodes["missing_go_to_left"].astype(bool),
        cover=nodes["count"].astype(np.float64),
        value=nodes["value"][:, None].copy(),
        category_bounds=np.append(0, np.cumsum(categorical) * _WORDS_PER_SET),
        category_words=np.concatenate(sets)[chosen[categorical]].ravel(),
    )
