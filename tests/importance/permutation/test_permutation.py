import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, get_scorer, make_scorer, ndcg_score

import mlflow_shapalign as shapalign
from tests.cases import booster, independent_features, normals


def observed_donors(rows, n_repeats):
    """The shuffles of random_state=0, as a model sees them: its columns are both row numbers."""
    seen = []

    def spy(X):
        if (X[:, 0] != X[:, 1]).any():  # other calls only check the outputs
            seen.append(np.asarray(X, int))
        return np.zeros(len(X))

    numbers = np.arange(rows, dtype=float)
    X = np.column_stack([numbers, numbers])
    shapalign.permutation_importance(spy, X, numbers + 0.5, n_repeats=n_repeats)
    # The last calls show each row once per repeat and column, and then as it is.
    shown = np.concatenate(seen)[-rows * (2 * n_repeats + 1) :].reshape(rows, -1, 2)
    donors = shown[np.argsort(shown[:, -1, 0]), :-1:2, 0]
    assert (np.sort(donors, axis=0) == numbers[:, None]).all()
    return donors


def shuffle_and_predict(model, X, y, scorer, groups=None, n_repeats=10, **weights):
    """Plain permutation importance, with the shuffles of random_state=0."""
    donors = observed_donors(len(X), n_repeats)
    scorer = get_scorer(scorer)

    def fall(columns, rows):
        shuffled = X.assign(**{c: X[c].array.take(rows) for c in columns})
        return scorer(model, X, y, **weights) - scorer(model, shuffled, y, **weights)

    groups = groups or {column: [column] for column in X}
    return [np.mean([fall(group, rows) for rows in donors.T]) for group in groups.values()]


def classes(rows, count, seed=0):
    rng = np.random.default_rng(seed)
    X = normals(rng, rows, 4)
    score = X.x0 + X.x1 * X.x2 + rng.normal(0, 0.5, rows)
    return X, pd.qcut(score, count, labels=False)


@pytest.mark.parametrize(
    ("count", "metric"),
    [
        *((2, name) for name in ("neg_log_loss", "accuracy", "neg_brier_score", "roc_auc", "f1")),
        *((3, name) for name in ("neg_log_loss", "accuracy", "f1_macro", "roc_auc_ovr")),
    ],
)
@pytest.mark.parametrize(
    "model",
    [
        lgb.LGBMClassifier(n_estimators=10, verbose=-1),
        RandomForestClassifier(6, random_state=0),
        LogisticRegression(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_classifier_importance_equals_shuffle_and_predict(model, count, metric):
    model.fit(*classes(400, count))
    X, y = classes(150, count, seed=1)
    weights = {"sample_weight": np.random.default_rng(0).uniform(0.5, 2, len(X))}
    found = shapalign.permutation_importance(model, X, y, metric=metric, n_repeats=2, **weights)
    expected = shuffle_and_predict(model, X, y, metric, n_repeats=2, **weights)
    np.testing.assert_allclose(found["importance"], expected, atol=1e-9)
    assert found["low"].le(found["importance"]).all()
    assert found["high"].ge(found["importance"]).all()


@given(
    seed=st.integers(0, 2**32 - 1),
    depth=st.integers(1, 20),
    outputs=st.integers(1, 2),
    n_repeats=st.sampled_from([1, 3, 17]),
    metric=st.sampled_from(
        ["neg_mean_squared_error", "neg_mean_absolute_error", "r2", "neg_root_mean_squared_error"]
    ),
)
def test_group_importance_on_random_trees_equals_shuffle_and_predict(
    seed, depth, outputs, n_repeats, metric
):
    rng = np.random.default_rng(seed)
    X = normals(rng, 200, 4).round(1).mask(rng.random((200, 4)) < 0.1)
    y = rng.normal(size=(200, outputs)).squeeze()
    model = ExtraTreesRegressor(2, max_depth=depth, random_state=0).fit(X[:140], y[:140])
    groups = {"pair": ["x0", "x2"], "x1": ["x1"], "x3": ["x3"]}
    options = {"groups": groups, "n_repeats": n_repeats}
    found = shapalign.permutation_importance(model, X[140:], y[140:], metric=metric, **options)
    expected = shuffle_and_predict(model, X[140:], y[140:], metric, **options)
    np.testing.assert_allclose(found["importance"], expected, atol=1e-10)


def test_many_rows_with_categories_equal_shuffle_and_predict_on_any_number_of_threads():
    X, y = independent_features(0, rows=9000, columns=5)
    X["x1"] = pd.Categorical((X.x1 * 20).round().astype(int))
    model = booster(X, y, n_estimators=30)
    serial, threaded = (
        shapalign.permutation_importance(model, X, y, n_repeats=2, n_jobs=n) for n in (1, 3)
    )
    pd.testing.assert_frame_equal(serial, threaded, check_exact=True)
    expected = shuffle_and_predict(model, X, y, "neg_mean_squared_error", n_repeats=2)
    np.testing.assert_allclose(serial["importance"], expected, atol=1e-10)


def test_a_scorer_sees_the_users_labels():
    X, y = classes(300, 2)
    y = y.map({0: "stay", 1: "leave"})
    model, scorer = booster(X, y, n_estimators=10), make_scorer(f1_score, pos_label="leave")
    found = shapalign.permutation_importance(model, X, y, metric=scorer, n_repeats=2)
    np.testing.assert_allclose(
        found["importance"], shuffle_and_predict(model, X, y, scorer, n_repeats=2)
    )


def test_a_ranker_needs_a_scorer_which_sees_the_rows_in_order():
    X, y = classes(300, 4)
    model = lgb.LGBMRanker(n_estimators=10, verbose=-1).fit(X, y, group=[10] * 30)

    def by_query(model, X, y):
        return ndcg_score(np.reshape(y, (-1, 10)), model.predict(X).reshape(-1, 10))

    with pytest.raises(shapalign.ShapAlignError, match="query groups"):
        shapalign.permutation_importance(model, X, y)
    found = shapalign.permutation_importance(model, X, y, metric=by_query, n_repeats=2)
    np.testing.assert_allclose(
        found["importance"], shuffle_and_predict(model, X, y, by_query, n_repeats=2), atol=1e-9
    )


def test_a_metric_for_another_task_names_the_cause():
    X, y = independent_features(0, rows=200)
    with pytest.raises(shapalign.ShapAlignError, match="roc_auc cannot score this regression"):
        shapalign.permutation_importance(booster(X, y, n_estimators=3), X, y, metric="roc_auc")


@pytest.mark.parametrize(("metric", "draws"), [(None, 100), ("neg_root_mean_squared_error", 25)])
def test_intervals_hold_the_importance_over_all_rows(metric, draws):
    X, y = independent_features(0, rows=60_000, columns=5)
    model = booster(X[:2000], y[:2000], n_estimators=20)
    options = {"metric": metric, "n_jobs": 1}
    truth = shapalign.permutation_importance(model, X, y, n_repeats=1, **options)["importance"]
    held, widths, estimates = [], [], []
    for start in range(2000, 2000 + 400 * draws, 400):
        found = shapalign.permutation_importance(
            model, X[start : start + 400], y[start : start + 400], **options
        )
        held.append(truth.between(found["low"], found["high"]))
        widths.append(found["high"] - found["low"])
        estimates.append(found["importance"])
    assert np.mean(held) > 0.89
    assert np.mean(np.mean(widths, axis=0) / (3.92 * np.std(estimates, axis=0))) < 1.4
