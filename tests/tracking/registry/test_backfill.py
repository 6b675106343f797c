"""Backfill on one machine."""

import json

import mlflow
import pytest
from sklearn.linear_model import LinearRegression

from mlflow_shapalign.tracking.lookup import search
from mlflow_shapalign.tracking.storage import run_metrics
from tests.cli.cases import X, Y, as_json, booster, data_options, log, shapalign
from tests.tracking.fixtures import tracking_to


def statuses(reply):
    return [model["status"] for model in reply["models"]]


def test_backfill_goes_on_past_a_failure_and_resumes_after_an_interruption(store, tmp_path):
    log(LinearRegression().fit(X.add_prefix("other "), Y), "progress")
    logged = [log(booster(trees=trees), "progress") for trees in (5, 6)]
    mlflow.register_model(logged[0].model_uri, "progress")
    command = ["backfill", "--model", "progress", *data_options(tmp_path)]
    log_metrics = run_metrics.log_metrics

    def interrupt_version_3(*arguments, **keywords):
        if logged[1].model_id in arguments:
            raise KeyboardInterrupt
        log_metrics(*arguments, **keywords)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(run_metrics, "log_metrics", interrupt_version_3)
        assert "Interrupted" in shapalign(*command, exit_code=2).stderr
    reply = as_json(*command, exit_code=2)
    assert statuses(reply) == ["failed", "already complete", "complete", "already complete"]
    assert "no column 'other age'" in reply["models"][0]["reason"]
    versions = search.versions_named("progress", store)
    assert [one.tags["shapalign_status"] for one in versions] == ["failed", *["complete"] * 3]


def test_backfill_history_and_compare_work_through_a_server(server, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "PAGE_SIZE", 1)
    with tracking_to(server, "backfill") as client:
        for model in (booster(), booster("bmi")):
            log(model, "served")
        reply = as_json("backfill", "--experiment", "backfill", *data_options(tmp_path))
        assert statuses(reply) == ["complete"] * 2
        versions = as_json("history", "served", "--no-plot")["versions"]
        assert [one["changed"] for one in versions] == [None, True]
        assert as_json("compare", "models:/served/1", "models:/served/2")["changed"]
        assert client.get_model_version("served", "2").tags["shapalign_changed"] == "true"


def test_force_analyses_a_complete_model_again(store, tmp_path):
    mlflow.register_model(log(booster(trees=5), "twice").model_uri, "twice")
    by_version = shapalign("backfill", "--model", "twice", *data_options(tmp_path))
    command = ["backfill", "--experiment", "test", *data_options(tmp_path)]
    assert "2 complete, 0 already complete" in by_version.stdout
    assert statuses(as_json(*command, "--force")) == ["complete"]


def test_an_experiment_gives_all_its_models_but_those_of_deleted_runs(store, monkeypatch):
    monkeypatch.setattr(search, "PAGE_SIZE", 2)
    logged = [log(booster(trees=5)) for _ in range(4)]
    store.delete_run(logged.pop(1).run_id)
    with mlflow.start_run() as old:  # as MLflow 2 left it
        mlflow.set_tag("mlflow.log-model.history", json.dumps([{"artifact_path": "tree"}]))
    expected = [f"runs:/{old.info.run_id}/tree", *(one.model_uri for one in logged)]
    assert search.models_in("test", store) == expected
    assert search.models_in(old.info.experiment_id, store) == expected
