"""A forest too large for the whole background gets it dealt out among its trees."""

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor

import mlflow_shapalign as shapalign
from mlflow_shapalign.analysis.passes import shap as shap_pass
from mlflow_shapalign.data import Dataset
from mlflow_shapalign.importance.compiled import RowBlock
from mlflow_shapalign.importance.prepare import prepare
from mlflow_shapalign.importance.shapley import background
from mlflow_shapalign.importance.shapley.explainer import Explainer
from mlflow_shapalign.settings import Settings

_rng = np.random.default_rng(0)
X = _rng.exponential(size=(1060, 5))
Y = X[:, 0] * X[:, 1] + X[:, 2] + _rng.normal(size=len(X))
TRAIN, HELD_OUT = X[:1000], X[1000:]


@pytest.fixture(scope="module")
def forest():
    return RandomForestRegressor(60, max_depth=8, random_state=0).fit(TRAIN, Y[:1000])


@pytest.fixture
def as_if_huge(monkeypatch):
    monkeypatch.setattr(background, "_SIZE_PER_SECOND", 1)


def analyzed(model, **settings):
    return shapalign.analyze(model, HELD_OUT, Y[1000:], background=TRAIN, **settings)


def test_dealt_values_add_up_beat_a_small_background_and_know_their_error(forest, as_if_huge):
    problem = prepare(forest, Dataset.of(HELD_OUT, background=TRAIN), Settings())
    explainer = Explainer(problem, problem.features, problem.background, deal=0)
    dealt = explainer.explain(RowBlock(problem.rows), np.arange(len(HELD_OUT)), None)
    total = dealt.base + dealt.values.sum(axis=1)
    np.testing.assert_allclose(total[:, 0], forest.predict(HELD_OUT))
    exact = shapalign.explain(forest, HELD_OUT, background=TRAIN).values

    def error(values):
        return np.abs(values - exact).sum() / np.abs(exact).sum()

    of_small = [
        error(shapalign.explain(forest, HELD_OUT, background=rows).values)
        for rows in np.split(TRAIN, 5)
    ]
    assert error(dealt.values[..., 0]) < np.mean(of_small) / 2
    scope = analyzed(forest).scope
    assert (scope.exact, scope.background_rows) == (False, 1000)
    assert "part of the background" in scope.notes[0]
    assert 1 / 3 < scope.sampling_error / error(dealt.values[..., 0]) < 3


def test_dealt_values_do_not_depend_on_the_threads(forest, as_if_huge):
    one, two = (analyzed(forest, n_jobs=n_jobs).importance for n_jobs in (1, 2))
    assert one.equals(two)


def test_values_stay_exact_without_a_time_limit_and_for_boosters(forest, as_if_huge):
    assert analyzed(forest, time_limit=None).scope.exact
    scope = analyzed(GradientBoostingRegressor(n_estimators=30).fit(TRAIN, Y[:1000])).scope
    assert (scope.exact, scope.background_rows) == (True, 32)


@pytest.mark.parametrize(("size", "first_check"), [(50, 100), (1000, 1000)])
def test_a_large_model_does_not_stop_before_as_many_rows_as_its_background(
    forest, monkeypatch, size, first_check
):
    monkeypatch.setattr(shap_pass, "_WORK_BEFORE_A_CHECK", 1)
    problem = prepare(forest, Dataset.of(np.tile(X, (2, 1)), background=TRAIN[:size]), Settings())
    assert shap_pass._checkpoints(problem, problem.background)[0] == first_check
