"""From the many ways to name a logged model to one `ModelRef`."""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from hashlib import sha256
from typing import Any
from uuid import uuid4

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from mlflow_shapalign.errors import ShapAlignError, listed
from mlflow_shapalign.tracking.compat.stores import filters_models_by_run
from mlflow_shapalign.tracking.compat.transport import unless_missing, wrap_store_errors
from mlflow_shapalign.tracking.lookup.paths import main_model_key
from mlflow_shapalign.tracking.lookup.search import paged, versions_named

logger = logging.getLogger("mlflow.shapalign")

_MODEL_ID = re.compile(r"\bm-[0-9a-f]{32}\b")
_RUN = re.compile(r"(?:runs:/+(?P<id>[^/]+)(?:/+(?P<name>.*?))?|(?P<bare>[0-9a-f]{32}))/*")
_MODEL = re.compile(r"models:/+(?P<name>[^/]+?)(?:/(?P<version>[^/]+)|@(?P<alias>[^/@]+))?/*")


class NoModelError(ShapAlignError):
    """A run or a registered model exists, but has no such model or version."""


@dataclass(frozen=True)
class ModelRef:
    """The model that an analysis belongs to. One that MLflow 2 logged has no `model_id`."""

    uri: str  # what MLflow loads it by; an alias is pinned to its version
    name: str
    model_id: str | None = None
    run_id: str | None = None  # the run that gets its results
    registered_name: str | None = None
    version: str | None = None
    # The logged model's tags when it was looked up, which saves a reader a request.
    tags: Mapping[str, str] | None = field(default=None, compare=False, repr=False)

    @property
    def key(self) -> str:
        """An id that is unique among the models of its run."""
        return self.model_id or sha256(self.name.encode()).hexdigest()[:32]


def resolve(uri: str, client: MlflowClient) -> ModelRef:
    """Find the model behind a run id, or a `runs:/` or `models:/` URI.

    A run stands for its first analysed model, or else for its first model.
    """
    with wrap_store_errors(f"find {uri!r}"):
        return _resolve(uri, client)


def _resolve(uri: str, client: MlflowClient) -> ModelRef:
    if run_id := run_named_by(uri):
        return _first_of_run(run_id, client)
    if run := _RUN.fullmatch(uri):
        return _named_in_run(run["id"], run["name"], client)
    if version := _version_named_by(uri, client):
        return of_version(version, client)
    if (model := _MODEL.fullmatch(uri)) and model["name"].startswith("m-"):
        return of_logged_model(client.get_logged_model(model["name"]))
    raise NoModelError(
        f"{uri!r} names no run or model. Give a run id, runs:/RUN_ID/NAME, models:/MODEL_ID, "
        "models:/NAME/VERSION or models:/NAME@ALIAS."
    )


def run_named_by(uri: str) -> str | None:
    """The run id, where the URI names a whole run."""
    run = _RUN.fullmatch(uri)
    return (run["id"] or run["bare"]) if run and not run["name"] else None


def of_logged_model(model: Any) -> ModelRef:
    """The reference to one of MLflow's `LoggedModel` entities."""
    uri, run_id = f"models:/{model.model_id}", model.source_run_id or None
    return ModelRef(uri, model.name, model.model_id, run_id, tags=model.tags)


def of_version(version: Any, client: MlflowClient) -> ModelRef:
    """The reference to one of MLflow's `ModelVersion` entities. It may outlive its source."""
    source, model_id = version.source or "", model_id_of(version)
    model = None
    with suppress(NoModelError):
        model = unless_missing(_source_of, version, client)
    if not model:
        name = "model" if model_id else source.rpartition("/artifacts/")[2]
        model = ModelRef(source, name, model_id, version.run_id or None)
    return replace(
        model, uri=version_uri(version), registered_name=version.name, version=str(version.version)
    )


def version_uri(version: Any) -> str:
    return f"models:/{version.name}/{version.version}"


def model_id_of(version: Any) -> str | None:
    """Most stores leave `version.model_id` empty, but the id is in the source, URI or location."""
    found = _MODEL_ID.search(version.model_id or version.source or "")
    return found[0] if found else None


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


def _source_of(version: Any, client: MlflowClient) -> ModelRef | None:
    source = version.source or ""
    if model_id := model_id_of(version):
        return of_logged_model(client.get_logged_model(model_id))
    if _RUN.fullmatch(source):
        return _resolve(source, client)
    original = _version_named_by(source, client)
    # By now the source may name another version: by an alias, or as a namesake in this registry.
    is_original = (
        original
        and original.creation_timestamp < version.creation_timestamp
        and (not version.run_id or version.run_id == original.run_id)
    )
    return of_version(original, client) if is_original else None


def _version_named_by(uri: str, client: MlflowClient) -> Any:
    model = _MODEL.fullmatch(uri)
    if model and model["alias"]:
        return client.get_model_version_by_alias(model["name"], model["alias"])
    return _version(model["name"], model["version"], client) if model and model["version"] else None


def _version(name: str, version: str, client: MlflowClient) -> Any:
    if version.isdigit():
        return client.get_model_version(name, version)
    # Unity Catalog has no stages, and does not name the latest versions.
    latest = client.get_registered_model(name).latest_versions or versions_named(name, client)
    fitting = [
        one for one in latest if version.lower() in ("latest", str(one.current_stage).lower())
    ]
    if not fitting:
        raise NoModelError(
            f"The registered model {name!r} has no version {version!r}. "
            f"Give a number, or an alias as models:/{name}@ALIAS."
        )
    return max(fitting, key=lambda one: int(one.version))


def _first_of_run(run_id: str, client: MlflowClient) -> ModelRef:
    run = client.get_run(run_id)
    key = main_model_key(run) or ""
    if _MODEL_ID.fullmatch(key) and (main := unless_missing(client.get_logged_model, key)):
        return replace(of_logged_model(main), run_id=run_id)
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
    raise NoModelError(f"The run {run_id} has no model named {name!r}. Its models: {known}.")


def _models_of(run: Any, client: MlflowClient) -> list[Any]:
    if filters_models_by_run(client):
        of_run = f"source_run_id = '{run.info.run_id}'"
        models = paged(partial(client.search_logged_models, [run.info.experiment_id], of_run))
    else:
        ids = {output.model_id for output in run.outputs.model_outputs} if run.outputs else set()
        models = (unless_missing(client.get_logged_model, model_id) for model_id in ids)
    return [model for model in models if model and model.status != "FAILED"]
