"""Every private name of MLflow that the plugin relies on.

MLflow may be half imported when this module loads, so nothing here imports it at the top.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from importlib import import_module
from typing import Any, NamedTuple

from mlflow_shapalign.errors import ShapAlignError


class MlflowName(NamedTuple):
    """An attribute of an MLflow module, or of a class in it."""

    module: str
    path: str

    @property
    def attribute(self) -> str:
        return self.path.rpartition(".")[2]

    def owner(self) -> Any:
        """The module or class that holds the attribute."""
        try:
            owner = reduce(getattr, self.path.split(".")[:-1], import_module(self.module))
            getattr(owner, self.attribute)
        except (ImportError, AttributeError):
            raise ShapAlignError(
                f"MLflow {import_module('mlflow').__version__} has no {self.module}.{self.path}, "
                "which mlflow-shapalign needs. Upgrade mlflow-shapalign, or install MLflow 3.19."
            ) from None
        return owner

    def get(self) -> Any:
        return getattr(self.owner(), self.attribute)


# `log_input` and `log_inputs` both pass the dataset, with its rows, to this function.
CREATE_DATASET_INPUT = MlflowName("mlflow.tracking.fluent", "_create_dataset_input")
# Behind `log_model(registered_model_name=...)`, `register_model` and `create_model_version`.
CREATE_MODEL_VERSION = MlflowName("mlflow.tracking.client", "MlflowClient._create_model_version")
# Spark's flavor bypasses `Model.log`, and logs its models as a run's files, like MLflow 2.
RECORD_RUN_MODEL = MlflowName("mlflow.tracking.client", "MlflowClient._record_logged_model")
AUTOLOGGING_OFF = MlflowName("mlflow.utils.autologging_utils", "_AUTOLOGGING_GLOBALLY_DISABLED")
ARTIFACT_REPOSITORY = MlflowName(
    "mlflow.store.artifact.artifact_repository_registry", "get_artifact_repository"
)
PYFUNC_IMPLEMENTATION = MlflowName("mlflow.pyfunc", "PyFuncModel._model_impl")
# The artifacts of a run, reached with the client's own address and Databricks profile.
RUN_ARTIFACTS = MlflowName(
    "mlflow.tracking._tracking_service.client", "TrackingServiceClient._get_artifact_repo"
)
WITH_PROFILE = MlflowName("mlflow.utils.uri", "add_databricks_profile_info_to_artifact_uri")
# Every kind of artifact store implements it. The public call lists the path first.
DOWNLOAD_FILE = MlflowName(
    "mlflow.store.artifact.artifact_repo", "ArtifactRepository._download_file"
)
# The public calls that set a tag read the model first, which doubles the requests.
REGISTRY_CLIENT = MlflowName("mlflow.tracking.client", "MlflowClient._get_registry_client")
# MLflow tries a database ten times, which takes 100 seconds.
DATABASE_TRIES = MlflowName("mlflow.store.db.utils", "MAX_RETRY_COUNT")


def registry_uri(client: Any) -> str:
    return client._registry_uri


def set_model_tags(client: Any, model_id: str, tags: dict[str, str]) -> None:
    client._tracking_client.set_logged_model_tags(model_id, tags)


def set_version_tag(client: Any, version: Any, name: str, value: str) -> None:
    registry = REGISTRY_CLIENT.get()(client)
    registry.set_model_version_tag(version.name, str(version.version), name, value)


def run_artifacts(client: Any, run_id: str) -> Any:
    """MLflow's reader and writer of a run's artifacts."""
    return RUN_ARTIFACTS.get()(client._tracking_client, run_id)


def artifacts_at(client: Any, artifact_uri: str) -> Any:
    """The same without a request, where the run's address is known."""
    return ARTIFACT_REPOSITORY.get()(WITH_PROFILE.get()(artifact_uri, client.tracking_uri))


def download_file(artifacts: Any, path: str, local_path: str) -> None:
    getattr(artifacts, DOWNLOAD_FILE.attribute)(path, local_path)


def python_model_artifacts(pyfunc: Any) -> list[str]:
    """The local paths of the `artifacts=` of a loaded `PythonModel`."""
    context = getattr(PYFUNC_IMPLEMENTATION.get().fget(pyfunc), "context", None)
    return list(context.artifacts.values()) if context else []


_muted: ContextVar[bool] = ContextVar("muted", default=False)


class _ContextFlag:
    """Replaces MLflow's process-wide flag that disables autologging with one for each context.

    A plain True would also stop autologging in the user's other threads.
    """

    def __bool__(self) -> bool:
        return _muted.get()


_CONTEXT_FLAG = _ContextFlag()
_analyses_under_way: set[object] = set()


@contextmanager
def autologgers_muted() -> Iterator[None]:
    """Keep MLflow's autologgers from logging each prediction that an analysis asks for."""
    owner, flag, token = AUTOLOGGING_OFF.owner(), AUTOLOGGING_OFF.attribute, object()
    _analyses_under_way.add(token)
    previous = _muted.set(True)
    if getattr(owner, flag) is False:
        setattr(owner, flag, _CONTEXT_FLAG)
    try:
        yield
    finally:
        _muted.reset(previous)
        _analyses_under_way.discard(token)
        if not _analyses_under_way and getattr(owner, flag) is _CONTEXT_FLAG:
            setattr(owner, flag, False)
