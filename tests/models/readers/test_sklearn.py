import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    TunedThresholdClassifierCV,
)
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor

from mlflow_shapalign.models.wrappers import unwrap
from tests.models.checks import (
    assert_estimated,
    assert_exact,
    classes_of,
    matched,
    numeric,
    second_class,
    with_categories,
    with_gaps,
)

SEEDED = {"random_state": 0}
DRAWN = {"max_features": 3, "bootstrap_features": True, "max_samples": 0.5}


def name_of(model):
    return type(model).__name__


@pytest.mark.parametrize(
    "model",
    [
        tree.DecisionTreeRegressor(**SEEDED),
        tree.ExtraTreeRegressor(**SEEDED),
        ensemble.RandomForestRegressor(4, n_jobs=-1, **SEEDED),
        ensemble.ExtraTreesRegressor(4, **SEEDED),
        ensemble.BaggingRegressor(n_estimators=4, **DRAWN, **SEEDED),
        ensemble.HistGradientBoostingRegressor(max_iter=6),
    ],
    ids=name_of,
)
def test_regressors_route_gaps_whether_or_not_training_had_them(model):
    X, y = with_gaps()
    model = clone(model).fit(X, y, sample_weight=np.arange(len(y)) % 3 + 0.5)
    X.loc[1:13:4, "e"] = np.nan
    assert_exact(model, X, model.predict)


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], ["x", "y", "z"]], ids=str)
@pytest.mark.parametrize(
    "model",
    [
        tree.DecisionTreeClassifier(max_depth=5, class_weight="balanced", **SEEDED),
        ensemble.RandomForestClassifier(4, class_weight="balanced_subsample", **SEEDED),
        ensemble.BaggingClassifier(n_estimators=4, **DRAWN, **SEEDED),
    ],
    ids=name_of,
)
def test_classifiers_are_explained_in_probability(model, labels):
    X, y = numeric()
    model = clone(model).fit(X, classes_of(y, labels))
    predict = second_class(model.predict_proba) if len(labels) == 2 else model.predict_proba
    assert assert_exact(model, X, predict).scale == "probability"


def test_values_that_collapse_in_float32_go_where_scikit_learn_sends_them():
    X, y = numeric()
    X["a"] = 2.0**24 + 2 * np.round(X["a"] * 3)
    model = tree.DecisionTreeRegressor(**SEEDED).fit(X, y)
    X.loc[:13, "a"] = 2.0**24 + np.arange(-6, 8)
    assert_exact(model, X, model.predict)


def test_a_tree_of_80_000_nodes_and_trees_of_one():
    X, y = numeric(41_000)
    model = tree.ExtraTreeRegressor(**SEEDED).fit(X, y)
    assert model.tree_.node_count > 80_000
    assert_exact(model, X, model.predict)
    model = ensemble.RandomForestClassifier(9, **SEEDED).fit(X[:14], np.arange(14) == 3)
    assert min(one.tree_.node_count for one in model) == 1
    assert_exact(model, X, second_class(model.predict_proba))


def test_sparse_rows():
    X, y = numeric()
    X = sparse.csr_matrix(X.mask(X.abs() < 0.5, 0))
    model = ensemble.RandomForestRegressor(3, **SEEDED).fit(X, y)
    assert_exact(model, X, model.predict, given=sparse.csc_array)


def test_multi_output_forests():
    X, y = numeric()
    model = ensemble.RandomForestRegressor(3, **SEEDED).fit(X, np.column_stack([y, X["a"]]))
    assert_exact(model, X, model.predict)
    labels = np.column_stack([y > 0, classes_of(X["a"], [4, 5, 6])])
    model = ensemble.ExtraTreesClassifier(3, **SEEDED).fit(X, labels)
    assert_exact(model, X, lambda X: np.hstack(model.predict_proba(X))[:, 1:])
    reading = matched(model, X, labels)
    assert reading.model.classes == ((0, 1), (4, 5, 6))
    np.testing.assert_array_equal(reading.labels.values, labels - [0, 4])


@pytest.mark.parametrize(
    "params",
    [{}, {"init": "zero"}, {"loss": "huber"}, {"loss": "quantile", "subsample": 0.5}],
    ids=str,
)
def test_gradient_boosting_starts_from_its_init(params):
    X, y = numeric()
    model = ensemble.GradientBoostingRegressor(n_estimators=5, **params, **SEEDED).fit(X, y + 3)
    assert_exact(model, X, model.predict)


