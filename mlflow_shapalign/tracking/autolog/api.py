"""`autolog`, the public switch of the hook."""

from typing import Any, Unpack

from mlflow_shapalign.settings import SettingsKeywords, documents_settings
from mlflow_shapalign.tracking.autolog import head_start, hook
from mlflow_shapalign.tracking.autolog.config import HookConfig


@documents_settings
def autolog(
    eval_data: Any = None,
    *,
    background: Any = None,
    sample_weight: Any = None,
    disable: bool = False,
    **settings: Unpack[SettingsKeywords],
) -> None:
    """Analyse each model that is logged from here on, and store the results with it.

    A second call replaces the first. Bad arguments raise here. Later failures give a warning and
    a tag, never an exception. A setting given here wins over its environment variable.

    Parameters
    ----------
    eval_data : tuple (X, y) or MLflow dataset with targets, optional
        The hold-out of runs that log none with `mlflow.log_input(dataset, context="eval")`.
        `(X, None)` gives SHAP values without permutation importance.
    background : table, optional
        Rows for interventional SHAP, usually the training rows. Default: the run's training
        dataset, or else the hold-out.
    sample_weight : array-like, optional
        One weight for each row of `eval_data`.
    disable : bool, default False
        Switch the hook off, and let go of the data.
    {settings}

    Examples
    --------
    >>> autolog(eval_data=(X_test, y_test), top_k=10)  # doctest: +SKIP
    >>> autolog(disable=True)
    """
    if disable:
        hook.switch_off()
        return
    config = HookConfig.of(eval_data, background, sample_weight, settings)
    hook.switch_on()
    hook.current_session().config = config
    head_start.start()
