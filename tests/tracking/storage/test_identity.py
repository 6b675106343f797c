"""The stored page and picture follow a model's versions and outcomes."""

import re
from pathlib import Path

import mlflow
import pytest

import mlflow_shapalign as shapalign
from mlflow_shapalign.tracking.storage import artifacts
from tests.tracking.cases import LABELLED, QUICK, log, relying_on


@pytest.fixture
def cached_reports():
    """Here each model needs a report of its own."""


def stored(run_id, path):
    return Path(mlflow.artifacts.download_artifacts(f"runs:/{run_id}/{path}", dst_path="files"))


def header(run_id):
    page = stored(run_id, "shapalign/report.html").read_text(encoding="utf-8")
    return re.search("<header>(.*)</header>", page, re.DOTALL)[1].replace("<wbr>", "")


def picture(run_id):
    at_root = stored(run_id, "shapalign_summary.png").read_bytes()
    assert at_root == stored(run_id, "shapalign/summary.png").read_bytes()
    return at_root


def test_the_report_never_shows_an_outcome_that_the_tags_do_not(hook, monkeypatch, warned):
    with mlflow.start_run():
        first = log(relying_on("a"), registered_model_name="churn")
    assert "churn version 1" in header(first.run_id)
    assert "Not compared" in header(first.run_id)

    with mlflow.start_run(run_name="retrained"):
        second = log(relying_on("b"))
    run_id, analysis = second.run_id, shapalign.load_analysis(second.model_uri)
    assert f"Run retrained ({run_id[:8]})" in header(run_id)
    assert second.model_uri in stored(run_id, "shapalign/report.html").read_text(encoding="utf-8")
    assert "version" not in header(run_id)
    unregistered = picture(run_id)

    mlflow.register_model(second.model_uri, "churn")
    assert "<h1>churn version 2" in header(run_id)
    assert header(run_id).count("Changed from churn version 1") == 1
    link = re.search('href="(.*?)"', header(run_id))[1]
    assert "Changed" in stored(run_id, f"shapalign/{link}").read_text(encoding="utf-8")
    assert (changed := picture(run_id)) != unregistered

    with pytest.raises(shapalign.ShapAlignError):
        shapalign.compare_versions("models:/churn/9", "models:/churn/2")
    assert "Changed" not in header(run_id)
    assert picture(run_id) not in (changed, unregistered)

    shapalign.compare_versions(second.model_uri, "models:/churn/2")
    assert "Unchanged from" in header(run_id)
    shapalign.log_analysis(analysis, "models:/churn/2")
    assert "Not compared" in header(run_id)
    assert shapalign.load_analysis("models:/churn/2") == analysis
    assert not [message for message in warned if "Could not" in message]

    monkeypatch.setattr(artifacts, "update_identity", None)
    assert shapalign.compare_versions("models:/churn/1", "models:/churn/2").outcome == "changed"
    assert "Could not update the report" in warned[-1]


def test_an_analysis_in_another_run_takes_the_outcome_off_the_earlier_report(hook):
    with mlflow.start_run():
        info = log(registered_model_name="churn")
    shapalign.compare_versions(info.model_uri, "models:/churn/1")
    assert "Unchanged from" in header(info.run_id)
    compared = picture(info.run_id)
    mlflow.models.evaluate(
        "models:/churn/1",
        LABELLED,
        targets="label",
        model_type="regressor",
        evaluators="shapalign",
        evaluator_config=QUICK,
    )
    assert "Not compared" in header(info.run_id)
    assert picture(info.run_id) != compared
    assert "churn version 1" in header(mlflow.last_active_run().info.run_id)
