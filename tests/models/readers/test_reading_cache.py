"""A model that is explained again is not read again, unless it has changed in any way."""

import gc
import weakref

import lightgbm
import numpy as np
import pytest
from catboost import CatBoostRegressor
from sklearn.ensemble import (
    BaggingRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from xgboost import XGBRegressor

import mlflow_shapalign as shapalign
from mlflow_shapalign.data import Dataset
from mlflow_shapalign.models.read import read_model

X = np.random.default_rng(0).normal(size=(300, 4))
Y = X[:, 0] * X[:, 1] + X[:, 2]


def lightgbm_booster():
    data = lightgbm.Dataset(X, Y)
    return lightgbm.train({"verbose": -1}, data, 5, keep_training_booster=True)


MODELS = {
    "lightgbm": lambda: lightgbm.LGBMRegressor(n_estimators=5, verbose=-1).fit(X, Y),
    "booster": lightgbm_booster,
    "xgboost": lambda: XGBRegressor(n_estimators=5).fit(X, Y),
    "catboost": lambda: CatBoostRegressor(5, verbose=0, allow_writing_files=False).fit(X, Y),
    "forest": lambda: RandomForestRegressor(3, random_state=0).fit(X, Y),
    "bagging": lambda: BaggingRegressor(n_estimators=3, random_state=0).fit(X, Y),
    "boosting": lambda: GradientBoostingRegressor(n_estimators=5).fit(X, Y),
    "histogram": lambda: HistGradientBoostingRegressor(max_iter=5).fit(X, Y),
}


def scale(array):
    array *= 2


def refit(model):
    model.fit(X, -Y)


def edit_catboost_leaves(model):
    model.set_leaf_values(2 * model.get_leaf_values())
    model.shrink(model.tree_count_)  # else its own `predict` goes on with the old leaves


CHANGES = [
    *((name, refit) for name in MODELS if name != "booster"),
    ("lightgbm", lambda m: m.booster_.set_leaf_output(4, 2, 9.0)),
    ("lightgbm", lambda m: setattr(m.booster_, "best_iteration", 2)),
    ("booster", lambda m: m.update()),
    ("booster", lambda m: m.rollback_one_iter()),
    ("xgboost", lambda m: m.get_booster().set_attr(best_iteration="1")),
    ("xgboost", lambda m: m.set_params(base_score=3.0)),
    ("catboost", edit_catboost_leaves),
    ("catboost", lambda m: m.set_scale_and_bias(2.0, 1.0)),
    ("catboost", lambda m: m.shrink(3)),
    ("forest", lambda m: scale(m.estimators_[1].tree_.value)),
    ("forest", lambda m: scale(m.estimators_[1].tree_.threshold)),
    ("forest", lambda m: m.set_params(warm_start=True, n_estimators=4).fit(X, Y)),
    ("bagging", lambda m: m.estimators_features_.__setitem__(0, np.array([3, 2, 1, 0]))),
    ("boosting", lambda m: m.set_params(learning_rate=0.5)),
    ("boosting", lambda m: scale(m.init_.constant_)),
    ("histogram", lambda m: scale(m._predictors[2][0].nodes["value"])),
]


def ensemble_of(model):
    (member,) = read_model(model, Dataset.of(X)).model.members
    return member.trees.ensemble


def explained(model):
    found = shapalign.explain(model, X[:3], perturbation="tree_path_dependent")
    assert found.exact
    return np.column_stack([found.values, found.base_values])


@pytest.mark.parametrize("name", MODELS)
def test_a_reading_is_kept_from_the_second_call_until_the_model_dies(name):
    model = MODELS[name]()
    first, second = weakref.ref(ensemble_of(model)), weakref.ref(ensemble_of(model))
    explained(model)
    gc.collect()
    assert first() is None
    assert ensemble_of(model) is second()
    model = weakref.ref(model)
    gc.collect()
    assert model() is None
    assert second() is None


@pytest.mark.parametrize(("name", "change"), CHANGES)
def test_a_model_that_changed_in_place_is_read_again(name, change):
    model = MODELS[name]()
    before = [explained(model) for _ in range(3)]
    np.testing.assert_array_equal(before[0], before[2])
    change(model)
    after = explained(model)
    assert not np.array_equal(after, before[0])
    shapalign.clear_cache()
    np.testing.assert_array_equal(after, explained(model))
