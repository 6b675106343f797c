"""Point a whole process at an MLflow store: a command, or a cluster's worker."""

import os
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import unquote

import mlflow
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from mlflow_shapalign.errors import ShapAlignError, describe, without_password
from mlflow_shapalign.tracking.compat.internals import DATABASE_TRIES
from mlflow_shapalign.tracking.compat.transport import FEW_RETRIES, TIMEOUT, retry_limits

_SQLITE = "sqlite:///"
_FIRST_REQUEST = FEW_RETRIES | {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": 1, TIMEOUT: 5}


@dataclass(frozen=True)
class StoreUris:
    tracking: str
    registry: str

    @classmethod
    def current(cls) -> Self:
        """This process's store, in a form that holds in any working folder."""
        return cls(_absolute(mlflow.get_tracking_uri()), _absolute(mlflow.get_registry_uri()))

    def use(self) -> None:
        mlflow.set_tracking_uri(self.tracking)
        mlflow.set_registry_uri(self.registry)


def connect(tracking_uri: str | None, *, create: bool = False) -> None:
    """Use this store, and fail within seconds if it does not answer."""
    own_limits = FEW_RETRIES.keys() & os.environ.keys()
    for name in FEW_RETRIES.keys() - {TIMEOUT}:  # once a server has answered, it may be slow
        os.environ.setdefault(name, str(FEW_RETRIES[name]))
    if tracking_uri:
        mlflow.set_tracking_uri(tracking_uri)
    uri = mlflow.get_tracking_uri()
    advice = "Name the store with --tracking-uri or MLFLOW_TRACKING_URI."
    if uri.startswith(("sqlite", "postgresql", "mysql", "mssql")):
        setattr(DATABASE_TRIES.owner(), DATABASE_TRIES.attribute, 3)
    # MLflow would make an empty store here, and then find no model in it.
    if uri.startswith(_SQLITE) and not create and not _database_file(uri).exists():
        raise ShapAlignError(f"There is no MLflow store at {_database_file(uri)}. {advice}")
    try:
        with nullcontext() if own_limits else retry_limits(_FIRST_REQUEST):
            MlflowClient().search_experiments(max_results=1)
    except Exception as error:  # each database driver has errors of its own
        if isinstance(error, MlflowException) and error.error_code == "PERMISSION_DENIED":
            return  # the store is up, and may allow the calls that follow
        raise ShapAlignError(
            f"Could not reach the MLflow store at {without_password(uri)}. {advice}",
            detail=describe(error),
        ) from error


def _database_file(uri: str) -> Path:
    return Path(unquote(uri.removeprefix(_SQLITE).partition("?")[0])).absolute()


def _absolute(uri: str) -> str:
    if uri.startswith(_SQLITE):
        return _SQLITE + str(Path(uri.removeprefix(_SQLITE)).absolute())
    return str(Path(uri).absolute()) if Path(uri).is_dir() else uri
