import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn.linear_model import LinearRegression

from mlflow_shapalign import permutation_importance


def conditional(model, X, y, **options):
    return permutation_importance(model, X, y, conditional=True, n_jobs=1, **options)


def adding_up(X):
    """A linear model whose coefficients are all 1."""
    return LinearRegression().fit(X, X.sum(axis=1))


def normals(rng, rows, names):
    return pd.DataFrame(rng.normal(size=(rows, len(names))), columns=list(names))


def shown_to_the_model(X, **options):
    """Every row that conditional PFI predicts. The earlier calls, which probe, are left out."""
    calls = []

    def model(rows):
        calls.append(rows.copy())
        return rows.select_dtypes("number").fillna(0).sum(axis=1).to_numpy(float)

    found = conditional(model, X, model(X), **options)
    assert set(found.attrs["partners"]) == set(found.index)
    return max(calls, key=len)


@pytest.mark.parametrize(
    ("columns", "correlation", "rows"),
    [(2, 0.3, 2000), (2, 0.9, 100), (2, 0.99, 100), (5, 0.6, 100), (5, 0.95, 500), (20, 0.8, 200)],
)
def test_gaussian_features_give_twice_the_conditional_variance(columns, correlation, rows):
    covariance = correlation + (1 - correlation) * np.eye(columns)
    truth, found = 2 / np.linalg.inv(covariance)[0, 0], []
    for rng in map(np.random.default_rng, range(20)):
        X = rng.multivariate_normal(np.zeros(columns), covariance, rows)
        found.append(conditional(adding_up(X), X, X.sum(axis=1) + rng.normal(0, 0.5, rows)))
    found = pd.concat(found)
    assert found["importance"].mean() == pytest.approx(truth, rel=0.08)
    assert (found["low"].lt(truth) & found["high"].gt(truth)).mean() >= 0.85


@pytest.mark.parametrize("metric", [None, "roc_auc"])
def test_it_equals_pfi_for_independent_features_and_the_kernel_equals_predicting(metric):
    rng = np.random.default_rng(0)
    X = normals(rng, 900, "abcd").eval("b = a + 0.3 * b")
    X["kind"] = pd.cut(X["a"] + rng.normal(0, 0.5, 900), 4, labels=False).astype("category")
    y = (X.eval("a + b + c") + rng.normal(size=900) > 0).astype(int)
    model = LGBMClassifier(n_estimators=30, verbose=-1).fit(X[:500], y[:500])
    X, y, metric = X[500:], y[500:], metric or "neg_log_loss"
    found = conditional(model, X, y, metric=metric)
    plain = permutation_importance(model, X, y, metric=metric)
    assert set(found.attrs["partners"]) >= {"a", "b"}
    assert found.attrs["partners"]["a"][0] == "b"
    pd.testing.assert_frame_equal(found.loc[["c", "d"]], plain.loc[["c", "d"]])
    assert found.loc["a", "high"] < plain.loc["a", "importance"]
    black_box = conditional(lambda rows: model.predict_proba(rows), X, y, metric=metric)
    pd.testing.assert_frame_equal(found, black_box, atol=1e-9)


def test_copies_exact_sums_and_one_hot_blocks_add_nothing_alone_but_do_as_groups():
    rng = np.random.default_rng(0)
    X = normals(rng, 400, "abc").eval("copy = exp(a)").eval("total = b + c")
    block = pd.get_dummies(rng.choice(4, 400, p=[0.6, 0.3, 0.08, 0.02]), prefix="is", dtype=float)
    X = X.join(block)
    y = X @ np.arange(1, 10)
    model = LGBMRegressor(n_estimators=30, min_child_samples=3, verbose=-1).fit(X, y)
    assert (conditional(model, X, y) == 0).all(axis=None)
    groups = {"signal": ["a", "copy"], "block": list(block)}
    together = conditional(model, X, y, groups=groups).loc[list(groups)]
    plain = permutation_importance(model, X, y, groups=groups).loc[list(groups)]
    pd.testing.assert_frame_equal(together, plain)


def test_a_copy_with_a_few_gaps_adds_nothing_and_a_shared_outlier_makes_no_copy():
    X = normals(np.random.default_rng(0), 500, "ab").eval("b = a + b")
    copies = X.assign(a=X["a"].where(X.index > 2)).eval("b = a")
    found = conditional(lambda rows: rows["b"].fillna(9.5).to_numpy(), copies, X["a"])
    assert (found == 0).all(axis=None)
    X.iloc[:20] = 999_999
    found = conditional(lambda rows: rows["b"].clip(upper=9).to_numpy(), X, X["b"].clip(upper=9))
    assert found.loc["b", "importance"] == pytest.approx(2, rel=0.25)


