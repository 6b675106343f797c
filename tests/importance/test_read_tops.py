"""Models whose members are read, and whose output is a function of them."""

import threading
import time

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

import mlflow_shapalign as shapalign
from mlflow_shapalign.data import Dataset
from mlflow_shapalign.importance.prepare import prepare
from mlflow_shapalign.settings import Settings
from tests.cases import independent_features

X, y = independent_features(0, rows=600, columns=6)
TREE = DecisionTreeRegressor(max_depth=4, random_state=0)


@pytest.mark.parametrize("kind", ["target", "stack", "nested"])
def test_the_users_code_runs_on_one_thread_at_a_time(kind):
    busy, overlaps = threading.Lock(), []

    def sinh(values):
        overlaps.append(busy.locked())
        with busy:
            time.sleep(0.002)
        return np.sinh(values)

    target = TransformedTargetRegressor(TREE, func=np.arcsinh, inverse_func=sinh)
    final = make_pipeline(FunctionTransformer(sinh), TREE)
    model = {
        "target": target,
        "stack": StackingRegressor([("tree", TREE), ("ridge", Ridge())], final, cv=2),
        "nested": VotingRegressor([("target", target), ("ridge", Ridge())]),
    }[kind].fit(X, np.tanh(y))
    compiled = prepare(model, Dataset.of(X), Settings()).compiled
    assert compiled.is_read
    assert compiled.calls_model
    shapalign.permutation_importance(model, X, np.tanh(y), n_jobs=4)
    shapalign.explain(model, X[:40], n_jobs=4)
    assert not any(overlaps)


def test_a_numpy_function_on_the_target_keeps_all_threads():
    model = TransformedTargetRegressor(TREE, func=np.arcsinh, inverse_func=np.sinh).fit(X, y)
    assert not prepare(model, Dataset.of(X), Settings()).compiled.calls_model


def test_a_constant_model_has_values_of_exactly_zero():
    assert not shapalign.explain(DummyRegressor().fit(X, y), X[:70]).values.any()


def test_refusals_describe_the_model_truly():
    network = MLPRegressor(hidden_layer_sizes=[4], tol=1e9, random_state=0).fit(X, y)
    calibrated = CalibratedClassifierCV(LogisticRegression(), cv=2).fit(X, y > y.mean())
    for model, what, why in [
        (network, "is a neural network", "has hidden layers"),
        (calibrated, "is a function of linear models", "applies a function to its parts"),
    ]:
        with pytest.raises(shapalign.SettingsError, match=what):
            shapalign.explain(model, X, perturbation="tree_path_dependent")
        with pytest.raises(shapalign.UnsupportedModelError, match=why):
            shapalign.interactions(model, X)
