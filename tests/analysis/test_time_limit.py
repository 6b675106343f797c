"""The time limit, on a clock that moves only when the user's code or a kernel runs."""

import numpy as np
import pytest
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

import mlflow_shapalign as shapalign
from mlflow_shapalign import clock, deadlines
from mlflow_shapalign.importance.shapley import trees
from tests.cases import booster, independent_features

LIMIT = 60


class FakeClock:
    seconds = longest_call = 0.0

    def spend(self, seconds):
        self.seconds += seconds
        self.longest_call = max(self.longest_call, seconds)

    def assert_in_time(self):
        assert self.seconds <= 1.2 * LIMIT + self.longest_call
        assert self.longest_call <= LIMIT / 2


@pytest.fixture
def time(monkeypatch):
    fake = FakeClock()
    monkeypatch.setattr(clock, "monotonic", lambda: fake.seconds)
    monkeypatch.setattr(clock, "_paused_seconds", 0.0)
    return fake


@pytest.fixture(scope="module")
def data():
    return independent_features(0, rows=1000, columns=6)


def black_box(time, per_row=0.0, per_call=0.0):
    def predict(rows):
        time.spend(per_call + per_row * len(rows))
        return rows.x0 * 3 + rows.x1 * rows.x2

    return predict


def assert_says_so(analysis, lost):
    assert lost in analysis.scope.cut_short
    assert analysis.scope.stopped == "time_limit"
    assert lost in " ".join(str(analysis).split())
    assert any(lost in check.detail for check in analysis.checks)
    assert shapalign.compare(analysis, analysis).outcome == "undecided"


@pytest.mark.parametrize(
    ("per_row", "per_call", "lost"),
    [
        (1e-4, 0, "fewer rows for SHAP"),
        (2e-3, 0, "a smaller background"),
        (0.02, 0.1, "fewer rows for checking how the model works"),
        (0.2, 0, "no PFI"),
    ],
)
def test_a_slow_model_gives_less_and_says_what(time, data, per_row, per_call, lost):
    analysis = shapalign.analyze(black_box(time, per_row, per_call), *data)
    time.assert_in_time()
    assert time.seconds > LIMIT / 2
    assert_says_so(analysis, lost)


def test_a_model_that_is_slow_only_per_call_loses_nothing(time, data):
    X, y = data[0][:200], data[1][:200]
    analysis = shapalign.analyze(black_box(time, per_call=0.2), X, y)
    unlimited = shapalign.analyze(black_box(time), X, y, time_limit=None)
    assert not analysis.scope.cut_short
    assert analysis.importance.equals(unlimited.importance)


def test_a_model_too_slow_for_one_row_is_refused_in_time(time, data):
    with pytest.raises(shapalign.LimitError, match="Raise time_limit"):
        shapalign.analyze(black_box(time, per_call=15), *data)
    time.assert_in_time()


def test_a_machine_that_gets_busy_midway_does_not_break_the_limit(time, data):
    def predict(rows):
        return black_box(time, 2e-5 if time.seconds < 5 else 3e-4)(rows)

    analysis = shapalign.analyze(predict, *data, sample_sizes=[1000])
    assert time.seconds <= 1.2 * LIMIT + time.longest_call
    assert_says_so(analysis, "fewer rows for SHAP")


@pytest.mark.parametrize(("seconds", "lost"), [(0.2, "fewer shuffles for PFI"), (5, "no PFI")])
def test_a_slow_scorer_gives_less_and_says_what(time, data, seconds, lost):
    def scorer(model, X, y):
        time.spend(seconds)
        return r2_score(y, model.predict(X))

    analysis = shapalign.analyze(booster(*data, n_estimators=20), *data, metric=scorer)
    time.assert_in_time()
    assert_says_so(analysis, lost)
    assert analysis.score.value > 0
    assert lost in shapalign.render(analysis).html


def test_a_slow_step_before_trees_keeps_to_the_limit(time, data):
    def step(rows):
        time.spend(0.02 * len(rows))
        return np.tanh(rows)

    model = make_pipeline(FunctionTransformer(step), DecisionTreeRegressor(max_depth=4)).fit(*data)
    time.seconds = time.longest_call = 0
    analysis = shapalign.analyze(model, *data)
    time.assert_in_time()
    assert analysis.scope.exact
    assert_says_so(analysis, "fewer rows for the score and PFI")


@pytest.mark.parametrize("per_row", [6e-3, 0.03])
@pytest.mark.parametrize("slow_part", ["final estimator", "target", "ratio"])
def test_a_read_model_whose_own_code_is_slow_gives_less(time, slow_part, per_row):
    def slowly(function):
        def slow(rows):
            time.spend(per_row * len(rows))
            return function(rows)

        return slow

    tree = DecisionTreeRegressor(max_depth=8, random_state=0)
    model = {
        "final estimator": StackingRegressor(
            [("tree", tree), ("ridge", Ridge())],
            make_pipeline(FunctionTransformer(slowly(np.arcsinh)), Ridge()),
            cv=2,
        ),
        "target": TransformedTargetRegressor(tree, func=np.arcsinh, inverse_func=slowly(np.sinh)),
        "ratio": make_pipeline(
            FunctionTransformer(slowly(lambda X: X.assign(r=X.x0 / X.x1))), tree
        ),
    }[slow_part]
    X, y = independent_features(0, rows=500, columns=20)
    model.fit(X, y)
    time.seconds = time.longest_call = 0
    analysis = shapalign.analyze(model, X, y, n_jobs=1)
    time.assert_in_time()
    assert_says_so(analysis, "fewer rows for SHAP")


def test_slow_kernels_get_a_smaller_background(time, data, monkeypatch):
    explain = trees._Part.explain

    def slow(part, rows):
        time.spend(0.02 * sum(count for _, count in part.background))
        return explain(part, rows)

    monkeypatch.setattr(trees._Part, "explain", slow)
    analysis = shapalign.analyze(booster(*data, n_estimators=20), *data)
    time.assert_in_time()
    assert_says_so(analysis, "a smaller background")


def test_losing_only_an_extra_is_reported_but_does_not_stop_the_gate(time, data, monkeypatch):
    def slow_search(*arguments):
        time.spend(LIMIT)
        deadlines.check()

    monkeypatch.setattr("mlflow_shapalign.analysis.passes.pairs._pair_sizes", slow_search)
    model = DecisionTreeRegressor(max_depth=4).fit(*independent_features(1, rows=1000, columns=6))
    analysis = shapalign.analyze(model, *data)
    assert analysis.scope.cut_short == ["no interactions"]
    assert "The time limit left no interactions" in shapalign.render(analysis).html
    assert shapalign.compare(analysis, analysis).outcome == "unchanged"
