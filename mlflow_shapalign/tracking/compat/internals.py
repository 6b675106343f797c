"""Every private name of MLflow that the plugin relies on.

MLflow may be half imported when this module loads, so nothing here imports it at the top.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from importlib import import_module
from types import FrameType
from typing import Any, NamedTuple

from mlflow_shapalign.errors import ShapAlignError


class Name(NamedTuple):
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


# The one function that `log_input` and `log_inputs` both hand the live dataset to.
CREATE_DATASET_INPUT = Name("mlflow.tracking.fluent", "_create_dataset_input")
# Behind `log_model(registered_model_name=...)`, `register_model` and `create_model_version`.
CREATE_MODEL_VERSION = Name("mlflow.tracking.client", "MlflowClient._create_model_version")
AUTOLOGGING_OFF = Name("mlflow.utils.autologging_utils", "_AUTOLOGGING_GLOBALLY_DISABLED")
ARTIFACT_REPOSITORY = Name(
    "mlflow.store.artifact.artifact_repository_registry", "get_artifact_repository"
)
PYFUNC_IMPLEMENTATION = Name("mlflow.pyfunc", "PyFuncModel._model_impl")
# MLflow tries a database ten times, which takes 100 seconds.
DATABASE_TRIES = Name("mlflow.store.db.utils", "MAX_RETRY_COUNT")
RUN_EVALUATORS = Name("mlflow.models.evaluation.base", "_evaluate")


def python_model_artifacts(pyfunc: Any) -> list[str]:
    """The local paths of the `artifacts=` of a loaded `PythonModel`."""
    context = getattr(PYFUNC_IMPLEMENTATION.get().fget(pyfunc), "context", None)
    return list(context.artifacts.values()) if context else []


def runs_chosen_evaluators(frame: FrameType) -> bool:
    """Whether this frame runs the evaluators that are already chosen, or is still choosing."""
    return frame.f_code.co_name == RUN_EVALUATORS.attribute


class _TrueInsideAnalysis:
    """Stands in for MLflow's flag, which is one for the whole process.

    A plain True would also cost the user's other threads their autologged models. The call stack
    tells the two apart, also in the worker threads of an analysis.
    """

    def __bool__(self) -> bool:
        frame: FrameType | None = sys._getframe(1)
        while frame:
            module = frame.f_globals.get("__name__", "")
            # The hook's wrappers are on the stack of the user's own MLflow calls.
            if module.startswith("mlflow_shapalign.") and not module.endswith(".hook"):
                return True
            frame = frame.f_back
        return False


_INSIDE_ANALYSIS = _TrueInsideAnalysis()
_analyses_under_way: set[object] = set()


@contextmanager
def autologgers_muted() -> Iterator[None]:
    """Keep MLflow's autologgers from logging each prediction that an analysis asks for."""
    owner, flag, token = AUTOLOGGING_OFF.owner(), AUTOLOGGING_OFF.attribute, object()
    _analyses_under_way.add(token)
    if getattr(owner, flag) is False:
        setattr(owner, flag, _INSIDE_ANALYSIS)
    try:
        yield
    finally:
        _analyses_under_way.discard(token)
        if not _analyses_under_way and getattr(owner, flag) is _INSIDE_ANALYSIS:
            setattr(owner, flag, False)
