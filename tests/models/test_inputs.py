"""Rows, labels and weights as users hold them."""

import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import cloudpickle
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import shap
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

from mlflow_shapalign import analyze, clear_cache, explain, permutation_importance
from mlflow_shapalign.errors import DataError, LimitError, UnsupportedModelError
from mlflow_shapalign.models.read import expected_columns
from mlflow_shapalign.models.readers import members
from mlflow_shapalign.models.readers.lightgbm import dump as lightgbm_dump
from tests.models.checks import assert_estimated, classes_of, matched, numeric

X, _ = numeric(300)
X["d"], X["e"] = (X["d"] * 3).round().astype(int), X["e"] > 0
SIGNAL = 3 * X["a"] + X["e"] + X["b c"] / 3
Y = (SIGNAL + np.random.default_rng(1).normal(size=len(X)) > 0).astype(int)
UNFITTED = {
    "lightgbm": LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1),
    "xgboost": XGBClassifier(n_estimators=5, max_depth=3),
    "catboost": CatBoostClassifier(iterations=5, verbose=0, allow_writing_files=False),
    "forest": ensemble.RandomForestClassifier(5, max_depth=3, random_state=0, verbose=1, n_jobs=2),
    "boosting": ensemble.GradientBoostingClassifier(n_estimators=5),
    "hist": ensemble.HistGradientBoostingClassifier(max_iter=5),
    "pipeline": make_pipeline(
        StandardScaler(), LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1)
    ),
    "linear": LogisticRegression(),
}
FORMS = {
    "reordered with extras": lambda X: X.iloc[:, ::-1].assign(note="text"),
    "repeated index": lambda X: X.set_axis([7] * len(X)),
    "nullable": lambda X: X.convert_dtypes(),
    "arrow-backed": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "objects": lambda X: X.astype(object),
    "polars": pl.from_pandas,
    "arrow": lambda X: pa.Table.from_pandas(X, preserve_index=False),
    "array": lambda X: X.to_numpy(float),
    "object array": lambda X: X.to_numpy(),
    "lists": lambda X: X.to_numpy(float).tolist(),
    "frame without names": lambda X: pd.DataFrame(X.to_numpy(float)),
}
every_kind = pytest.mark.parametrize("kind", UNFITTED)


@cache
def fitted(kind):
    return clone(UNFITTED[kind]).fit(X, Y)


@every_kind
def test_every_form_of_the_rows_gives_the_same_values_in_silence(kind, capfd):
    model = fitted(kind)
    expected = explain(model, X[:6], background=X[6:12])
    capfd.readouterr()
    for name, form in FORMS.items():
        for background in (form(X[6:12]), X[6:12]):
            with warnings.catch_warnings(action="error"):
                found = explain(model, form(X[:6]), background=background)
            assert found.exact, name
            step = -1 if name == "reordered with extras" else 1
            assert [n.replace("_", " ") for n in found.feature_names][::step] == list(X.columns)
            atol = 1e-12 if found.exact or step == 1 else 0.05
            np.testing.assert_allclose(
                found.values[:, ::step], expected.values, atol=atol, err_msg=name
            )
    assert capfd.readouterr() == ("", "")


@every_kind
def test_every_kind_is_scored_and_analysed_without_changing_model_or_rows(kind):
    model, given = fitted(kind), X.iloc[:, ::-1].copy()
    before = pickle.dumps(model)
    assert permutation_importance(model, given, Y)["importance"].idxmax() == "a"
    analysis = analyze(model, given, Y)
    assert analysis.importance["interventional"].idxmax() == "a"
    assert (analysis.recommendation.verdict == "interventional_only") == (kind == "linear")
    assert pickle.dumps(model) == before
    pd.testing.assert_frame_equal(given, X.iloc[:, ::-1])


@every_kind
def test_a_model_read_gives_its_own_probabilities_also_after_pickling(kind):
    reading = pickle.loads(cloudpickle.dumps(matched(fitted(kind), X.iloc[:, ::-1], Y)))
    response = reading.model.respond(reading.model.output(reading.rows))
    own = log_loss(Y, fitted(kind).predict_proba(X))
    assert log_loss(reading.labels.values, response) == pytest.approx(own, rel=1e-5)


@every_kind
def test_wrong_rows_get_an_error_with_the_cause(kind):
    model = fitted(kind)
    assert [column.kind for column in expected_columns(model)] == ["numeric"] * 4
    with pytest.raises(DataError, match=r"X lacks .*'a'\. Did you mean 'A'"):
        explain(model, X.rename(columns={"a": "A"}))
    with pytest.raises(DataError, match=r"background lacks .*'d'"):
        explain(model, X, background=X.drop(columns="d"))
    with pytest.raises(DataError, match="takes 4 columns, but X has 3"):
        explain(model, np.zeros((5, 3)))
    with pytest.raises(DataError, match=r"'d'.*n/a"):
        explain(model, X.assign(d=[*X["d"][:-1], "n/a"]))
    with pytest.raises(UnsupportedModelError, match="fitted"):
        explain(UNFITTED[kind], X)


@pytest.mark.parametrize(("kind", "value"), [("forest", np.inf), ("boosting", np.nan)])
def test_a_value_that_the_model_refuses_is_refused_in_any_row(kind, value):
    rows = pd.concat([X] * 10, ignore_index=True)
    rows.loc[1234, "a"] = value
    with pytest.raises(DataError, match=r"infinity|NaN"):
        matched(fitted(kind), rows)


def test_rows_are_not_copied_where_nothing_is_dropped():
    assert matched(fitted("lightgbm"), X).rows.data is X


