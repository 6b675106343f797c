"""XGBoost's Booster and its scikit-learn wrappers."""

import json
from ast import literal_eval
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.errors import DataError, listed
from mlflow_shapalign.models.inputs.columns import Column, Inputs
from mlflow_shapalign.models.inputs.encoding import (
    Categories,
    Encoder,
    as_numbers,
    category_index,
    check_cells,
    holds_categories,
    numbers,
)
from mlflow_shapalign.models.model import Linear, Member, Model, Trees
from mlflow_shapalign.models.readers import members, objectives
from mlflow_shapalign.models.readers.cache import cached
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.objectives import Objective
from mlflow_shapalign.models.readers.outputs import as_columns
from mlflow_shapalign.models.readers.xgboost.dump import (
    LOG_OBJECTIVES,
    Dump,
    booster_of,
    names_in,
)
from mlflow_shapalign.models.safe_call import ONE_AT_A_TIME

_TOLERANCE = 1e-5  # XGBoost adds its leaves in float32
_OBJECTIVES = {
    "binary:logistic": objectives.LOG_ODDS,
    "binary:logitraw": objectives.LOG_ODDS,
    "binary:hinge": objectives.DECISION_SCORE,
    "reg:logistic": replace(objectives.LOG_ODDS, task="regression"),
    "reg:quantileerror": objectives.QUANTILES,
    "reg:expectileerror": objectives.QUANTILES,
    "multi:softprob": objectives.CLASS_MARGINS,
    "multi:softmax": objectives.CLASS_MARGINS,
    **dict.fromkeys(LOG_OBJECTIVES, objectives.LOG_SCALE),
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map"), objectives.RANKING),
}


def inputs(fitted: Any) -> Inputs:
    booster = booster_of(fitted)
    if not booster.feature_names:
        return Inputs(booster.num_features())
    coded = _categorical_columns(booster)
    columns = tuple(
        Column(name, "categorical" if i in coded else "numeric", respell=_respell)
        for i, name in enumerate(booster.feature_names)
    )
    return Inputs(len(columns), columns, lambda: Dump.of(booster).categories() if coded else {})


def read(fitted: Any, context: ReaderContext) -> Model:
    booster, rows = booster_of(fitted), context.rows
    dump = cached(booster, lambda: [booster.save_raw("ubj")], lambda: Dump.of(booster))
    learner = json.loads(booster.save_config())["learner"]
    linear = learner["gradient_booster"]["name"] == "gblinear"
    outputs = max(int(learner["learner_model_param"][key]) for key in ("num_class", "num_target"))
    # A wrapper stops at the best iteration, and a Booster does not.
    best = None if fitted is booster or linear else booster.attr("best_iteration")
    missing = getattr(fitted, "missing", None)
    margin = _Margin(
        booster,
        _categories(booster, dump, context),
        np.nan if missing is None else float(missing),
        0 if best is None else int(best) + 1,
        linear,
    )
    check_cells(rows, margin.categories)
    if linear:
        member = Member(margin, linear=_linear(dump, margin, outputs))
    else:
        member = members.member_of(margin, lambda: _trees(dump, margin, outputs, rows))
    objective = objectives.for_wrapper(
        _OBJECTIVES.get(learner["objective"]["name"], Objective()), fitted
    )
    if objective.task == "binary" and outputs > 1:
        objective = replace(objective, task="multilabel")
    return objectives.margin_model(fitted, member, objective, outputs)


@dataclass(frozen=True, eq=False)
class _Margin:
    booster: Any
    categories: Categories
    missing: float
    rounds: int
    linear: bool

    def __call__(self, rows: Table) -> Floats:
        import xgboost

        data = rows.data if rows.is_sparse else numbers(rows, self.categories)
        with xgboost.config_context(verbosity=0):
            if self.linear:
                matrix = xgboost.DMatrix(data, missing=self.missing)
                with ONE_AT_A_TIME:
                    raw = self.booster.predict(matrix, output_margin=True, validate_features=False)
            else:
                raw = self.booster.inplace_predict(
                    data,
                    iteration_range=(0, self.rounds),
                    predict_type="margin",
                    missing=self.missing,
                    validate_features=False,
                )
        return as_columns(raw)


