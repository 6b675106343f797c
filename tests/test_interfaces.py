"""Python, the hook, the evaluator and the command line give one result for the same rows."""

import os
from itertools import product
from pathlib import Path

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.models import infer_signature
from packaging.version import Version
from pandas.testing import assert_frame_equal
from sklearn import ensemble, linear_model, tree
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import mlflow_shapalign as shapalign
from mlflow_shapalign.report import bundle
from tests.cli.cases import as_json

pytestmark = pytest.mark.filterwarnings("ignore:.*(type hints|integer column)")

# Each library with each task, and with each kind of label that it takes, at least once.
# SHAPALIGN_ALL_INTERFACES=1 runs every combination.
COVERING = [
    *(("lightgbm", labels) for labels in ("two booleans", "three strings", "numbers")),
    *(("xgboost", labels) for labels in ("two booleans", "three ints", "numbers")),
    *(("catboost", labels) for labels in ("two booleans", "three strings", "numbers")),
    *(("forest", labels) for labels in ("two strings", "three ints")),
    *(("linear", labels) for labels in ("two ints", "numbers")),
    *(("pipeline", labels) for labels in ("three strings", "numbers")),
    *(("pyfunc", labels) for labels in ("two strings", "three ints", "numbers")),
]
LABELS = {
    "two ints": [0, 1],
    "two strings": [" <=50K", "None"],
    "two booleans": [False, True],
    "three ints": [0, 1, 2],
    "three strings": ["01", "Groß", "a, b"],
    "numbers": None,
}
LIBRARIES = [
    "lightgbm",
    "xgboost",
    "catboost",
    "forest",
    "boosting",
    "linear",
    "pipeline",
    "pyfunc",
]
EVERY = [
    (library, labels)
    for library, labels in product(LIBRARIES, LABELS)
    if not (library == "xgboost" and "strings" in labels)  # XGBoost takes no text labels
]
TARGET, CITY = "Is it so?", "home town"
SETTINGS = {"n_repeats": 2, "background_size": 20, "max_rows": 80}

_rng = np.random.default_rng(0)
NUMBERS = pd.DataFrame(
    _rng.normal(size=(300, 5)), columns=["b c", "Age", "age", "größe (m²) 厂", "rate/day; 5%"]
)
ROWS = NUMBERS.assign(**{CITY: _rng.choice([" Bern", "NA", "Linz, Nord", "true"], len(NUMBERS))})
SIGNAL = NUMBERS @ [2, 1, -1, 0.5, 0] + 3 * (ROWS[CITY] == " Bern")


def labels_of(kind):
    if LABELS[kind] is None:
        return SIGNAL.rename(TARGET)
    ranks = pd.qcut(SIGNAL, len(LABELS[kind]), labels=False)
    return pd.Series([LABELS[kind][rank] for rank in ranks], name=TARGET)


def estimator_and_rows(library, kind):
    """`kind` is "Classifier" or "Regressor"."""
    categories = ROWS.astype({CITY: "category"})
    linear = linear_model.LogisticRegression() if kind == "Classifier" else linear_model.Ridge()
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), [CITY]), remainder="passthrough"
    )
    if library == "lightgbm":
        return getattr(lightgbm, f"LGBM{kind}")(n_estimators=5, verbose=-1), categories
    if library == "xgboost":
        xgboost = pytest.importorskip("xgboost")
        model = getattr(xgboost, f"XGB{kind}")(n_estimators=5, max_depth=3, enable_categorical=True)
        # Earlier releases do not store their categories, and a CSV file is refused for that.
        return model, categories if Version(xgboost.__version__) >= Version("3.1") else NUMBERS
    if library == "catboost":
        make = getattr(pytest.importorskip("catboost"), f"CatBoost{kind}")
        return make(8, depth=3, cat_features=[CITY], verbose=0, allow_writing_files=False), ROWS
    if library == "forest":
        return getattr(ensemble, f"RandomForest{kind}")(3, max_depth=3, random_state=0), NUMBERS
    if library == "boosting":
        return getattr(ensemble, f"HistGradientBoosting{kind}")(max_iter=5), categories
    if library == "pipeline":
        return make_pipeline(encoder, getattr(tree, f"DecisionTree{kind}")(max_depth=4)), ROWS
    return (linear, NUMBERS) if library == "linear" else (make_pipeline(encoder, linear), ROWS)


