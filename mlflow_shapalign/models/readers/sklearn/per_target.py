"""MultiOutputRegressor and MultiOutputClassifier: one model per target, side by side."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.models import dispatch, members
from mlflow_shapalign.models.context import ReaderContext
from mlflow_shapalign.models.ensemble import side_by_side
from mlflow_shapalign.models.inputs.columns import Inputs
from mlflow_shapalign.models.model import Member, Model, Trees
from mlflow_shapalign.models.readers.black_box import estimator


def inputs(source: Any) -> Inputs:
    first = dispatch.inputs_of(source.estimators_[0])
    return first if first.columns else estimator.inputs(source)


def read(source: Any, given: ReaderContext) -> Model:
    models = [dispatch.model_of(one, replace(given, y=None)) for one in source.estimators_]
    first = models[0]
    trees = [member.trees for model in models for member in model.members if member.trees]
    alike = all(len(model.outputs) == 1 and model.scale == first.scale for model in models)
    if not alike or len(trees) != len(models):
        reason = first.members[0].why_black_box or "a target has more than two classes"
        return estimator.read(source, given, reason)
    member = Member(_Joined([model.members[0].predict for model in models]), _joined(trees))
    details = {"scale": first.scale, "respond": first.respond}
    if not first.classes:
        return members.regressor(source, member, len(models), **details)
    details |= {"has_probabilities": first.has_probabilities, "threshold": first.threshold}
    return members.classifier(source, member, [model.classes[0] for model in models], **details)


@dataclass(frozen=True, eq=False)
class _Joined:
    parts: list[Callable[[Table], Floats]]

    def __call__(self, rows: Table) -> Floats:
        return np.hstack([part(rows) for part in self.parts])


def _joined(trees: list[Trees]) -> Trees:
    encoders = members.shared([one.encode for one in trees])
    distinct = {id(encode): one for encode, one in zip(encoders, trees, strict=True)}
    widths = [len(one.source) for one in distinct.values()]
    first_column = dict(zip(distinct, np.cumsum([0, *widths[:-1]]), strict=True))
    return Trees(
        side_by_side([one.ensemble for one in trees], [first_column[id(e)] for e in encoders]),
        _Joined([one.encode for one in distinct.values()]),
        np.concatenate([one.source for one in distinct.values()]),
        max(one.tolerance for one in trees),
    )
