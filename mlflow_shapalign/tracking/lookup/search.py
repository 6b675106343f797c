"""List the models of a registry or an experiment, through every page of the replies."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import ViewType

from mlflow_shapalign.errors import ShapAlignError

PAGE_SIZE = 50  # the most that every store takes for logged models

_MLFLOW_2_MODELS = "mlflow.log-model.history"


def versions_named(name: str, client: MlflowClient, also: str = "") -> list[Any]:
    """Every version of a registered model, oldest first. Unity Catalog gives them without tags."""
    # This raises for an unknown name, which a search would not, and spells out a short one.
    name = client.get_registered_model(name).name
    wanted = " and ".join(filter(None, [quoted(name) and f"name = {quoted(name)}", also]))
    search = partial(client.search_model_versions, wanted or None)
    found = {int(one.version): one for one in paged(search) if one.name == name}
    return [found[number] for number in sorted(found)]


def quoted(text: str) -> str | None:
    """The text as a value in one of MLflow's filters, which cannot escape anything."""
    marks = [mark for mark in "'\"" if text and mark not in text and "\\" not in text]
    return f"{marks[0]}{text}{marks[0]}" if marks else None


def experiment_named(experiment: str, client: MlflowClient) -> Any:
    """By its name, or else its id."""
    named = client.get_experiment_by_name(experiment)
    if not named and not experiment.isdecimal():
        raise ShapAlignError(f"There is no experiment {experiment!r}. Give its name or id.")
    return named or client.get_experiment(experiment)


def models_in(experiment: str, client: MlflowClient) -> list[str]:
    """The URI of every model in an experiment, outside deleted runs."""
    ids = [experiment_named(experiment, client).experiment_id]
    runs = list(paged(partial(client.search_runs, ids, run_view_type=ViewType.ALL)))
    deleted = {run.info.run_id for run in runs if run.info.lifecycle_stage != "active"}
    logged = [
        model
        for model in paged(partial(client.search_logged_models, ids))
        if model.status == "READY" and model.source_run_id not in deleted
    ]
    known = {(model.source_run_id, model.name) for model in logged}
    older = [
        f"runs:/{run.info.run_id}/{entry['artifact_path']}"
        for run in runs
        if run.info.run_id not in deleted
        for entry in _mlflow_2_models(run)
        if (run.info.run_id, entry["artifact_path"]) not in known
    ]
    logged.sort(key=lambda model: model.creation_timestamp)
    return list(dict.fromkeys([*older, *(f"models:/{model.model_id}" for model in logged)]))


def _mlflow_2_models(run: Any) -> list[dict[str, Any]]:
    try:
        return json.loads(run.data.tags.get(_MLFLOW_2_MODELS, "[]"))
    except json.JSONDecodeError:  # the store cut a long list short
        return [{"artifact_path": "model"}]


def paged(search: Callable[..., Any], page_size: int = PAGE_SIZE) -> Iterator[Any]:
    """All that one of MLflow's searches finds."""
    token = None
    while True:
        page = search(max_results=page_size, page_token=token)
        yield from page
        if not (token := page.token):
            return