def log(model, flavor="sklearn", **keywords):
    if flavor == "sklearn":
        keywords["serialization_format"] = "cloudpickle"
    keywords |= {"name": "model", "pip_requirements": []}
    if flavor == "pyfunc":
        return mlflow.pyfunc.log_model(python_model=model, **keywords)
    return getattr(mlflow, flavor).log_model(model, **keywords)


def through_each_interface(model, flavor, table, signature=None, **settings):
    """The analyses of a model on a labelled table, by the interface that made them."""
    settings = SETTINGS | settings
    shapalign.autolog(**settings)
    with mlflow.start_run():
        mlflow.log_input(mlflow.data.from_pandas(table, targets=TARGET), "eval")
        uri = log(model, flavor, signature=signature).model_uri
    shapalign.autolog(disable=True)
    found = {"hook": shapalign.load_analysis(uri)}

    result = mlflow.models.evaluate(
        uri,
        table,
        targets=TARGET,
        model_type="regressor",
        evaluators="shapalign",
        evaluator_config=settings,
    )
    content = result.artifacts["shapalign_analysis"].content
    found["evaluator"] = shapalign.Analysis.model_validate(content)

    table.to_csv("rows.csv", index=False)
    table.to_parquet("rows.parquet")
    options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
    for file in ("rows.csv", "rows.parquet"):
        content = as_json("analyze", uri, "--data", file, "--target", TARGET, "--no-log", *options)
        found[file] = shapalign.Analysis.model_validate(content)
    return found


def assert_all_equal(found, expected):
    for interface, analysis in found.items():
        assert_frame_equal(analysis.importance, expected.importance, rtol=1e-6, obj=interface)
        assert analysis.scope.metric == expected.scope.metric
    assert expected.importance.permutation.max() > 0


def as_function(fitted):
    def predict(model_input):
        if is_classifier(fitted):
            return pd.DataFrame(fitted.predict_proba(model_input), columns=fitted.classes_)
        return fitted.predict(model_input)

    return predict


@pytest.fixture
def no_reports(store, monkeypatch):
    """Drawing takes most of the time, so only the first test draws."""
    monkeypatch.setattr(
        bundle, "write_bundle", lambda _, folder, identity: (folder / "summary.png").touch()
    )


def test_each_interface_stores_a_whole_report(store):
    model = linear_model.Ridge().fit(NUMBERS, SIGNAL)
    through_each_interface(model, "sklearn", NUMBERS.assign(**{TARGET: SIGNAL}))
    uri = log(model).model_uri
    as_json("analyze", uri, "--data=rows.csv", "--target", TARGET, "--max-rows=80")
    reports = list(Path("artifacts").rglob("report.html"))
    assert len(reports) == 3
    for report in reports:
        assert "größe (m²) 厂" in report.read_text(encoding="utf-8")
        assert report.with_name("summary.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("library", "labels"), EVERY if os.environ.get("SHAPALIGN_ALL_INTERFACES") else COVERING
)
def test_each_library_task_and_label_type(no_reports, library, labels):
    y = labels_of(labels)
    model, X = estimator_and_rows(library, "Regressor" if labels == "numbers" else "Classifier")
    model.fit(X[:200], y[:200])
    flavor = library if library in ("lightgbm", "xgboost", "catboost", "pyfunc") else "sklearn"
    if library == "pyfunc":
        model = as_function(model)
    signature = infer_signature(X) if library == "pyfunc" and "ints" not in labels else None
    found = through_each_interface(model, flavor, X.assign(**{TARGET: y})[200:], signature)
    assert_all_equal(found, shapalign.analyze(model, X[200:], y[200:], **SETTINGS))


