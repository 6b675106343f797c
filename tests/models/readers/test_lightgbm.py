from functools import partial

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor

from mlflow_shapalign import explain
from mlflow_shapalign.errors import DataError
from mlflow_shapalign.models.readers.lightgbm.dump import exported
from tests.models.checks import (
    assert_contributions,
    assert_estimated,
    assert_exact,
    classes_of,
    matched,
    numeric,
    with_categories,
    with_gaps,
)

SMALL = {"n_estimators": 8, "num_leaves": 8, "verbose": -1, "n_jobs": 1, "min_data_per_group": 5}


def regressor(**params):
    return lightgbm.LGBMRegressor(**SMALL | params)


def classifier(**params):
    return lightgbm.LGBMClassifier(**SMALL | params)


def margin(model):
    return partial(model.predict, raw_score=True)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"zero_as_missing": True},
        {"use_missing": False},
        {"boosting_type": "dart", "drop_rate": 0.5, "skip_drop": 0},
        {"data_sample_strategy": "goss"},
        {"extra_trees": True, "path_smooth": 3},
        {"objective": "l1"},
    ],
    ids=str,
)
def test_every_mode_routes_gaps_and_zeros_as_lightgbm_does(params):
    X, y = with_gaps()
    model = regressor(**params).fit(X, y, sample_weight=np.arange(len(y)) % 3 + 0.5)
    assert_exact(model, X, model.predict)
    assert_contributions(model, X[:30], model.predict(X[:30], pred_contrib=True))


def test_gaps_that_training_never_had_are_read_as_zero():
    model = regressor().fit(*numeric())
    assert_exact(model, with_gaps()[0], model.predict)


def test_values_on_a_threshold_beside_zero_and_infinite_follow_the_model():
    X, y = with_gaps()
    model = regressor().fit(X, y)
    splits = model.booster_.trees_to_dataframe().dropna(subset="threshold")
    X.loc[:13, "e"] = np.resize(splits.threshold[splits.split_feature == "e"], 14)
    X.loc[:13, "d"] = np.resize([-float(np.float32(1e-35)), 1e-36, np.inf, -np.inf, -2e-35], 14)
    assert_exact(model, X, model.predict)


def test_a_forest_is_explained_as_the_average_of_its_trees():
    X, y = numeric()
    model = regressor(boosting_type="rf", subsample=0.7, subsample_freq=1).fit(X, y)
    assert_exact(model, X, model.predict)


def test_trees_past_the_best_iteration_do_not_count():
    X, y = numeric()
    data = lightgbm.Dataset(X, y)
    booster = lightgbm.train({"verbose": -1}, data, 10, keep_training_booster=True)
    booster.best_iteration = 3
    assert_exact(booster, X, partial(booster.predict, num_iteration=3))


def test_one_leaf_trees_beside_real_ones_add_their_constant():
    X, y = numeric()
    labels = np.where(np.arange(len(y)) < 2, 2, y > 0)
    model = classifier(min_gain_to_split=5).fit(X, labels)
    assert 1 in {tree["num_leaves"] for tree in model.booster_.dump_model()["tree_info"]}
    assert_exact(model, X, margin(model))


def test_a_model_without_splits_has_no_values():
    X, y = numeric()
    model = regressor(min_child_samples=1000).fit(X, y)
    contributions = model.predict(X[:5], pred_contrib=True)
    assert_contributions(model, X[:5], contributions)


def test_linear_leaves_make_a_black_box_on_the_same_scale():
    X, y = numeric()
    model = classifier(linear_tree=True).fit(X, y > 0)
    assert "margin" in assert_estimated(model, X, margin(model), "linear_tree").scale


@pytest.mark.parametrize(
    "given",
    [
        None,
        lambda X: X.astype({"b c": object, "e": int}),
        lambda X: X.astype({"b c": "string", "e": "Int64"}),
        lambda X: X.assign(e=X["e"].cat.reorder_categories([30, 20, 10])),
        lambda X: X.assign(**{"b c": X["b c"].cat.remove_unused_categories()}),
    ],
    ids=["as trained", "objects", "nullable", "reordered", "fewer"],
)
def test_categories_are_matched_by_value(given):
    X, y = with_categories()
    X.loc[::7, "b c"] = None
    model = regressor().fit(X, y)
    X["b c"] = X["b c"].cat.add_categories("unseen")
    X.loc[[1, 9], "b c"] = "unseen"
    assert_exact(model, X, model.predict, given=given)
    assert_contributions(model, X[:30], model.predict(X[:30], pred_contrib=True))


def test_ordered_categories_are_split_as_their_codes():
    X, y = with_categories()
    X["e"] = X["e"].cat.reorder_categories([30, 10, 20], ordered=True)
    model = regressor().fit(X, y)
    assert_exact(model, X, model.predict)
    with pytest.raises(DataError, match="trained on 2 category columns"):
        matched(model, X.astype({"e": int}))


def test_codes_given_as_numbers_are_cut_as_lightgbm_cuts_them():
    X, y = with_categories()
    X = X.assign(**{"b c": X["b c"].cat.codes, "e": X["e"].cat.codes}).to_numpy(float)
    model = regressor().fit(X, y, categorical_feature=[1, 3])
    X[:14, 3] = np.resize([-0.5, 0.7, -3, np.nan, 1e12, 99, 1], 14)
    assert_exact(model, X, model.predict)


def test_codes_in_place_of_text_categories_are_refused():
    X, y = with_categories()
    with pytest.raises(DataError, match=r"'b c' holds .* categories 'tówn"):
        matched(regressor().fit(X, y), X.assign(**{"b c": X["b c"].cat.codes}).astype(int))


