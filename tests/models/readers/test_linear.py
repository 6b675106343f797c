import numpy as np
import pandas as pd
import pytest
import xgboost
from scipy import sparse
from sklearn import linear_model as lm
from sklearn import svm
from sklearn.compose import make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, SplineTransformer, StandardScaler

from mlflow_shapalign import analyze, explain, interactions, permutation_importance
from mlflow_shapalign.errors import DataError, SettingsError
from tests.models.checks import (
    assert_estimated,
    assert_exact,
    classes_of,
    matched,
    numeric,
    with_categories,
)
from tests.oracles import enumerated_shapley

X, y = numeric(200)
TWO_TARGETS = np.column_stack([y, X["e"] - X["d"]])


def name(model):
    return repr(model).replace(" ", "")


@pytest.mark.parametrize(
    "model",
    [
        lm.LinearRegression(),
        lm.RidgeCV(),
        lm.Lasso(0.01),
        lm.Lars(),
        lm.BayesianRidge(),
        lm.HuberRegressor(),
        lm.QuantileRegressor(alpha=0),
        lm.SGDRegressor(random_state=0),
        lm.TweedieRegressor(power=0),
        svm.LinearSVR(random_state=0, max_iter=10_000),
        svm.SVR(kernel="linear"),
        PLSRegression(),
    ],
    ids=name,
)
def test_regressors_are_exact(model):
    assert assert_exact(model.fit(X + 3, y), X, model.predict).scale == "prediction"


@pytest.mark.parametrize("model", [lm.Ridge(), lm.MultiTaskLasso(0.01), PLSRegression()], ids=name)
def test_several_targets(model):
    assert_exact(model.fit(X, TWO_TARGETS), X, model.predict)


@pytest.mark.parametrize("model", [lm.PoissonRegressor(), lm.GammaRegressor()], ids=name)
def test_a_glm_is_explained_on_its_log_scale(model):
    model.fit(X, np.exp(y / 3))
    found = assert_exact(model, X, lambda rows: np.log(model.predict(rows)))
    assert found.scale == "raw margin (log)"


@pytest.mark.parametrize("labels", [["no", "yes"], [3, 5, 7]])
@pytest.mark.parametrize(
    "model",
    [
        lm.LogisticRegression(),
        lm.SGDClassifier("log_loss", random_state=0),
        lm.SGDClassifier("modified_huber", alpha=0.1, random_state=0),
        LinearDiscriminantAnalysis(),
        lm.RidgeClassifier(),
        lm.Perceptron(),
        svm.LinearSVC(),
    ],
    ids=name,
)
def test_classifiers_are_exact_on_their_margin_and_scored_on_their_probabilities(model, labels):
    model.fit(X, classes_of(y, labels))
    assert_exact(model, X, model.decision_function)
    read = matched(model, X)
    assert read.model.has_probabilities == hasattr(model, "predict_proba")
    if read.model.has_probabilities:
        expected = model.predict_proba(X)[:, len(labels) == 2 :]
        np.testing.assert_allclose(read.model.respond(read.model.output(read.rows)), expected)


def test_accuracy_is_that_of_predict_where_clipped_probabilities_tie():
    labels = classes_of(y, [3, 5, 7])
    model = lm.SGDClassifier("modified_huber", random_state=0).fit(X, labels)
    assert (model.classes_[model.predict_proba(X).argmax(axis=1)] != model.predict(X)).any()
    found = analyze(model, X, labels, metric="accuracy", n_repeats=2)
    assert found.scope.exact
    assert found.score.value == pytest.approx(model.score(X, labels))


def test_libsvm_is_linear_only_with_a_linear_kernel_and_two_classes():
    two, three = classes_of(y, [0, 1]), classes_of(y, [0, 1, 2])
    model = svm.SVC(kernel="linear").fit(X, two)
    assert_exact(model, X, model.decision_function)
    for model in (svm.SVC().fit(X, two), svm.SVC(kernel="linear").fit(X, three)):
        assert_estimated(model, X, model.decision_function, "not a tree model")


