"""How the plugin's own calls reach MLflow: with little patience, and with errors that explain."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

from mlflow import environment_variables
from mlflow.exceptions import MlflowException

from mlflow_shapalign.errors import ShapAlignError
from mlflow_shapalign.tracking.compat.internals import ARTIFACT_REPOSITORY

# MLflow's defaults retry a failing request for about four minutes.
BRIEF = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": 2,
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": 1,
    "MLFLOW_HTTP_REQUEST_BACKOFF_JITTER": 0,  # it draws from the user's global random state
    "MLFLOW_HTTP_REQUEST_TIMEOUT": 10,
    "MLFLOW_HTTP_RESPECT_RETRY_AFTER_HEADER": False,
}
ONE_TRY = BRIEF | {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": 0, "MLFLOW_HTTP_REQUEST_TIMEOUT": 3}

_caps: ContextVar[Mapping[str, int] | None] = ContextVar("caps", default=None)


@contextmanager
def patience(caps: Mapping[str, int]) -> Iterator[None]:
    """Cap MLflow's retry settings for this thread alone, which the environment cannot do."""
    for name in caps:
        variable = getattr(environment_variables, name)
        variable.get = partial(_capped, variable)
    token = _caps.set(caps)
    try:
        yield
    finally:
        _caps.reset(token)


def _capped(variable: Any) -> Any:
    value, caps = type(variable).get(variable), _caps.get()
    return min(value, caps.get(variable.name, value)) if caps else value


@contextmanager
def best_effort() -> Iterator[None]:
    """Tidy up after a fault, with a store that may be its cause."""
    with suppress(Exception), patience(ONE_TRY):
        yield


@contextmanager
def explained(action: str) -> Iterator[None]:
    """Turn a fault of the store or the disk into a `ShapAlignError`."""
    try:
        yield
    except (MlflowException, OSError) as error:
        raise ShapAlignError(f"Could not {action}: {error}") from error


def repository(location: str) -> Any:
    """MLflow's reader and writer of the artifacts at this location."""
    return ARTIFACT_REPOSITORY.get()(location)


def download(location: str, path: str, folder: str) -> Path:
    """Fetch artifacts quietly, with this thread's patience in the threads that do the fetching."""
    source = repository(location)
    caps = {**(_caps.get() or {}), "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": False}
    with patience(caps), ThreadPoolExecutor(8, initializer=_caps.set, initargs=(caps,)) as pool:
        source.thread_pool = pool
        return Path(source.download_artifacts(path, folder))
