"""LightGBM's Booster and its scikit-learn wrappers."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mlflow_shapalign.data import Floats, Table
from mlflow_shapalign.errors import DataError, listed
from mlflow_shapalign.models.inputs.columns import (
    Column,
    Inputs,
    are_placeholders,
    with_underscores,
)
from mlflow_shapalign.models.inputs.encoding import (
    Categories,
    Encoder,
    category_index,
    check_cells,
    holds_categories,
    not_numeric,
    numbers,
)
from mlflow_shapalign.models.links import Sigmoid
from mlflow_shapalign.models.model import Model, Trees
from mlflow_shapalign.models.preprocessing import with_preprocessing
from mlflow_shapalign.models.readers import members, objectives
from mlflow_shapalign.models.readers.cache import cached
from mlflow_shapalign.models.readers.context import ReaderContext
from mlflow_shapalign.models.readers.lightgbm.dump import ZERO_BAND, Dump, booster_of, exported
from mlflow_shapalign.models.readers.objectives import Objective
from mlflow_shapalign.models.readers.outputs import as_columns


def inputs(fitted: Any) -> Inputs:
    booster = booster_of(fitted)
    names = booster.feature_name()
    if are_placeholders(names):
        return Inputs(len(names))
    known = booster.pandas_categorical or []
    declared = Dump.of([booster.model_to_string(1)]).declared_categorical if known else []
    if len(declared) != len(known):  # ordered categoricals are stored like numeric columns
        return Inputs.named(Column(name, respell=with_underscores) for name in names)
    categories = dict(zip(declared, map(tuple, known), strict=True))
    return Inputs.named(
        Column(
            name,
            "categorical" if i in categories else "numeric",
            categories.get(i),
            with_underscores,
        )
        for i, name in enumerate(names)
    )


def read(fitted: Any, context: ReaderContext) -> Model:
    booster, rows = booster_of(fitted), context.rows
    pieces = exported(booster)  # the only way to notice an edited leaf
    dump = cached(booster, lambda: map(str.encode, pieces), lambda: Dump.of(pieces))
    categories = _categories(booster.pandas_categorical or [], dump.declared_categorical, rows)
    check_cells(rows, categories)
    margin = _Margin(booster, categories, dump.divisor)
    member = members.member_of(margin, lambda: _trees(dump, categories, rows))
    objective = _objective(fitted, dump)
    model = objectives.margin_model(
        fitted, member, objective, dump.outputs, getattr(fitted, "classes_", None)
    )
    if isinstance(rows.data, np.ndarray) and rows.data.dtype.kind in "iu":
        model = with_preprocessing(model, _in_float32, np.arange(len(rows.names)))
    return model


@dataclass(frozen=True, eq=False)
class _Margin:
    booster: Any
    categories: Categories
    divisor: int

    def __call__(self, rows: Table) -> Floats:
        data = rows.data.astype("f8") if rows.is_sparse else numbers(rows, self.categories)
        raw = self.booster.predict(data, raw_score=True, num_threads=1)
        return as_columns(raw) / self.divisor


def _in_float32(rows: Table) -> Table:
    """LightGBM casts an array of integers to float32, but not a DataFrame of them."""
    return (
        replace(rows, data=rows.data.astype(np.float32)) if rows.data.dtype.kind in "iu" else rows
    )


def _trees(dump: Dump, categories: Categories, rows: Table) -> Trees:
    ensemble, zero_is_missing, coded = dump.contents
    encoder = Encoder(
        categories,
        zero_is_missing=tuple(zero_is_missing.tolist()),
        zero_band=ZERO_BAND,
        whole=tuple(column for column in coded.tolist() if column not in categories),
        round_codes=np.trunc,
    )
    return encoder.trees(ensemble, rows)


def _categories(known: list[list[Any]], declared: list[int], rows: Table) -> Categories:
    """LightGBM keeps the categories of each category column, but not which columns those were."""
    if not known or not holds_categories(rows):
        return {}
    found = not_numeric(rows)
    typed = [i for i in found if rows.is_frame and rows.data.dtypes.iloc[i] == "category"]
    candidates = [typed, sorted({*declared, *found}), found, declared]
    if len(declared) == len(known) and not typed:
        candidates.insert(0, declared)
    for columns in candidates:
        if len(columns) == len(known):
            return dict(zip(columns, map(category_index, known), strict=True))
    raise DataError(
        f"The model was trained on {len(known)} category columns, but X has {len(found)}: "
        f"{listed(rows.names[i] for i in found) or 'none'}. Give them their dtypes from training."
    )


def _objective(fitted: Any, dump: Dump) -> Objective:
    name, *words = dump.header.get("objective", "custom").split(" ")
    sigmoid = Sigmoid(float(dict(word.partition(":")[::2] for word in words).get("sigmoid", 1)))
    objective = {
        "binary": replace(objectives.LOG_ODDS, respond=sigmoid),
        "multiclass": objectives.CLASS_MARGINS,
        "multiclassova": replace(objectives.CLASS_MARGINS, respond=sigmoid),
        "cross_entropy": replace(objectives.LOG_ODDS, task="regression"),
        "cross_entropy_lambda": Objective(respond=_softplus),
        **dict.fromkeys(("poisson", "gamma", "tweedie"), objectives.LOG_SCALE),
        **dict.fromkeys(("lambdarank", "rank_xendcg"), objectives.RANKING),
    }.get(name, Objective(respond=_signed_square, unit="root") if "sqrt" in words else Objective())
    if name == "custom" and dump.outputs > 1:
        objective = objectives.DECISION_SCORE
    return objectives.for_wrapper(objective, fitted, custom=name == "custom")


def _softplus(margin: Floats) -> Floats:
    return np.logaddexp(0, margin)


def _signed_square(margin: Floats) -> Floats:
    return margin * np.abs(margin)
