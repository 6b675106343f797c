import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
import shap
import xgboost as xgb
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import mlflow_shapalign as shapalign
from tests.cases import booster, normals
from tests.importance.shapley.test_shapley import PERTURBATIONS, awkward_frame
from tests.oracles import enumerated_shapley, interactions_from


def enumerated(predict, rows, background, players=None):
    return enumerated_shapley(predict, rows, background, players, interactions_from)


@pytest.mark.parametrize("classes", [1, 3])
def test_categories_gaps_groups_and_fixed_features_equal_enumeration(classes):
    X, y = awkward_frame(1500)
    y = pd.qcut(y, classes, labels=False) if classes > 1 else y
    model, rows, background = booster(X, y, n_estimators=10, num_leaves=40), X[:9], X[100:170]
    for options, players in (
        ({}, None),
        ({"groups": {"ac": ["a", "c"]}, "fixed": ["d"]}, [["a", "c"], ["b"], ["e"], ["kind"]]),
    ):
        found = shapalign.interactions(model, rows, background=background, **options)
        expected = enumerated(lambda r: model.predict(r, raw_score=True), rows, background, players)
        np.testing.assert_allclose(found.values, expected, atol=1e-10)
        assert found.exact
    assert found.feature_names == ["ac", "b", "e", "kind"]
    assert found[0].shape == expected.shape[1:]


@pytest.mark.parametrize("classes", [1, 3])
def test_path_dependent_values_equal_xgboosts_own(classes):
    X, y = awkward_frame(1500)
    kind = xgb.XGBClassifier if classes > 1 else xgb.XGBRegressor
    model = kind(n_estimators=10, max_depth=8, enable_categorical=True)
    model.fit(X, pd.qcut(y, classes, labels=False) if classes > 1 else y)
    rows = xgb.DMatrix(X[:40], enable_categorical=True)
    own = model.get_booster().predict(rows, pred_interactions=True)[..., :-1, :-1]
    found = shapalign.interactions(model, X[:40], perturbation="tree_path_dependent")
    expected = np.moveaxis(own, 1, -1) if classes > 1 else own
    np.testing.assert_allclose(found.values, expected, atol=2e-5)


def test_a_deep_forest_agrees_with_shap():
    rng = np.random.default_rng(1)
    X = rng.integers(8, size=(3000, 30)).astype(float)
    model = RandomForestClassifier(2, random_state=0).fit(X, rng.integers(3, size=3000))
    found = shapalign.interactions(model, X[:4], perturbation="tree_path_dependent")
    expected = shap.TreeExplainer(model).shap_interaction_values(X[:4])
    np.testing.assert_allclose(found.values, expected, atol=1e-8)


def test_a_pipelines_source_columns_are_the_players():
    X, y = awkward_frame(600)
    X = X[["a", "c", "kind"]]
    encoder = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["kind"]), remainder="passthrough"
    )
    model = make_pipeline(encoder, ExtraTreesRegressor(3, random_state=0)).fit(X, y)
    found = shapalign.interactions(model, X[:6], background=X[50:90])
    np.testing.assert_allclose(found.values, enumerated(model.predict, X[:6], X[50:90]), atol=1e-10)


def test_the_members_of_an_average_are_weighted():
    X = normals(np.random.default_rng(0), 300, 3)
    data = lgb.Dataset(X, X.x0 * X.x1)
    folds = lgb.cv({"verbose": -1}, data, 5, nfold=3, stratified=False, return_cvbooster=True)
    model = folds["cvbooster"]
    expected = enumerated(lambda rows: np.mean(model.predict(rows), axis=0), X[:5], X[5:30])
    found = shapalign.interactions(model, X[:5], background=X[5:30])
    np.testing.assert_allclose(found.values, expected, atol=1e-10)


