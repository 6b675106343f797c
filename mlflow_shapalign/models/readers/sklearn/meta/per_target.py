"""MultiOutputRegressor and MultiOutputClassifier: one model per target, side by side."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import joblib
import numpy as np

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.models.composition import function_of, sum_of
from mlflow_shapalign.models.ensemble import side_by_side
from mlflow_shapalign.models.inputs.columns import Inputs
from mlflow_shapalign.models.model import Member, Model, Trees
from mlflow_shapalign.models.readers.black_box import estimator
from mlflow_shapalign.models.readers.context import InputsOf, ReaderContext
from mlflow_shapalign.models.readers.outputs import classifier, regressor
from mlflow_shapalign.models.readers.sklearn.meta import parts


def inputs(fitted: Any, inputs_of: InputsOf) -> Inputs:
    return parts.shared_inputs(fitted, fitted.estimators_[:1], inputs_of)


def read(fitted: Any, context: ReaderContext) -> Model:
    models = [replace(context, y=None).read(one) for one in fitted.estimators_]
    first = models[0]
    alike = all(len(model.outputs) == 1 and model.scale == first.scale for model in models)
    if not alike or not all(any(member.form for member in model.members) for model in models):
        reason = first.members[0].why_black_box or "a target has more than two classes"
        return estimator.read(fitted, context, reason)
    fields: dict[str, Any] = {"scale": first.scale, "respond": first.respond}
    if first.own_output:
        fields["own_output"] = _Joined([model.output for model in models])
    if not first.classes:
        return joined(models, regressor(fitted, first.members[0], len(models), **fields))
    fields |= {"has_probabilities": first.has_probabilities, "threshold": first.threshold}
    classes = [model.classes[0] for model in models]
    return joined(models, classifier(fitted, first.members[0], classes, **fields))


def joined(models: list[Model], like: Model) -> Model:
    """Models of one output each, as the outputs of `like`. One member where they allow it."""
    if any(model.top for model in models):
        return function_of(models, partial(np.concatenate, axis=-1), like)
    members = [member for model in models for member in model.members]
    if len(members) == len(models) and (member := _as_one(members)):
        return replace(like, members=(member,))
    placed = map(parts.mapped, models, np.eye(len(models))[:, None])
    return sum_of(list(placed), [1.0] * len(models), like)


def _as_one(members: list[Member]) -> Member | None:
    predict = _Joined([member.predict for member in members])
    trees = [member.trees for member in members if member.trees]
    linear = [member.linear for member in members if member.linear]
    if len(trees) == len(members) and not any(one.combines_features for one in trees):
        return Member(predict, _joined_trees(trees))
    if len(linear) == len(members) and len({id(one.encode) for one in linear}) == 1:
        coefficients = np.hstack([one.coefficients for one in linear])
        offset = np.concatenate([one.offset for one in linear])
        return Member(predict, linear=replace(linear[0], coefficients=coefficients, offset=offset))
    return None


@dataclass(frozen=True, eq=False)
class _Joined:
    parts: list[Callable[[Table], Floats]]

    def __call__(self, rows: Table) -> Floats:
        return np.hstack([part(rows) for part in self.parts])


def _joined_trees(trees: list[Trees]) -> Trees:
    # Models with equal encoders share one block of columns.
    keys = [joblib.hash(one.encode) for one in trees]
    distinct = dict(zip(keys, trees, strict=True))
    widths = [len(one.source) for one in distinct.values()]
    first_column = dict(zip(distinct, np.cumsum([0, *widths[:-1]]), strict=True))
    return Trees(
        side_by_side([one.ensemble for one in trees], [first_column[key] for key in keys]),
        _Joined([one.encode for one in distinct.values()]),
        np.concatenate([one.source for one in distinct.values()]),
        max(one.tolerance for one in trees),
    )
