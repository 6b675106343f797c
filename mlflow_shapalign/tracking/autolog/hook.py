"""`autolog`: wrap the MLflow calls that log a model or a dataset, register, or end a run.

This module may load in the middle of `import mlflow`, so its imports wait until they are needed.
"""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import TYPE_CHECKING, Any

from mlflow_shapalign.tracking.compat.internals import (
    CREATE_DATASET_INPUT,
    CREATE_MODEL_VERSION,
    Name,
)

if TYPE_CHECKING:
    from mlflow_shapalign.tracking.autolog.session import Session

logger = logging.getLogger("mlflow.shapalign")

_on = False
_session: "Session | None" = None
_patches: dict[Name, tuple[Any, Any]] = {}  # the original, and its wrapper
_busy: ContextVar[bool] = ContextVar("busy", default=False)
# Set while `Model.log` runs: the versions that it registers wait for the model's analysis.
_new_versions: ContextVar[list[Any] | None] = ContextVar("new_versions", default=None)


def autolog(
    eval_data: Any = None,
    *,
    background: Any = None,
    sample_weight: Any = None,
    disable: bool = False,
    **settings: Any,
) -> None:
    """Analyse each model that is logged from here on, and store the results with it.

    `eval_data` is the hold-out `(X, y)`, and `sample_weight` its weights. Without it, each run's
    own `mlflow.log_input(dataset, context="eval")` is used. A second call replaces the first.
    Bad arguments raise here; after that, a fault is a warning and a tag, never an exception.

    >>> autolog(eval_data=(X_test, y_test), top_k=10)  # doctest: +SKIP
    >>> autolog(disable=True)
    """
    if disable:
        switch_off()
        return
    from mlflow_shapalign.tracking.autolog.hold_out import Request

    request = Request.of(eval_data, background, sample_weight, settings)
    switch_on()
    _current_session().request = request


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
    """Forget all data, and give MLflow its functions back."""
    global _on, _session
    _on, _session = False, None
    for name, (original, wrapper) in list(_patches.items()):
        # Where another library has wrapped the wrapper, it stays, and passes calls through.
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


def _current_session() -> "Session":
    global _session
    from mlflow_shapalign.tracking.autolog.session import Session

    _session = _session or Session()
    return _session


def _tell(event: Callable[["Session"], None]) -> None:
    """The one way from the user's call into the plugin. Only Ctrl-C and exit come back out."""
    token = _busy.set(True)
    try:
        from mlflow_shapalign.tracking.compat.transport import BRIEF, patience

        with patience(BRIEF):
            event(_current_session())
    except Exception as error:
        logger.warning("The hook failed, and your script goes on: %r", error)
        logger.debug("The fault in full:", exc_info=True)
    finally:
        _busy.reset(token)


def _log_model(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    versions: list[Any] = []
    token = _new_versions.set(versions)
    try:
        info = original(*args, **kwargs)
    finally:
        _new_versions.reset(token)
    _tell(lambda session: session.model_logged(info, kwargs, versions))
    return info


def _get_metric_history(
    original: Callable[..., Any], /, self: Any, run_id: str, key: str, *args: Any, **kwargs: Any
) -> Any:
    # `Model.log` copies every metric at the new model's step, even those of another model.
    if _new_versions.get() is not None and key.startswith("shapalign/"):
        return []
    return original(self, run_id, key, *args, **kwargs)


def _create_version(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    version = original(*args, **kwargs)
    if (versions := _new_versions.get()) is not None:
        versions.append(version)
    else:
        _tell(lambda session: session.version_registered(version))
    return version


def _create_dataset_input(
    original: Callable[..., Any], /, dataset: Any, context: Any = None, *args: Any, **kwargs: Any
) -> Any:
    entity = original(dataset, context, *args, **kwargs)
    _tell(lambda session: session.dataset_given(dataset, context))
    return entity


def _log_inputs(
    original: Callable[..., Any], /, self: Any, run_id: str, *args: Any, **kwargs: Any
) -> Any:
    result = original(self, run_id, *args, **kwargs)
    if _session:
        _tell(lambda session: session.analyze_waiting(run_id))
    return result


def _set_terminated(
    original: Callable[..., Any], /, self: Any, run_id: str, *args: Any, **kwargs: Any
) -> Any:
    if _session:
        _tell(lambda session: session.run_ended(run_id))
    return original(self, run_id, *args, **kwargs)


_WRAPPERS: dict[Name, Callable[..., Any]] = {
    Name("mlflow.models", "Model.log"): _log_model,
    Name("mlflow", "MlflowClient.get_metric_history"): _get_metric_history,
    Name("mlflow", "MlflowClient.log_inputs"): _log_inputs,
    Name("mlflow", "MlflowClient.set_terminated"): _set_terminated,
    CREATE_MODEL_VERSION: _create_version,
    CREATE_DATASET_INPUT: _create_dataset_input,
}
