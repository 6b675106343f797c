import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from sklearn import calibration
from sklearn import ensemble as en
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV as Calibrated
from sklearn.compose import TransformedTargetRegressor as Transformed
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import RFE, RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RANSACRegressor, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier as OneVsRest
from sklearn.multioutput import MultiOutputClassifier, MultiOutputRegressor
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    OneHotEncoder,
    PolynomialFeatures,
    PowerTransformer,
    StandardScaler,
)
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import SVC, LinearSVC
from xgboost import XGBClassifier

from mlflow_shapalign import explain, permutation_importance
from mlflow_shapalign.importance.compiled import CompiledModel
from tests.models.checks import (
    assert_close,
    assert_estimated,
    assert_exact,
    classes_of,
    matched,
    numeric,
    with_categories,
)

# LightGBM makes up names for an array's columns, and scikit-learn then misses them.
pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

X, Y = numeric(240)
Y = Y - Y.min() + 1
TWO, THREE = classes_of(Y, ["no", "yes"]), classes_of(Y, [3, 5, 7])
TARGETS = np.column_stack([Y, 50 * X["e"] + 500])
LABELS = (np.median(TARGETS, axis=0) < TARGETS).astype(int)
SMALL = {"n_estimators": 6, "max_depth": 3, "random_state": 0, "n_jobs": 1}
BOOSTER, CLASSIFIER = LGBMRegressor(**SMALL, verbose=-1), LGBMClassifier(**SMALL, verbose=-1)
POISSON = LGBMRegressor(**SMALL, verbose=-1, objective="poisson")
FOREST, CLASS_FOREST = en.RandomForestRegressor(**SMALL), en.RandomForestClassifier(**SMALL)
LOGISTIC = make_pipeline(StandardScaler(), LogisticRegression())
REGRESSORS = [("booster", BOOSTER), ("none", "drop"), ("forest", FOREST), ("linear", Ridge())]
CLASSIFIERS = [("booster", CLASSIFIER), ("forest", CLASS_FOREST), ("linear", LOGISTIC)]
FORESTS = [("random", CLASS_FOREST), ("extra", en.ExtraTreesClassifier(**SMALL))]
BAGS = {"n_estimators": 3, "bootstrap_features": True, "random_state": 0}
ADABOOST = en.AdaBoostClassifier(n_estimators=8, random_state=0)
STACK = en.StackingClassifier(CLASSIFIERS, LogisticRegression(), cv=2)
NETWORK = {"learning_rate_init": 0.03, "tol": 0.03, "random_state": 0}
METHODS = ["sigmoid", "isotonic", *["temperature"] * hasattr(calibration, "_TemperatureScaling")]

