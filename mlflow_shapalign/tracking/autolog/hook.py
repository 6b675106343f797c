"""Wrappers around the MLflow calls that log a model or a dataset, register, or end a run.

This module may load in the middle of `import mlflow`, so its imports wait until they are needed.
"""

import logging
import threading
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any

from mlflow_shapalign.tracking.autolog import head_start
from mlflow_shapalign.tracking.compat.internals import (
    CREATE_DATASET_INPUT,
    CREATE_MODEL_VERSION,
    RECORD_RUN_MODEL,
    MlflowName,
)

if TYPE_CHECKING:
    from mlflow_shapalign.tracking.autolog.session import Session

logger = logging.getLogger("mlflow.shapalign")

_on = False
_session: "Session | None" = None
_patches: dict[MlflowName, tuple[Any, Any]] = {}  # each original function, with its wrapper
# Set while the plugin works, so that its own MLflow calls pass through the wrappers.
_busy: ContextVar[bool] = ContextVar("busy", default=False)
# Set while `Model.log` runs: the versions that it registers, each with its client, wait here.
_new_versions: ContextVar[list[Any] | None] = ContextVar("new_versions", default=None)


def switch_on() -> None:
    """Put the wrappers in place. Until `autolog` is called, the environment gives the settings."""
    global _on
    owners = {name: name.owner() for name in _WRAPPERS if name not in _patches}
    for name, owner in owners.items():
        original = vars(owner)[name.attribute]
        if isinstance(original, classmethod):
            wrapper: Any = classmethod(_wrap(original.__func__, _WRAPPERS[name]))
        else:
            wrapper = _wrap(original, _WRAPPERS[name])
        setattr(owner, name.attribute, wrapper)
        _patches[name] = original, wrapper
    _on = True


def switch_off() -> None:
    """Forget all data, and restore MLflow's own functions."""
    global _on, _session
    _on, _session = False, None
    head_start.stop()
    for name, (original, wrapper) in list(_patches.items()):
        # If another library has wrapped ours since, ours stays in place and does nothing.
        if vars(name.owner())[name.attribute] is wrapper:
            setattr(name.owner(), name.attribute, original)
            del _patches[name]


def _wrap(original: Callable[..., Any], around: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not _on or _busy.get():
            return original(*args, **kwargs)
        return around(original, *args, **kwargs)

    return wrapper


def current_session() -> "Session":
    global _session
    from mlflow_shapalign.tracking.autolog.session import Session

    _session = _session or Session()
    return _session


def _notify(event: Callable[["Session"], None]) -> None:
    """Pass an event to the session. An error becomes a warning, but Ctrl-C is not caught."""
    token = _busy.set(True)
    try:
        from mlflow_shapalign.tracking.compat.transport import FEW_RETRIES, retry_limits

        with retry_limits(FEW_RETRIES):
            event(current_session())
    except Exception as error:
        logger.warning("The hook failed, and your script goes on: %r", error)
        logger.debug("Traceback:", exc_info=True)
    finally:
        _busy.reset(token)


def _log_model(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    head_start.hurry()
    versions: list[Any] = []
    token = _new_versions.set(versions)
    try:
        info = original(*args, **kwargs)
    finally:
        _new_versions.reset(token)
    _notify(lambda session: session.model_logged(info, kwargs, versions))
    return info


def _record_run_model(
    original: Callable[..., Any], /, self: Any, run_id: str, mlflow_model: Any
) -> Any:
    _notify(lambda session: session.run_model_logged(run_id, mlflow_model))
    return original(self, run_id, mlflow_model)


def _start_run(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    original(*args, **kwargs)
    head_start.start()


def _get_metric_history(
    original: Callable[..., Any], /, self: Any, run_id: str, key: str, *args: Any, **kwargs: Any
) -> Any:
    # `Model.log` copies the run's metrics to the new model. Hide ours, which describe another.
    if _new_versions.get() is not None and key.startswith("shapalign/"):
        return []
    return original(self, run_id, key, *args, **kwargs)


def _create_version(original: Callable[..., Any], /, self: Any, *args: Any, **kwargs: Any) -> Any:
    version = original(self, *args, **kwargs)
    if (versions := _new_versions.get()) is not None:
        versions.append((self, version))
    else:
        _notify(lambda session: session.version_registered(self, version))
    return version


def _create_dataset_input(
    original: Callable[..., Any], /, dataset: Any, context: Any = None, *args: Any, **kwargs: Any
) -> Any:
    entity = original(dataset, context, *args, **kwargs)
    _notify(lambda session: session.dataset_logged(dataset, context))
    return entity


def _log_inputs(
    original: Callable[..., Any], /, self: Any, run_id: str, *args: Any, **kwargs: Any
) -> Any:
    result = original(self, run_id, *args, **kwargs)
    if _session:
        _notify(lambda session: session.inputs_stored(run_id))
    return result


def _set_terminated(
    original: Callable[..., Any],
    /,
    self: Any,
    run_id: str,
    status: str | None = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    if _session:
        # As Python exits, MLflow ends an open run as FINISHED even after a crash. An analysis
        # could not start its threads by then either.
        finished = status in (None, "FINISHED") and threading.main_thread().is_alive()
        _notify(lambda session: session.run_ended(run_id, finished=finished))
    return original(self, run_id, status, *args, **kwargs)


_WRAPPERS: dict[MlflowName, Callable[..., Any]] = {
    MlflowName("mlflow.models", "Model.log"): _log_model,
    MlflowName("mlflow.tracking.fluent", "ActiveRun.__init__"): _start_run,
    MlflowName("mlflow", "MlflowClient.get_metric_history"): _get_metric_history,
    MlflowName("mlflow", "MlflowClient.log_inputs"): _log_inputs,
    MlflowName("mlflow", "MlflowClient.set_terminated"): _set_terminated,
    MlflowName("mlflow", "MlflowClient.copy_model_version"): _create_version,
    CREATE_MODEL_VERSION: _create_version,
    RECORD_RUN_MODEL: _record_run_model,
    CREATE_DATASET_INPUT: _create_dataset_input,
}
