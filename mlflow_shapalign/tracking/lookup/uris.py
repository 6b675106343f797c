"""From the many ways to name a logged model to one `ModelRef`."""

import logging
import re
from dataclasses import dataclass, replace
from functools import partial
from hashlib import sha256
from typing import Any
from uuid import uuid4

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from mlflow_shapalign.errors import ShapAlignError, listed
from mlflow_shapalign.tracking.compat.transport import wrap_store_errors
from mlflow_shapalign.tracking.lookup.paths import main_model_key
from mlflow_shapalign.tracking.lookup.search import paged

logger = logging.getLogger("mlflow.shapalign")

_MODEL_ID = re.compile(r"\bm-[0-9a-f]{32}\b")
_RUN = re.compile(r"(?:runs:/+(?P<id>[^/]+)(?:/+(?P<name>.*?))?|(?P<bare>[0-9a-f]{32}))/*")
_MODEL = re.compile(r"models:/+(?P<name>[^/]+?)(?:/(?P<version>[^/]+)|@(?P<alias>[^/@]+))?/*")


@dataclass(frozen=True)
class ModelRef:
    """The model that an analysis belongs to. One that MLflow 2 logged has no `model_id`."""

    uri: str  # what MLflow loads it by; an alias is pinned to its version
    name: str
    model_id: str | None = None
    run_id: str | None = None  # the run that gets its results
    registered_name: str | None = None
    version: str | None = None

    @property
    def key(self) -> str:
        """An id that is unique among the models of its run."""
        return self.model_id or sha256(self.name.encode()).hexdigest()[:32]


def resolve(uri: str, client: MlflowClient) -> ModelRef:
    """Find the model behind a run id, or a `runs:/` or `models:/` URI.

    A run stands for its first analysed model, or else for its first model.
    """
    with wrap_store_errors(f"find {uri!r}"):
        if run_id := run_named_by(uri):
            return _first_of_run(run_id, client)
        if run := _RUN.fullmatch(uri):
            return _named_in_run(run["id"], run["name"], client)
        if model := _MODEL.fullmatch(uri):
            name = model["name"]
            if model["alias"]:
                return of_version(client.get_model_version_by_alias(name, model["alias"]), client)
            if model["version"]:
                return of_version(_version(name, model["version"], client), client)
            if name.startswith("m-"):
                return of_logged_model(client.get_logged_model(name))
    raise ShapAlignError(
        f"{uri!r} names no run or model. Give a run id, runs:/RUN_ID/NAME, models:/MODEL_ID, "
        "models:/NAME/VERSION or models:/NAME@ALIAS."
    )


def run_named_by(uri: str) -> str | None:
    """The run id, where the URI names a whole run."""
    run = _RUN.fullmatch(uri)
    return (run["id"] or run["bare"]) if run and not run["name"] else None


def of_logged_model(model: Any) -> ModelRef:
    """The reference to one of MLflow's `LoggedModel` entities."""
    return ModelRef(
        f"models:/{model.model_id}", model.name, model.model_id, model.source_run_id or None
    )


def of_version(version: Any, client: MlflowClient) -> ModelRef:
    """The reference to one of MLflow's `ModelVersion` entities."""
    source = version.source or ""
    # Most stores leave `version.model_id` empty, but the id is in the source, URI or location.
    if found := _MODEL_ID.search(version.model_id or source):
        model = of_logged_model(client.get_logged_model(found[0]))
    elif _RUN.fullmatch(source) or _MODEL.fullmatch(source):
        model = resolve(source, client)
    else:
        model = ModelRef(source, source.rpartition("/artifacts/")[2], run_id=version.run_id or None)
    return replace(
        model,
        uri=f"models:/{version.name}/{version.version}",
        registered_name=version.name,
        version=str(version.version),
    )


def of_pyfunc(pyfunc: Any, run_id: str, client: MlflowClient) -> ModelRef:
    """The reference to a loaded model whose results go to this run."""
    metadata = getattr(pyfunc, "metadata", None)
    if model_id := getattr(metadata, "model_id", None):
        try:
            return replace(of_logged_model(client.get_logged_model(model_id)), run_id=run_id)
        except MlflowException:  # its files may come from another store
            logger.debug("Found no logged model %s.", model_id, exc_info=True)
    identity = getattr(metadata, "model_uuid", None) or uuid4().hex
    return ModelRef(f"runs:/{run_id}", f"model-{identity[-8:]}", run_id=run_id)


def _version(name: str, version: str, client: MlflowClient) -> Any:
    if version.isdigit():
        return client.get_model_version(name, version)
    latest = client.get_registered_model(name).latest_versions or []
    fitting = [one for one in latest if version.lower() in ("latest", one.current_stage.lower())]
    if not fitting:
        raise ShapAlignError(
            f"The registered model {name!r} has no version {version!r}. "
            f"Give a number, or an alias as models:/{name}@ALIAS."
        )
    return max(fitting, key=lambda one: int(one.version))


def _first_of_run(run_id: str, client: MlflowClient) -> ModelRef:
    run = client.get_run(run_id)
    if _MODEL_ID.fullmatch(key := main_model_key(run) or ""):
        return replace(of_logged_model(client.get_logged_model(key)), run_id=run_id)
    if models := _models_of(run, client):
        return of_logged_model(min(models, key=lambda model: model.creation_timestamp))
    return ModelRef(f"runs:/{run_id}/model", "model", run_id=run_id)


def _named_in_run(run_id: str, name: str, client: MlflowClient) -> ModelRef:
    models = _models_of(client.get_run(run_id), client)
    if namesakes := [model for model in models if model.name == name]:
        return of_logged_model(max(namesakes, key=lambda model: model.creation_timestamp))
    if any(file.path == f"{name}/MLmodel" for file in client.list_artifacts(run_id, name)):
        return ModelRef(f"runs:/{run_id}/{name}", name, run_id=run_id)
    known = listed(sorted({model.name for model in models})) or "none"
    raise ShapAlignError(f"The run {run_id} has no model named {name!r}. Its models: {known}.")


def _models_of(run: Any, client: MlflowClient) -> list[Any]:
    of_run = f"source_run_id = '{run.info.run_id}'"
    search = partial(client.search_logged_models, [run.info.experiment_id], of_run)
    return [model for model in paged(search) if model.status != "FAILED"]
