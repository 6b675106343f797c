"""MultiOutputRegressor and MultiOutputClassifier: one model per target, side by side."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import joblib
import numpy as np

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.models.ensemble import side_by_side
from mlflow_shapalign.models.inputs.columns import Inputs
from mlflow_shapalign.models.model import Member, Model, Trees
from mlflow_shapalign.models.readers.black_box import estimator
from mlflow_shapalign.models.readers.context import InputsOf, ReaderContext
from mlflow_shapalign.models.readers.outputs import classifier, regressor


def inputs(fitted: Any, inputs_of: InputsOf) -> Inputs:
    first = inputs_of(fitted.estimators_[0])
    return first if first.columns else estimator.inputs(fitted)


def read(fitted: Any, context: ReaderContext) -> Model:
    models = [replace(context, y=None).read(one) for one in fitted.estimators_]
    first = models[0]
    trees = [member.trees for model in models for member in model.members if member.trees]
    alike = all(len(model.outputs) == 1 and model.scale == first.scale for model in models)
    if not alike or len(trees) != len(models):
        reason = first.members[0].why_black_box or "a target has more than two classes"
        return estimator.read(fitted, context, reason)
    member = Member(_Joined([model.members[0].predict for model in models]), _joined(trees))
    fields = {"scale": first.scale, "respond": first.respond}
    if not first.classes:
        return regressor(fitted, member, len(models), **fields)
    fields |= {"has_probabilities": first.has_probabilities, "threshold": first.threshold}
    return classifier(fitted, member, [model.classes[0] for model in models], **fields)


@dataclass(frozen=True, eq=False)
class _Joined:
    parts: list[Callable[[Table], Floats]]

    def __call__(self, rows: Table) -> Floats:
        return np.hstack([part(rows) for part in self.parts])


def _joined(trees: list[Trees]) -> Trees:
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
