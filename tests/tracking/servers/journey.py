"""What a team does with any store, and what it must find there afterwards."""

from pathlib import Path

import mlflow
from mlflow.models import infer_signature

import mlflow_shapalign as shapalign
from tests.tracking.cases import QUICK, X, leader, log, log_input, model_tags, relying_on, y

SIGNATURE = infer_signature(X, y)  # Unity Catalog takes no model without one


def log_version(name, feature):
    with mlflow.start_run():
        return log(relying_on(feature), registered_model_name=name, signature=SIGNATURE)


def version_tags(name, number, client=None):
    return (client or mlflow.MlflowClient()).get_model_version(name, str(number)).tags


def stored_file(run_id, path):
    return Path(mlflow.MlflowClient().download_artifacts(run_id, path, ".")).read_bytes()


def train_compare_and_analyse_again(name, analyses, *, tags_versions=True):
    """Gives the two logged models, of which the second has changed."""
    shapalign.autolog(eval_data=(X, y), log_shap_values=True, **QUICK)
    first = log_version(name, "a")
    shapalign.autolog(**QUICK)
    with mlflow.start_run():
        second = log(relying_on("b"), signature=SIGNATURE)
        assert model_tags(second)["shapalign_status"] == "skipped"
        log_input()
    assert not model_tags(second)["shapalign_reason"]
    name = mlflow.register_model(second.model_uri, name).name

    def tags_of_second():
        run = mlflow.get_run(second.run_id)
        return [model_tags(second), run.data.tags, *[version_tags(name, 2)] * tags_versions]

    for tags in tags_of_second():
        assert (tags["shapalign_status"], tags["shapalign_changed"]) == ("complete", "true")
        assert tags["shapalign_baseline"] == f"models:/{name}/1"
    assert [leader(f"models:/{name}/{at}") for at in (1, "latest")] == ["a", "b"]
    assert leader(f"runs:/{second.run_id}/model") == "b"

    assert stored_file(first.run_id, "shapalign/shap_values.csv")
    for info in (first, second):
        shapalign.log_analysis(analyses["a"], info.model_uri)
    for tags in tags_of_second():
        assert (tags["shapalign_top_feature"], tags["shapalign_changed"]) == ("a", "unknown")
    files = mlflow.MlflowClient().list_artifacts(first.run_id, "shapalign")
    assert not any(file.file_size > 1 for file in files if "shap_values" in file.path)
    assert not shapalign.compare_versions(f"models:/{name}/1", f"models:/{name}/2").changed
    assert b"Unchanged from" in stored_file(second.run_id, "shapalign/report.html")
    return first, second
