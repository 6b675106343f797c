"""The plugin's own calls to MLflow: few retries, and errors that say what was being done."""

import logging
from collections.abc import Callable, Iterator, Mapping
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

TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
# MLflow's defaults retry a failing request for about four minutes.
FEW_RETRIES = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": 2,
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": 1,
    "MLFLOW_HTTP_REQUEST_BACKOFF_JITTER": 0,  # it draws from the user's global random state
    TIMEOUT: 10,
    "MLFLOW_HTTP_RESPECT_RETRY_AFTER_HEADER": False,
}
NO_RETRIES = FEW_RETRIES | {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": 0, TIMEOUT: 3}

_MISSING = ("RESOURCE_DOES_NOT_EXIST", "NOT_FOUND")
_REFUSALS = (
    *_MISSING,
    *("ENDPOINT_NOT_FOUND", "FEATURE_DISABLED", "INVALID_PARAMETER_VALUE", "PERMISSION_DENIED"),
)
# How a database store reports a row that another writer has just inserted, and a deadlock.
_CONFLICTS = ("BAD_REQUEST", "TEMPORARILY_UNAVAILABLE")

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
    if not caps or (variable.name == TIMEOUT and variable.defined):  # the user's own timeout wins
        return value
    return min(value, caps.get(variable.name, value))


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
    except (MlflowException, NotImplementedError, OSError) as error:
        raise ShapAlignError(
            f"Could not {action} ({storable(error)}).", detail=describe(error)
        ) from error


def is_refusal(error: MlflowException) -> bool:
    """Whether the store is up, but will not do this for this user."""
    return error.error_code in _REFUSALS


def unless_missing(get: Callable[..., Any], *arguments: Any) -> Any:
    """What MLflow's call gives, or None if that has been deleted."""
    try:
        return get(*arguments)
    except MlflowException as error:
        if error.error_code not in _MISSING:
            raise
        return None


def retry_conflict(write: Callable[..., object], *arguments: Any) -> None:
    """Write once more if another writer got in the way. The rows exist then, and are updated."""
    try:
        write(*arguments)
    except MlflowException as error:
        if error.error_code not in _CONFLICTS:
            raise
        write(*arguments)


def download(location: str, path: str, folder: str) -> Path:
    """Download a model's files with this thread's few retries, but with MLflow's own timeout."""
    source = ARTIFACT_REPOSITORY.get()(location)
    caps = {**(_caps.get() or {}), "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": False}
    caps.pop(TIMEOUT, None)  # a server may fetch a large file whole before it answers
    with retry_limits(caps), ThreadPoolExecutor(8, initializer=_caps.set, initargs=(caps,)) as pool:
        source.thread_pool = pool
        return Path(source.download_artifacts(path, folder))
