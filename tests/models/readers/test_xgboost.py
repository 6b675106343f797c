from functools import partial

import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse

from mlflow_shapalign import explain
from mlflow_shapalign.errors import DataError
from tests.models import checks
from tests.models.checks import classes_of, matched, numeric, with_categories, with_gaps

pytestmark = pytest.mark.filterwarnings("ignore:.*(dart|gblinear|XGBRF).* is deprecated")
assert_exact = partial(checks.assert_exact, atol=2e-5)
SMALL = {"n_estimators": 6, "max_depth": 3, "enable_categorical": True}
needs_stored_categories = pytest.mark.skipif(
    not hasattr(xgboost.Booster, "get_categories"), reason="XGBoost stores categories from 3.1 on"
)


def regressor(**params):
    return xgboost.XGBRegressor(**SMALL | params)


def margin(model):
    return partial(model.predict, output_margin=True)


def assert_contributions(model, X):
    matrix = xgboost.DMatrix(X[:30], missing=model.missing, enable_categorical=True)
    own = model.get_booster().predict(matrix, pred_contribs=True)
    checks.assert_contributions(model, X[:30], own, atol=2e-5)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"tree_method": "exact", "gamma": 20, "max_depth": 6, "enable_categorical": False},
        {"tree_method": "approx"},
        {"grow_policy": "lossguide", "max_leaves": 9, "max_depth": 0},
        {"booster": "dart", "rate_drop": 0.5},
        {"num_parallel_tree": 3, "subsample": 0.7},
        {"gamma": 150},
    ],
    ids=str,
)
def test_every_mode_routes_gaps_as_xgboost_does(params):
    X, y = with_gaps()
    model = regressor(**params).fit(X, y, sample_weight=np.arange(len(y)) % 3 + 0.5)
    assert_exact(model, X, model.predict)
    assert_contributions(model, X)


def test_values_that_collapse_onto_a_threshold_in_float32_go_right():
    X, y = numeric()
    model = regressor().fit(X, y)
    splits = model.get_booster().trees_to_dataframe().query("Feature == 'a'").Split
    on = np.resize(splits.to_numpy(np.float32), 14).astype(float)
    X.loc[:13, "a"] = on - np.resize([0, 1e-12, 1e-7], 14)
    X.loc[:13:3, "d"] = [np.inf, -np.inf, 1e300, -1e300, np.inf]
    assert_exact(model, X, lambda X: model.predict(X.to_numpy()))


@pytest.mark.parametrize("missing", [-999.1, 0])
def test_a_number_can_mean_missing(missing):
    X, y = with_gaps()
    X = X.fillna(missing)
    model = regressor(missing=missing).fit(X, y)
    assert_exact(model, X, model.predict)
    assert_contributions(model, X)


def test_absent_sparse_entries_are_missing():
    X, y = numeric()
    X = sparse.csr_matrix(X.mask(X.abs() < 0.6, 0))
    model = regressor().fit(X, y)
    assert not np.allclose(model.predict(X), model.predict(X.toarray()))
    assert_exact(model, X, model.predict)


def test_the_wrapper_stops_at_the_best_iteration_and_the_booster_does_not():
    X, y = numeric()
    model = regressor(n_estimators=30, early_stopping_rounds=4)
    model.fit(X, y, eval_set=[(X, y / 2)], verbose=False)
    booster = model.get_booster()
    assert model.best_iteration + 1 < booster.num_boosted_rounds()
    assert_exact(model, X, model.predict)
    assert_exact(booster, X, lambda X: booster.predict(xgboost.DMatrix(X)))


def with_ascii_categories():
    X, y = with_categories()
    return X.assign(**{"b c": X["b c"].cat.rename_categories(lambda n: n.replace("ó", "o"))}), y


def test_categories_that_some_releases_garble_are_read_rightly():
    X, y = with_categories()
    X["e"] = X["e"].cat.rename_categories(["Genève", "Köln", "Zürich"])
    X = X.drop(columns="b c")
    model = regressor().fit(X, y)
    assert_exact(model, X, model.predict)


@pytest.mark.parametrize("max_cat_to_onehot", [1, 100])
def test_categorical_splits(max_cat_to_onehot):
    X, y = with_ascii_categories()
    X.loc[::7, "b c"] = None
    model = regressor(max_cat_to_onehot=max_cat_to_onehot).fit(X, y)
    assert_exact(model, X, model.predict)
    assert_contributions(model, X)


@needs_stored_categories
def test_categories_are_matched_by_value_and_unseen_ones_are_named():
    X, y = with_ascii_categories()
    model = regressor().fit(X, y)
    assert_exact(model, X, model.predict, given=lambda X: X.astype({"b c": str, "e": int}))
    reordered = X.assign(e=X["e"].cat.reorder_categories([30, 20, 10]))
    assert_exact(model, reordered, model.predict)
    with pytest.raises(DataError, match=r"'e'.*has 40"):
        matched(model, X.assign(e=40))


