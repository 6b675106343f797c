"""What scikit-learn's transformers know of the columns that they take."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from mlflow_shapalign.models.inputs.columns import Column
from mlflow_shapalign.models.wrappers import lineage, unwrap

ENCODERS = ("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
AFFINE_SCALERS = ("MaxAbsScaler", "MinMaxScaler", "RobustScaler", "StandardScaler")
SCALERS = (*AFFINE_SCALERS, "Binarizer", "PowerTransformer", "QuantileTransformer")
_TAKE_NUMBERS = (
    *SCALERS,
    "KBinsDiscretizer",
    "Normalizer",
    "PCA",
    "PolynomialFeatures",
    "SplineTransformer",
)


def builtin_name(step: Any) -> str:
    """The class name of one of scikit-learn's own steps, and "" for any other or a subclass."""
    package, _, name = next(lineage(step)).partition(".")
    return name if package == "sklearn" else ""


def is_passthrough(step: Any) -> bool:
    if step is None or isinstance(step, str):
        return step != "drop"
    is_sampler = hasattr(step, "fit_resample")  # imbalanced-learn resamples only while fitting
    return is_sampler or (builtin_name(step) == "FunctionTransformer" and step.func is None)


def branches(transformer: Any) -> Iterator[tuple[Any, Any, list[int], slice]]:
    """A ColumnTransformer's steps, with their selections, input positions and output positions."""
    for name, step, selection in transformer.transformers_:
        outputs = transformer.output_indices_[name]
        if outputs.stop > outputs.start:
            yield step, selection, list(transformer._transformer_to_input_indices[name]), outputs


def categorical_column(name: str, categories: Any) -> Column:
    return Column(name, "categorical", tuple(c for c in categories.tolist() if not pd.isna(c)))


def described(steps: Sequence[Any], columns: list[Column]) -> list[Column]:
    """The columns, with the kinds and categories that the first step to use them expects."""
    if not steps:
        return columns
    step, *rest = map(unwrap, steps)
    name = builtin_name(step)
    if is_passthrough(step):
        return described(rest, columns)
    if name == "Pipeline":
        return described([inner for _, inner in step.steps] + rest, columns)
    if name == "ColumnTransformer":
        return _by_branch(step, columns)
    if name in ENCODERS and len(step.categories_) == len(columns):
        return list(map(categorical_column, (c.name for c in columns), step.categories_))
    if name in _TAKE_NUMBERS or (name == "SimpleImputer" and step.strategy in ("mean", "median")):
        return [replace(column, kind="numeric") for column in columns]
    if name == "SimpleImputer" and not pd.isna(step.statistics_).any():  # else it drops columns
        return described(rest, columns)
    return columns


def _by_branch(transformer: Any, columns: list[Column]) -> list[Column]:
    found = [replace(column, required=False) for column in columns]
    for step, _, positions, _ in branches(transformer):
        for i, column in zip(
            positions, described([step], [columns[i] for i in positions]), strict=True
        ):
            if found[i].kind == "unknown":
                found[i] = replace(column, required=True)
    return found
