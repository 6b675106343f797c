"""The plugin's own calls to MLflow: few retries, and errors that say what was being done."""

import logging
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

from mlflow import environment_variables
from mlflow.exceptions import MlflowException

from mlflow_shapalign.errors import ShapAlignError, describe, storable
from mlflow_shapalign.tracking.compat.internals import ARTIFACT_REPOSITORY

logger = logging.getLogger("mlflow.shapalign")

# MLflow's defaults retry a failing request for about four minutes.
FEW_RETRIES = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": 2,
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": 1,
    "MLFLOW_HTTP_REQUEST_BACKOFF_JITTER": 0,  # it draws from the user's global random state
    "MLFLOW_HTTP_REQUEST_TIMEOUT": 10,
    "MLFLOW_HTTP_RESPECT_RETRY_AFTER_HEADER": False,
}
NO_RETRIES = FEW_RETRIES | {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": 0, "MLFLOW_HTTP_REQUEST_TIMEOUT": 3}

_caps: ContextVar[Mapping[str, int] | None] = ContextVar("caps", default=None)
_uses: dict[object, Mapping[str, int]] = {}  # under way in any thread; the last one unpatches


@contextmanager
def retry_limits(caps: Mapping[str, int]) -> Iterator[None]:
    """Cap MLflow's retry settings for this thread alone, which the environment cannot do."""
    _uses[use := object()] = caps
    for name in caps:
        variable = getattr(environment_variables, name)
        variable.get = partial(_capped, variable)
    token = _caps.set(caps)
    try:
        yield
    finally:
        _caps.reset(token)
        del _uses[use]
        for name in set(caps).difference(*list(_uses.values())):
            vars(getattr(environment_variables, name)).pop("get", None)


def _capped(variable: Any) -> Any:
    value, caps = type(variable).get(variable), _caps.get()
    return min(value, caps.get(variable.name, value)) if caps else value


@contextmanager
def best_effort(action: str) -> Iterator[None]:
    """Try a step once, whose failure must not hide an earlier error or fail the analysis."""
    try:
        with retry_limits(NO_RETRIES):
            yield
    except Exception as error:
        logger.info("Could not %s. %s", action, describe(error))
        logger.debug("Traceback:", exc_info=True)


@contextmanager
def wrap_store_errors(action: str) -> Iterator[None]:
    """Turn a fault of the store or the disk into a `ShapAlignError`."""
    try:
        yield
    except (MlflowException, OSError) as error:
        raise ShapAlignError(
            f"Could not {action} ({storable(error)}).", detail=describe(error)
        ) from error


def repository(location: str) -> Any:
    """MLflow's reader and writer of the artifacts at this location."""
    return ARTIFACT_REPOSITORY.get()(location)


def download(location: str, path: str, folder: str) -> Path:
    """Download artifacts with no progress bar, and with this thread's retry limits."""
    source = repository(location)
    caps = {**(_caps.get() or {}), "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": False}
    with retry_limits(caps), ThreadPoolExecutor(8, initializer=_caps.set, initargs=(caps,)) as pool:
        source.thread_pool = pool
        return Path(source.download_artifacts(path, folder))
