"""The stored analyses of many models: of an experiment, a parent run or a registered model."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from mlflow_shapalign.errors import ShapAlignError, describe
from mlflow_shapalign.importance.batching import ProgressBar
from mlflow_shapalign.tracking.compat.transport import is_refusal, unless_missing
from mlflow_shapalign.tracking.lookup.search import paged
from mlflow_shapalign.tracking.lookup.uris import of_version
from mlflow_shapalign.tracking.storage import artifacts, store, tags

Item = TypeVar("Item")
Found = TypeVar("Found")
_THREADS = 8


@dataclass(frozen=True)
class Listed:
    model_id: str
    name: str  # for people: the run's name, or the version's number
    status: Mapping[str, str]  # its status tags
    run: Any  # the one that holds its analysis, if any does


def of_runs(runs: Sequence[Any], client: MlflowClient) -> list[Listed]:
    """The runs' logged models, and the analyses that the runs hold for no logged model."""
    by_id = {run.info.run_id: run for run in runs}
    experiments = list({run.info.experiment_id for run in runs})
    of_run: dict[str, dict[str, tuple[str, Mapping[str, str]]]] = {run_id: {} for run_id in by_id}
    for model in paged(partial(client.search_logged_models, experiments)) if runs else ():
        if model.source_run_id in by_id and model.status != "FAILED":
            of_run[model.source_run_id][model.model_id] = model.name, tags.status_tags(model.tags)
    found = []
    for run_id, models in of_run.items():
        run = by_id[run_id]
        if not models and tags.locate(own := tags.status_tags(run.data.tags)):
            models[own.get(tags.MODEL, run_id)] = "", own
        for model_id, (name, status) in models.items():
            label = " / ".join([run.info.run_name or run_id, *[name][: len(models) > 1]])
            found.append(Listed(model_id, label, status, _run_of(status, by_id, client)))
    return found


def of_versions(versions: Sequence[Any], client: MlflowClient) -> list[Listed]:
    def listed(version: Any) -> Listed:
        ref = of_version(version, client)
        status = store.status_of(ref, client)
        return Listed(ref.key, f"version {version.version}", status, _run_of(status, {}, client))

    return list(_in_threads(listed, versions, "Finding"))


def read_each(
    models: Sequence[Listed], form: type[artifacts.Form], client: MlflowClient
) -> Iterator[tuple[Mapping[str, str], artifacts.Form | None]]:
    """Each model's status tags, and its analysis in this form if it has one that can be read."""

    def read(model: Listed) -> tuple[Mapping[str, str], artifacts.Form | None]:
        if not (revision := tags.revision_in(model.status)):
            return model.status, None
        try:
            if model.run is None:
                raise ShapAlignError("The run that held its analysis is gone.")
            return model.status, artifacts.fetch_from(client, model.run, revision, form)
        except (ShapAlignError, MlflowException) as error:
            # Go on past a deleted or damaged file, but not past a lost server.
            if isinstance(error, MlflowException) and not is_refusal(error):
                raise
            return {tags.STATUS: "unreadable", tags.REASON: describe(error)}, None

    return _in_threads(read, models, "Reading")


def _run_of(status: Mapping[str, str], known: Mapping[str, Any], client: MlflowClient) -> Any:
    folder = tags.locate(status)
    return folder and (known.get(folder.run_id) or unless_missing(client.get_run, folder.run_id))


def _in_threads(work: Callable[[Item], Found], items: Sequence[Item], task: str) -> Iterator[Found]:
    pool = ThreadPoolExecutor(_THREADS)
    try:
        found: Iterable[Found] = pool.map(work, items)
        yield from ProgressBar(found, task, len(items), unit=" models", delay=1, leave=False)
    finally:
        pool.shutdown(cancel_futures=True)
