"""MLflow's own store classes for Databricks and Unity Catalog, against stand-ins."""

import os
from uuid import uuid4

import mlflow
import pytest
from mlflow.store.model_registry.databricks_workspace_model_registry_rest_store import (
    DatabricksWorkspaceModelRegistryRestStore,
)

import mlflow_shapalign as shapalign
from mlflow_shapalign.tracking.registry.history import history
from mlflow_shapalign.tracking.storage import outcome_tags
from tests.tracking.cases import QUICK, X, leader, y
from tests.tracking.fixtures import tracking_to
from tests.tracking.proxy import proxy_to
from tests.tracking.servers.journey import (
    log_version,
    train_compare_and_analyse_again,
    version_tags,
)
from tests.tracking.servers.stand_ins import Databricks, OpenCatalog


@pytest.fixture(autouse=True)
def _own_registry():
    yield
    mlflow.set_registry_uri(None)


@pytest.fixture
def databricks(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("DATABRICKS_")]:
        monkeypatch.delenv(name)
    with proxy_to(server, Databricks) as stand_in:
        for name, value in {
            "DATABRICKS_HOST": stand_in.url,
            "DATABRICKS_TOKEN": "dummy",
            "DATABRICKS_AUTH_TYPE": "pat",
            "DATABRICKS_CONFIG_FILE": os.devnull,
            "MLFLOW_USE_DATABRICKS_SDK_MODEL_ARTIFACTS_REPO_FOR_UC": "true",
        }.items():
            monkeypatch.setenv(name, value)
        stand_in.state = {}
        with tracking_to("databricks", name := f"/{uuid4().hex}") as client:
            stand_in.experiment_id = client.get_experiment_by_name(name).experiment_id
            yield stand_in


@pytest.mark.parametrize("registry", ["databricks-uc", "databricks"])
def test_databricks_refuses_none_of_the_plugins_calls(databricks, registry, analyses, warned):
    mlflow.set_registry_uri(registry)
    name = uuid4().hex  # Unity Catalog spells it out
    _, second = train_compare_and_analyse_again(name, analyses)
    assert [entry.outcome for entry in history(name)] == [None, "unchanged"]
    client = mlflow.MlflowClient()
    name = client.get_registered_model(name).name
    mlflow.register_model(second.model_uri, name)
    client.copy_model_version(f"models:/{name}/3", name)
    assert version_tags(name, 4)["shapalign_candidate"] == f"models:/{name}/4"
    assert not [message for message in warned if "Could not" in message or "failed" in message]
    refused = {path for _, path, status in databricks.requests if status == 400}
    assert all(path.endswith("registered-models/create") for path in refused)  # MLflow's own


@pytest.mark.skipif(
    "copy_model_version" not in vars(DatabricksWorkspaceModelRegistryRestStore),
    reason="this MLflow cannot copy a version into Unity Catalog",
)
def test_a_copy_from_the_workspace_is_tagged_in_unity_catalog(databricks, warned):
    mlflow.set_registry_uri("databricks")
    shapalign.autolog(eval_data=(X, y), **QUICK)
    log_version(name := uuid4().hex, "a")
    databricks.requests.clear()
    mlflow.MlflowClient().copy_model_version(f"models:/{name}/1", f"main.default.{name}")
    assert not warned
    tagged = {path for _, path, _ in databricks.requests if path.endswith("set-tag")}
    assert tagged == {"/api/2.0/mlflow/unity-catalog/model-versions/set-tag"}
    assert version_tags(f"main.default.{name}", 1)["shapalign_changed"] == "unknown"


def test_a_list_of_long_names_fits_a_tag_on_databricks():
    text = outcome_tags._as_json(f"{number}" * 300 for number in range(10))
    assert 800 < len(text) <= 1_000


def test_the_open_source_catalog_gets_no_call_that_it_lacks(store, analyses, tmp_path, warned):
    with proxy_to("", OpenCatalog) as stand_in:
        stand_in.state, stand_in.folder = {}, tmp_path
        mlflow.set_registry_uri(f"uc:{stand_in.url}")
        train_compare_and_analyse_again("main.default.churn", analyses, tags_versions=False)
        assert [entry.outcome for entry in history("main.default.churn")] == [None, "unchanged"]
        shapalign.autolog(eval_data=(X, y), **QUICK)
        assert leader(log_version(None, "b").model_uri) == "b"
        with pytest.raises(shapalign.ShapAlignError, match="NotImplementedError"):
            shapalign.load_analysis("models:/main.default.churn@champion")
    assert not [message for message in warned if "Could not" in message or "failed" in message]