SUMS = {
    "vote": (en.VotingRegressor(REGRESSORS, weights=[3, 9, 1, 2]), Y),
    "stack": (en.StackingRegressor(REGRESSORS, cv=2), Y),
    "passthrough": (en.StackingRegressor(REGRESSORS, cv=2, passthrough=True), Y),
    "stacked vote": (en.StackingRegressor([("v", en.VotingRegressor(REGRESSORS))], cv=2), Y),
    "bagged boosters": (en.BaggingRegressor(BOOSTER, **BAGS), Y),
    "bagged linear": (en.BaggingRegressor(Ridge(), **BAGS), Y),
    "bagged forests": (en.BaggingClassifier(CLASS_FOREST, **BAGS), THREE),
    "vote of forests": (en.VotingClassifier(FORESTS, voting="soft"), TWO),
    "scaled target": (Transformed(BOOSTER, transformer=StandardScaler()), Y),
    "scaled targets": (Transformed(FOREST, transformer=StandardScaler()), TARGETS),
    "linear per target": (MultiOutputRegressor(Ridge()), TARGETS),
    "vote per target": (MultiOutputRegressor(en.VotingRegressor(REGRESSORS)), TARGETS),
    "scores against the rest": (OneVsRest(LinearSVC()), THREE),
    "forest per label": (OneVsRest(CLASS_FOREST), LABELS),
    "elimination": (RFE(BOOSTER, n_features_to_select=3), Y),
    "elimination by folds": (RFECV(CLASS_FOREST, cv=2), TWO),
    "consensus": (RANSACRegressor(random_state=0), Y),
    "self-training": (SelfTrainingClassifier(CLASS_FOREST), np.where(X["a"] > 1, -1, THREE)),
}
FUNCTIONS = {
    **{
        f"{method} {name} {len(set(y))}": (Calibrated(inner, method=method, cv=2), y)
        for method in METHODS
        for name, inner in {"margin": LinearSVC(), "forest": CLASS_FOREST}.items()
        for y in (TWO, THREE)
    },
    "calibrated booster": (Calibrated(CLASSIFIER, cv=2, ensemble=False), TWO),
    "isotonic in float32": (Calibrated(XGBClassifier(**SMALL), method="isotonic"), LABELS[:, 0]),
    "calibrated AdaBoost": (Calibrated(ADABOOST, cv=2), THREE),
    "calibrated stack": (Calibrated(STACK, cv=2), TWO),
    "calibrated bags": (Calibrated(en.BaggingClassifier(LOGISTIC, **BAGS), cv=2), TWO),
    "calibrated against the rest": (Calibrated(OneVsRest(LOGISTIC), cv=2), THREE),
    "soft vote 2": (en.VotingClassifier(CLASSIFIERS, voting="soft", weights=[3, 1, 2]), TWO),
    "soft vote 3": (en.VotingClassifier(CLASSIFIERS, voting="soft"), THREE),
    "vote after a link": (en.VotingRegressor([("p", POISSON), ("f", FOREST)]), Y),
    "stack 2": (STACK, TWO),
    "stack 3": (clone(STACK).set_params(passthrough=True), THREE),
    "stack of margins": (
        en.StackingClassifier([("g", en.GradientBoostingClassifier(n_estimators=3))], cv=2)
        .set_params(stack_method="decision_function"),
        THREE,
    ),
    "stack under a forest": (en.StackingRegressor(REGRESSORS, FOREST, cv=2), Y),
    "against the rest 2": (OneVsRest(CLASSIFIER), TWO),
    "against the rest 3": (OneVsRest(CLASSIFIER), THREE),
    "forests against the rest": (OneVsRest(CLASS_FOREST), THREE),
    "booster per label": (OneVsRest(CLASSIFIER), LABELS),
    "calibrated per label": (MultiOutputClassifier(Calibrated(CLASSIFIER, cv=2)), LABELS),
    "AdaBoost 2": (ADABOOST, TWO),
    "AdaBoost 3": (ADABOOST, THREE),
    "AdaBoost median": (en.AdaBoostRegressor(n_estimators=8, random_state=0), Y),
    "bagged classifiers": (en.BaggingClassifier(CLASSIFIER, **BAGS), TWO),
    "log target": (Transformed(BOOSTER, func=np.log1p, inverse_func=np.expm1), Y),
    "power target": (Transformed(Ridge(), transformer=PowerTransformer()), Y),
    "network": (MLPRegressor(**NETWORK), TARGETS / TARGETS.std(axis=0)),
    "deep network": (MLPClassifier((9, 5), "tanh", **NETWORK), THREE),
    "network after PCA": (make_pipeline(PCA(3), MLPClassifier(20, **NETWORK)), TWO),
    "calibrated network": (Calibrated(MLPClassifier(20, **NETWORK), cv=2), TWO),
    "nested": (
        GridSearchCV(make_pipeline(StandardScaler(), Calibrated(CLASSIFIER, cv=2)), {}, cv=2),
        TWO,
    ),
}  # fmt: skip


def own_output(model):
    """Probabilities, else scores, else predictions, with one column for two classes."""
    if not hasattr(model, "predict_proba"):
        return model.decision_function if is_classifier(model) else model.predict

    def probabilities(rows):
        found = model.predict_proba(rows)
        if isinstance(found, list):
            return np.column_stack([target[:, 1] for target in found])
        return found[:, 1] if found.shape[1] == 2 and np.allclose(found.sum(1), 1) else found

    return probabilities


