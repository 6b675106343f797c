"""Values that are partly sampled: of functions of margins, combined columns and black boxes."""

from functools import partial

import catboost
import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC

from mlflow_shapalign import (
    DataError,
    SettingsError,
    UnsupportedModelError,
    analyze,
    explain,
    interactions,
    permutation_importance,
)
from mlflow_shapalign.importance.shapley import explainer
from mlflow_shapalign.importance.shapley.sampled import walks
from tests.models.checks import classes_of, second_class
from tests.oracles import enumerated_shapley, owen_from

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(600, 6)), columns=list("abcdef")).assign(f=0.0)
Y = X.a * X.b + X.c / (0.3 + X.d**2) + X.a + X.a * X.c * X.e + RNG.normal(size=len(X)) / 2
CODED = X.assign(a=classes_of(X.a, list("uvwx")), b=classes_of(X.b, list("pqr")))
ROWS, BACKGROUND = slice(12), slice(100, 160)
GROUPS = {"ab": ["a", "b"], "ce": ["c", "e"]}
OWEN = partial(owen_from, groups=[[0, 1], [2, 4], [3], [5]])
QUIET = {"n_estimators": 30, "num_leaves": 12, "verbose": -1, "n_jobs": 1}


def with_ratio(rows):
    return rows.assign(ratio=rows.c / (0.3 + rows.d**2))


def ratio_model(last):
    return make_pipeline(FunctionTransformer(with_ratio), last)


def fit(name):
    """The model, its rows and labels, and its explained output."""
    if name == "ratio":
        model = ratio_model(LGBMRegressor(**QUIET)).fit(X, Y)
        return model, X, Y, model.predict
    if name == "statistics":
        fixed = {"verbose": 0, "allow_writing_files": False, "max_ctr_complexity": 3}
        model = catboost.CatBoostRegressor(
            60, depth=4, cat_features=["a", "b"], thread_count=1, **fixed
        )
        return model.fit(CODED, Y), CODED, Y, model.predict
    inner = ratio_model(LGBMClassifier(**QUIET)) if "ratio" in name else LGBMClassifier(**QUIET)
    model = CalibratedClassifierCV(inner, cv=2).fit(X, Y > 0.5)
    return model, X, Y > 0.5, second_class(model.predict_proba)


@pytest.fixture(scope="module", params=["calibrated", "ratio", "calibrated ratio", "statistics"])
def case(request):
    return fit(request.param)


def error(found, expected):
    return np.abs(found - expected).sum() / np.abs(expected).sum()


@pytest.mark.parametrize(
    ("keywords", "oracle"),
    [
        ({}, {}),
        ({"fixed": ["c"]}, {"players": [[name] for name in "abdef"]}),
        ({"groups": GROUPS}, {"players": [["a", "b"], ["c", "e"], ["d"], ["f"]]}),
        (
            {"groups": GROUPS, "owen": True},
            {"index": OWEN},
        ),
    ],
    ids=["features", "fixed", "groups", "owen"],
)
def test_values_are_close_to_enumeration_add_up_and_know_their_error(case, keywords, oracle):
    model, rows, _, predict = case
    found = explain(model, rows[ROWS], background=rows[BACKGROUND], **keywords)
    actual = error(
        found.values, enumerated_shapley(predict, rows[ROWS], rows[BACKGROUND], **oracle)
    )
    assert not found.exact
    assert actual < 0.05
    assert found.sampling_error == pytest.approx(actual, rel=0.5, abs=1e-9)
    assert not found[:, "f"].values.any()
    np.testing.assert_allclose(found.values.sum(1) + found.base_values, predict(rows[ROWS]))
    if "fixed" not in keywords:
        assert len(set(found.base_values)) == 1
        assert found.base_values[0] == pytest.approx(predict(rows[BACKGROUND]).mean())


def test_values_depend_on_neither_threads_nor_blocks(case, monkeypatch):
    model, rows, *_ = case
    whole = explain(model, rows[:40], background=rows[100:400], n_jobs=1).values
    np.testing.assert_array_equal(explain(model, rows[:40], background=rows[100:400]).values, whole)
    monkeypatch.setattr(explainer, "_BLOCK_ROWS", 7)
    in_blocks = explain(model, rows[:40], background=rows[100:400])
    np.testing.assert_allclose(in_blocks.values, whole, atol=1e-12)


def test_analyze_gives_both_settings_and_means_close_to_those_of_enumeration(case):
    model, rows, y, predict = case
    some, background = rows[:150], rows[BACKGROUND]
    found = analyze(model, some, y[:150], background=background, groups=GROUPS)
    assert found.recommendation.verdict != "interventional_only"
    assert 0 < found.scope.sampling_error < 0.25
    assert f"estimated values (error {found.scope.sampling_error:.1%})" in str(found)
    owen = {"index": OWEN}
    for method, oracle in {"interventional": {}, "owen": owen}.items():
        expected = np.abs(enumerated_shapley(predict, some, background, **oracle)).mean(axis=0)
        assert error(found.importance[method].sort_index(), expected) < 0.03
    means = found.importance
    assert error(means["tree_path_dependent"], means["interventional"]) < 0.2


