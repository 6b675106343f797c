"""From a logged model to the object that `analyze` takes."""

import os
import shutil
import weakref
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from mlflow import MlflowClient
from mlflow.models import Model
from mlflow.types import DataType

from mlflow_shapalign.data import Table
from mlflow_shapalign.errors import (
    LimitError,
    ShapAlignError,
    UnsupportedModelError,
    describe,
    storable,
)
from mlflow_shapalign.models.calls.own_thread import on_own_thread
from mlflow_shapalign.tracking.compat.internals import autologgers_muted
from mlflow_shapalign.tracking.compat.transport import download, wrap_store_errors
from mlflow_shapalign.tracking.loading.code import ModelCode
from mlflow_shapalign.tracking.loading.loaded import LoadedModel
from mlflow_shapalign.tracking.loading.pyfuncs import unwrap_pyfunc
from mlflow_shapalign.tracking.lookup.uris import resolve, run_named_by

MAX_RELOAD_BYTES = 4 * 2**30

# Flavors whose own object is read, with the keyword that `log_model` takes it by.
NATIVE_FLAVORS = {
    "lightgbm": "lgb_model",
    "xgboost": "xgb_model",
    "catboost": "cb_model",
    "sklearn": "sk_model",
}
# Any other flavor is for text, images or forecasts, or needs a cluster. Loading such a model just
# to find that out could take the job's memory, and calling it could cost money.
_PYFUNC_FLAVORS = {
    "python_function",
    "h2o",
    "keras",
    "onnx",
    "paddle",
    "pytorch",
    "statsmodels",
    "tensorflow",
}
_CODE_SWITCH = "MLFLOW_ALLOW_MODEL_CODE_EXECUTION"
_PICKLE_SWITCH = "MLFLOW_ALLOW_PICKLE_DESERIALIZATION"


def load_model(uri: str, X: Table | None = None) -> LoadedModel:
    """Load a logged model: its library's own object, an AutoGluon predictor, or a pyfunc.

    With the rows `X`, a predictor is only taken out of a `PythonModel` that predicts as it does.
    """
    if uri.startswith("runs:/") or run_named_by(uri):
        uri = resolve(uri, MlflowClient()).uri
    with wrap_store_errors(f"load the model {uri}"):
        folder = mkdtemp(prefix="shapalign-")
        try:
            code = ModelCode(download(uri, "", folder))
            with code.importable(), autologgers_muted():
                loaded = replace(on_own_thread(_load, uri, code.folder, X), code=code)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    # Some models read their files only when they predict.
    weakref.finalize(loaded.model, shutil.rmtree, folder, ignore_errors=True)
    return loaded


def check_fits_in_job(location: str) -> None:
    """Refuse to load a second copy of a huge model into the process that trains it."""
    with TemporaryDirectory(prefix="shapalign-") as folder:
        size = Model.load(str(download(location, "MLmodel", folder))).model_size_bytes or 0
    if size > MAX_RELOAD_BYTES:
        raise LimitError(
            f"The model takes {size / 2**30:,.1f} GiB, and at most {MAX_RELOAD_BYTES // 2**30} GiB "
            "are loaded into a training job. Analyse it with the command: shapalign analyze"
        )


def native_model(pyfunc: Any, X: Table) -> LoadedModel:
    """Like `load_model`, for a model that MLflow has already loaded as a pyfunc."""
    if metadata := getattr(pyfunc, "metadata", None):
        check_tabular(metadata)
        if NATIVE_FLAVORS.keys() & metadata.flavors.keys():
            # With an `env_manager`, the object is in another process, which only predicts.
            with suppress(NotImplementedError):
                return LoadedModel.restored(pyfunc.get_raw_model(), metadata)
    return LoadedModel(on_own_thread(unwrap_pyfunc, pyfunc, X))


def check_tabular(metadata: Any) -> None:
    """Refuse a model whose flavor or signature shows that it does not take table rows."""
    flavors = metadata.flavors.keys()
    if flavors & NATIVE_FLAVORS.keys():
        return
    if others := sorted(flavors - _PYFUNC_FLAVORS):
        raise UnsupportedModelError(f"A model of the {others[0]} flavor cannot be analysed.")
    if "python_function" not in flavors:
        raise UnsupportedModelError("The model has no pyfunc flavor, so it cannot predict.")
    schema = metadata.signature and metadata.signature.inputs
    if schema and not _is_table(schema):
        raise UnsupportedModelError(
            "The model is not tabular: its signature takes text, images or nested values."
        )


def _is_table(schema: Any) -> bool:
    if schema.is_tensor_spec():
        dimensions = 1 if len(schema.inputs) > 1 else 2
        return all(len(spec.shape) <= dimensions for spec in schema.inputs)
    types = [spec.type for spec in schema.inputs]
    is_document = types in ([DataType.string], [DataType.binary])
    return not is_document and all(isinstance(kind, DataType) for kind in types)


def _load(uri: str, folder: Path, X: Table | None) -> LoadedModel:
    metadata = Model.load(str(folder))
    check_tabular(metadata)
    flavor = next((name for name in NATIVE_FLAVORS if name in metadata.flavors), "pyfunc")
    _check_switches(folder, flavor)
    try:
        model = import_module(f"mlflow.{flavor}").load_model(str(folder))
        if flavor == "pyfunc":
            return LoadedModel(unwrap_pyfunc(model, X))
        return LoadedModel.restored(model, metadata)
    except ShapAlignError:
        raise
    except ImportError as error:
        raise ShapAlignError(
            "The model needs a package that is missing here. Install the packages in its "
            "requirements.txt.",
            detail=describe(error),
        ) from error
    except Exception as error:  # a damaged file, an old pickle or the model's own code
        raise ShapAlignError(
            f"Could not load the model {uri} ({storable(error)}). Check that it loads here, with "
            "the versions in its requirements.txt.",
            detail=describe(error),
        ) from error


def _check_switches(folder: Path, flavor: str) -> None:
    """Enforce MLflow's two variables that forbid running a model's code.

    MLflow itself overlooks pickles among a model's artifacts, and 3.1 lacks the variables.
    """
    pickled = any(folder.rglob("*.pkl"))
    for switch, applies in (
        (_CODE_SWITCH, pickled or flavor in ("pyfunc", "sklearn")),
        (_PICKLE_SWITCH, pickled),
    ):
        if applies and os.environ.get(switch, "").lower() in ("false", "0"):
            raise UnsupportedModelError(
                f"Loading this model runs its code, which {switch}=false forbids. "
                "Set that to true if you trust the model."
            )
