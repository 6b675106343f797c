"""What each kind of store implements, as read from MLflow's own class for it."""

from typing import Any
from urllib.parse import urlsplit

from mlflow import MlflowClient

from mlflow_shapalign.tracking.compat.internals import registry_uri

_OPEN_CATALOG, _DATABRICKS_CATALOG, _WORKSPACE = "uc", "databricks-uc", "databricks"


def filters_versions(client: MlflowClient) -> bool:
    """Whether the registry finds versions by source and tag. The others filter by name only."""
    return _scheme(registry_uri(client)) not in (_OPEN_CATALOG, _DATABRICKS_CATALOG, _WORKSPACE)


def keeps_version_tags(client: MlflowClient) -> bool:
    return _scheme(registry_uri(client)) != _OPEN_CATALOG


def filters_models_by_run(client: MlflowClient) -> bool:
    return _scheme(client.tracking_uri) != _WORKSPACE


def lets_editors_delete(run: Any) -> bool:
    """Databricks cannot delete artifacts, and a server with logins asks for MANAGE."""
    return _scheme(run.info.artifact_uri) not in ("dbfs", "mlflow-artifacts", "http", "https")


def client_of_copy(copy: Any, client: MlflowClient) -> MlflowClient:
    """The workspace registry puts a copy with a three-part name in Unity Catalog."""
    is_in_catalog = copy.current_stage is None  # which has no stages
    if is_in_catalog and _scheme(registry_uri(client)) == _WORKSPACE:
        return MlflowClient(client.tracking_uri, _DATABRICKS_CATALOG)
    return client


def _scheme(uri: str) -> str:
    return urlsplit(uri).scheme or uri  # "databricks" may stand alone
