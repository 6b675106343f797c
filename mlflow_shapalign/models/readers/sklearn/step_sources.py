"""Which source column each output of a scikit-learn transformer is computed from.

Known steps are traced by their structure, which holds for any rows. Others are probed with rows.
"""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mlflow_shapalign.data import Indices, Table
from mlflow_shapalign.data.table import to_polars
from mlflow_shapalign.models.probing import MIXED, probed_sources
from mlflow_shapalign.models.readers.sklearn.step_inputs import (
    ENCODERS,
    SCALERS,
    branches,
    builtin_name,
    is_passthrough,
)
from mlflow_shapalign.models.wrappers import unwrap

# Each output of these reads one input, and get_feature_names_out puts that input in its name.
_NAME_THEIR_INPUT = (
    *ENCODERS,
    "KBinsDiscretizer",
    "MissingIndicator",
    "SimpleImputer",
    "SplineTransformer",
)


@dataclass(frozen=True)
class Tracer:
    probes: bool  # False: the outputs of an unknown step count as mixed

    def sources(self, step: Any, data: Any, source: Indices) -> Indices:
        """The source of each column of `step.transform(data)`, given those of `data`."""
        step = unwrap(step)
        name = builtin_name(step)
        if is_passthrough(step) or name in SCALERS:
            return source
        if name == "Pipeline":
            return self.through([inner for _, inner in step.steps], data, source)
        if name == "ColumnTransformer":
            return self._by_branch(step, data, source)
        if name == "FeatureUnion":
            kept = [inner for _, inner in step.transformer_list if inner != "drop"]
            return np.concatenate([self.sources(inner, data, source) for inner in kept])
        if name == "PolynomialFeatures":
            return np.array([_only(source[powers > 0]) for powers in step.powers_])
        if name and hasattr(step, "get_support"):
            return source[step.get_support()]
        if name in _NAME_THEIR_INPUT and not callable(getattr(step, "feature_name_combiner", None)):
            return source[_named_inputs(step, len(source))]
        if self.probes and _only(source) == MIXED:
            return _probed(step, data, source)
        return np.full(len(as_table(step.transform(copy.deepcopy(data))).names), _only(source))

    def through(self, steps: list[Any], data: Any, source: Indices) -> Indices:
        for position, step in enumerate(steps):
            source = self.sources(step, data, source)
            if position + 1 < len(steps):
                data = transformed([step], data)
        return source

    def _by_branch(self, transformer: Any, data: Any, source: Indices) -> Indices:
        from sklearn.utils import _safe_indexing

        by_name = hasattr(transformer, "feature_names_in_") and hasattr(data, "columns")
        parts = []
        for step, selection, positions, _ in branches(transformer):
            if by_name:
                positions = (
                    pd.Index(data.columns)
                    .get_indexer(transformer.feature_names_in_[positions])
                    .tolist()
                )
            one_dimensional = np.isscalar(selection)
            part = _safe_indexing(data, positions[0] if one_dimensional else positions, axis=1)
            parts.append(self.sources(step, part, source[positions]))
        return np.concatenate(parts)


def transformed(steps: list[Any], data: Any) -> Any:
    for step in steps:
        if not is_passthrough(step):
            data = step.transform(data)
    return data


def as_table(data: Any) -> Table:
    if isinstance(data, list) or getattr(data, "ndim", 2) == 1:
        data = pd.Series(data).to_frame()
    return Table.of(data, "The output of the pipeline's steps")


def _probed(step: Any, data: Any, source: Indices) -> Indices:
    def transform(rows: Table) -> Table:
        polars = rows.container == "polars"
        return as_table(step.transform(to_polars(rows.data) if polars else rows.data.copy()))

    return probed_sources(transform, as_table(data), source)


def _only(sources: Indices) -> int:
    """The one source that all of these share, or else `MIXED`."""
    return int(sources[0]) if len(set(sources.tolist())) == 1 else MIXED


def _named_inputs(step: Any, inputs: int) -> Indices:
    """Name the inputs <0>, <1>, ... and see which of them each output's name contains."""
    unnamed = copy.copy(step)
    vars(unnamed).pop("feature_names_in_", None)
    names = unnamed.get_feature_names_out([f"<{position}>" for position in range(inputs)])
    return np.array([int(name.partition("<")[2].partition(">")[0]) for name in names], np.intp)
