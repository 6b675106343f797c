"""What the commands print, store and exit with."""

import json
import os
import socket
import subprocess
import sys

import mlflow
import pytest

from mlflow_shapalign import Settings, analyze, load_analysis
from mlflow_shapalign.cli import main
from tests.cli.cases import QUICK, TRAIN, X, Y, as_json, booster, data_options, log, shapalign


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from mlflow_shapalign.cli import main\n"
        "for name in main.commands: main([name, '--help'], standalone_mode=False)\n"
        "print(sorted({'mlflow', 'numpy', 'pandas', 'duckdb'} & set(sys.modules)))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.count("--json") == len(main.commands) == 7
    assert printed.splitlines()[-1] == "[]"


def test_every_setting_of_an_analysis_is_an_option():
    options = {option.name for option in main.commands["analyze"].params}
    assert set(Settings.model_fields) - options == {"compare_to", "score_tolerance", "accept"}


def test_analyze_prints_and_stores_what_python_gives_also_under_mlflow_run(store, tmp_path):
    log(booster(), "progress")
    os.environ["MLFLOW_RUN_ID"] = store.create_run("0").info.run_id
    os.environ["MLFLOW_SHAPALIGN_TOP_K"] = "3"
    TRAIN.to_parquet("train.parquet")
    options = [*data_options(tmp_path), "--background", "train.parquet"]
    printed = as_json("analyze", "models:/progress/1", *options)
    stored = load_analysis("models:/progress/1")
    assert printed == json.loads(stored.model_dump_json())
    expected = analyze(booster(), X, Y, background=TRAIN[X.columns], top_k=3, **QUICK)
    assert stored.importance.equals(expected.importance)
    assert stored.agreement.top_k == 3


def test_no_log_leaves_the_store_alone(store, tmp_path):
    logged = log(booster())
    result = shapalign("analyze", logged.run_id, *data_options(tmp_path), "--no-log", "--output=o")
    assert result.stdout.startswith("Use ")
    assert "Analysing" in result.stderr
    assert str(load_analysis(tmp_path / "o" / "analysis.json")) == result.stdout.rstrip("\n")
    assert "shapalign_status" not in store.get_logged_model(logged.model_id).tags


MISTAKES = {
    "nope": ["analyze", "models:/nope/1", "DATA"],
    "names no run or model": ["analyze", "progress", "DATA"],
    "no such file": ["analyze", "models:/nope/1", "--data", "gone.csv", "--target", "y"],
    "Did you mean 'target'": ["analyze", "models:/nope/1", "--data=test.csv", "--target=targte"],
    "top_k cannot be 'many'": ["analyze", "models:/nope/1", "DATA", "--top-k", "many"],
    "File exists": ["analyze", "models:/nope/1", "DATA", "--output", "test.csv"],
    "Missing option '--data'": ["compare", "models:/a/1", "models:/a/2", "--top-k", "3"],
    "unknown": ["history", "unknown"],
    "PNG, SVG or PDF": ["history", "unknown", "--plot", "plot.txt"],
    "no MLflow store": ["history", "unknown", "--tracking-uri", "sqlite:///typo.db"],
    "no experiment 'nope'": ["backfill", "--experiment", "nope", "DATA"],
    "either --experiment or --model": ["backfill", "DATA"],
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_exits_with_2_and_names_its_cause(store, tmp_path, cause):
    data = data_options(tmp_path)
    arguments = [part for one in MISTAKES[cause] for part in (data if one == "DATA" else [one])]
    result = shapalign(*arguments, "--json", exit_code=2)
    assert cause in result.stderr.rpartition("Error: ")[2]
    assert result.stdout == ""
    assert not (tmp_path / "typo.db").exists()


def test_a_damaged_model_is_named(store, tmp_path):
    uri = log(booster()).model_uri
    next(tmp_path.rglob("model.lgb")).write_text("damaged")
    result = shapalign("analyze", uri, *data_options(tmp_path), exit_code=2)
    assert f"Could not load the model {uri}" in result.stderr


def test_a_server_that_is_down_is_named_without_its_password(store):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        uri = f"http://me:secret@{address}"
        result = shapalign("history", "any", "--tracking-uri", uri, exit_code=2)
    assert f"Could not reach the MLflow store at http://{address}" in result.stderr
    assert "secret" not in result.stderr
    assert int(os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"]) <= 2


@pytest.mark.parametrize("fault", [ZeroDivisionError, KeyboardInterrupt])
def test_a_crash_is_never_taken_for_a_change(store, tmp_path, monkeypatch, capsys, fault):
    def analyze(*_, **__):
        print("noise")
        raise fault

    monkeypatch.setattr("mlflow_shapalign.analysis.analyze.analyze_dataset", analyze)
    uri = log(booster()).model_uri
    with pytest.raises(SystemExit) as stop:
        main(["compare", uri, uri, "--fail-on-change", *data_options(tmp_path)])
    assert stop.value.code == 2
    assert "noise" in capsys.readouterr().err


def test_the_demo_keeps_to_its_own_store_and_can_run_again(store, migrated_database, tmp_path):
    (tmp_path / "shapalign-demo").mkdir()
    (tmp_path / "shapalign-demo" / "mlflow.db").write_bytes(migrated_database.read_bytes())
    try:
        printed, again = shapalign("demo").stdout, as_json("demo")
        tags = mlflow.MlflowClient().get_model_version("shapalign-demo", "2").tags
    finally:
        mlflow.set_registry_uri(None)
    assert "Verdict: " in printed
    assert f"mlflow ui --backend-store-uri {again['tracking_uri']}" in printed
    assert again["versions"] == ["models:/shapalign-demo/3", "models:/shapalign-demo/4"]
    assert again["comparison"]["movers"]["index"] == []
    assert "effect_reversed" in [reason["rule"] for reason in again["comparison"]["reasons"]]
    assert (tags["shapalign_status"], tags["shapalign_changed"]) == ("complete", "true")
    assert not store.search_registered_models()


def test_under_mlflow_run_the_demo_logs_below_that_run(store, tmp_path):
    os.environ["MLFLOW_RUN_ID"] = parent = store.create_run("0").info.run_id
    os.environ["MLFLOW_EXPERIMENT_ID"] = mlflow.tracking.fluent._active_experiment_id = "0"
    assert as_json("demo")["comparison"]["changed"]
    children = store.search_runs(["0"], f"tags.`mlflow.parentRunId` = '{parent}'")
    assert [run.data.tags["shapalign_status"] for run in children] == ["complete"] * 2
    assert not (tmp_path / "shapalign-demo").exists()