def test_codes_given_as_numbers():
    X, y = with_ascii_categories()
    X = X.assign(**{"b c": X["b c"].cat.codes, "e": X["e"].cat.codes}).to_numpy(float)
    model = regressor(feature_types=["q", "c", "q", "c"]).fit(X, y)
    X[:14, 3] = np.resize([-0.5, 0.7, -3, np.nan, 1e12, 99, 1], 14)
    assert_exact(model, X, model.predict)


@pytest.mark.parametrize(
    "objective",
    [
        "count:poisson",
        "reg:gamma",
        "reg:tweedie",
        "reg:logistic",
        "binary:logistic",
        "reg:absoluteerror",
        "reg:pseudohubererror",
        "reg:squaredlogerror",
        "survival:cox",
    ],
)
def test_the_base_score_is_taken_through_the_link(objective):
    X, y = numeric()
    model = regressor(objective=objective).fit(X, y.rank(pct=True) ** 2)
    assert_exact(model, X, margin(model))
    reading = matched(model, X)
    response = reading.model.respond(reading.model.output(reading.rows))
    np.testing.assert_allclose(response[:, 0], model.predict(X), rtol=1e-5)
    assert reading.model.task == "regression"


@pytest.mark.parametrize(
    ("classes", "objective"),
    [
        (2, "binary:logistic"),
        (2, "binary:logitraw"),
        (2, "binary:hinge"),
        (3, "multi:softprob"),
        (3, "multi:softmax"),
    ],
)
def test_classifiers(classes, objective):
    X, y = with_gaps()
    labels = np.digitize(y, [0.2, 2.5][3 - classes :])
    model = xgboost.XGBClassifier(**SMALL, objective=objective).fit(X, labels)
    assert_exact(model, X, margin(model))
    assert_contributions(model, X)


def test_two_classes_trained_as_multiclass_have_one_output():
    X, y = numeric()
    model = xgboost.XGBClassifier(**SMALL, objective="multi:softprob", num_class=2).fit(X, y > 1)
    assert_exact(model, X, lambda X: np.diff(margin(model)(X))[:, 0])


def test_a_random_forest():
    X, y = numeric()
    model = xgboost.XGBRFClassifier(n_estimators=4, max_depth=3).fit(X, classes_of(y, [0, 1, 2]))
    assert_exact(model, X, margin(model))


def test_several_targets_have_their_own_base_scores():
    X, y = numeric()
    targets = np.column_stack([y + 5, X["a"] * X["e"]])
    model = regressor().fit(X, targets)
    assert_exact(model, X, model.predict)
    model = xgboost.XGBClassifier(**SMALL).fit(X, targets > 0.5)
    assert_exact(model, X, margin(model))
    assert matched(model, X, targets > 0.5).model.task == "multilabel"


def test_vector_leaves():
    X, y = with_gaps()
    model = regressor(multi_strategy="multi_output_tree", enable_categorical=False)
    model.fit(X, np.column_stack([y + 5, X["e"]]))
    if b"sum_hessian" in model.get_booster().save_raw():
        assert_exact(model, X, model.predict)
    else:
        checks.assert_estimated(model, X, model.predict, "covers")


def test_several_quantiles_share_one_target():
    X, y = numeric()
    model = regressor(objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]).fit(X, y)
    assert_exact(model, X, margin(model))
    np.testing.assert_array_equal(matched(model, X, y).labels.values, np.column_stack([y, y]))


def test_a_ranker_and_an_offset_leave_the_margin_alone():
    X, y = numeric()
    model = xgboost.XGBRanker(**SMALL)
    model.fit(X, classes_of(y, [0, 1, 2]), group=[40] * 10, base_margin=X["e"])
    assert matched(model, X).model.task == "ranking"
    assert_exact(model, X, model.predict)


def test_names_that_xgboost_joined_are_matched():
    X, y = numeric()
    X.columns = pd.MultiIndex.from_product([["min", "max"], ["p", "q"]])
    model = regressor().fit(X, y)
    assert_exact(model, X.iloc[:, ::-1], lambda rows: model.predict(rows[X.columns]))


def test_thresholds_of_any_size_survive_the_json_format():
    """Every training value is a threshold here, so an error in the last bit would show."""
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(250, 1)) * 10.0 ** rng.integers(-30, 30, (250, 1))).astype(np.float32)
    model = xgboost.XGBRegressor(n_estimators=2, max_depth=0, reg_lambda=0, n_jobs=1)
    model.fit(X, rng.normal(size=250))
    X = np.vstack([X, np.nextafter(X, -np.inf)])
    found = explain(model, X, perturbation="tree_path_dependent")
    np.testing.assert_allclose(found.values.sum(1) + found.base_values, model.predict(X), atol=1e-6)
