"""PCA and its like before a linear model. They mix columns, yet the whole is still linear."""

from dataclasses import replace
from typing import Any

import numpy as np

from mlflow_shapalign.data import Table
from mlflow_shapalign.models.model import Linear, Member, Model
from mlflow_shapalign.models.preprocessing import Step, with_preprocessing
from mlflow_shapalign.models.probing import MIXED
from mlflow_shapalign.models.readers.sklearn.linear import finite_numbers
from mlflow_shapalign.models.readers.sklearn.step_inputs import AFFINE_SCALERS, builtin_name

_PROJECTIONS = (
    "FactorAnalysis",
    "FastICA",
    "GaussianRandomProjection",
    "IncrementalPCA",
    "LinearDiscriminantAnalysis",
    "PCA",
    "SparseRandomProjection",
    "TruncatedSVD",
)
_MOST_COLUMNS = 4_000  # the coefficients are found from a square table of this size


def first_projection(steps: list[Any], model: Model) -> int | None:
    """The first step from which on the pipeline is linear, if a projection is among those."""
    if not all(member.linear for member in model.members):
        return None
    first = None
    for position, step in reversed(list(enumerate(steps))):
        name = builtin_name(step)
        if name in _PROJECTIONS and step.n_features_in_ <= _MOST_COLUMNS:
            first = position
        elif name not in AFFINE_SCALERS or getattr(step, "clip", False):
            break
    return first


def before_projection(model: Model, projection: Step, columns: int) -> Model:
    """The linear model as a function of the projection's input, which has this many columns."""
    basis = Table.of(np.eye(columns + 1, columns))  # the last row is zero

    def project(rows: Table) -> Table:
        return projection(replace(rows, data=finite_numbers(rows)))

    def as_linear(member: Member) -> Member:
        outputs = member.predict(basis)
        linear = Linear(outputs[:-1] - outputs[-1], outputs[-1], finite_numbers, np.arange(columns))
        return replace(member, linear=linear, why_black_box="")

    projected = len(project(basis.take(slice(1))).names)
    model = with_preprocessing(model, project, np.full(projected, MIXED))
    return replace(model, members=tuple(map(as_linear, model.members)))
