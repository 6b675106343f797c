"""CatBoost's models."""

from dataclasses import dataclass, replace
from typing import Any

import catboost
import numpy as np
import pandas as pd

from mlflow_shapalign.data import Floats, Indices, Table
from mlflow_shapalign.errors import UnsupportedModelError
from mlflow_shapalign.models import members
from mlflow_shapalign.models.calling import behind
from mlflow_shapalign.models.context import ReaderContext
from mlflow_shapalign.models.inputs.columns import Column, Inputs, Kind
from mlflow_shapalign.models.inputs.encoding import Encoder, check_cells, numbers
from mlflow_shapalign.models.links import Sigmoid
from mlflow_shapalign.models.members import NotTrees, Objective
from mlflow_shapalign.models.model import Model, Trees
from mlflow_shapalign.models.readers.catboost.dump import read_parts

_RANKING = ("Pair", "Yeti", "LambdaMart", "Stochastic", "Query", "Group")  # how such losses begin
_OBJECTIVES = {
    **dict.fromkeys(("Logloss", "CrossEntropy", "Focal"), members.LOG_ODDS),
    **dict.fromkeys(
        ("MultiLogloss", "MultiCrossEntropy"), replace(members.LOG_ODDS, task="multilabel")
    ),
    **dict.fromkeys(("Poisson", "Tweedie"), members.LOG_SCALE),
    "MultiClass": members.CLASS_MARGINS,
    "MultiClassOneVsAll": replace(members.CLASS_MARGINS, respond=Sigmoid()),
    "MultiQuantile": members.QUANTILES,
}


def inputs(source: Any) -> Inputs:
    if not source.is_fitted():
        raise UnsupportedModelError(f"The {type(source).__name__} is not fitted. Call fit first.")
    names = source.feature_names_
    if names == [str(position) for position in range(len(names))]:
        return Inputs(len(names))
    kinds: dict[int, Kind] = dict.fromkeys(_not_numbers(source), "unknown")
    kinds |= dict.fromkeys(source.get_cat_feature_indices(), "categorical")
    return Inputs.named(Column(name, kinds.get(i, "numeric")) for i, name in enumerate(names))


def read(source: Any, given: ReaderContext) -> Model:
    if given.rows.is_frame and any(dtype.kind in "mM" for dtype in given.rows.data.dtypes):
        model = read(source, given.through(_times_as_numbers))
        return behind(model, _times_as_numbers, np.arange(len(given.rows.names)))
    rows, other = given.rows, _not_numbers(source)
    check_cells(rows.select([name for i, name in enumerate(rows.names) if i not in other]))
    own = _Own(source)
    params = source.get_all_params() if "params" in source.get_metadata() else {}  # a sum has none
    member = members.member_of(own.margin, lambda: _trees(own, rows))
    # On trees that are not symmetric, CatBoost's own values can miss its own predictions.
    symmetric = params.get("grow_policy", "SymmetricTree") == "SymmetricTree"
    if member.trees is None and symmetric and other == source.get_cat_feature_indices():
        member = replace(member, own_path_dependent=own.path_dependent)
    outputs = own.margin(rows.take(slice(1))).shape[1]
    loss = params.get("loss_function", "").partition(":")[0]
    if loss == "RMSEWithUncertainty":  # the second output is the spread
        member, outputs = members.mapped(member, np.array([[1.0], [0.0]])), 1
    classes = source.classes_ if len(source.classes_) else None
    objective = _OBJECTIVES.get(loss, members.RANKING if loss.startswith(_RANKING) else Objective())
    if classes is not None and objective.task == "regression":  # a custom loss
        objective = members.CLASS_MARGINS if outputs > 1 else members.LOG_ODDS
    if objective.task == "binary":
        objective = replace(
            objective, threshold=source._object._get_binclass_probability_threshold()
        )
    return members.booster(source, member, members.as_wrapped(objective, source), outputs, classes)


@dataclass(frozen=True, eq=False)
class _Own:
    """What CatBoost computes itself."""

    model: Any

    def margin(self, rows: Table) -> Floats:
        # The base class, as a ranker's predict takes no prediction type.
        raw = catboost.CatBoost.predict(
            self.model, _pool(self.model, rows), "RawFormulaVal", thread_count=1
        )
        return members.as_columns(raw)

    def path_dependent(self, rows: Table) -> Floats:
        values = self.model.get_feature_importance(
            _pool(self.model, rows), type="ShapValues", thread_count=1
        )
        return values.reshape(len(rows), -1, len(rows.names) + 1).transpose(0, 2, 1)


@dataclass(frozen=True, eq=False)
class _WithOutcomes:
    """The numeric features, then the outcome of each categorical split."""

    numeric: Indices
    stumps: Any

    def __call__(self, rows: Table) -> Floats:
        cells = Encoder()(rows.select([rows.names[i] for i in self.numeric]))
        if self.stumps is None:
            return cells
        outcomes = self.stumps.calc_leaf_indexes(_pool(self.stumps, rows), thread_count=1)
        return np.hstack([cells, outcomes])


def _times_as_numbers(rows: Table) -> Table:
    """CatBoost alone takes dates and durations, as the integers that they are stored as."""
    times = {label: "int64" for label, dtype in rows.data.dtypes.items() if dtype.kind in "mM"}
    return replace(rows, data=rows.data.astype(times))


def _not_numbers(model: Any) -> list[int]:
    kinds = ("cat", "text", "embedding")
    return [i for kind in kinds for i in getattr(model, f"get_{kind}_feature_indices")()]


def _trees(own: _Own, rows: Table) -> Trees:
    if _not_numbers(own.model) != own.model.get_cat_feature_indices():
        raise NotTrees("it splits on features that it computes from text or embeddings")
    parts = read_parts(own.model)
    if len(parts.source) == len(parts.numeric) == len(rows.names):
        return Encoder().trees(parts.ensemble, rows)
    return Trees(parts.ensemble, _WithOutcomes(parts.numeric, parts.stumps), parts.source)


def _pool(model: Any, rows: Table) -> Any:
    """Always of a copy, because CatBoost makes the arrays that it is given read-only."""
    other = _not_numbers(model)
    if rows.is_sparse:
        data = rows.data.copy()
    elif other:
        data = _plain_frame(rows, other)
    else:
        data = numbers(rows).astype(np.float32)
    return catboost.Pool(
        data,
        cat_features=model.get_cat_feature_indices() or None,
        text_features=model.get_text_feature_indices() or None,
        embedding_features=model.get_embedding_feature_indices() or None,
        feature_names=model.feature_names_,
        thread_count=1,
    )


def _plain_frame(rows: Table, other: list[int]) -> pd.DataFrame:
    numeric = [name for i, name in enumerate(rows.names) if i not in other]
    columns = dict(zip(numeric, numbers(rows.select(numeric)).astype(np.float32).T, strict=True))
    for name, column in rows.select([rows.names[i] for i in other]).frame().items():
        known = isinstance(column.dtype, np.dtype | pd.CategoricalDtype)
        columns[name] = (column if known else column.astype(object)).reset_index(drop=True)
    return pd.DataFrame({name: columns[name] for name in rows.names})