@pytest.mark.parametrize("has_names", [True, False])
def test_offset_and_cluster_need_not_be_inputs_of_the_model(no_reports, has_names):
    offset = np.linspace(-3, 3, len(NUMBERS))
    model = linear_model.Ridge().fit(NUMBERS if has_names else NUMBERS.to_numpy(), SIGNAL)
    X = NUMBERS.assign(**{"log time": offset, "who": [f"{row // 6:03}" for row in NUMBERS.index]})
    y, named = (SIGNAL + offset).rename(TARGET), {"offset": "log time", "cluster": "who"}
    found = through_each_interface(model, "sklearn", X.join(y), **named)
    assert_all_equal(found, shapalign.analyze(model, X, y, **SETTINGS, **named))


@pytest.mark.parametrize("has_names", [True, False])
def test_segments_may_or_may_not_be_inputs_of_the_model(no_reports, has_names):
    model = linear_model.Ridge().fit(NUMBERS if has_names else NUMBERS.to_numpy(), SIGNAL)
    X, y = ROWS.assign(tenure=np.linspace(0, 9, len(ROWS))), SIGNAL.rename(TARGET)
    named = {"segments": f"Age,{CITY},tenure"}
    found = through_each_interface(model, "sklearn", X.join(y), infer_signature(NUMBERS), **named)
    expected = shapalign.analyze(model, X, y, background=NUMBERS, **SETTINGS, **named).segments
    assert list(expected.column.unique()) == ["Age", CITY, "tenure"]
    for interface, analysis in found.items():
        assert_frame_equal(analysis.segments.iloc[:, :6], expected.iloc[:, :6], obj=interface)


def test_clusters_are_detected_by_a_column_that_the_model_does_not_take(no_reports):
    who = np.random.default_rng(0).permutation(len(NUMBERS)) // 6
    X = NUMBERS.iloc[who].reset_index(drop=True) + 0.2 * NUMBERS
    model = linear_model.Ridge().fit(X, SIGNAL[who])
    X, y = X.assign(customer=who), SIGNAL[who].reset_index(drop=True).rename(TARGET)
    expected = shapalign.analyze(model, X, y, **SETTINGS)
    assert "'customer'" in expected.model_dump_json()
    assert_all_equal(through_each_interface(model, "sklearn", X.join(y)), expected)


def test_a_model_without_names_takes_its_columns_in_the_order_of_its_signature(no_reports):
    model = linear_model.Ridge().fit(NUMBERS.to_numpy(), SIGNAL)
    table = ROWS.assign(**{TARGET: SIGNAL}).iloc[:, ::-1]
    found = through_each_interface(model, "sklearn", table, infer_signature(NUMBERS))
    assert_all_equal(found, shapalign.analyze(model, NUMBERS, SIGNAL, **SETTINGS))


def test_xgboosts_missing_holds_wherever_the_hook_has_seen_the_model(no_reports):
    X = NUMBERS.mask(NUMBERS > 0.5, -999)
    model = pytest.importorskip("xgboost").XGBRegressor(n_estimators=5, missing=-999).fit(X, SIGNAL)
    found = through_each_interface(model, "xgboost", X.assign(**{TARGET: SIGNAL}))
    assert_all_equal(found, shapalign.analyze(model, X, SIGNAL, **SETTINGS))
    assert all("missing=-999" in " ".join(one.findings) for one in found.values())

    unseen = log(model, "xgboost").model_uri
    findings = as_json("analyze", unseen, "--data=rows.csv", "--target", TARGET)["findings"]
    assert "shapalign_xgboost_missing" in " ".join(findings)


def test_no_interface_passes_a_default_as_if_it_were_given(no_reports):
    model = linear_model.Ridge().fit(NUMBERS, SIGNAL)
    given = []
    with pytest.MonkeyPatch.context() as patch:
        from mlflow_shapalign.analysis import analyze as module

        analyze = module.analyze_dataset

        def recorded(model, dataset, settings):
            given.append(settings.model_fields_set)
            return analyze(model, dataset, settings)

        patch.setattr(module, "analyze_dataset", recorded)
        through_each_interface(model, "sklearn", NUMBERS.assign(**{TARGET: SIGNAL}))
    assert given == [set(SETTINGS)] * 4
