"""What is inside a pyfunc: an AutoGluon predictor, or else a black box."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from mlflow_shapalign.data import Table
from mlflow_shapalign.errors import DataError
from mlflow_shapalign.tracking.internals import python_model_artifacts

_PROBE_ROWS = 200


class PyFunc:
    """A pyfunc that takes the user's rows, and gives them the form that its signature asks for."""

    def __init__(self, pyfunc: Any, X: Any) -> None:
        self._pyfunc = pyfunc
        metadata = getattr(pyfunc, "metadata", None)
        self._schema: Any = metadata and metadata.get_input_schema()
        if self._schema and self._schema.has_input_names() and not self._takes_one_tensor:
            names = self._schema.input_names()
            if X is not None:
                absent = set(self._schema.optional_input_names()) - set(Table.of(X).names)
                names = [name for name in names if name not in absent]
            self.feature_names_in_ = np.array(names, dtype=object)

    def predict(self, rows: Any) -> Any:
        try:
            output = self._pyfunc.predict(self._conformed(rows))
        except MlflowException as error:
            if "enforce schema" not in str(error):
                raise
            # MLflow's message starts by quoting the rows.
            cause = str(error).rpartition("Error: ")[2]
            raise DataError(f"The rows do not fit the model's signature. {cause}") from None
        return pd.DataFrame(output) if isinstance(output, dict) else output

    @property
    def _takes_one_tensor(self) -> bool:
        return self._schema.is_tensor_spec() and len(self._schema.inputs[0].shape) == 2

    def _conformed(self, rows: Any) -> Any:
        if not self._schema:
            return rows
        if self._takes_one_tensor:
            return Table.of(rows).frame().to_numpy(self._schema.inputs[0].type)
        if not isinstance(rows, pd.DataFrame) or self._schema.is_tensor_spec():
            return rows
        # MLflow refuses casts that lose nothing here, such as whole numbers to doubles.
        if categorical := list(rows.select_dtypes("category")):
            rows = rows.astype(dict.fromkeys(categorical, object)).infer_objects()
        types = {
            spec.name: spec.type.to_numpy()
            for spec in self._schema.inputs
            if spec.name in rows and _castable(rows[spec.name], spec.type.to_numpy())
        }
        return rows.astype(types)


def _castable(column: pd.Series, wanted: np.dtype[Any]) -> bool:
    if column.dtype.kind not in "iuf" or wanted.kind not in "if" or column.dtype == wanted:
        return False
    return wanted.kind == "f" or (not column.hasnans and column.astype(wanted).eq(column).all())


def unwrap_pyfunc(pyfunc: Any, X: Any) -> Any:
    """The one AutoGluon predictor that the pyfunc passes its rows to, or else a black box."""
    black_box = PyFunc(pyfunc, X)
    predictors = _predictors(pyfunc)
    if len(predictors) == 1 and (X is None or _predict_alike(black_box, predictors[0], X)):
        return predictors[0]
    return black_box


def _predictors(pyfunc: Any) -> list[Any]:
    try:
        attributes = vars(pyfunc.unwrap_python_model()).values()
    except (MlflowException, AttributeError):
        return []
    if autogluon := sys.modules.get("autogluon.tabular"):
        held = [value for value in attributes if isinstance(value, autogluon.TabularPredictor)]
        if held:
            return held
    folders = {
        file.parent
        for artifact in python_model_artifacts(pyfunc)
        for file in Path(artifact).rglob("predictor.pkl")
        if file.with_name("learner.pkl").exists()
    }
    if len(folders) != 1:
        return []
    from autogluon.tabular import TabularPredictor

    return [TabularPredictor.load(str(folders.pop()))]


def _predict_alike(black_box: PyFunc, predictor: Any, X: Any) -> bool:
    """A wrapper that changes the rows or the output is another model than its predictor."""
    rows = Table.of(X).sample(_PROBE_ROWS, np.random.default_rng(0)).frame()
    if not set(predictor.original_features) <= set(rows):
        return False
    given = black_box.predict(rows.filter(getattr(black_box, "feature_names_in_", rows.columns)))
    own = [predictor.predict(rows)]
    if predictor.can_predict_proba:
        own += [column for _, column in predictor.predict_proba(rows).items()]
    return any(_same(column, one) for _, column in pd.DataFrame(given).items() for one in own)


def _same(first: pd.Series, second: pd.Series) -> bool:
    if first.dtype.kind in "biuf" and second.dtype.kind in "biuf":
        return np.allclose(first, second, rtol=1e-5, atol=1e-7)
    return first.tolist() == second.tolist()
