import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeRegressor

import mlflow_shapalign as shapalign
from tests.cases import booster, normals


def pairs_of(analysis):
    return list(zip(analysis.interactions.a, analysis.interactions.b, strict=True))


@pytest.fixture(scope="module")
def planted():
    """x4 and x5 have no main effect, and x0 has a large one and no partner."""
    X = normals(np.random.default_rng(0), 4000, 8)
    y = 3 * X.x0 + X.x1 + X.x2 + 0.7 * X.x1 * X.x2 + 1.5 * X.x4 * X.x5
    return booster(X[:3400], y[:3400], n_estimators=150), X[3400:], y[3400:]


def test_planted_pairs_come_first_beyond_noise(planted):
    analysis = shapalign.analyze(*planted)
    table = analysis.interactions
    assert pairs_of(analysis)[:2] == [("x4", "x5"), ("x1", "x2")]
    assert table.low[1] > table.high[2]
    assert table.strength.is_monotonic_decreasing
    assert table.strength.between(table.low, table.high).all()
    stored = shapalign.Analysis.model_validate_json(analysis.model_dump_json())
    pd.testing.assert_frame_equal(stored.interactions, table, check_dtype=False)
    pd.testing.assert_frame_equal(shapalign.analyze(*planted, n_jobs=1).interactions, table)


def test_strength_is_the_weighted_mean_of_the_exact_values_with_fixed_features(planted):
    model, X, y = planted[0], planted[1][:200], planted[2][:200]
    options = {"background": planted[1][-100:], "fixed": ["x1"]}
    weights = 1 + 9 * (X.x4.abs() > 1)
    analysis = shapalign.analyze(model, X, y, sample_weight=weights, **options)
    exact = shapalign.interactions(model, X, **options)
    means = np.average(2 * np.abs(exact.values), axis=0, weights=weights)
    means = pd.DataFrame(means, exact.feature_names, exact.feature_names)
    assert analysis.scope.rows_paired == 200
    expected = [means.loc[pair] for pair in pairs_of(analysis)]
    np.testing.assert_allclose(analysis.interactions.strength, expected)


def test_additive_models_have_none(planted):
    _, X, y = planted
    grid = pd.DataFrame(np.random.default_rng(0).integers(3, size=(500, 3))).add_prefix("x")
    total = grid @ [0.1, 0.7, 1.3]
    for analysis in (
        shapalign.analyze(booster(X, y, num_leaves=2), X, y),
        shapalign.analyze(DecisionTreeRegressor().fit(grid, total), grid, total),
    ):
        assert analysis.interactions.empty
        assert analysis.scope.rows_paired >= 500


def test_a_black_box_is_not_searched(planted):
    _, X, y = planted
    analysis = shapalign.analyze(lambda rows: rows.x0 * rows.x1, X[:50], y[:50])
    assert analysis.interactions.empty
    assert analysis.scope.rows_paired == 0


def test_a_weak_pair_is_found_among_many_stronger_main_effects_in_little_memory():
    rng = np.random.default_rng(0)
    X = normals(rng, 600, 2000)
    model = RandomForestRegressor(301)
    model.fit(X[:2], [0.0, 1.0])
    for number in range(300):  # each of these trees has one feature
        alone = X * (np.arange(2000) == number)
        model.estimators_[number] = DecisionTreeRegressor(max_depth=1).fit(
            alone[:20].to_numpy(), 10 * np.sign(X.iloc[:20, number])
        )
    signs = np.sign(X.to_numpy()) * (np.arange(2000) >= 1998)
    model.estimators_[300] = DecisionTreeRegressor().fit(signs, signs[:, -1] * signs[:, -2])
    shapalign.analyze(model, X[:20], None)  # compiles
    tracemalloc.start()
    analysis = shapalign.analyze(model, X, None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert analysis.importance.interventional_rank["x1999"] > 128
    assert pairs_of(analysis) == [("x1998", "x1999")]
    assert peak < 500e6  # all pairs of these rows would take 10 GB
