from copy import deepcopy

import mlflow
import polars
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor

import mlflow_shapalign as shapalign
from mlflow_shapalign import ShapAlignError, load_analysis
from tests.tracking.cases import (
    LABELLED,
    QUICK,
    X,
    leader,
    log,
    log_input,
    log_sklearn,
    reason,
    relying_on,
    run_tags,
    status,
    y,
)


@pytest.fixture(autouse=True)
def hook_without_data(store):
    shapalign.autolog(**QUICK)


@pytest.mark.parametrize("model_first", [False, True])
def test_logged_datasets_give_hold_out_and_background(model_first, warned):
    with mlflow.start_run():
        info = log() if model_first else None
        datasets = [
            mlflow.data.from_pandas(LABELLED[:100], targets="label"),
            mlflow.data.from_pandas(LABELLED[100:115]),
        ]
        mlflow.log_inputs(datasets, ["Validation", "training"], [None, None])
        info = info or log()
    scope = load_analysis(info.run_id).scope
    assert (scope.rows_available, scope.target) == (100, "label")
    assert (scope.background_source, scope.background_rows) == ("given", 15)
    assert reason(info) is None
    assert "shapalign_reason" not in run_tags(info)
    assert not warned


@pytest.mark.parametrize("kind", ["numpy", "polars"])
def test_other_kinds_of_dataset_serve_too(kind):
    if kind == "numpy":
        dataset = mlflow.data.from_numpy(X.to_numpy(), targets=y.to_numpy())
    elif hasattr(mlflow.data, "from_polars"):
        dataset = mlflow.data.from_polars(polars.from_pandas(LABELLED), targets="label")
    else:
        pytest.skip("this MLflow has no Polars datasets")
    with mlflow.start_run():
        mlflow.log_input(dataset, "test")
        assert load_analysis(log().model_uri).scope.rows_scored == len(X)


@pytest.mark.skipif(not hasattr(mlflow.data, "from_polars"), reason="needs Polars datasets")
def test_a_logged_polars_hold_out_reaches_a_pipeline_written_for_polars():
    rows = polars.from_pandas(LABELLED)
    double = FunctionTransformer(lambda table: table.with_columns(polars.col("a") * 2))
    model = make_pipeline(double, DecisionTreeRegressor(max_depth=3)).fit(rows.drop("label"), y)
    with mlflow.start_run():
        mlflow.log_input(mlflow.data.from_polars(rows), "train")
        mlflow.log_input(mlflow.data.from_polars(rows, targets="label"), "test")
        assert leader(log_sklearn(model).model_uri) == "a"


def test_a_model_refitted_before_the_hold_out_comes_is_analysed_as_logged():
    model = deepcopy(relying_on("a"))
    with mlflow.start_run():
        info = log(model)
        model.fit(X, X.d)
        log_input()
    assert leader(info.model_uri) == "a"


def test_without_a_labelled_hold_out_models_are_skipped_and_the_user_is_told_once(warned):
    for context, targets in [("training", "label"), ("eval", None), (None, "label")]:
        with mlflow.start_run():
            log_input(context=context, targets=targets)
            info = log()
        assert (status(info), run_tags(info)["shapalign_status"]) == ("skipped", "skipped")
    assert status(log()) == "skipped"
    assert len(warned) == 1
    assert "eval_data=" in warned[0]
    with pytest.raises(ShapAlignError, match=r"skipped\. No hold-out"):
        load_analysis(info.run_id)


def test_the_hold_out_of_one_run_serves_no_other():
    with mlflow.start_run():
        log_input()
        with mlflow.start_run(nested=True):
            child = log()
        parent = log()
    with mlflow.start_run():
        following = log()
        with mlflow.start_run(nested=True):
            log_input()
    assert [status(info) for info in (parent, child, following, log())] == [
        *("complete", "skipped", "skipped", "skipped")
    ]


@pytest.mark.parametrize("model_first", [False, True])
def test_each_fold_in_one_run_gets_its_own_hold_out(model_first):
    infos = []
    with mlflow.start_run():
        for size in (60, 70, 80):
            info = log() if model_first else None
            log_input(LABELLED[:size])
            infos.append(info or log())
    assert [load_analysis(info.model_uri).scope.rows_available for info in infos] == [60, 70, 80]


def test_eval_data_wins_over_a_logged_dataset():
    shapalign.autolog(eval_data=(X[:80], y[:80]), **QUICK)
    with mlflow.start_run():
        log_input()
        assert load_analysis(log().model_uri).scope.rows_available == 80


def test_sample_weights_reach_the_analysis():
    weights = (X.a > 0) * 5.0 + 1
    shapalign.autolog(eval_data=(X, y), sample_weight=weights, **QUICK)
    direct = shapalign.analyze(relying_on("a"), X, y, sample_weight=weights, **QUICK)
    stored = load_analysis(log().model_uri)
    assert stored.importance.permutation.tolist() == direct.importance.permutation.tolist()


def test_a_data_file_needs_its_target(monkeypatch):
    monkeypatch.setenv("MLFLOW_SHAPALIGN_DATA", "test.csv")
    with pytest.raises(ShapAlignError, match="MLFLOW_SHAPALIGN_TARGET"):
        shapalign.autolog()