def test_boosting_from_another_model_is_a_black_box():
    X, y = numeric()
    model = ensemble.GradientBoostingRegressor(n_estimators=5, init=Ridge()).fit(X, y)
    assert_estimated(model, X, model.predict, "Ridge (init)")


@pytest.mark.parametrize(
    ("model", "edges"),
    [
        (ensemble.GradientBoostingClassifier(n_estimators=4), [1]),
        (ensemble.GradientBoostingClassifier(n_estimators=4, loss="exponential"), [1]),
        (ensemble.GradientBoostingClassifier(n_estimators=4), [0, 1]),
        (ensemble.HistGradientBoostingClassifier(max_iter=4), [1]),
        (ensemble.HistGradientBoostingClassifier(max_iter=4), [0, 1]),
    ],
)
def test_boosted_classifiers_respond_with_their_probabilities(model, edges):
    X, y = numeric()
    model.fit(X, np.digitize(y, edges))
    assert_exact(model, X, model.decision_function)
    reading = matched(model, X)
    response = reading.model.respond(reading.model.output(reading.rows))
    np.testing.assert_allclose(response, model.predict_proba(X)[:, len(edges) == 1 :])


def test_hist_boosting_keeps_categories_under_their_own_columns():
    X, y = with_categories()
    X.loc[::7, "b c"] = None
    model = ensemble.HistGradientBoostingRegressor(max_iter=6, loss="poisson").fit(X, np.exp(y / 3))
    X["b c"] = X["b c"].cat.add_categories("unseen")
    X.loc[[1, 9], "b c"] = "unseen"
    X.loc[2, "a"] = np.inf
    assert "log" in assert_exact(model, X, lambda X: np.log(model.predict(X))).scale
    array = X[20:].assign(**{"b c": X["b c"].cat.codes + 1}).to_numpy(float)
    model = ensemble.HistGradientBoostingRegressor(max_iter=6, categorical_features=[1, 3])
    assert_exact(model.fit(array, y[20:]), array, model.predict)


def test_one_booster_per_target():
    X, y = with_categories()
    targets = pd.DataFrame({"first": y, "second": X["a"] * 2})
    small = {"n_estimators": 4, "verbose": -1, "n_jobs": 1, "min_data_per_group": 5}
    model = MultiOutputRegressor(LGBMRegressor(**small)).fit(X, targets)
    assert_exact(model, X, model.predict)
    model = MultiOutputClassifier(LGBMClassifier(**small)).fit(X, targets > 1)
    assert_exact(
        model,
        X,
        lambda X: np.column_stack([one.predict(X, raw_score=True) for one in model.estimators_]),
    )


def test_searches_and_frozen_estimators_are_read_as_the_model_inside():
    X, y = numeric()
    search = GridSearchCV(tree.DecisionTreeRegressor(**SEEDED), {"max_depth": [2, 4]}, cv=2).fit(
        X, y
    )
    frozen = FrozenEstimator(search)
    assert unwrap(frozen) is unwrap(search) is search.best_estimator_
    assert_exact(frozen, X, frozen.predict)


@pytest.mark.parametrize("pos_label", ["no", "yes"])
@pytest.mark.parametrize("response_method", ["predict_proba", "decision_function"])
def test_a_moved_threshold_gives_the_wrappers_own_decisions(pos_label, response_method):
    X, y = numeric()
    labels = classes_of(y, ["no", "no", "yes"])
    inner = ensemble.GradientBoostingClassifier(n_estimators=9, **SEEDED)
    for model in (
        FixedThresholdClassifier(
            inner, threshold=0.3, pos_label=pos_label, response_method=response_method
        ),
        TunedThresholdClassifierCV(inner, cv=2, thresholds=9, response_method=response_method),
    ):
        reading = matched(model.fit(X, labels), X)
        response = reading.model.respond(reading.model.output(reading.rows))[:, 0]
        np.testing.assert_array_equal(response > reading.model.threshold, model.predict(X) == "yes")
        assert reading.model.members[0].trees


def test_a_subclass_with_its_own_predict_is_not_read_as_its_parent():
    class Clipped(ensemble.RandomForestRegressor):
        def predict(self, X):
            return super().predict(X).clip(max=100)

    class Renamed(ensemble.RandomForestRegressor):
        pass

    X, y = numeric()
    model = Clipped(3).fit(X, y)
    assert_estimated(model, X, model.predict, "its own predict")
    model = Renamed(3, **SEEDED).fit(X, y)
    assert_exact(model, X, model.predict)
