"""Every way that a version comes to be, through a real server."""

import shutil
from uuid import uuid4

import mlflow
import pytest

import mlflow_shapalign as shapalign
from tests.tracking.cases import QUICK, X, leader, log, model_tags, relying_on, run_tags, y
from tests.tracking.servers.journey import log_version, version_tags


@pytest.fixture
def client(proxy):
    shapalign.autolog(eval_data=(X, y), **QUICK)
    return mlflow.MlflowClient()


def gate_of(name, number, client=None):
    tags = version_tags(name, number, client)
    return [tags.get(f"shapalign_{tag}") for tag in ("top_feature", "changed", "baseline")]


def test_every_kind_of_source_is_compared_afresh_and_found_again(client, analyses, warned):
    log_version(name := uuid4().hex, "a")
    info = log_version(None, "b")
    in_run = f"runs:/{info.run_id}/model"
    location = mlflow.get_logged_model(info.model_id).artifact_location
    mlflow.register_model(in_run, name)
    assert gate_of(name, 2) == ["b", "true", f"models:/{name}/1"]
    client.create_model_version(name, in_run, info.run_id)
    client.create_model_version(name, location, model_id=info.model_id)
    client.copy_model_version(f"models:/{name}/3", name)
    for number in (3, 4, 5):
        assert gate_of(name, number) == ["b", "false", f"models:/{name}/{number - 1}"]

    shapalign.autolog(disable=True)
    client.create_model_version(name, in_run, info.run_id)
    client.copy_model_version(f"models:/{name}/6", copies := uuid4().hex)
    client.copy_model_version(f"models:/{copies}/1", copies)
    client.delete_model_version(name, "3")
    shapalign.log_analysis(analyses["a"], info.model_uri)
    for number in (2, 4, 5):
        assert gate_of(name, number) == ["a", "unknown", "none"]
    for untagged in ((name, 6), (copies, 1), (copies, 2)):
        assert gate_of(*untagged) == ["a", None, None]
    assert not [message for message in warned if "has changed" not in message]


def test_a_client_with_another_registry_gets_its_tags_there(client, migrated_database, tmp_path):
    other = mlflow.MlflowClient(
        registry_uri=f"sqlite:///{shutil.copy(migrated_database, tmp_path)}"
    )
    first, second = log_version(name := uuid4().hex, "a"), log_version(None, "b")
    namesake = version_tags(name, 1)
    other.create_registered_model(name)
    for info in (second, first):
        other.create_model_version(name, info.model_uri)
    assert gate_of(name, 1, other) == ["b", "unknown", None]
    assert gate_of(name, 2, other) == ["a", "true", f"models:/{name}/1"]
    assert version_tags(name, 1) == namesake


def test_a_version_whose_model_has_no_analysis_is_unknown(client):
    shapalign.autolog()
    skipped = log_version(name := uuid4().hex, "a")
    shapalign.autolog(disable=True)
    unseen = log()
    shapalign.autolog()
    mlflow.register_model(unseen.model_uri, name)
    client.create_model_version(name, skipped.model_uri, model_id=skipped.model_id)
    assert [gate_of(name, number) for number in (1, 2, 3)] == [[None, "unknown", None]] * 3
    assert version_tags(name, 3)["shapalign_status"] == "skipped"


@pytest.mark.parametrize("is_tagged", [True, False])
def test_a_version_outlives_its_logged_model(client, analyses, is_tagged):
    first = log_version(None, "a")
    shapalign.autolog(eval_data=(X, y), disable=not is_tagged, **QUICK)
    mlflow.register_model(first.model_uri, name := uuid4().hex)
    client.delete_logged_model(first.model_id)
    assert leader(f"models:/{name}/1") == leader(first.run_id) == "a"
    shapalign.autolog(eval_data=(X, y), **QUICK)
    log_version(name, "b")
    assert gate_of(name, 2) == ["b", "true", f"models:/{name}/1"]
    shapalign.log_analysis(analyses["b"], f"models:/{name}/1")
    assert not shapalign.compare_versions(f"models:/{name}/2", f"models:/{name}/1").changed
    assert leader(first.run_id) == "b"


def test_a_comparison_that_fails_is_unknown_and_spares_the_analysis(client, proxy, warned):
    log_version(name := uuid4().hex, "a")
    proxy.fault = lambda path: 500 if "comparison.html" in path else None
    with mlflow.start_run():
        info = log(relying_on("b"), registered_model_name=name)
    for tags in (model_tags(info), run_tags(info), version_tags(name, 2)):
        assert (tags["shapalign_status"], tags["shapalign_changed"]) == ("complete", "unknown")
    assert "Could not compare" in warned[0]