@pytest.mark.parametrize("zero_as_missing", [False, True])
def test_sparse_rows(zero_as_missing):
    X, y = with_gaps()
    X = sparse.csr_matrix(np.column_stack([np.zeros(len(X)), X.mask(X.abs() < 0.5, 0)]))
    model = regressor(zero_as_missing=zero_as_missing).fit(X, y)
    assert_exact(model, X, model.predict)


@pytest.mark.parametrize(
    ("labels", "params"),
    [
        (["no", "yes"], {"class_weight": "balanced"}),
        ([False, True], {"sigmoid": 0.5}),
        ([0, 1], {"objective": "cross_entropy"}),
        ([0, 1], {"boosting_type": "rf", "subsample": 0.7, "subsample_freq": 1}),
        (["x", "y", "z"], {}),
        ([3, 5, 9], {"objective": "multiclassova", "sigmoid": 2}),
    ],
    ids=str,
)
def test_the_margin_responds_with_the_classifiers_probabilities(labels, params):
    X, y = numeric()
    model = classifier(**params).fit(X, classes_of(y, labels))
    reading = matched(model, X)
    probabilities = model.predict_proba(X)[:, len(labels) == 2 :]
    np.testing.assert_allclose(
        reading.model.respond(reading.model.output(reading.rows)), probabilities
    )
    assert reading.model.classes == (tuple(labels),)
    assert_exact(model, X, lambda X: margin(model)(X) / (8 if "subsample" in params else 1))


def test_multiclass_contributions():
    X, y = with_gaps()
    model = classifier().fit(X, classes_of(y, [0, 1, 2]))
    assert_contributions(model, X[:9], model.predict(X[:9], pred_contrib=True).reshape(9, 3, -1))


def test_two_classes_trained_as_multiclass_have_one_output():
    X, y = numeric()
    params = {"objective": "multiclass", "num_class": 2, "verbose": -1}
    booster = lightgbm.train(params, lightgbm.Dataset(X, y > 0), 4)
    assert_exact(booster, X, lambda X: np.diff(np.log(booster.predict(X)))[:, 0])


@pytest.mark.parametrize(
    "params",
    [
        *({"objective": name} for name in ("poisson", "gamma", "tweedie", "quantile", "mape")),
        *({"objective": name} for name in ("cross_entropy", "cross_entropy_lambda")),
        {"reg_sqrt": True},
        {"objective": lambda y, score: (score - y, np.ones(len(y)))},
    ],
    ids=lambda params: getattr(params.get("objective"), "__name__", str(params)),
)
def test_the_margin_responds_with_the_regressors_prediction(params):
    X, y = numeric()
    model = regressor(**params).fit(X, y.rank(pct=True))
    reading = matched(model, X)
    response = reading.model.respond(reading.model.output(reading.rows))
    np.testing.assert_allclose(response[:, 0], model.predict(X))
    assert reading.model.task == "regression"


def test_a_ranker_and_an_offset_leave_the_margin_alone():
    X, y = numeric()
    model = lightgbm.LGBMRanker(**SMALL)
    model.fit(X, classes_of(y, [0, 1, 2]), group=[40] * 10, init_score=X["e"].to_numpy())
    assert matched(model, X).model.task == "ranking"
    assert_exact(model, X, model.predict)


def test_names_that_lightgbm_rewrote_are_reported_as_the_user_has_them():
    X, y = numeric()
    booster = regressor().fit(X, y).booster_
    assert booster.feature_name()[1] == "b_c"
    given = pd.concat([X.iloc[:, ::-1], y.rename("extra")], axis=1)
    assert matched(booster, given).rows.names == ("e", "d", "b c", "a")


def test_an_array_of_integers_is_rounded_to_float32_as_lightgbm_rounds_it():
    X, y = numeric()
    X = 2**26 + 8 * (X * 2).to_numpy(int)
    model = regressor().fit(X, y)
    assert_exact(model, X + 4 * (np.arange(len(X)) % 2)[:, None], model.predict)


def test_columns_named_by_numbers_are_matched_by_name():
    X, y = numeric()
    X.columns = [2, 0, 3, 1]
    model = regressor().fit(X, y)
    counted = X[[0, 1, 2, 3]].set_axis(pd.RangeIndex(4), axis=1)
    assert_exact(model, counted, lambda rows: model.predict(rows[X.columns]))


def test_wrappers_and_bound_methods_take_the_rewritten_names_too():
    X, y = numeric()
    wrapped = TransformedTargetRegressor(regressor(), func=np.arcsinh, inverse_func=np.sinh)
    for model in (wrapped.fit(X, y), regressor().fit(X, y).predict):
        predict = getattr(model, "predict", model)
        assert_estimated(model, X.iloc[:, ::-1], lambda rows, f=predict: f(rows[X.columns]))


def test_a_model_that_is_exported_in_pieces_is_read_whole():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=300), "kind": pd.Categorical(rng.integers(5, size=300))})
    y = (X["kind"].cat.codes + (X["x"] > 0)) % 3
    # So many leaves are allowed that a piece holds only two rounds.
    model = lightgbm.LGBMClassifier(n_estimators=7, num_leaves=1200, verbose=-1).fit(X, y)
    model.booster_.best_iteration = 5
    assert len(exported(model.booster_)) == 3
    found = explain(model, X, perturbation="tree_path_dependent")
    own = model.predict(X, pred_contrib=True).reshape(len(X), 3, -1)[..., :-1]
    np.testing.assert_allclose(found.values, own.swapaxes(1, 2), atol=1e-10)
