"""An MLflow PyFuncModel, read as a function whose signature names its columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from mlflow_shapalign.data import Table
from mlflow_shapalign.errors import DataError, UnsupportedModelError, listed
from mlflow_shapalign.models.inputs.columns import Column, Inputs, Kind
from mlflow_shapalign.models.model import Model
from mlflow_shapalign.models.readers.black_box import function
from mlflow_shapalign.models.readers.context import ReaderContext


def inputs(fitted: Any) -> Inputs:
    schema = fitted.metadata.get_input_schema()
    if schema is None:
        return Inputs()
    specs = schema.inputs
    if _takes_one_matrix(schema):
        return Inputs(specs[0].shape[1] if specs[0].shape[1] > 0 else None)
    if schema.is_tensor_spec():
        if shapes := [spec.shape for spec in specs if len(spec.shape) != 1]:
            raise UnsupportedModelError(
                f"The model takes tensors of shape {listed(shapes)}, not a table."
            )
    elif nested := [spec.name for spec in specs if not hasattr(spec.type, "to_numpy")]:
        raise UnsupportedModelError(
            f"The model takes nested values in {listed(nested)}, not a table."
        )
    if not schema.has_input_names():
        return Inputs(len(specs))
    return Inputs.named(
        Column(str(spec.name), _kind(spec), required=getattr(spec, "required", True))
        for spec in specs
    )


def read(fitted: Any, context: ReaderContext) -> Model:
    return function.read(fitted, context, predict=Conforming(fitted))


@dataclass(frozen=True, eq=False)
class Conforming:
    """Casts rows to the signature. MLflow refuses safe casts, such as int to double."""

    pyfunc: Any

    def __call__(self, rows: Table) -> Any:
        try:
            return self.pyfunc.predict(rows.indexed(self._input(rows)))
        except Exception as error:
            if "enforce schema" not in str(error):
                raise
            reason = str(error).rpartition("Error: ")[2]  # the text before that quotes the rows
            raise DataError(
                "The rows do not fit the model's signature. Give each column its declared type.",
                detail=reason,
            ) from None

    def _input(self, rows: Table) -> Any:
        schema = self.pyfunc.metadata.get_input_schema()
        if schema is None:
            return rows.data.copy()
        if _takes_one_matrix(schema):
            return rows.frame().to_numpy(dtype=schema.inputs[0].type, copy=True)
        specs = dict(enumerate(schema.inputs))
        frame = rows.frame().reset_index(drop=True)
        if schema.has_input_names():
            specs = {spec.name: spec for spec in schema.inputs if str(spec.name) in frame}
        columns = zip(specs.items(), frame.items(), strict=True)
        return pd.DataFrame(
            {key: _as_declared(column, spec) for (key, spec), (_, column) in columns}
        )


def _takes_one_matrix(schema: Any) -> bool:
    return schema.is_tensor_spec() and [len(spec.shape) for spec in schema.inputs] == [2]


def _declared_dtype(spec: Any) -> np.dtype:
    return np.dtype(spec.type.to_numpy() if hasattr(spec.type, "to_numpy") else spec.type)


def _kind(spec: Any) -> Kind:
    kind = _declared_dtype(spec).kind
    return "numeric" if kind in "iuf" else "categorical" if kind == "U" else "unknown"


def _as_declared(column: pd.Series, spec: Any) -> pd.Series:
    dtype = _declared_dtype(spec)
    if dtype.kind == "U" and not is_numeric_dtype(column.dtype):
        return column.astype(object).where(column.notna(), None)
    if dtype.kind not in "iuf" or not is_numeric_dtype(column.dtype) or column.dtype == dtype:
        return column
    if dtype.kind == "f":
        return pd.Series(column.to_numpy(dtype=dtype, na_value=np.nan))
    fits = not column.hasnans and column.astype(dtype).eq(column).all()
    return column.astype(dtype) if fits else column
