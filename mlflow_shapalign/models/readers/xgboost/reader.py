"""XGBoost's Booster and its scikit-learn wrappers."""

import json
from ast import literal_eval
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xgboost

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.errors import CellError, DataError, listed
from mlflow_shapalign.models import members
from mlflow_shapalign.models.calling import ONE_AT_A_TIME
from mlflow_shapalign.models.context import ReaderContext
from mlflow_shapalign.models.inputs.columns import Column, Inputs
from mlflow_shapalign.models.inputs.encoding import (
    Categories,
    Encoder,
    category_index,
    check_cells,
    holds_categories,
    numbers,
)
from mlflow_shapalign.models.members import Objective
from mlflow_shapalign.models.model import Model, Trees
from mlflow_shapalign.models.readers.xgboost.dump import (
    LOG_OBJECTIVES,
    Dump,
    names_in,
    read_ensemble,
)

_TOLERANCE = 1e-5  # XGBoost adds its leaves in float32
_OBJECTIVES = {
    "binary:logistic": members.LOG_ODDS,
    "binary:logitraw": members.LOG_ODDS,
    "binary:hinge": members.DECISION_SCORE,
    "reg:logistic": replace(members.LOG_ODDS, task="regression"),
    "reg:quantileerror": members.QUANTILES,
    "reg:expectileerror": members.QUANTILES,
    "multi:softprob": members.CLASS_MARGINS,
    "multi:softmax": members.CLASS_MARGINS,
    **dict.fromkeys(LOG_OBJECTIVES, members.LOG_SCALE),
    **dict.fromkeys(("rank:pairwise", "rank:ndcg", "rank:map"), members.RANKING),
}


def inputs(source: Any) -> Inputs:
    booster = _booster(source)
    if not booster.feature_names:
        return Inputs(booster.num_features())
    coded = _categorical_columns(booster)
    known = Dump.of(booster).categories() if coded else {}
    return Inputs.named(
        Column(name, "categorical", tuple(known[i]) if i in known else None, _respell)
        if i in coded
        else Column(name, "numeric", respell=_respell)
        for i, name in enumerate(booster.feature_names)
    )


def read(source: Any, given: ReaderContext) -> Model:
    booster, rows = _booster(source), given.rows
    learner = json.loads(booster.save_config())["learner"]
    linear = learner["gradient_booster"]["name"] == "gblinear"
    outputs = max(int(learner["learner_model_param"][key]) for key in ("num_class", "num_target"))
    # A wrapper stops at the best iteration, and a Booster does not.
    best = None if source is booster or linear else booster.attr("best_iteration")
    missing = getattr(source, "missing", None)
    margin = _Margin(
        booster,
        _categories(booster, given),
        np.nan if missing is None else float(missing),
        0 if best is None else int(best) + 1,
        linear,
    )
    check_cells(rows, margin.categories)
    member = members.member_of(margin, lambda: _trees(margin, outputs, rows))
    objective = members.as_wrapped(
        _OBJECTIVES.get(learner["objective"]["name"], Objective()), source
    )
    if objective.task == "binary" and outputs > 1:
        objective = replace(objective, task="multilabel")
    return members.booster(source, member, objective, outputs)


@dataclass(frozen=True, eq=False)
class _Margin:
    booster: Any
    categories: Categories
    missing: float
    rounds: int
    linear: bool

    def __call__(self, rows: Table) -> Floats:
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
        return members.as_columns(raw)


def _booster(source: Any) -> Any:
    return source if isinstance(source, xgboost.Booster) else source.get_booster()


def _respell(name: str) -> str:
    """XGBoost joins the levels of a MultiIndex with spaces."""
    with suppress(ValueError, SyntaxError):
        if name.startswith("(") and isinstance(levels := literal_eval(name), tuple):
            return " ".join(map(str, levels))
    return name


def _categorical_columns(booster: Any) -> list[int]:
    return [column for column, kind in enumerate(booster.feature_types or ()) if kind == "c"]


def _trees(margin: _Margin, outputs: int, rows: Table) -> Trees:
    ensemble = read_ensemble(Dump.of(margin.booster), margin.rounds, outputs)
    whole = tuple(set(_categorical_columns(margin.booster)) - set(margin.categories))
    encoder = Encoder(margin.categories, absent=np.nan, missing=margin.missing, whole=whole)
    return encoder.trees(ensemble, rows, _TOLERANCE)


def _categories(booster: Any, given: ReaderContext) -> Categories:
    coded = _categorical_columns(booster)
    if not coded or not holds_categories(given.rows):
        return {}
    known = Dump.of(booster).categories()  # of the whole: some releases drop them from a slice
    frames = [table.frame() for table in (given.rows, given.background) if table is not None]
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
    """Releases 3.1 and 3.2 cut UTF-8 names by their lengths in letters, in the input as well."""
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
            raise CellError(
                f"XGBoost cannot predict categories that it never saw, and the column "
                f"{column.name!r} has {listed(unseen)}. It knows {listed(known)}. "
                "Drop those rows, or set them missing."
            )
