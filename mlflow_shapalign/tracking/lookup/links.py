"""Addresses in MLflow's UI."""

from typing import Any
from urllib.parse import urlsplit

from mlflow import MlflowClient

_LOCAL_UI = "http://127.0.0.1:5000"  # where `mlflow ui` serves a store that has no server


def link_to(run: Any, client: MlflowClient) -> str:
    """The address of a run's page, without any login that the tracking URI holds."""
    parts, server = urlsplit(client.tracking_uri), _LOCAL_UI
    if parts.scheme in ("http", "https"):
        server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"
    return f"{server}/#/experiments/{run.info.experiment_id}/runs/{run.info.run_id}"