def test_sparse_float32_rows_and_sparse_coefficients():
    rows = sparse.csr_matrix(X.where(X > 0, 0).to_numpy("f4"))
    model = lm.LogisticRegression().fit(rows, y > 0).sparsify()
    assert_exact(model, rows, model.decision_function, atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*`booster=gblinear` is deprecated")
@pytest.mark.parametrize("labels", [[0, 1], [0, 1, 2]])
def test_gblinear_skips_missing_values(labels):
    rows = X.mask(X > 1, -999).mask(X < -1)
    model = xgboost.XGBClassifier(booster="gblinear", n_estimators=5, missing=-999, n_jobs=1)
    model.fit(rows, classes_of(y, labels))
    assert_exact(model, rows, lambda rows: model.predict(rows, output_margin=True), atol=1e-5)


@pytest.fixture(scope="module", params=[0, 1], ids=["dense", "sparse"])
def piped(request):
    rows, target = with_categories(300)
    rows.loc[::7, "a"] = np.nan
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["a"]),
        (OneHotEncoder(), ["b c", "e"]),
        (SplineTransformer(), ["d"]),
        sparse_threshold=request.param,
    )
    select = SelectFromModel(lm.LogisticRegression(), threshold="0.3*mean")
    labels = pd.Series(classes_of(target, ["no", "yes"]))
    return make_pipeline(steps, select, lm.LogisticRegression()).fit(rows, labels), rows, labels


def test_a_pipelines_columns_count_for_their_feature(piped):
    model, rows, _ = piped
    assert assert_exact(model, rows, model.decision_function).scale == "raw margin (log-odds)"


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize(
    "steps",
    [
        [PCA(3)],
        [StandardScaler(), PCA(3, whiten=True), StandardScaler()],
        [SplineTransformer(), TruncatedSVD(6, random_state=0)],
    ],
    ids=lambda steps: str(len(steps)),
)
def test_a_projection_before_a_linear_model_is_linear(steps, output):
    model = make_pipeline(*steps, lm.LogisticRegression()).set_output(transform=output)
    model.fit(X + 2, classes_of(y, [0, 1, 2]))
    assert_exact(model, X, model.decision_function)


def test_groups_and_fixed_features(piped):
    model, rows, _ = piped
    some, background = rows[:6], rows[6:15]
    found = explain(model, some, background=background, groups={"g": ["a", "e"]}, fixed=["d"])
    expected = enumerated_shapley(model.decision_function, some, background, [["a", "e"], ["b c"]])
    np.testing.assert_allclose(found.values, expected, atol=1e-10)
    np.testing.assert_allclose(found.base_values + expected.sum(1), model.decision_function(some))


def test_interactions_are_zero(piped):
    model, rows, _ = piped
    values = explain(model, rows[:5], background=rows).values
    found = interactions(model, rows[:5], background=rows).values
    np.testing.assert_allclose(found, values[:, :, None] * np.eye(4), atol=1e-12)


def test_permutation_importance_equals_that_of_its_own_predictions(piped):
    model, rows, labels = piped
    settings = {"n_repeats": 3, "metric": "neg_log_loss"}
    found = permutation_importance(model, rows, labels, **settings)
    expected = permutation_importance(model.predict_proba, rows, labels, **settings)
    pd.testing.assert_frame_equal(found, expected, atol=1e-9)


def test_the_only_setting_is_interventional(piped):
    model, rows, labels = piped
    found = analyze(model, rows, labels)
    assert found.scope.exact
    assert found.recommendation.verdict == "interventional_only"
    assert found.interactions.empty
    for call in (explain, interactions):
        with pytest.raises(SettingsError, match="is linear"):
            call(model, rows, perturbation="tree_path_dependent")


def test_a_missing_value_is_refused_wherever_it_is():
    rows = pd.concat([X] * 5, ignore_index=True)
    rows.loc[777, "d"] = np.nan
    with pytest.raises(DataError, match="column 'd' has a missing"):
        explain(lm.Ridge().fit(X, y), rows, background=X)