def assert_read(model, rows):
    """No member is a black box, and together they pass the check against the model's output."""
    read = matched(model, rows)
    compiled = CompiledModel.of(read.model, read.rows)
    assert all(member.form for member in compiled.model.members), compiled.notes


@pytest.mark.parametrize("case", SUMS)
def test_a_sum_is_exact(case):
    model = clone(SUMS[case][0]).fit(X, SUMS[case][1])
    assert_exact(model, X, own_output(model))


@pytest.mark.parametrize("case", FUNCTIONS)
def test_a_function_of_margins_is_read_and_close_to_enumeration(case):
    model = clone(FUNCTIONS[case][0]).fit(X, FUNCTIONS[case][1])
    assert_read(model, X)
    assert_close(model, X, own_output(model))


@pytest.mark.parametrize("metric", ["neg_log_loss", "accuracy"])
@pytest.mark.parametrize(
    "case", ["isotonic forest 3", "soft vote 2", "stack 3", "AdaBoost 2", "deep network"]
)
def test_permutation_importance_is_that_of_the_black_box(case, metric):
    model, y = clone(FUNCTIONS[case][0]), FUNCTIONS[case][1]
    found, expected = (
        permutation_importance(one, X, y, metric=metric, n_repeats=2)
        for one in (model.fit(X, y), model.predict_proba)
    )
    pd.testing.assert_frame_equal(found, expected, atol=1e-6)


def test_members_read_categories_and_columns_in_their_own_ways():
    rows, y = with_categories(300)
    one_hot = make_column_transformer((OneHotEncoder(), ["b c"]), ("passthrough", ["a"]))
    voters = [("booster", BOOSTER), ("linear", make_pipeline(one_hot, Ridge()))]
    for order in (voters, voters[::-1]):
        model = en.VotingRegressor(order).fit(rows, y)
        assert_exact(model, rows, model.predict, given=lambda table: table.assign(id=0))
        assert_read(model, rows[rows.columns[::-1]])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "inner", [XGBClassifier(n_jobs=1), en.RandomForestClassifier(30, random_state=0)]
)
def test_probabilities_at_or_near_0_and_1_survive_their_rounding(inner, method):
    assert_read(Calibrated(inner, method=method, cv=2).fit(X, (X["a"] + X["e"] > 0) * 1), X)


def test_a_frozen_classifier_is_calibrated():
    rows, y = with_categories(300)
    model = Calibrated(FrozenEstimator(clone(CLASSIFIER).fit(rows, y > 1))).fit(rows, y > 1)
    assert_read(model, rows)
    assert_close(model, rows, own_output(model))


@pytest.mark.parametrize("case", ["passthrough", "bagged linear", "elimination"])
def test_sparse_rows(case):
    rows = sparse.csr_matrix(X.where(X > 0, 0).to_numpy())
    model = clone(SUMS[case][0]).fit(rows, Y)
    assert_exact(model, rows, model.predict)


def test_a_sum_of_trees_has_path_dependent_values():
    model = en.VotingRegressor(REGRESSORS[:3]).fit(X, Y)
    whole, *each = (
        explain(one, X[:5], perturbation="tree_path_dependent").values
        for one in (model, *model.estimators_)
    )
    np.testing.assert_allclose(whole, np.mean(each, axis=0))


@pytest.mark.parametrize(
    ("model", "y", "note"),
    [
        (en.VotingRegressor([("f", FOREST), ("k", KNeighborsRegressor())]), Y, "not a tree"),
        (
            en.VotingClassifier([*FORESTS, ("k", KNeighborsClassifier())], voting="soft"),
            TWO,
            "not a tree",
        ),
        (make_pipeline(PolynomialFeatures(), MLPClassifier(20, **NETWORK)), TWO, "mixes columns"),
        (Calibrated(SVC(), cv=2), TWO, "its SVC is not"),
        (en.StackingRegressor(REGRESSORS, FOREST, cv=2, passthrough=True), Y, "not linear"),
        (en.AdaBoostClassifier(LogisticRegression(), n_estimators=2), TWO, "classes"),
    ],
)
def test_what_cannot_be_read_is_estimated(model, y, note):
    assert_estimated(model.fit(X, y), X, own_output(model), note)
