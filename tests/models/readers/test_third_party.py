"""Estimators of other libraries are asked by calls, and label metrics use their own `predict`."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import accuracy_score, f1_score, log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from mlflow_shapalign import analyze, compare, permutation_importance
from mlflow_shapalign.errors import DataError
from tests.models.checks import assert_estimated, assert_exact, classes_of, matched, numeric

X, Y = numeric(200)
POSITIVE = (Y > 1).to_numpy() * 1


class AutoRegressor(BaseEstimator):
    """Like FLAML's AutoML, it states derived columns, and its `predict_proba` raises."""

    def __init__(self, derive):
        self.derive = derive

    def fit(self, X, y):
        self.inner_ = Ridge().fit(self.derive(X), y)
        self.feature_names_in_ = self.inner_.feature_names_in_
        return self

    @property
    def classes_(self):
        raise RuntimeError("not a classifier")

    def predict_proba(self, X):
        raise AssertionError("only for classification")

    def predict(self, X):
        return self.inner_.predict(self.derive(X))


@pytest.mark.parametrize(
    "derive",
    [
        lambda X: X[["a", "b c", "d", "e"]],
        lambda X: X[["a", "b c", "d", "e"]].assign(a_squared=X["a"] ** 2),
        lambda X: X[["e", "d", "b c", "a"]].add_prefix("scaled_"),
        lambda X: X[["a"]].assign(d=X["d"] * X["e"]),
    ],
)
def test_a_regressor_is_called_with_the_columns_that_it_predicts_from(derive):
    model = AutoRegressor(derive).fit(X, Y)
    assert assert_estimated(model, X, model.predict).scale == "prediction"
    piped = make_pipeline(StandardScaler().set_output(transform="pandas"), model).fit(X, Y)
    assert_estimated(piped, X, piped.predict)


def test_a_missing_column_is_still_named():
    by_name = AutoRegressor(lambda X: X[["a", "b c", "d", "e"]]).fit(X, Y)
    by_position = AutoRegressor(lambda rows: rows.set_axis(X.columns, axis=1)).fit(X, Y)
    for model in (by_name, by_position):
        with pytest.raises(DataError, match=r"lacks.*'d'"):
            matched(model, X.rename(columns={"d": "z"}))


class Cautious:
    """A classifier whose `predict` is no cut at 0.5."""

    def __init__(self, rule):
        self.inner, self.rule = LogisticRegression().fit(X, POSITIVE), rule
        self.classes_ = self.inner.classes_

    def predict_proba(self, X):
        return self.inner.predict_proba(X)

    def predict(self, X):
        return self.rule(self.predict_proba(X)[:, 1], X) * 1


class Tuned(lightgbm.LGBMClassifier):
    def predict(self, X):
        return (self.predict_proba(X)[:, 1] > 0.15) * 1


LOW_CUT = Cautious(lambda p, X: p > 0.15)
WITH_RULE = Cautious(lambda p, X: (p > 0.5) | (X["d"].to_numpy() > 1))


def own_f1(model, X, y):
    return f1_score(y, model.predict(X)) + 0 * log_loss(y, model.predict_proba(X))


@pytest.mark.parametrize("metric", ["accuracy", "f1", own_f1])
@pytest.mark.parametrize("form", ["low cut", "rule", "subclass", "pipeline", "columns"])
def test_label_metrics_score_the_models_own_predict(form, metric):
    model = {"rule": WITH_RULE}.get(form, LOW_CUT)
    if form in ("subclass", "pipeline"):
        model = Tuned(n_estimators=10, verbose=-1, n_jobs=1)
        model = make_pipeline(StandardScaler(), model) if form == "pipeline" else model
        model.fit(X, POSITIVE)

    def columns(rows):
        return {"prediction": model.predict(rows), "probability": model.predict_proba(rows)[:, 1]}

    given = columns if form == "columns" else model
    found = permutation_importance(given, X, POSITIVE, metric=metric, n_repeats=2)
    named = metric if isinstance(metric, str) else "f1"
    labels_only = lambda rows: model.predict(rows)  # noqa: E731
    expected = permutation_importance(labels_only, X, POSITIVE, metric=named, n_repeats=2)
    pd.testing.assert_frame_equal(found, expected)


@pytest.mark.parametrize(("metric", "score"), [("accuracy", accuracy_score), ("f1", f1_score)])
def test_the_models_score_is_that_of_its_own_predict(metric, score):
    found = analyze(WITH_RULE, X, POSITIVE, metric=metric, n_repeats=1, background_size=2)
    assert found.score.value == pytest.approx(score(POSITIVE, WITH_RULE.predict(X)))


def test_the_gate_catches_inverted_labels_behind_a_label_and_its_confidence():
    def analysis(labels):
        model = LogisticRegression().fit(X, labels)

        def both(rows):
            return {"label": model.predict(rows), "score": model.predict_proba(rows).max(axis=1)}

        return analyze(both, X, POSITIVE, n_repeats=2, background_size=4)

    assert compare(analysis(POSITIVE), analysis(1 - POSITIVE)).outcome == "changed"


def test_an_svms_votes_are_scored_and_not_its_largest_score():
    y = classes_of(Y, list("wxyz"))
    model = SVC(kernel="linear").fit(X, y)
    reading = matched(model, X, y)
    own = np.array(reading.model.classes[0])[reading.model.own_classes(reading.rows).astype(int)]
    assert accuracy_score(model.predict(X), own[:, 0]) == 1


def test_probabilities_in_another_order_than_the_classes_follow_predict():
    model = Cautious(lambda p, X: p < 0.5)
    model.predict_proba = lambda X: model.inner.predict_proba(X)[:, ::-1]
    reading = matched(model, X, POSITIVE)
    np.testing.assert_allclose(
        reading.model.output(reading.rows), model.inner.predict_proba(X)[:, 1:]
    )


@pytest.mark.parametrize("objective", ["regression", "binary", "multiclass", "poisson"])
def test_a_cvbooster_is_the_mean_of_its_folds(objective):
    y = classes_of(Y, [0, 1, 2]) if objective == "multiclass" else POSITIVE
    settings = {"objective": objective, "verbose": -1, "num_leaves": 4, "num_threads": 1}
    settings |= {"num_class": 3} if objective == "multiclass" else {}
    found = lightgbm.cv(settings, lightgbm.Dataset(X, y), 8, nfold=3, return_cvbooster=True)
    folds = found["cvbooster"]
    check = assert_exact if objective == "regression" else assert_estimated
    check(folds, X, lambda rows: np.mean(folds.predict(rows), axis=0))
    assert permutation_importance(folds, X, y, n_repeats=2)["importance"].max() > 0
