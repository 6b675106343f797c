"""Every ordinary way to return a prediction is read as the model means it, or refused."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeClassifier

from mlflow_shapalign import analyze, explain, permutation_importance
from mlflow_shapalign.data import Dataset
from mlflow_shapalign.errors import DataError, SettingsError, UnsupportedModelError
from mlflow_shapalign.models.read import read_model
from tests.models.checks import classes_of, numeric

X, Y = numeric(300)
POSITIVE = (Y > 0.8).to_numpy()
BINARY = LogisticRegression().fit(X, POSITIVE)
LEVEL = classes_of(Y, [0, 1, 2])
LEVELS = np.array(["low", "medium", "high"])  # not in sorted order
THREE = LogisticRegression().fit(X, LEVEL)
LINEAR = LinearRegression().fit(X, Y)
LABELS = [("No", "Yes"), (0, 1), (False, True), ("stay", "churn"), ("<=50K", ">50K"), (1, 2)]
frame = pd.DataFrame


def read(function, y, output=(), rows=X):
    return read_model(function, Dataset.of(rows, y), output).model


def explained(model):
    return model.output(Dataset.of(X).X)


def binary(form, labels, threshold=0.5, model=BINARY):
    """`form(rows, label, probability of labels[1], labels)` as a function of the rows."""

    def function(rows):
        p = model.predict_proba(rows[X.columns])[:, 1]
        return form(rows, np.array(labels)[(p > threshold) * 1], p, labels)

    return function


def confidence(label, p, labels):
    return np.where(label == labels[1], p, 1 - p)


BINARY_FORMS = {
    "label and confidence": lambda X, k, p, c: frame({"label": k, "score": confidence(k, p, c)}),
    "inputs, label and confidence": lambda X, k, p, c: X.assign(
        prediction_label=k, prediction_score=confidence(k, p, c)
    ),
    "label and probability": lambda X, k, p, c: frame({"prediction": k, "probability": p}),
    "label and the other probability": lambda X, k, p, c: {"class": k, "probability": 1 - p},
    "label and percent": lambda X, k, p, c: {"label": k, "probability_pct": 100 * p},
    "records": lambda X, k, p, c: [
        {"label": a, "score": b} for a, b in zip(k, confidence(k, p, c), strict=True)
    ],
    "nested records": lambda X, k, p, c: {
        "predictions": [{"probs": {c[1]: b, c[0]: 1 - b}} for b in p], "version": 3,
    },
    "lists in cells": lambda X, k, p, c: frame({"y": k, "probs": list(np.c_[1 - p, p])}),
    "list of pairs": lambda X, k, p, c: list(zip(k, confidence(k, p, c), strict=True)),
    "a flag beside": lambda X, k, p, c: {
        "is_big": (X["d"] > 0) * 1, f"p_{c[0]}": 1 - p, f"p_{c[1]}": p,
    },
    "tuple": lambda X, k, p, c: (k, np.c_[1 - p, p]),
    "dict with a matrix": lambda X, k, p, c: {"label": k, "p": np.c_[1 - p, p], "names": ["a"]},
    "prefix, reversed": lambda X, k, p, c: frame({f"proba_{c[1]}": p, f"proba_{c[0]}": 1 - p}),
    "other case": lambda X, k, p, c: {f"P({c[1]})".upper(): p, f"P({c[0]})".upper(): 1 - p},
    "suffix and extras": lambda X, k, p, c: X.assign(
        **{f"{c[1]} prob": p, f"{c[0]} prob": 1 - p, "threshold": 0.5, "best": np.fmax(p, 1 - p)}
    ),
    "polars": lambda X, k, p, c: pl.DataFrame({f"p_{c[1]}": p, f"p_{c[0]}": 1 - p}),
    "two levels": lambda X, k, p, c: frame({("p", c[1]): p, ("p", c[0]): 1 - p}),
    "logits beside": lambda X, k, p, c: {
        f"logit_{c[0]}": -5 * p, f"logit_{c[1]}": 5 * p, f"p_{c[0]}": 1 - p, f"p_{c[1]}": p,
    },
    "band and id": lambda X, k, p, c: frame({
        "id": np.arange(len(p)), "band": np.where(p > 0.7, "red", "green"), "label": k, "risk": p,
    }),
}  # fmt: skip


@pytest.mark.parametrize("labels", LABELS, ids=str)
@pytest.mark.parametrize("form", BINARY_FORMS)
def test_a_binary_output_gives_the_probability_of_the_class_that_it_names(form, labels):
    model = read(binary(BINARY_FORMS[form], labels), np.array(labels)[POSITIVE * 1])
    assert model.scale == "probability"
    expected = BINARY.predict_proba(X)[:, labels.index(model.classes[0][1])]
    np.testing.assert_allclose(explained(model)[:, 0], expected)


@pytest.mark.parametrize("form", BINARY_FORMS)
def test_a_model_of_inverted_labels_is_read_as_it_is(form):
    inverted = LogisticRegression().fit(X, ~POSITIVE)
    function = binary(BINARY_FORMS[form], (0, 1), model=inverted)
    np.testing.assert_allclose(
        explained(read(function, POSITIVE * 1))[:, 0], inverted.predict_proba(X)[:, 1]
    )


@pytest.mark.parametrize("labels", [(0, 1), ("no", "yes"), (False, True)], ids=str)
@pytest.mark.parametrize(
    "form",
    [
        lambda p: p,
        lambda p: np.c_[1 - p, p],
        lambda p: pd.Series(p, name="score"),
        lambda p: {"proba_1": p, "proba_0": 1 - p},
        lambda p: {"positive": p, "negative": 1 - p},
        lambda p: {"prob_0": 1 - p},
        lambda p: {"probability_pct": 100 * p},
        lambda p: {"p_churn": p, "p_not_churn": 1 - p},
        lambda p: {"flag": (1000 * p).astype(int) % 2, "risk": p},
        lambda p: np.c_[p > 0.5, np.fmax(p, 1 - p)],
        lambda p: {"label": np.where(p > 0.5, "LABEL_1", "LABEL_0"), "score": np.fmax(p, 1 - p)},
        lambda p: {"output_0": p[:, None]},
        lambda p: {"probability": p, "loss": 1000 * p, "version": np.ones(len(p), int)},
    ],
)
@pytest.mark.parametrize("trained_on", [POSITIVE, ~POSITIVE], ids=["right", "inverted"])
def test_no_and_yes_need_no_label_beside_them(labels, form, trained_on):
    fitted = LogisticRegression().fit(X, trained_on)
    model = read(
        lambda rows: form(fitted.predict_proba(rows)[:, 1]), np.array(labels)[POSITIVE * 1]
    )
    np.testing.assert_allclose(explained(model)[:, 0], fitted.predict_proba(X)[:, 1])


@pytest.mark.parametrize("threshold", [0.15, 0.3, 0.7])
@pytest.mark.parametrize("form", ["label and confidence", "label and probability", "tuple"])
def test_a_tuned_threshold_is_kept(form, threshold):
    model = read(binary(BINARY_FORMS[form], (0, 1), threshold), POSITIVE * 1)
    p = BINARY.predict_proba(X)[:, 1]
    np.testing.assert_allclose(explained(model)[:, 0], p)
    np.testing.assert_array_equal(model.own_classes(Dataset.of(X).X)[:, 0], p > threshold)


@pytest.mark.parametrize("form", ["label and confidence", "label and probability"])
def test_rows_of_one_predicted_class_or_a_stump_do_not_mislead(form):
    p = BINARY.predict_proba(X)[:, 1]
    model = read(binary(BINARY_FORMS[form], (0, 1)), POSITIVE[p < 0.5] * 1, rows=X[p < 0.5])
    np.testing.assert_allclose(explained(model)[:, 0], p)
    stump = DecisionTreeClassifier(max_depth=1).fit(X, POSITIVE)
    model = read(binary(BINARY_FORMS[form], (0, 1), model=stump), POSITIVE * 1)
    np.testing.assert_allclose(explained(model)[:, 0], stump.predict_proba(X)[:, 1])


@pytest.mark.parametrize("form", ["label and confidence", "inputs, label and confidence", "tuple"])
@pytest.mark.parametrize("labels", [("No", "Yes"), (0, 1)], ids=str)
def test_explain_needs_no_labels_to_read_a_label_and_its_score(form, labels):
    found = explain(binary(BINARY_FORMS[form], labels), X[:3], background=X[3:40])
    total = found.values.sum(axis=1) + found.base_values
    np.testing.assert_allclose(total, BINARY.predict_proba(X[:3])[:, 1])


def levels(rows):
    return THREE.predict_proba(rows)


@pytest.mark.parametrize(
    "function",
    [
        lambda X: frame(levels(X), columns=[f"Prob_{name.title()}" for name in LEVELS]),
        lambda X: [dict(zip(LEVELS, row, strict=True)) for row in levels(X)],
        lambda X: {"label": LEVELS[THREE.predict(X)], "probabilities": levels(X)},
        lambda X: frame(100 * levels(X), columns=LEVELS),
        lambda X: levels(X)[:, np.argsort(LEVELS)],
        lambda X: frame(levels(X)[:, np.argsort(LEVELS)]).add_prefix("p").iloc[:, ::-1],
    ],
)
def test_each_of_three_classes_gets_its_own_column(function):
    model = read(function, LEVELS[LEVEL])
    np.testing.assert_allclose(explained(model), levels(X)[:, np.argsort(LEVELS)])


def test_a_named_class_that_y_lacks_is_kept():
    some = LEVEL > 0
    function = lambda X: frame(levels(X), columns=LEVELS).add_prefix("p_")  # noqa: E731
    model = read(function, LEVELS[LEVEL][some], rows=X[some])
    assert model.outputs == ("high", "low", "medium")
    np.testing.assert_allclose(explained(model), levels(X)[:, [2, 0, 1]])


def test_of_three_classes_with_one_confidence_the_label_is_explained():
    model = read(
        lambda X: {"label": LEVELS[THREE.predict(X)], "score": levels(X).max(axis=1)}, LEVELS[LEVEL]
    )
    expected = LEVELS[THREE.predict(X)][:, None] == np.sort(LEVELS)
    np.testing.assert_array_equal(explained(model), expected)


def positive(rows):
    return BINARY.predict_proba(rows)[:, 1]


CHURN = np.array(["stay", "churn"])[POSITIVE * 1]
CHURNED = pd.Series(POSITIVE * 1, name="churn")


@pytest.mark.parametrize(
    ("function", "y", "output", "expected"),
    [
        (positive, CHURN, "churn=0", lambda X: 1 - positive(X)),
        (lambda X: BINARY.predict_proba(X), CHURN, "stay=0,churn=1", lambda X: 1 - positive(X)),
        (levels, LEVELS[LEVEL], "low=0,medium=1,high=2", lambda X: levels(X)[:, [2, 0, 1]]),
        (lambda X: {"u": positive(X), "v": positive(X) ** 2}, POSITIVE, "u", positive),
        (lambda X: {"left": positive(X), "kept": 1 - positive(X)}, POSITIVE, "left", positive),
        (lambda X: {"u": LINEAR.predict(X), "v": X["a"]}, Y, "u", LINEAR.predict),
        (lambda X: {"pred": X["e"] + 9, "usd": LINEAR.predict(X)}, Y, "usd", LINEAR.predict),
        (
            lambda X: {"label": positive(X) > 0.5, "p_0": positive(X), "p_1": 1 - positive(X)},
            POSITIVE, "True=p_0", positive,
        ),
    ],
)  # fmt: skip
def test_a_doubt_is_refused_until_the_setting_decides(function, y, output, expected):
    with pytest.raises(UnsupportedModelError, match=r"returns the column.*setting output"):
        read(function, y)
    found = explained(read(function, y, tuple(output.split(","))))
    np.testing.assert_allclose(found, expected(X).reshape(len(X), -1))


@pytest.mark.parametrize(
    "form",
    [
        lambda p: {"score": np.fmax(p, 1 - p)},
        lambda p: {"label": np.where(p > 0.5, "FRAUD", "OK"), "p": np.fmax(p, 1 - p)},
        lambda p: {"stay_probability": 1 - p},
    ],
)
def test_what_only_looks_like_the_probability_of_one_is_refused(form):
    with pytest.raises(UnsupportedModelError, match="output_columns"):
        read(lambda rows: form(positive(rows)), CHURNED)


def test_the_name_of_y_says_which_column_is_one():
    for first, second in (
        (positive, lambda X: 1 - positive(X)),
        (lambda X: 1 - positive(X), positive),
    ):
        model = read(lambda X, f=first, g=second: {"churn": f(X), "stay": g(X)}, CHURNED)
        np.testing.assert_allclose(explained(model)[:, 0], first(X))


def test_log_odds_are_no_regression_on_zero_and_one():
    model = read(lambda rows: BINARY.decision_function(rows), CHURNED)
    assert (model.task, model.scale) == ("binary", "decision score")


def test_without_y_the_positive_class_is_explained():
    model = read(lambda X: {"p_yes": positive(X), "p_no": 1 - positive(X)}, None)
    np.testing.assert_allclose(explained(model)[:, 0], positive(X))


def test_every_public_call_takes_the_setting():
    def both(rows):
        return {"u": 2 * rows["a"], "v": rows["d"]}

    assert explain(both, X[:4], output_columns="v").values.shape == (4, 4)
    assert permutation_importance(both, X, Y, output_columns="u")["importance"].idxmax() == "a"
    found = analyze(both, X[:60], Y[:60], output_columns=["v"], background_size=4)
    assert found.importance["interventional"].idxmax() == "d"
    with pytest.raises(SettingsError, match="'u', 'v'"):
        explain(both, X[:4], output_columns="w")
    found = permutation_importance(positive, X, CHURN, output_columns={"churn": "0"})
    pd.testing.assert_frame_equal(found, permutation_importance(positive, X, POSITIVE), atol=1e-6)


@pytest.mark.parametrize("y", [Y.rename("price"), Y.round().clip(-1, 1).rename("price")])
@pytest.mark.parametrize(
    "form",
    [
        lambda X, f: X.assign(prediction_label=f),
        lambda X, f: (2 * X).assign(result=f),
        lambda X, f: np.column_stack([X, f]),
        lambda X, f: {"yhat_lower": f - 1, "yhat": f, "yhat_upper": f + 1},
        lambda X, f: {"price_std": f**2, "predicted_price": f},
        lambda X, f: {"row": np.arange(len(f)), "predicted_cost": f, "unit": ["EUR"] * len(f)},
        lambda X, f: [{"prediction": value, "model_version": 2} for value in f],
        lambda X, f: frame({"prediction": f}).to_dict(),
        lambda X, f: {"estimate": f, "rounded": f.round().clip(-1, 1).astype(int)},
        lambda X, f: np.rec.fromarrays([f, f**2], names="mean,variance"),
    ],
)
def test_a_regressors_prediction_is_found_among_other_columns(form, y):
    model = read(lambda rows: form(rows, LINEAR.predict(rows)), y)
    assert model.task == "regression"
    np.testing.assert_allclose(explained(model)[:, 0], LINEAR.predict(X))


TARGETS = frame({"price": 3 * X["a"], "unit price": X["d"], "demand": X["e"] + 5})
FOREST = RandomForestRegressor(5, random_state=0).fit(X, TARGETS)


@pytest.mark.parametrize(
    "columns",
    [list(TARGETS), ["pred_Price", "pred_Unit_Price", "pred_Demand"],
     ["price_hat", "unit price (EUR)", "expected demand"]],
)  # fmt: skip
def test_targets_are_matched_by_name(columns):
    model = read(lambda X: frame(FOREST.predict(X), columns=columns), TARGETS.iloc[:, [2, 0, 1]])
    assert model.outputs == ("demand", "price", "unit price")
    np.testing.assert_allclose(explained(model), FOREST.predict(X)[:, [2, 0, 1]])


@pytest.mark.parametrize("model", [FOREST, lambda rows: FOREST.predict(rows)])
def test_unnamed_targets_in_another_order_are_refused(model):
    with pytest.raises(DataError, match="as 'price', 'unit price', 'demand'"):
        read(model, TARGETS.iloc[:, [2, 0, 1]])
    assert read(model, TARGETS).outputs == tuple(TARGETS)
    assert read(model, TARGETS.sample(frac=1, random_state=0)).outputs == tuple(TARGETS)