def test_the_background_takes_the_form_of_the_rows():
    cells = X.to_numpy(float)
    reading = matched(fitted("lightgbm"), X.iloc[:, ::-1], background=sparse.csr_matrix(cells))
    pd.testing.assert_frame_equal(reading.background.data, X.iloc[:, ::-1].astype(float))
    reading = matched(fitted("lightgbm"), sparse.csr_matrix(cells), background=X.iloc[:, ::-1])
    np.testing.assert_array_equal(reading.background.data.toarray(), cells)


@pytest.mark.parametrize(
    "form",
    [
        list,
        lambda y: pd.Series(y, index=[9, 3, 1, 0], dtype="string"),
        lambda y: pd.Categorical(y, categories=["z", "unused", "x"]),
        lambda y: pd.DataFrame({"label": y}),
        lambda y: np.array(y)[:, None],
        pl.Series,
        pa.array,
        lambda y: pa.chunked_array([y]),
    ],
)
def test_labels_are_matched_by_position_and_may_be_missing_or_lack_a_class(form):
    model = LogisticRegression().fit(X, classes_of(SIGNAL, ["x", "y", "z"]))
    labels = matched(model, X[:4], form(["z", None, "x", "z"])).labels
    np.testing.assert_array_equal(labels.values[:, 0], [2, np.nan, 0, 2])


@pytest.mark.parametrize(
    "y",
    [[True, False, None], pd.array([1, 0, None], "Int64"), [1.0, 0.0, np.nan], ["1", "0", None]],
)
def test_a_booster_without_classes_takes_zeros_and_ones_in_any_type(y):
    labels = matched(
        fitted("lightgbm").booster_, X[:3], y, sample_weight=pl.Series([1, 0, 2])
    ).labels
    np.testing.assert_array_equal(labels.values[:, 0], [1, 0, np.nan])
    np.testing.assert_array_equal(labels.weights, [1, 0, 2])


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([0, 1], None, "y has 2 rows, but X has 3"),
        ([0, 1, 7], None, "never saw.*They are 7. Its classes are 0, 1"),
        (np.zeros((3, 2)), None, "1 target, but y has 2 columns"),
        ("label", None, "one value for each row"),
        ([0, 1, 1], [1, 1], "sample_weight has 2 rows"),
        ([0, 1, 1], [1, -1, 1], "negative or missing at position 1"),
        ([0, 1, 1], [1, 1, None], "negative or missing at position 2"),
        ([0, 1, 1], [1, np.inf, 1], "infinite at position 1"),
        ([0, 1, 1], [0, 0, 0], "zero in every row"),
        ([0, 1, 1], ["a", "b", "c"], "must hold numbers"),
    ],
)
def test_wrong_labels_and_weights_are_named(y, weights, message):
    with pytest.raises(DataError, match=message):
        matched(fitted("linear"), X[:3], y, sample_weight=weights)


def test_the_limits_on_features_and_outputs():
    with pytest.raises(LimitError, match="20,001 features"):
        matched(lambda X: X[:, 0], np.zeros((2, 20_001)))
    with pytest.raises(LimitError, match="1,001 outputs"):
        matched(lambda X: np.zeros((len(X), 1_001)), X)


@pytest.mark.parametrize("kind", [kind for kind in UNFITTED if kind != "linear"])
def test_trees_too_large_to_copy_are_a_black_box(kind, monkeypatch):
    monkeypatch.setattr(members, "MOST_NODES", 10)
    clear_cache()
    assert "too large" in matched(fitted(kind), X).model.members[0].why_black_box


def test_a_corrupted_or_failing_reader_gives_black_box_results_not_wrong_ones(monkeypatch):
    model, honest = (
        LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1).fit(X, SIGNAL),
        lightgbm_dump.read_ensemble,
    )

    def corrupted(dump):
        ensemble, *rest = honest(dump)
        ensemble.threshold[:] += 0.2
        return ensemble, *rest

    clear_cache()
    monkeypatch.setattr(lightgbm_dump, "read_ensemble", corrupted)
    assert_estimated(model, X, model.predict, "miss its own predictions")
    clear_cache()
    monkeypatch.setattr(lightgbm_dump, "read_ensemble", lambda dump: dump.header["later format"])
    assert_estimated(model, X, model.predict, "could not be read (KeyError")
    clear_cache()
    monkeypatch.setattr(lightgbm_dump.Dump, "of", lambda text: text["a later format"])
    assert_estimated(model, X, model.predict, "it could not be read")


@pytest.mark.parametrize(
    "model",
    [
        LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1),
        ensemble.RandomForestRegressor(3, max_depth=4, random_state=0),
        ensemble.GradientBoostingRegressor(n_estimators=5, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_values_equal_shaps_on_plain_numbers(model):
    rows, y = numeric()
    model.fit(rows, y)
    own = shap.TreeExplainer(model, rows[20:50]).shap_values(rows[:20])
    np.testing.assert_allclose(
        own, explain(model, rows[:20], background=rows[20:50]).values, atol=1e-5
    )


def test_calls_from_several_threads_leave_the_warning_filters_as_they_were():
    reading, before = matched(fitted("linear"), X.to_numpy(float)), list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(reading.model.output, [reading.rows] * 100))
    assert warnings.filters == before


def test_a_function_is_read_without_importing_a_model_library():
    code = (
        "import sys; from mlflow_shapalign.models.read import read_model;"
        "from mlflow_shapalign.data import Dataset;"
        "read_model(lambda X: X[:, 0], Dataset.of([[1.0], [2.0]], [1.0, 2.5]));"
        "print({'sklearn', 'lightgbm', 'xgboost', 'catboost', 'mlflow', 'shap'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