def test_permutation_importance_is_that_of_the_models_own_predictions(case):
    model, rows, y, predict = case
    found, expected = (
        permutation_importance(one, rows, y, n_repeats=2, groups=GROUPS)
        for one in (model, lambda table: predict(table))
    )
    pd.testing.assert_frame_equal(found, expected, atol=1e-9)


def test_interactions_are_refused(case):
    with pytest.raises(UnsupportedModelError, match="need a sum of trees"):
        interactions(case[0], case[1][ROWS], background=case[1][BACKGROUND])


def test_the_settings_differ_only_as_far_as_the_trees_own_values_do():
    """Where the covers are those of the background, the two settings are the same."""
    grid = pd.DataFrame(np.indices((2, 2, 2)).reshape(3, -1).T.repeat(20, 0), columns=list("abc"))
    model = LGBMClassifier(**QUIET).fit(grid, grid.a & grid.b | grid.c)
    first, second = (
        explain(model, grid[::20], background=grid, scale="probability", perturbation=setting)
        for setting in ("interventional", "tree_path_dependent")
    )
    np.testing.assert_allclose(first.values, second.values, atol=1e-9)
    with pytest.raises(DataError, match="Pass the training rows as background"):
        explain(model, grid[:1], scale="probability", perturbation="tree_path_dependent")


@pytest.mark.parametrize("labels", [[0, 1], [0, 1, 2]], ids=str)
@pytest.mark.parametrize(
    "model", [LGBMClassifier(**QUIET), LogisticRegression()], ids=["lgb", "lr"]
)
def test_any_classifier_is_explained_on_its_probabilities(model, labels):
    model.fit(X, classes_of(Y, labels))
    found = explain(model, X[ROWS], background=X[BACKGROUND], scale="probability")
    predict = second_class(model.predict_proba) if len(labels) == 2 else model.predict_proba
    assert (found.scale, found.exact) == ("probability", False)
    assert error(found.values, enumerated_shapley(predict, X[ROWS], X[BACKGROUND])) < 0.05


@pytest.mark.parametrize(
    ("model", "scale", "message"),
    [
        (LGBMRegressor(**QUIET), "probability", "needs a classifier with probabilities"),
        (LinearSVC(), "probability", "needs a classifier with probabilities"),
        (LogisticRegression(), "logit", "must be 'probability' or None"),
    ],
)
def test_a_scale_that_the_model_lacks_is_refused(model, scale, message):
    with pytest.raises(SettingsError, match=message):
        explain(model.fit(X, Y > 0), X[ROWS], scale=scale)


def test_a_black_box_reports_its_error():
    def predict(rows):
        return expit(3 * rows.a * rows.b * rows.c + rows.d).to_numpy()

    found = explain(predict, X[:150], background=X[200:232])
    actual = error(found.values, enumerated_shapley(predict, X[:150], X[200:232]))
    assert found.sampling_error == pytest.approx(actual, rel=0.4)


def test_a_black_box_predicts_the_ends_of_its_walks_only_once():
    counts = []

    def predict(rows):
        counts.append(len(rows))
        return rows[:, 0] * rows[:, 1]

    rows, background = np.split(np.random.default_rng(0).normal(size=(264, 2)), [200])
    found = explain(predict, rows, background=background)
    np.testing.assert_allclose(
        found.values,
        enumerated_shapley(lambda x: x[:, :1] * x[:, 1:], rows, background, [[0], [1]])[..., 0],
        atol=1e-12,
    )
    assert sum(counts) < 1.3 * 2 * len(rows) * len(background)  # the one step between the ends


def test_a_linear_member_walks_alike_if_its_terms_are_too_many_to_keep(monkeypatch):
    model = CalibratedClassifierCV(LinearSVC()).fit(X[["a", "b", "c"]], X.a + X.b * X.c > 0)
    kept = explain(model, X[:20], background=X[BACKGROUND]).values
    monkeypatch.setattr(walks, "BLOCK_CELLS", 0)
    np.testing.assert_allclose(
        explain(model, X[:20], background=X[BACKGROUND]).values, kept, atol=1e-12
    )


def test_groups_cost_a_black_box_few_more_predictions():
    def predictions(groups):
        counts = []

        def predict(rows):
            counts.append(len(rows))
            return (rows.a * rows.b * rows.c).to_numpy()

        analyze(predict, X[:50], None, background=X[BACKGROUND], groups=groups)
        return sum(counts)

    assert predictions(GROUPS) < 1.3 * predictions({})


def test_trees_beside_a_black_box_are_not_asked_to_predict_the_walks(monkeypatch):
    voters = [("trees", LGBMClassifier(**QUIET)), ("neighbours", KNeighborsClassifier())]
    model = VotingClassifier(voters, voting="soft").fit(X, Y > 0)
    expected = enumerated_shapley(second_class(model.predict_proba), X[ROWS], X[BACKGROUND])
    booster, counts = model.estimators_[0].booster_, []
    own = type(booster).predict
    monkeypatch.setattr(
        type(booster),
        "predict",
        lambda self, rows, **k: counts.append(len(rows)) or own(self, rows, **k),
    )
    assert error(explain(model, X[ROWS], background=X[BACKGROUND]).values, expected) < 0.08
    assert sum(counts) < 1000
