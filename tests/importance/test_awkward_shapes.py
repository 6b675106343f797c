"""Wide, sparse and ill-behaved cases."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import Ridge

from mlflow_shapalign import analyze, compare, explain, permutation_importance
from mlflow_shapalign.errors import DataError, LimitError
from mlflow_shapalign.importance import sparse_pair
from tests.oracles import enumerated_shapley

X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 5)), columns=list("abcde"))
Y = X.a + X.b * X.c
GAPPY = X.where(X.abs() > 0.6, 0).to_numpy()


@pytest.fixture
def by_pairs(monkeypatch):
    """Treat these few columns as a wide table."""
    monkeypatch.setattr(sparse_pair, "_NARROW", 0)


def two_outputs(rows):
    a, b, c, d, e = (rows.toarray() if sparse.issparse(rows) else rows).T
    return np.column_stack([a * b + c * d, np.sin(e) - a])


def wide_rows(count):
    columns = np.random.default_rng(0).integers(20_000, size=3 * count)
    return sparse.csr_matrix(
        (np.ones(3 * count), columns, 3 * np.arange(count + 1)), (count, 20_000)
    )


@pytest.mark.parametrize(
    ("settings", "players"),
    [({}, None), ({"groups": {"g": ["x0", "x2"]}, "fixed": ["x3"]}, [[0, 2], [1], [4]])],
)
def test_a_sparse_black_box_equals_enumeration(by_pairs, settings, players):
    rows = sparse.csr_matrix(np.vstack([GAPPY[:12], np.zeros((2, 5))]))
    found = explain(two_outputs, rows[7:], background=rows[3:], **settings)
    dense = explain(two_outputs, rows[7:].toarray(), background=rows[3:].toarray(), **settings)
    expected = enumerated_shapley(two_outputs, rows[7:], rows[3:], players)
    np.testing.assert_allclose(found.values, expected, atol=1e-12)
    np.testing.assert_allclose(found.base_values, dense.base_values, atol=1e-12)
    np.testing.assert_array_equal(found.data.toarray(), dense.data)


def test_a_black_box_has_the_same_permutation_importance_on_sparse_rows(by_pairs):
    dense, found = (
        permutation_importance(two_outputs, rows, X[["a", "b"]], groups={"g": ["x0", "x2"]})
        for rows in (GAPPY, sparse.csr_matrix(GAPPY))
    )
    pd.testing.assert_frame_equal(found, dense)


def test_a_sparse_black_box_predicts_only_rows_that_differ():
    rows, asked = wide_rows(4), []

    def total(some):
        asked.append(some.shape[0])
        return np.asarray(some.sum(axis=1)).ravel()

    explain(total, rows[:1], background=rows[1:])
    permutation_importance(total, rows, np.arange(4) / 3)
    assert sum(asked) < 1000


@pytest.mark.parametrize("metric", ["r2", "neg_root_mean_squared_error"])
def test_leaving_out_unused_features_changes_no_permutation_importance(metric):
    model = RandomForestRegressor(3, max_depth=2, random_state=0).fit(X, X.b + X.d)
    found, expected = (
        permutation_importance(form, X, X.b + X.d, metric=metric) for form in (model, model.predict)
    )
    assert (found["importance"] == 0).any()
    pd.testing.assert_frame_equal(found, expected)


def test_values_too_many_to_hold_are_refused():
    rows = wide_rows(30_000)
    with pytest.raises(LimitError, match=r"4\.5 GiB.*fewer rows"):
        explain(Ridge().fit(rows[:5], range(5)), rows)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200])
@pytest.mark.parametrize("call", [analyze, permutation_importance, lambda f, X, _: explain(f, X)])
def test_a_prediction_that_is_not_finite_is_refused(bad, call):
    rows = X.assign(b=X.a)  # only mixed rows are bad
    with pytest.raises(DataError, match="finite prediction"):
        call(lambda rows: np.where(rows.a > rows.b + 1, bad, rows.a), rows, Y)


def test_a_label_too_large_to_square_is_refused():
    with pytest.raises(DataError, match="position 3"):
        permutation_importance(Ridge().fit(X, Y), X, Y.mask(Y.index == 3, 1e200))


@pytest.mark.parametrize(
    ("own", "other"), [([3, 1, 0, 2, 4], range(5)), (range(5), [3, 1, 0, 2, 4])]
)
def test_a_background_with_numbered_columns_is_matched_by_number(own, other):
    rows = X.set_axis(list(own), axis=1)
    model = Ridge().fit(rows, Y)
    np.testing.assert_allclose(
        explain(model, rows[:3], background=rows[list(other)]).values,
        explain(model, rows[:3], background=rows).values,
    )


def test_outputs_are_named_after_the_columns_of_y():
    y = X[["a", "d"]].set_axis(["price", "delay"], axis=1)
    forest = RandomForestClassifier(2, random_state=0).fit(X, y > 0)
    assert analyze(Ridge().fit(X, y), X, y).scope.outputs == ["price", "delay"]
    assert analyze(forest, X, y > 0).scope.outputs == ["price: True", "delay: True"]


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_an_analysis_of_a_few_rows_raises_no_false_alarm(rows):
    model = Ridge().fit(X, X.sum(axis=1))
    whole = analyze(model, X, Y)
    cut = (analyze(model, X, Y, max_rows=rows, random_state=seed) for seed in range(5))
    assert all(compare(whole, analysis).outcome == "undecided" for analysis in cut)