def test_a_path_of_over_64_players_is_right():
    width, varied = 90, [3, 15, 16, 17, 70, 89]
    X = np.vstack([np.eye(width), np.zeros(width)])
    model = DecisionTreeRegressor(random_state=0).fit(X, np.append(1.02 ** np.arange(width), -20))
    assert model.get_depth() > 64
    rng = np.random.default_rng(0)
    rows, background = np.zeros((8, width)), np.zeros((9, width))
    rows[:, varied], background[:, varied] = rng.random((8, 6)) < 0.3, rng.random((9, 6)) < 0.2
    expected = np.zeros((8, width, width))
    expected[np.ix_(range(8), varied, varied)] = enumerated(
        model.predict, rows, background, [[column] for column in varied]
    )
    found = shapalign.interactions(model, rows, background=background)
    np.testing.assert_allclose(found.values, expected, atol=1e-10)

    # shap's recursion loses its digits at this depth. The last leaf's game has a closed form.
    tree, row = model.tree_, np.zeros((1, width))
    tree.value[:, 0, 0] = tree.value[:, 0, 0] == -20
    inner = np.flatnonzero(tree.feature >= 0)
    share = np.ones(width)
    share[tree.feature[inner]] = 1 - 1 / tree.n_node_samples[inner]
    t, weight = np.polynomial.legendre.leggauss(width)
    factors = share + (t[:, None] + 1) / 2 * (1 - share)
    g = (1 - share) / factors
    expected = np.einsum("t,ti,tj->ij", weight / 2 * factors.prod(axis=1), g, g) / 2
    found = shapalign.interactions(model, row, perturbation="tree_path_dependent").values[0]
    off_diagonal = ~np.eye(width, dtype=bool)
    np.testing.assert_allclose(found[off_diagonal], expected[off_diagonal], atol=1e-14)


@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(1, 12), st.booleans())
def test_random_forests_equal_enumeration(seed, columns, depth, is_sparse):
    rng = np.random.default_rng(seed)
    X = rng.integers(4, size=(150, columns)).astype(float)
    X = sparse.csr_matrix(X) if is_sparse else X
    model = ExtraTreesRegressor(2, max_depth=depth, random_state=0).fit(X, rng.normal(size=150))
    rows, background = X[: rng.integers(1, 20)], X[rng.integers(20, 149) :]
    found = shapalign.interactions(model, rows, background=background)
    np.testing.assert_allclose(
        found.values, enumerated(model.predict, rows, background), atol=1e-10
    )


@pytest.mark.parametrize("perturbation", PERTURBATIONS)
def test_the_matrix_is_symmetric_adds_up_and_does_not_depend_on_threads(perturbation):
    X, y = awkward_frame(2500)  # more than one block
    model, options = booster(X, y), {"perturbation": perturbation, "background": X[:100]}
    found = shapalign.interactions(model, X, n_jobs=1, **options)
    single = shapalign.explain(model, X, **options)
    np.testing.assert_array_equal(found.values, found.values.swapaxes(1, 2))
    np.testing.assert_allclose(found.values.sum(axis=2), single.values, atol=1e-12)
    np.testing.assert_array_equal(found.base_values, single.base_values)
    threaded = shapalign.interactions(model, X, n_jobs=3, **options)
    np.testing.assert_array_equal(found.values, threaded.values)
    last = shapalign.interactions(model, X[-3:], **options)
    np.testing.assert_allclose(last.values, found.values[-3:], atol=1e-12)


@pytest.mark.parametrize("perturbation", PERTURBATIONS)
def test_what_is_no_sum_of_trees_is_refused_with_the_cause(perturbation):
    X = normals(np.random.default_rng(0), 200, 3)
    with pytest.raises(shapalign.UnsupportedModelError, match="SVR is a black box"):
        shapalign.interactions(SVR().fit(X, X.x0), X, perturbation=perturbation)
    options = {"objective": "binary", "verbose": -1}
    folds = lgb.cv(options, lgb.Dataset(X, X.x0 > 0), 3, nfold=2, return_cvbooster=True)
    with pytest.raises(shapalign.UnsupportedModelError, match="interactions of its own"):
        shapalign.interactions(folds["cvbooster"], X, perturbation=perturbation)


def test_too_many_values_are_refused_with_the_rows_that_fit():
    X = normals(np.random.default_rng(0), 300, 1000)
    model = DecisionTreeRegressor(max_depth=2).fit(X, X.x0)
    with pytest.raises(shapalign.LimitError, match=r"2\.2 GiB.*at most 268 rows"):
        shapalign.interactions(model, X)