def _respell(name: str) -> str:
    """XGBoost joins the levels of a MultiIndex with spaces."""
    with suppress(ValueError, SyntaxError):
        if name.startswith("(") and isinstance(levels := literal_eval(name), tuple):
            return " ".join(map(str, levels))
    return name


def _categorical_columns(booster: Any) -> list[int]:
    return [column for column, kind in enumerate(booster.feature_types or ()) if kind == "c"]


def _trees(dump: Dump, margin: _Margin, outputs: int, rows: Table) -> Trees:
    ensemble = dump.ensemble(margin.rounds, outputs)
    whole = tuple(set(_categorical_columns(margin.booster)) - set(margin.categories))
    encoder = Encoder(margin.categories, absent=np.nan, missing=margin.missing, whole=whole)
    return encoder.trees(ensemble, rows, _TOLERANCE)


def _linear(dump: Dump, margin: _Margin, outputs: int) -> Linear:
    """gblinear. Its last row of weights is the bias, to which XGBoost adds the base score."""
    coefficients = np.reshape(dump.model["weights"], (-1, outputs))[:-1]
    offset = margin(Table.of(np.zeros((1, len(coefficients)))))[0]
    encode = _MissingAsZero(margin.missing)
    return Linear(coefficients, offset, encode, np.arange(len(coefficients)), _TOLERANCE)


@dataclass(frozen=True)
class _MissingAsZero:
    missing: float

    def __call__(self, rows: Table) -> Any:
        cells = as_numbers(rows).data.astype(np.float64)
        stored = cells.data if rows.is_sparse else cells
        stored[np.isnan(stored) | (stored == self.missing)] = 0
        return cells


def _categories(booster: Any, dump: Dump, context: ReaderContext) -> Categories:
    coded = _categorical_columns(booster)
    if not coded or not holds_categories(context.rows):
        return {}
    known = dump.categories()
    frames = [table.frame() for table in (context.rows, context.background) if table is not None]
    categories = {}
    for position in coded:
        columns = [frame.iloc[:, position] for frame in frames]
        if position in known and not _stored_garbled(columns[0], known[position]):
            categories[position] = category_index(known[position])
            _refuse_unseen(columns, categories[position])
        elif isinstance(columns[0].dtype, pd.CategoricalDtype):  # XGBoost takes the user's codes
            categories[position] = category_index(columns[0].cat.categories)
        elif not pd.api.types.is_numeric_dtype(columns[0]):
            raise DataError(
                f"This XGBoost model does not store the categories of {columns[0].name!r}, as "
                "releases from 3.1 on do. Give the column its category dtype from training."
            )
    return categories


def _stored_garbled(column: pd.Series, stored: list[Any]) -> bool:
    """Whether the stored names are these, garbled by a bug in XGBoost 3.1 and 3.2.

    Those releases count characters where they mean bytes, both in training and in prediction.
    """
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return False
    names = list(map(str, column.cat.categories))
    cut = names_in("".join(names).encode(), np.cumsum([0, *map(len, names)]))
    garbled = cut == stored and cut != names
    if garbled and len(set(cut)) < len(cut):
        raise DataError(
            f"This XGBoost release confuses the categories of {column.name!r} in its own "
            "predictions, as their names are not ASCII. Rename them or upgrade, and train again."
        )
    return garbled


def _refuse_unseen(columns: list[pd.Series], known: pd.Index) -> None:
    for column in columns:
        found = category_index(column.dropna().unique().tolist())
        if len(unseen := found[~found.isin(known)]):
            raise DataError(
                f"XGBoost cannot predict categories that it never saw, and the column "
                f"{column.name!r} has some. Drop those rows, or set them missing.",
                detail=f"The column has {listed(unseen)}, and the model knows {listed(known)}.",
            )
