"""Find the AutoGluon predictor inside a pyfunc."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from mlflow_shapalign.data import Table
from mlflow_shapalign.models.read import expected_columns
from mlflow_shapalign.models.readers.black_box.output.returned import Call, without_inputs
from mlflow_shapalign.models.readers.black_box.pyfunc import Conforming
from mlflow_shapalign.models.wrappers import lineage
from mlflow_shapalign.tracking.compat.internals import python_model_artifacts

_PROBE_ROWS = 200


def unwrap_pyfunc(pyfunc: Any, X: Table | None) -> Any:
    """The one AutoGluon predictor that the pyfunc passes its rows to, or else the pyfunc."""
    predictors = _predictors(pyfunc)
    if len(predictors) == 1 and (X is None or _predict_alike(pyfunc, predictors[0], X)):
        return predictors[0]
    return pyfunc


def is_autogluon_predictor(model: Any) -> bool:
    return "autogluon.TabularPredictor" in lineage(model)


def _predictors(pyfunc: Any) -> list[Any]:
    try:
        attributes = vars(pyfunc.unwrap_python_model()).values()
    except (MlflowException, AttributeError):
        return []
    if held := list(filter(is_autogluon_predictor, attributes)):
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


def _predict_alike(pyfunc: Any, predictor: Any, X: Table) -> bool:
    """Whether the wrapper returns only the predictor's own output on a sample of the rows."""
    sample = X.sample(_PROBE_ROWS, np.random.default_rng(0))
    rows = sample.frame()
    if not set(predictor.original_features) <= set(rows):
        return False
    if columns := expected_columns(pyfunc):
        sample = sample.select([column.name for column in columns if column.name in rows])
    given = without_inputs(Call(Conforming(pyfunc))(sample), sample)
    own = [predictor.predict(rows)]
    if predictor.can_predict_proba:
        probabilities = predictor.predict_proba(rows)
        own += [probabilities.max(axis=1), *(column for _, column in probabilities.items())]
    # A column that the wrapper computes itself, such as a label at its own threshold, is its own.
    varied = [column for _, column in given.items() if column.nunique() > 1] or [given.iloc[:, 0]]
    return all(any(_same(column, one) for one in own) for column in varied)


def _same(first: pd.Series, second: pd.Series) -> bool:
    if first.dtype.kind in "biuf" and second.dtype.kind in "biuf":
        return np.allclose(first, second, rtol=1e-5, atol=1e-7)
    return first.tolist() == second.tolist()