def test_the_terms_of_a_noisy_sum_are_partners_though_no_two_correlate_much():
    rng = np.random.default_rng(0)
    X = normals(rng, 400, "abcdefghijkl")
    X["total"] = X.sum(axis=1) + rng.normal(0, 0.3, 400)
    found = conditional(adding_up(X), X, X.sum(axis=1))
    truth = 2 / np.diag(np.linalg.inv(X.cov()))
    np.testing.assert_allclose(found["importance"], truth, rtol=0.15)


def test_shuffled_categories_gaps_and_numbers_stay_possible():
    rng = np.random.default_rng(0)
    city = rng.integers(12, size=1200)
    X = pd.DataFrame(
        {
            "city": [f"city {number}" for number in city],
            "state": pd.Categorical(city // 3),
            "snow": np.where(city < 3, np.nan, 10 * (city // 3) + rng.integers(5, size=1200)),
        }
    )
    shown = shown_to_the_model(X)
    state = shown["state"].astype(int)
    assert (shown["city"].str[5:].astype(int) // 3 == state).all()
    assert (shown["snow"].fillna(0) // 10 == state).all()
    assert shown["snow"].isin(X["snow"]).all()
    # They did move: among the five depths of snow that three of the four states have.
    y = X["snow"].fillna(0.5)
    found = conditional(lambda rows: rows["snow"].fillna(0.5).to_numpy(), X, y)
    assert found.loc["snow", "importance"] == pytest.approx(0.75 * 2 * 2, rel=0.15)


def test_a_group_takes_all_its_columns_from_one_row_that_is_alike():
    X = normals(np.random.default_rng(0), 1000, "abc").eval("b = a + b").eval("c = a + 0.2 * c")
    shown = shown_to_the_model(X, groups={"pair": ["a", "b"]})
    assert len(shown.merge(X, on=["a", "b"])) == len(shown)
    assert (shown["c"] - shown["a"]).std() < 0.25


def test_rows_of_one_customer_neither_make_partners_nor_give_each_other_values():
    rng = np.random.default_rng(0)
    customers = normals(rng, 150, "abcdef").eval("b = a + b")
    X = customers.loc[np.repeat(customers.index, 12)]
    model, y = adding_up(X), X.sum(axis=1)
    found = conditional(model, X.assign(customer=X.index), y, cluster="customer")
    assert found.attrs["partners"] == {"a": ["b"], "b": ["a"]}
    assert found.loc["b", "low"] < 2 < found.loc["b", "high"]
    assert found.loc["b", "importance"] == pytest.approx(2, rel=0.3)


def test_several_windows_and_any_number_of_threads_give_the_same_answer():
    X = normals(np.random.default_rng(0), 17_000, "ab").eval("b = a + 0.5 * b")
    found = conditional(adding_up(X), X, X.sum(axis=1))
    assert found.attrs["rows_scored"] == len(X)
    assert found.loc["b", "importance"] == pytest.approx(0.5, rel=0.04)
    threaded = permutation_importance(adding_up(X), X, X.sum(axis=1), conditional=True, n_jobs=2)
    pd.testing.assert_frame_equal(found, threaded)


@pytest.mark.parametrize("rows", [2, 5, 60])
def test_few_rows_and_odd_columns_get_an_answer(rows):
    X = normals(np.random.default_rng(0), rows, "ab").eval("b = a + 0.1 * b")
    X = X.assign(
        constant=1.0,
        empty=np.nan,
        huge=X["a"] * 1e300,
        flag=np.where(X["a"] > 0, 1, np.nan),
        name=[f"row {number}" for number in range(rows)],
        day=pd.to_datetime(X["a"].rank(), unit="D"),
    )
    found = conditional(lambda rows: rows["b"].to_numpy(), X, X["b"])
    assert np.isfinite(found).all(axis=None)
    constant = X[["constant"]]
    assert conditional(lambda rows: rows["constant"], constant, X["b"]).attrs["partners"] == {}


def test_wide_sparse_rows_of_a_black_box():
    words = np.random.default_rng(0).random((120, 220)) < 0.02
    words[:40, :2] = True
    words[:, 1] = words[:, 0]
    X = sparse.csr_matrix(words * 1.0)
    y = words[:, :3].sum(axis=1) * 1.0
    found = conditional(lambda rows: rows[:, :3].toarray().sum(axis=1), X, y, n_repeats=2)
    assert found["importance"].iloc[:2].tolist() == [0, 0]
    assert found.loc["x2", "importance"] > 0
