import numpy as np
import pandas as pd
import pytest
from mlflow.models import ModelSignature, infer_signature
from mlflow.types import Schema, TensorSpec
from scipy.special import expit
from sklearn import ensemble, linear_model, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.multiclass import OneVsRestClassifier, OutputCodeClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from mlflow_shapalign import explain
from mlflow_shapalign.errors import DataError, UnsupportedModelError
from mlflow_shapalign.models.read import expected_columns
from tests.models.checks import assert_estimated, classes_of, matched, numeric, pyfunc, second_class

X, Y = numeric(200)
TWO, THREE = classes_of(Y, ["no", "yes"]), classes_of(Y, ["x", "y", "z"])
LOGISTIC = linear_model.LogisticRegression().fit(X, TWO)
MULTINOMIAL = linear_model.LogisticRegression().fit(X, THREE)
PARTS = [
    ("linear", linear_model.LogisticRegression()),
    ("tree", DecisionTreeClassifier(max_depth=2)),
]


def test_a_linear_functions_values_are_its_coefficients_times_the_distance_from_the_mean():
    model = linear_model.Ridge().fit(X, Y)
    found = assert_estimated(model.predict, X, model.predict)
    np.testing.assert_allclose(found.values, (X[:8] - X[8:14].mean()) * model.coef_, atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        ensemble.StackingClassifier(PARTS, cv=2),
        ensemble.VotingClassifier(PARTS, voting="soft"),
        ensemble.BaggingClassifier(linear_model.LogisticRegression(), 2),
        ensemble.AdaBoostClassifier(n_estimators=3),
        CalibratedClassifierCV(DecisionTreeClassifier(max_depth=2), cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_classifier_is_explained_in_probability(model):
    model.fit(X, TWO)
    assert assert_estimated(model, X, second_class(model.predict_proba)).scale == "probability"


def test_without_probabilities_the_decision_score_or_the_class_is_explained():
    model = svm.SVC().fit(X, THREE)
    assert assert_estimated(model, X, model.decision_function).scale == "decision score"
    for model in (
        svm.SVC(decision_function_shape="ovo"),
        ensemble.VotingClassifier(PARTS),
        OutputCodeClassifier(linear_model.LogisticRegression(), random_state=0),
    ):
        predicted = model.fit(X, THREE).predict
        assert_estimated(
            model, X, lambda X, f=predicted: f(X)[:, None] == np.array(["x", "y", "z"])
        )


def test_one_probability_per_label_of_a_multilabel_classifier():
    labels = np.column_stack([Y > 0, X["a"] > 0]).astype(int)
    model = OneVsRestClassifier(linear_model.LogisticRegression()).fit(X, labels)
    assert_estimated(model, X, model.predict_proba)
    assert matched(model, X, labels).model.task == "multilabel"


@pytest.mark.parametrize(
    ("function", "y", "task", "scale"),
    [
        (lambda X: X["a"] * 2, Y, "regression", "prediction"),
        (lambda X: X["a"].round().astype(int).tolist(), Y, "regression", "prediction"),
        (lambda X: {"price": X["a"]}, Y, "regression", "prediction"),
        (lambda X: expit(X["a"]), TWO, "binary", "probability"),
        (lambda X: expit(X[["a"]]).to_numpy(), Y > 0, "binary", "probability"),
        (LOGISTIC.predict_proba, TWO, "binary", "probability"),
        (LOGISTIC.decision_function, TWO, "binary", "decision score"),
        (LOGISTIC.predict, TWO, "binary", "predicted class (0 or 1)"),
        (LOGISTIC.predict, None, "binary", "predicted class (0 or 1)"),
        (lambda X: X["a"] > 0, (Y > 0).astype(int), "binary", "predicted class (0 or 1)"),
        (MULTINOMIAL.predict_proba, THREE, "multiclass", "probability"),
        (MULTINOMIAL.predict_proba, None, "multiclass", "probability"),
        (MULTINOMIAL.decision_function, THREE, "multiclass", "decision score"),
        (
            lambda X: pd.Series(MULTINOMIAL.predict(X)),
            THREE,
            "multiclass",
            "predicted class (0 or 1)",
        ),
        (
            lambda X: np.digitize(X["a"], [0, 1]),
            classes_of(Y, [0, 1, 2]),
            "multiclass",
            "predicted class (0 or 1)",
        ),
    ],
)
def test_a_functions_task_is_told_from_its_output_and_the_labels(function, y, task, scale):
    model = matched(function, X, y).model
    assert (model.task, model.scale) == (task, scale)


def test_probability_columns_are_matched_to_labels_by_name():
    def predict(X):
        frame = pd.DataFrame(MULTINOMIAL.predict_proba(X), columns=["x", "y", "z"])
        return frame[["z", "x", "y"]].assign(label=MULTINOMIAL.predict(X))

    reading = matched(predict, X, THREE)
    chosen = reading.model.output(reading.rows).argmax(axis=1) == reading.labels.values[:, 0]
    np.testing.assert_array_equal(chosen, MULTINOMIAL.predict(X) == THREE)


def test_a_class_that_the_labels_lack_keeps_its_place():
    y = classes_of(Y, [1, 2, 3])
    model, some = linear_model.LogisticRegression().fit(X, y), y > 1
    for function in (
        model.predict_proba,
        lambda X: model.predict_proba(X),
        lambda X: model.predict(X),
    ):
        reading = matched(function, X[some], y[some])
        assert reading.model.classes == ((1, 2, 3),)
        np.testing.assert_array_equal(reading.labels.values[:, 0], y[some] - 1)


def test_a_model_that_writes_text_is_asked_for_only_a_few_rows():
    asked = []

    def chat(rows):
        asked.append(len(rows))
        return [f"An answer to {value}" for value in rows["a"]]

    with pytest.raises(UnsupportedModelError):
        matched(chat, X, TWO)
    assert sum(asked) <= 8


def test_a_function_that_changes_its_argument_leaves_the_rows_alone():
    def predict(rows):
        rows["a"] *= 2
        return rows["a"]

    given = X.copy()
    found = explain(predict, given[:4], background=given[4:9])
    np.testing.assert_allclose(found.values[:, 0], 2 * (X["a"][:4] - X["a"][4:9].mean()))
    pd.testing.assert_frame_equal(given, X)


def test_a_pyfunc_gets_the_columns_and_types_of_its_signature():
    trained = X.assign(d=X["d"].astype("float32"), e=np.arange(len(X), dtype="int32") % 3)
    with pytest.warns(UserWarning, match="integer"):
        signature = infer_signature(trained)
    model = pyfunc(lambda rows: rows.iloc[:, 0] * rows["e"], signature)
    assert [column.name for column in expected_columns(model)] == list(X.columns)
    from_a_file = trained.astype(float).assign(extra="text").iloc[:, ::-1]
    assert_estimated(model, from_a_file, lambda rows: rows["a"] * rows["e"])
    with pytest.raises(DataError, match="signature"):
        matched(model, trained.assign(e=0.5))


def test_a_pyfunc_that_takes_tensors():
    def taking(*shape):
        signature = ModelSignature(Schema([TensorSpec(np.dtype("float32"), shape)]))
        return pyfunc(lambda rows: rows[:, 0], signature)

    assert_estimated(taking(-1, 4), X, lambda rows: rows["a"])
    with pytest.raises(UnsupportedModelError, match="28, 28"):
        matched(taking(-1, 28, 28), X)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ("runs:/1/model", "no predict method"),
        (None, "no predict method"),
        (linear_model.Ridge, "no predict method"),
        (StandardScaler().fit(X), "no predict method"),
        (KMeans(2, n_init=1).fit(X), "clusters"),
        (linear_model.Ridge(), "not fitted"),
        (lambda X: [f"An answer to {value}" for value in X["a"]], "neither numbers nor classes"),
        (lambda X: [{"role": "assistant", "content": []}] * len(X), "neither numbers nor classes"),
        (lambda X: np.zeros((len(X), 8, 8)), "shape"),
        (lambda X: [1.0], "row by row"),
        (lambda X: "Hello", "shape"),
    ],
)
def test_what_is_no_tabular_model_is_unsupported(model, reason):
    with pytest.raises(UnsupportedModelError, match=reason):
        matched(model, X, Y)
