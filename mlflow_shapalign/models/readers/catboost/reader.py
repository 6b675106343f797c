"""CatBoost's models."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.errors import DataError, UnsupportedModelError
from mlflow_shapalign.models.inputs.columns import Column, Inputs, Kind
from mlflow_shapalign.models.inputs.encoding import check_cells, numbers
from mlflow_shapalign.models.links import Sigmoid
from mlflow_shapalign.models.model import Model, Trees
from mlflow_shapalign.models.preprocessing import with_preprocessing
from mlflow_shapalign.models.readers import members, objectives
from mlflow_shapalign.models.readers.catboost.dump import read_trees
from mlflow_shapalign.models.readers.catboost.loss import RANKING_PREFIXES, training_parameters
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.members import NotTrees
from mlflow_shapalign.models.readers.objectives import Objective
from mlflow_shapalign.models.readers.outputs import as_columns

_OBJECTIVES = {
    **dict.fromkeys(("Logloss", "CrossEntropy", "Focal"), objectives.LOG_ODDS),
    **dict.fromkeys(
        ("MultiLogloss", "MultiCrossEntropy"), replace(objectives.LOG_ODDS, task="multilabel")
    ),
    **dict.fromkeys(("Poisson", "Tweedie", "LogLinQuantile"), objectives.LOG_SCALE),
    "MultiClass": objectives.CLASS_MARGINS,
    "MultiClassOneVsAll": replace(objectives.CLASS_MARGINS, respond=Sigmoid()),
    "MultiQuantile": objectives.QUANTILES,
}


def inputs(fitted: Any) -> Inputs:
    if not fitted.is_fitted():
        raise UnsupportedModelError(f"The {type(fitted).__name__} is not fitted. Call fit first.")
    names = fitted.feature_names_
    if names == [str(position) for position in range(len(names))]:
        return Inputs(len(names))
    kinds: dict[int, Kind] = dict.fromkeys(_not_numbers(fitted), "unknown")
    kinds |= dict.fromkeys(fitted.get_cat_feature_indices(), "categorical")
    return Inputs.named(Column(name, kinds.get(i, "numeric")) for i, name in enumerate(names))


def read(fitted: Any, context: ReaderContext) -> Model:
    if context.rows.is_frame and any(dtype.kind in "mM" for dtype in context.rows.data.dtypes):
        model = read(fitted, context.after(_times_as_numbers))
        return with_preprocessing(model, _times_as_numbers, np.arange(len(context.rows.names)))
    rows, other = context.rows, _not_numbers(fitted)
    check_cells(rows.select([name for i, name in enumerate(rows.names) if i not in other]))
    for table in filter(None, (rows, context.background)):
        _check_no_missing(table, fitted.get_cat_feature_indices())
    own = _Own(fitted)
    params = training_parameters(fitted)
    member = members.member_of(own.margin, lambda: _trees(own, rows))
    outputs = own.margin(rows.take(slice(1))).shape[1]
    loss = params.get("loss_function", "").partition(":")[0]
    if loss == "RMSEWithUncertainty":  # the second output is the spread
        member, outputs = members.with_mapped_outputs(member, np.array([[1.0], [0.0]])), 1
    labels = fitted.classes_ if len(fitted.classes_) else None
    objective = _OBJECTIVES.get(
        loss, objectives.RANKING if loss.startswith(RANKING_PREFIXES) else Objective()
    )
    if labels is not None and objective.task == "regression":  # a custom loss
        objective = objectives.CLASS_MARGINS if outputs > 1 else objectives.LOG_ODDS
    if objective.task == "binary":
        objective = replace(
            objective, threshold=fitted._object._get_binclass_probability_threshold()
        )
    return objectives.margin_model(
        fitted, member, objectives.for_wrapper(objective, fitted), outputs, labels
    )


@dataclass(frozen=True, eq=False)
class _Own:
    """What CatBoost computes itself."""

    model: Any

    def margin(self, rows: Table) -> Floats:
        import catboost

        # The base class's method, because a ranker's own takes no prediction type.
        raw = catboost.CatBoost.predict(
            self.model, _pool(self.model, rows), "RawFormulaVal", thread_count=1
        )
        return as_columns(raw)


def _times_as_numbers(rows: Table) -> Table:
    """Dates and durations as their underlying integers, which is how CatBoost reads them."""
    times = {label: "int64" for label, dtype in rows.data.dtypes.items() if dtype.kind in "mM"}
    return replace(rows, data=rows.data.astype(times))


def _check_no_missing(rows: Table, categorical: list[int]) -> None:
    """CatBoost's own error gives the column's position, but not its name."""
    for name in (rows.names[position] for position in categorical):
        if rows.select([name]).frame()[name].hasnans:
            raise DataError(
                f"CatBoost takes no missing value in the categorical column {name!r}. "
                "Fill its empty cells as they were filled for training."
            )


def _not_numbers(model: Any) -> list[int]:
    kinds = ("cat", "text", "embedding")
    return [i for kind in kinds for i in getattr(model, f"get_{kind}_feature_indices")()]


def _trees(own: _Own, rows: Table) -> Trees:
    if _not_numbers(own.model) != own.model.get_cat_feature_indices():
        raise NotTrees("it splits on features that it computes from text or embeddings")
    return read_trees(own.model, rows)


def _pool(model: Any, rows: Table) -> Any:
    """A Pool of copied rows, because CatBoost makes the arrays that it is given read-only."""
    import catboost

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
