from contextlib import suppress
from copy import deepcopy
from pathlib import Path

import mlflow
import polars
import pytest
from sklearn.model_selection import GridSearchCV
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
    run_script,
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
    assert not reason(info)
    assert not run_tags(info).get("shapalign_reason")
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


def play(script):
    """Log a model for each name and a hold-out of each size. Gives the rows each was scored on."""
    infos = []
    with mlflow.start_run():
        for step in script.split():
            if step.isdigit():
                log_input(LABELLED[: int(step)])
            else:
                infos.append(log(name=step))
    return [
        load_analysis(info.model_uri).scope.rows_available if status(info) == "complete" else None
        for info in infos
    ]


@pytest.mark.parametrize(
    ("script", "rows"),
    [
        ("60 fold 70 fold 80 fold", [60, 70, 80]),
        ("fold 60 fold 70 fold 80", [60, 70, 80]),
        ("base 60 fold 70 fold 80 fold", [60, 60, 70, 80]),
        ("base fold 60 fold 70 fold 80", [60, 60, 70, 80]),
        ("fold 60 fold 70 fold 80 final", [60, 70, 80, None]),
        ("forest 60 booster 70", [60, 70]),
    ],
)
def test_each_fold_is_analysed_once_and_on_its_own_hold_out(analysed, script, rows):
    assert play(script) == rows
    assert len(analysed) == len(list(filter(None, rows)))


def test_a_test_set_is_told_from_the_folds_by_its_context():
    infos = []
    with mlflow.start_run():
        log_input(LABELLED[:90], context="test")
        for size in (60, 70, 80):
            infos.append(log())
            log_input(LABELLED[:size])
        final = log(name="final")
    assert [load_analysis(info.model_uri).scope.rows_available for info in infos] == [90, 70, 80]
    assert "after a loop over folds" in reason(final)


def test_models_whose_hold_out_is_in_doubt_are_skipped_with_one_warning(warned):
    assert play("fold 60 fold 70 fold") == [60, None, None]
    assert ["which is this model's" in message for message in warned] == [True]


def test_a_run_that_fails_in_the_middle_of_a_fold_pairs_nothing_more():
    with suppress(ZeroDivisionError), mlflow.start_run():
        for size in (60, 0):
            info = log()
            log_input(LABELLED[: 3600 // size])
    assert status(info) == "skipped"


def test_a_run_that_is_left_open_at_exit_says_why_a_model_still_waits(store):
    script = """
import mlflow, mlflow_shapalign
from tests.tracking.cases import QUICK, log, log_input
mlflow_shapalign.autolog(**QUICK)
mlflow.start_run()
log(), log_input(), log()
"""
    stderr = run_script(script, PYTHONPATH=str(Path(__file__).parents[3])).stderr
    assert "mlflow.end_run()" in stderr
    assert "Could not" not in stderr


@pytest.mark.parametrize("source", ["eval_data", "file"])
@pytest.mark.parametrize(
    ("script", "rows"),
    [
        ("60 model", [60]),
        ("model 60", [60]),
        ("base 60 fold 70 fold final", [90, 60, 70, 90]),
        ("base fold 60 fold 70", [90, 60, 70]),
    ],
)
def test_a_runs_own_hold_out_wins_and_the_general_one_serves_the_rest(
    monkeypatch, source, script, rows
):
    if source == "file":
        LABELLED[:90].to_csv("test.csv", index=False)
        monkeypatch.setenv("MLFLOW_SHAPALIGN_DATA", "test.csv")
        monkeypatch.setenv("MLFLOW_SHAPALIGN_TARGET", "label")
    shapalign.autolog((X[:90], y[:90]) if source == "eval_data" else None, **QUICK)
    assert play(script) == rows


def test_a_waiting_model_keeps_the_general_hold_out_from_when_it_was_logged():
    with mlflow.start_run():
        for size in (60, 70):
            log_input(LABELLED[:size])
            log(name="fold")
        shapalign.autolog((X[:80], y[:80]), **QUICK)
        final = log(name="final")
        shapalign.autolog((X[:90], y[:90]), **QUICK)
    assert load_analysis(final.model_uri).scope.rows_available == 80


def test_an_analysis_that_the_user_gave_a_waiting_model_stays(analyses, warned):
    with mlflow.start_run():
        info = log()
        shapalign.log_analysis(analyses["b"], info.model_uri)
        log_input()
    assert (leader(info.model_uri), warned) == ("b", [])


def test_a_second_autolog_counts_for_the_best_estimator_of_a_logged_search():
    search = GridSearchCV(DecisionTreeRegressor(), {"max_depth": [2]}, cv=2).fit(X, y)
    with mlflow.start_run():
        shapalign.autolog((X[:60], y[:60]), **QUICK)
        infos = [log_sklearn(search)]
        shapalign.autolog((X[:70], y[:70]), **QUICK)
        infos.append(log_sklearn(search.best_estimator_))
    assert [load_analysis(info.model_uri).scope.rows_available for info in infos] == [60, 70]


def test_a_resumed_run_can_log_the_hold_out():
    with mlflow.start_run():
        info = log()
    with mlflow.start_run(info.run_id):
        log_input()
    assert status(info) == "complete"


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
