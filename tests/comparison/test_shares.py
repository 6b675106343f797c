import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestRegressor

import mlflow_shapalign as shapalign
from tests.cases import booster, hr_attrition, independent_features, split


def retrained(X, y, seed=0):
    X_train, X_test, y_train, y_test = split(X, y, seed, test_size=0.2)
    model = booster(X_train, y_train, random_state=seed, subsample=0.8, subsample_freq=1)
    return shapalign.analyze(model, X_test, y_test, background=X_train, background_size=200)


@pytest.fixture(params=["hr", "breast cancer"])
def real_data(request):
    if request.param == "hr":
        return hr_attrition(request.getfixturevalue("data_folder"))
    return load_breast_cancer(return_X_y=True, as_frame=True)


def test_twenty_retrains_raise_at_most_one_alarm(real_data):
    baseline = retrained(*real_data)
    alarms = [
        shapalign.compare(baseline, retrained(*real_data, seed)).changed for seed in range(1, 21)
    ]
    assert sum(alarms) <= 1


def test_a_feature_that_went_constant_is_the_top_mover(real_data):
    X, y = real_data
    baseline = retrained(X, y)
    for feature in baseline.importance.index[:5]:
        found = shapalign.compare(baseline, retrained(X.assign(**{feature: 0}), y, seed=1))
        assert found.changed
        assert found.movers.index[0] == feature
        assert found.movers["high"].iloc[0] < 0


def test_a_new_leak_is_the_top_mover(real_data):
    X, y = real_data
    leak = (y == y.iloc[0]) + np.random.default_rng(0).normal(0, 0.4, len(y))
    found = shapalign.compare(retrained(X, y), retrained(X.assign(leak=leak), y))
    assert (found.movers.index[0], found.added, found.same_rows) == ("leak", ["leak"], True)


def test_an_input_that_dies_under_the_same_model_is_a_mover():
    X, y = independent_features(0)
    model = booster(X, y)
    baseline, candidate = (
        shapalign.analyze(model, rows, y, background=X) for rows in (X, X.assign(x2=1.0))
    )
    assert shapalign.compare(baseline, candidate).movers.index.tolist() == ["x2"]


def test_credit_that_moves_to_a_twin_is_no_alarm():
    X, y = independent_features(0, columns=6)
    X["twin"] = X.x0 + np.random.default_rng(1).normal(0, 0.05, len(X))
    baseline, candidate = (
        shapalign.analyze(booster(X.assign(**{name: 0}), y), X, y) for name in ("twin", "x0")
    )
    found = shapalign.compare(baseline, candidate)
    assert not found.changed
    assert found.moved_within_groups["group"].to_dict() == {"twin": "x0 + twin", "x0": "x0 + twin"}


def test_the_same_rows_are_paired_also_across_libraries():
    X, y = independent_features(0, columns=6)
    forest = RandomForestRegressor(20, min_samples_leaf=3, random_state=0).fit(X[:2000], y[:2000])
    baseline = shapalign.analyze(booster(X[:2000], y[:2000]), X[2000:2500], y[2000:2500])
    same, other = (
        shapalign.compare(baseline, shapalign.analyze(forest, X[rows], y[rows]), score_tolerance=2)
        for rows in (slice(2000, 2500), slice(2500, 3000))
    )
    assert (same.same_rows, other.same_rows, same.changed, other.changed) == (
        True,
        False,
        False,
        False,
    )
    same_width, other_width = ((c.shifts["high"] - c.shifts["low"]).sum() for c in (same, other))
    assert same_width < other_width / 2
    assert same.ndcg > 0.99


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y: y > 0, "regression task and a binary task"),
        (lambda y: y.rename("cost"), "'price' and 'cost'"),
    ],
)
def test_another_task_or_target_is_refused(change, message):
    X, y = independent_features(0, rows=300)
    with pytest.raises(shapalign.ShapAlignError, match=message):
        shapalign.compare(retrained(X, y.rename("price")), retrained(X, change(y)))


def test_a_leak_into_a_member_of_a_correlated_group_is_the_top_mover():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    leaking = X.assign(**{"mean radius": y + np.random.default_rng(0).normal(0, 0.1, len(y))})
    assert (
        shapalign.compare(retrained(X, y), retrained(leaking, y)).movers.index[0] == "mean radius"
    )


def test_a_new_copy_that_takes_the_credit_is_no_alarm():
    X, y = independent_features(0, columns=6)
    found = shapalign.compare(retrained(X, y), retrained(X.assign(copy=X.x0).iloc[:, ::-1], y))
    assert (found.changed, found.added) == (False, ["copy"])
    assert set(found.moved_within_groups.index) == {"copy", "x0"}


@pytest.mark.parametrize("dead", [["MonthlyIncome"], ["StockOptionLevel"], ["Age", "JobRole"]])
def test_a_model_trained_on_a_dead_input_is_caught_on_clean_rows(data_folder, dead):
    X_train, X, y_train, y = split(*hr_attrition(data_folder))
    broken = X_train.assign(**{name: X_train[name].array.take([0] * len(X_train)) for name in dead})
    found = shapalign.compare(
        *(shapalign.analyze(booster(rows, y_train), X, y) for rows in (X_train, broken))
    )
    assert set(found.movers.index[: len(dead)]) == set(dead)
