"""Small awkward data, and the check that every reader must pass."""

import warnings

import numpy as np
import pandas as pd
import shap  # noqa: F401  its own import may warn, and the checks turn warnings into errors
from mlflow.models import Model
from mlflow.pyfunc import PyFuncModel

from mlflow_shapalign import explain
from mlflow_shapalign.data import Dataset
from mlflow_shapalign.models.read import read_model
from tests.oracles import enumerated_shapley

EXPLAINED, BACKGROUND = slice(0, 8), slice(8, 14)


def matched(model, X, y=None, **data):
    return read_model(model, Dataset.of(X, y, **data))


def pyfunc(predict, signature=None):
    implementation = type("Implementation", (), {"predict": staticmethod(predict)})()
    return PyFuncModel(Model(signature=signature), implementation)


def numeric(rows=400, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 4)), columns=["a", "b c", "d", "e"])
    return X, X["a"] + X["b c"] * X["d"] + np.sin(2 * X["e"])


def with_gaps(rows=400):
    """Missing values and exact zeros that carry signal."""
    X, y = numeric(rows)
    X.loc[::3, "a"], X.loc[1::4, "d"], X.loc[2::5, "d"] = np.nan, 0.0, np.nan
    return X, y + 2 * X["a"].isna() - 2 * X["d"].eq(0)


def with_categories(rows=600):
    """More than 32 categories, in no sorted order, and a column of whole-number categories."""
    X, y = numeric(rows)
    rng = np.random.default_rng(1)
    towns = [f"tówn {i}" for i in rng.permutation(40)]
    X["b c"] = pd.Categorical(rng.choice(towns, rows), categories=towns)
    X["e"] = pd.Categorical(rng.choice([30, 10, 20], rows))
    return X, X["a"] * (X["e"] == 10) + X["b c"].cat.codes % 3 + X["d"] + y / 10


def classes_of(y, labels):
    edges = np.quantile(y, np.linspace(0, 1, len(labels) + 1)[1:-1])
    return np.array(labels)[np.digitize(y, edges)]


def rows_of(X, rows):
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def second_class(predict_proba):
    return lambda X: predict_proba(X)[:, 1]


def assert_exact(model, X, predict, atol=1e-8, given=None):
    """The model is read as trees, and its values are those enumerated from `predict`.

    `given` turns the rows into the form in which the user passes them.
    """
    rows, background = rows_of(X, EXPLAINED), rows_of(X, BACKGROUND)
    given = given or (lambda table: table)
    with warnings.catch_warnings(action="error"):
        found = explain(model, given(rows), background=given(background))
    assert found.exact, found.notes
    with warnings.catch_warnings(action="ignore"):
        expected, output = enumerated_shapley(predict, rows, background), predict(rows)
    assert np.abs(expected).max() > 1e-3
    np.testing.assert_allclose(found.values, expected, rtol=0, atol=atol)
    np.testing.assert_allclose(found.values.sum(1) + found.base_values, output, rtol=0, atol=atol)
    return found


def assert_estimated(model, X, predict, note=""):
    """The model is a black box for this reason, and its values add up to `predict`."""
    rows = rows_of(X, EXPLAINED)
    found = explain(model, rows, background=rows_of(X, BACKGROUND))
    assert not found.exact
    assert note in " ".join(found.notes)
    with warnings.catch_warnings(action="ignore"):
        output = np.asarray(predict(rows), dtype=float)
    np.testing.assert_allclose(found.values.sum(1) + found.base_values, output, atol=1e-5)
    return found


def assert_close(model, X, predict):
    """The values are within 5% of enumeration, and add up from the background's mean output."""
    rows, background = X[:8], X[8:40]
    found = explain(model, rows, background=background)
    expected = enumerated_shapley(predict, rows, background)
    assert np.abs(found.values - expected).sum() < 0.05 * np.abs(expected).sum()
    assert not found.exact or np.allclose(found.values, expected, atol=1e-6)
    np.testing.assert_allclose(found.values.sum(1) + found.base_values, predict(rows), atol=1e-4)
    np.testing.assert_allclose(found.base_values[0], predict(background).mean(0), atol=1e-4)
    return found


def assert_contributions(model, X, contributions, atol=1e-8):
    """Path-dependent values equal the library's own: (rows, [outputs,] features + 1)."""
    found = explain(model, X, perturbation="tree_path_dependent")
    expected = np.moveaxis(np.asarray(contributions), -1, 1)
    np.testing.assert_allclose(found.values, expected[:, :-1], rtol=0, atol=atol)
    np.testing.assert_allclose(found.base_values, expected[:, -1], rtol=0, atol=atol)
