import json
from functools import partial

import catboost
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from mlflow_shapalign import explain
from tests.models import checks
from tests.models.checks import (
    assert_exact,
    classes_of,
    matched,
    numeric,
    with_categories,
    with_gaps,
)
from tests.oracles import shapley_from

SMALL = {"iterations": 8, "depth": 4, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
CATEGORICAL = {"cat_features": ["b c", "e"]}
POLICIES = ["SymmetricTree", "Depthwise", "Lossguide"]


def regressor(**params):
    return catboost.CatBoostRegressor(**SMALL | params)


def margin(model):
    return partial(model.predict, prediction_type="RawFormulaVal")


def assert_contributions(model, X):
    if model.get_all_params()["grow_policy"] != "SymmetricTree":
        return  # CatBoost's own values do not always add up there
    pool = catboost.Pool(X[:30], cat_features=model.get_cat_feature_indices())
    checks.assert_contributions(
        model, X[:30], model.get_feature_importance(pool, type="ShapValues")
    )


@pytest.mark.parametrize("grow_policy", POLICIES)
@pytest.mark.parametrize("nan_mode", ["Min", "Max"])
def test_gaps_bias_and_scale(grow_policy, nan_mode):
    X, y = with_gaps()
    model = regressor(grow_policy=grow_policy, nan_mode=nan_mode).fit(X, y)
    X.loc[2:12:3, "e"] = [np.nan, np.inf, -np.inf, np.nan]
    assert_contributions(model, X)
    model.set_scale_and_bias(0.5, 3.0)
    assert_exact(model, X, model.predict)


@pytest.mark.parametrize("grow_policy", POLICIES[1:])
def test_path_dependent_values_of_trees_that_are_not_symmetric(grow_policy, tmp_path):
    X, y = numeric()
    model = regressor(grow_policy=grow_policy).fit(X, y)
    model.save_model(str(tmp_path / "model.json"), format="json")
    trees = json.loads((tmp_path / "model.json").read_text())["trees"]

    def mean_and_weight(node, row, known):
        if "split" not in node:
            return node["value"], node["weight"]
        sides = (mean_and_weight(node[side], row, known) for side in ("left", "right"))
        means, weights = zip(*sides, strict=True)
        column = node["split"]["float_feature_index"]
        if known[column]:
            return means[int(row[column] > node["split"]["border"])], sum(weights)
        return np.average(means, weights=weights), sum(weights)

    def worth(known):
        return np.array(
            [sum(mean_and_weight(t, row, known)[0] for t in trees) for row in X[:5].values]
        )

    found = explain(model, X[:5], perturbation="tree_path_dependent")
    np.testing.assert_allclose(found.values, shapley_from(worth, 4), atol=1e-10)


def test_empty_leaves():
    X, y = numeric(60)
    model = regressor(depth=8).fit(X, y, sample_weight=np.arange(60) % 3 + 0.5)
    assert (model.get_leaf_weights() == 0).mean() > 0.5
    unseen = numeric(seed=1)[0]
    assert_exact(model, unseen, model.predict)
    assert_contributions(model, unseen)


def test_values_that_collapse_onto_a_border_in_float32_go_left():
    X, y = numeric()
    model = regressor().fit(X, y)
    X.loc[:13, "a"] = np.resize(model.get_borders()[0], 14) + np.resize([0, 1e-12, 1e-7], 14)
    assert_exact(model, X, model.predict)


@pytest.mark.parametrize("grow_policy", POLICIES[:2])
@pytest.mark.parametrize(
    ("labels", "loss"),
    [
        (["no", "yes"], "Logloss"),
        (["x", "y", "z"], "MultiClass"),
        ([2, 4, 7], "MultiClassOneVsAll"),
    ],
)
def test_classifiers(labels, loss, grow_policy):
    X, y = with_gaps()
    model = catboost.CatBoostClassifier(**SMALL, loss_function=loss, grow_policy=grow_policy)
    model.set_params(learning_rate=0.5, score_function="L2")
    model.fit(X, classes_of(y, labels))
    assert_exact(model, X, margin(model))
    assert_contributions(model, X)
    reading = matched(model, X, classes_of(y, labels))
    response = reading.model.respond(reading.model.output(reading.rows))
    np.testing.assert_allclose(response, model.predict_proba(X)[:, len(labels) == 2 :])
    assert reading.model.classes == (tuple(labels),)


@pytest.mark.parametrize("grow_policy", POLICIES[:2])
@pytest.mark.parametrize("one_hot_max_size", [2, 5, 100])
def test_one_hot_splits_and_statistics_of_one_feature_are_exact(one_hot_max_size, grow_policy):
    X, y = with_categories()
    params = {"one_hot_max_size": one_hot_max_size, "grow_policy": grow_policy}
    model = regressor(**CATEGORICAL, **params, max_ctr_complexity=1).fit(X, y)
    X["b c"] = X["b c"].cat.add_categories("unseen")
    X.loc[[1, 9], "b c"] = "unseen"
    assert_exact(model, X, model.predict)
    assert_exact(model, X, model.predict, given=lambda X: X.astype({"b c": "string", "e": "Int64"}))
    assert_contributions(model, X)


def test_combined_statistics_are_estimated_and_keep_catboosts_path_dependent_values():
    X, y = with_categories()
    model = regressor(**CATEGORICAL, iterations=40, max_ctr_complexity=3).fit(X, y)
    checks.assert_estimated(model, X, model.predict, "several features combined")
    assert_contributions(model, X)
    pool = catboost.Pool(X[:5], **CATEGORICAL)
    own = model.get_feature_importance(pool, type="ShapValues")[:, [3, 2, 1, 0, 4]]
    checks.assert_contributions(model, X.iloc[:5, ::-1], own)


@pytest.mark.parametrize(
    "statistic",
    ["Buckets:TargetBorderCount=3", "BinarizedTargetMeanValue:TargetBorderCount=3", "Counter"],
)
def test_each_kind_of_statistic_is_exact(statistic):
    X, y = with_categories()
    model = regressor(**CATEGORICAL, simple_ctr=[statistic], max_ctr_complexity=1).fit(X, y)
    assert_exact(model, X, model.predict)


@pytest.mark.parametrize("values", [[True, False], [-7, 2**40, 3], ["", 'é"\n', "nan"]], ids=str)
def test_any_kind_of_category_is_exact(values):
    X, y = numeric()
    X["e"] = classes_of(y, values)
    model = regressor(cat_features=["e"], max_ctr_complexity=1).fit(X, y)
    assert_exact(model, X, model.predict)


@pytest.mark.parametrize(
    "loss", ["Poisson", "Tweedie:variance_power=1.5", "MAE", "RMSEWithUncertainty"]
)
def test_the_margin_responds_with_the_regressors_prediction(loss):
    X, y = numeric()
    model = regressor(loss_function=loss).fit(X, y.rank(pct=True))
    reading = matched(model, X, y)
    response = reading.model.respond(reading.model.output(reading.rows))
    np.testing.assert_allclose(response, model.predict(X).reshape(len(X), -1)[:, :1], rtol=1e-6)
    assert_exact(model, X, lambda X: margin(model)(X).reshape(len(X), -1)[:, 0])


def test_several_targets():
    X, y = numeric()
    targets = np.column_stack([y + 5, X["a"]])
    model = regressor(loss_function="MultiRMSE").fit(X, targets)
    assert_exact(model, X, model.predict)
    model = catboost.CatBoostClassifier(**SMALL, loss_function="MultiLogloss")
    model.fit(X, (targets > [5, 0]).astype(int))
    assert_exact(model, X, margin(model))
    assert matched(model, X, targets > [5, 0]).model.task == "multilabel"


def test_a_ranker_on_sparse_rows():
    X, y = numeric()
    X = sparse.csr_matrix(X.mask(X.abs() < 0.5, 0))
    # On several threads, CatBoost 1.2.8 sometimes misreads sparse rows or runs out of memory.
    pool = catboost.Pool(X.toarray(), y.rank(pct=True), group_id=np.arange(400) // 20)
    model = catboost.CatBoostRanker(**SMALL).fit(pool)
    assert matched(model, X).model.task == "ranking"
    assert_exact(model, X, lambda rows: model.predict(rows.toarray(), thread_count=1))


def test_the_probability_threshold_is_kept_and_the_rows_stay_writable():
    X, y = numeric()
    model = catboost.CatBoostClassifier(**SMALL).fit(X.to_numpy(), y > 0)
    model.set_probability_threshold(0.3)
    X = np.asfortranarray(X, dtype=np.float32)
    reading = matched(model, X, y > 0)
    reading.model.output(reading.rows)
    assert reading.model.threshold == pytest.approx(0.3)
    assert X.flags.writeable


def test_dates_an_unused_category_and_a_sum_of_models():
    X, y = numeric()
    X = X.assign(d=pd.Timestamp("2020") + pd.to_timedelta(X["d"] * 400, "D"), e="the same")
    model = regressor(cat_features=["e"]).fit(X, y)
    assert_exact(model, X, model.predict)
    summed = catboost.sum_models([model, regressor(cat_features=["e"], depth=2).fit(X, y)])
    assert_exact(summed, X, summed.predict)
