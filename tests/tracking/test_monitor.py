import json

import lightgbm
import mlflow
import numpy as np
import pandas as pd
import pytest

import mlflow_shapalign as shapalign
from tests.cli.cases import as_json
from tests.cli.cases import shapalign as command
from tests.tracking.cases import LABELLED, QUICK, X, files_of, log, y

URI, BROKEN = "models:/churn/1", X.assign(a=X.a * 100 + 500)


@pytest.fixture
def logged(store):
    shapalign.autolog(eval_data=(X, y), metric="r2", **QUICK)
    with mlflow.start_run():
        return log(registered_model_name="churn")


def latest(store, run_id, name):
    history = store.get_metric_history(run_id, f"shapalign/batches/{name}")
    return {point.step: point.value for point in sorted(history, key=lambda p: p.timestamp)}


def test_batches_are_stored_beside_the_analysis_and_replace_only_themselves(store, logged):
    analysis, tags = shapalign.load_analysis(URI), store.get_model_version("churn", "1").tags
    files = files_of(logged.run_id)
    first = shapalign.monitor(URI, X, y, batch="2027-01")
    assert (first.outcome, first.candidate_score.metric) == ("unchanged", "r2")
    assert shapalign.monitor(URI, BROKEN, batch="2027/02 <b>").suspects == ["a"]
    assert latest(store, logged.run_id, "changed") == {1: 0, 2: 1}

    again = shapalign.monitor(URI, BROKEN, y, batch="2027-01")
    assert latest(store, logged.run_id, "changed") == {1: 1, 2: 1}
    assert latest(store, logged.run_id, "score") == {1: again.candidate_score.value}
    stored = f"runs:/{logged.run_id}/shapalign/batches/001-2027-01/comparison.json"
    assert shapalign.Comparison.model_validate_json(mlflow.artifacts.load_text(stored)) == again
    added = files_of(logged.run_id) - files
    assert len({path.split("/")[2] for path in added}) == 2
    assert all(path.startswith("shapalign/batches/") for path in added)
    assert shapalign.load_analysis(URI) == analysis
    assert store.get_model_version("churn", "1").tags == tags


def test_the_command_reads_a_file_without_labels_and_has_the_gates_exit_codes(logged, tmp_path):
    def run(rows, *options, exit_code=0):
        text = "Export of January\n\n" + rows.rename(columns=str.upper).to_csv(index=False, sep=";")
        (tmp_path / "rows.csv").write_text(text)
        arguments = ["--data", tmp_path / "rows.csv", "--batch", "january", "--no-log", *options]
        return command("monitor", URI, *arguments, exit_code=exit_code).stdout

    assert "UNCHANGED" in run(X, "--fail-on-change")
    assert "Suspects: 'a'" in run(BROKEN, "--fail-on-change", exit_code=1)
    assert "CHANGED" in run(BROKEN, "--output", tmp_path / "page")
    assert "What moved the output" in (tmp_path / "page" / "comparison.html").read_text("utf-8")
    assert json.loads(run(LABELLED, "--target", "label", "--json"))["candidate_score"]
    assert not any("batches" in path for path in files_of(logged.run_id))


def test_a_file_whose_categories_were_all_renamed_is_a_finding(store, tmp_path):
    rows = X.assign(kind=pd.Categorical(np.where(X.b > 0, "high", "low"))).drop(columns="b")
    info = log(lightgbm.LGBMRegressor(n_estimators=20, verbose=-1).fit(rows, y))
    shapalign.log_analysis(
        shapalign.analyze(mlflow.lightgbm.load_model(info.model_uri), rows, y), info.model_uri
    )
    rows.assign(kind=rows.kind.str[0]).to_csv(tmp_path / "rows.csv", index=False)
    found = as_json("monitor", info.model_uri, "--data", tmp_path / "rows.csv", "--batch", "x")
    assert (found["reasons"][0]["rule"], found["suspects"]) == ("input_unseen", ["kind"])


def test_a_model_without_an_analysis_and_a_batch_without_a_name_are_errors(store):
    uri = log().model_uri
    with pytest.raises(shapalign.ShapAlignError, match="has no analysis"):
        shapalign.monitor(uri, X, batch="january")
    with pytest.raises(shapalign.SettingsError, match="needs a name"):
        shapalign.monitor(uri, X, batch=" ")
