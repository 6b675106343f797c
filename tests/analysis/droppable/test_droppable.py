import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

import mlflow_shapalign as shapalign

NOISE = [f"noise{number}" for number in range(6)]


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 9)), columns=["a", "b", "c", *NOISE])
    return X, X.a + X.b + 0.7 * X.c + rng.normal(size=rows)


def boosted(X, y, kind=LGBMRegressor):
    return kind(n_estimators=60, num_leaves=12, verbose=-1).fit(X, y)


def analyze(model, X, y, **settings):
    return shapalign.analyze(model, X, y, background_size=10, n_jobs=1, **settings)


@pytest.mark.parametrize("fit", [boosted, LinearRegression().fit])
def test_noise_is_listed_and_signal_is_not(fit):
    X, y = table(3000)
    found = analyze(fit(X[:1500], y[:1500]), X[1500:], y[1500:], fixed=["noise0"])
    assert sorted(found.droppable) == NOISE[1:]
    assert found.drop_test.cost <= found.drop_test.high < 0.05 * found.drop_test.loss
    assert found.drop_test.loss == pytest.approx(-found.score.value)
    assert "5 features can be left out" in str(found)
    assert shapalign.Analysis.model_validate_json(found.model_dump_json()) == found


@pytest.mark.parametrize(
    "metric",
    ["roc_auc", "accuracy", lambda m, X, y: -np.square(m.predict_proba(X)[:, 1] - y).mean()],
)
def test_any_metric_keeps_the_signal_and_lists_some_noise(metric):
    X, y = table(5000)
    model = boosted(X[:2000], y[:2000] > 0, LGBMClassifier)
    found = analyze(model, X[2000:], (y[2000:] > 0) * 1, metric=metric, n_repeats=3)
    assert set(found.droppable) <= set(NOISE)
    assert found.droppable


@pytest.mark.parametrize("seed", range(3))
def test_two_copies_of_a_signal_are_never_both_listed(seed):
    X, y = table(1600, seed)
    X = X.assign(copy_of_a=X.a, copy_of_c=X.c)
    forest = RandomForestRegressor(20, max_features=0.4, min_samples_leaf=5, random_state=seed)
    for model in (boosted(X[:1000], y[:1000]), forest.fit(X[:1000], y[:1000])):
        listed = set(analyze(model, X[1000:], y[1000:]).droppable)
        assert not listed >= {"a", "copy_of_a"}
        assert not listed >= {"c", "copy_of_c"}


def test_features_that_cover_for_each_other_fail_the_joint_test():
    """The median of five copies ignores a shuffle of one or two, and follows that of three."""
    X, y = table(1500)
    copies = list("pqrst")
    X = X[["a", "b"]].assign(**dict.fromkeys(copies, X.c))

    def model(rows):
        return rows.a + rows.b + 0.7 * np.median(rows[copies], axis=1)

    found = analyze(model, X, y, groups={name: [name] for name in copies})  # no group shields them
    assert (found.importance.loc[copies, "permutation"] == 0).all()
    assert found.droppable == ["p", "q"]


def test_many_weak_features_on_few_rows_give_a_short_list():
    counts = []
    for rng in map(np.random.default_rng, range(6)):
        X = pd.DataFrame(rng.normal(size=(200, 40))).add_prefix("f")
        model = LinearRegression().fit(X, 0.15 * X.sum(axis=1))  # each is 2% of the loss
        counts.append(len(analyze(model, X, model.predict(X) + rng.normal(size=200)).droppable))
    assert np.mean(counts) <= 1.5


def test_a_used_feature_that_is_constant_on_the_hold_out_stays():
    X, y = table(2000)
    found = analyze(boosted(X[:1000], y[:1000]), X[1000:].assign(c=0.0), y[1000:])
    assert found.droppable
    assert "c" not in found.droppable


def test_there_is_no_list_where_the_hold_out_cannot_be_trusted():
    X, y = table(1600)
    model, leaky = boosted(X[:800], y[:800]), X.assign(leak=y)
    cases = {
        "alert": analyze(boosted(leaky[:800], y[:800]), leaky[800:], y[800:]),
        "an alert": analyze(model, X[:800], y[:800], background=X[:800]),
        "mixed up": analyze(model, X[800:], y[:800]),
        "only 20 labelled": analyze(model, X[800:820], y[800:820]),
        "only 0 labelled": analyze(model, X[800:], None),
    }
    for reason, found in cases.items():
        assert found.droppable == []
        assert reason in found.drop_test.withheld
        assert "There is no list of features to leave out" in shapalign.render(found).html
