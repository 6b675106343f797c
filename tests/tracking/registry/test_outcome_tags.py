"""The gate through the hook and the command line. A tag never outlives its comparison."""

import json

import mlflow
import pytest

import mlflow_shapalign as shapalign
from tests.cli.cases import QUICK, X, Y, as_json, booster, log
from tests.cli.cases import shapalign as command

V1, V2 = "models:/dev/1", "models:/dev/2"


@pytest.fixture
def hooked(store):
    def log_versions(*models, **settings):
        shapalign.autolog(eval_data=(X, Y), **QUICK, **settings)
        return [log(model, "dev") for model in models]

    yield log_versions
    shapalign.autolog(disable=True)


def tags_of(name, version):
    return mlflow.MlflowClient().get_model_version(name, str(version)).tags


def test_a_copy_and_a_second_analysis_leave_no_pass_behind(hooked, store):
    _, second = hooked(booster(), booster())
    assert tags_of("dev", 1)["shapalign_changed"] == "unknown"
    assert "no baseline" in tags_of("dev", 1)["shapalign_gate"]
    assert tags_of("dev", 2)["shapalign_changed"] == "false"
    assert tags_of("dev", 2)["shapalign_candidate"] == V2

    store.copy_model_version(V2, "prod")
    assert tags_of("prod", 1)["shapalign_changed"] == "unknown"
    assert tags_of("prod", 1)["shapalign_baseline"] == "none"
    store.copy_model_version(V2, "prod")
    assert tags_of("prod", 2)["shapalign_changed"] == "false"
    assert tags_of("prod", 2)["shapalign_baseline"] == "models:/prod/1"

    analysis = shapalign.analyze(booster(), X[:150], Y[:150], **QUICK)
    shapalign.log_analysis(analysis, second.model_uri)
    run, model = store.get_run(second.run_id), store.get_logged_model(second.model_id)
    for tags in (tags_of("dev", 2), tags_of("prod", 2), run.data.tags, model.tags):
        assert (tags["shapalign_changed"], tags["shapalign_comparison"]) == ("unknown", "none")
        assert "analysed again" in tags["shapalign_gate"]


def test_a_comparison_that_fails_or_lacks_a_baseline_withdraws_the_pass(hooked):
    hooked(booster(), booster())
    shapalign.autolog(disable=True)
    assert "champion" in command("compare", "models:/dev@champion", V2, exit_code=2).stderr
    assert tags_of("dev", 2)["shapalign_changed"] == "unknown"
    assert "comparison failed" in tags_of("dev", 2)["shapalign_gate"]

    assert not shapalign.compare_versions(V1, V2).changed
    log(booster(), "dev")
    printed = command("compare", "models:/dev/3", V2, "--fail-on-change", exit_code=1).stdout
    assert printed.startswith("UNDECIDED")
    assert "no_baseline" in printed
    assert tags_of("dev", 2)["shapalign_changed"] == "unknown"


def test_a_meant_change_is_accepted_by_the_hook_the_command_and_python(hooked, store, monkeypatch):
    first, _ = hooked(booster(), booster("bmi"), accept=["bmi"], score_tolerance=0.5)
    assert tags_of("dev", 2)["shapalign_changed"] == "false"
    score = shapalign.load_analysis(V1).score.value
    assert store.get_run(first.run_id).data.metrics["shapalign/score"] == pytest.approx(score)

    gate = ["compare", V1, V2, "--fail-on-change"]
    command(*gate, exit_code=1)
    assert tags_of("dev", 2)["shapalign_changed"] == "true"
    assert json.loads(tags_of("dev", 2)["shapalign_suspects"])[0] == "bmi"
    accepted = as_json(*gate, "--accept", "bmi", "--score-tolerance", "0.5")
    assert (accepted["outcome"], accepted["accepted"][0]["features"][0]) == ("unchanged", "bmi")
    assert not shapalign.compare_versions(V1, V2, accept=["bmi"], log=False).changed
    monkeypatch.setenv("MLFLOW_SHAPALIGN_ACCEPT", "bmi")
    command(*gate, "--no-log")
    assert "Did you mean 'bmi'" in command(*gate, "--accept", "bmj", exit_code=2).stderr

    versions = as_json("history", "dev", "--no-plot")["versions"]
    assert versions[0]["score"]["value"] == score
    assert (versions[1]["outcome"], versions[1]["suspects"][0]) == ("changed", "bmi")
