"""Analyse models that were logged without the hook, here or on a Dask cluster.

The status tags are the only record of progress, so a second call does what the first left undone.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from joblib import Parallel, delayed, parallel_config
from mlflow import MlflowClient

from mlflow_shapalign.datafile import DataFiles
from mlflow_shapalign.errors import ShapAlignError, describe
from mlflow_shapalign.settings import Settings
from mlflow_shapalign.tracking.analyze import analyze_and_store
from mlflow_shapalign.tracking.compat.connection import StoreUris
from mlflow_shapalign.tracking.compat.transport import wrap_store_errors
from mlflow_shapalign.tracking.lookup.search import models_in, versions_named
from mlflow_shapalign.tracking.lookup.uris import resolve
from mlflow_shapalign.tracking.storage import store, tags
from mlflow_shapalign.tracking.storage.holders import Holders

STATUSES = ("complete", "already complete", "skipped", "failed")

_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class BackfillResult:
    uri: str
    status: str  # one of STATUSES
    verdict: str | None = None
    reason: str | None = None


def find_models(experiment: str | None = None, registered_model: str | None = None) -> list[str]:
    """The URIs of an experiment's models, or of a registered model's versions."""
    client = MlflowClient()
    with wrap_store_errors(f"list the models of {experiment or registered_model!r}"):
        if experiment:
            return models_in(experiment, client)
        versions = versions_named(registered_model or "", client)
    return [f"models:/{version.name}/{version.version}" for version in versions]


def backfill(
    uris: Sequence[str],
    files: DataFiles,
    settings: Settings,
    *,
    force: bool = False,
    dask_scheduler: str | None = None,
) -> Iterator[BackfillResult]:
    """Give each model's outcome as soon as it is known."""
    todo = []
    for uri in uris:
        if not force and (done := _if_complete(uri)):
            yield done
        else:
            todo.append(uri)
    # The files are bound into the function. As an argument, joblib would send them to one worker
    # only, and they would be lost if that worker died.
    job = partial(_analyze, files, settings, force)
    if not dask_scheduler:
        yield from map(job, todo)
    elif todo:
        with _cluster(dask_scheduler):
            run = Parallel(n_jobs=-1, batch_size=1, return_as="generator_unordered")
            yield from run(map(delayed(partial(_on_worker, StoreUris.current(), job)), todo))


def _if_complete(uri: str) -> BackfillResult | None:
    client = MlflowClient()
    try:
        with wrap_store_errors(f"read the status of {uri}"):
            ref = resolve(uri, client)
            if not tags.locate(status := store.status_of(ref, client)):
                return None
            # An interruption can fall between the model's tags and those of its versions.
            (holders := Holders.of(ref, client)).add_versions()
            holders.write(status, {})
    except ShapAlignError as error:
        return _of_error(uri, error)
    return BackfillResult(uri, "already complete", status.get(tags.VERDICT))


def _analyze(files: DataFiles, settings: Settings, force: bool, uri: str) -> BackfillResult:
    try:
        # Another version of the model, or a worker that then died, may have done it by now.
        if not force and (done := _if_complete(uri)):
            return replace(done, status=done.status.removeprefix("already "))
        analysis, _ = analyze_and_store(uri, files, settings)
    except Exception as error:  # a model's own code may raise anything
        return _of_error(uri, error)
    return BackfillResult(uri, "complete", analysis.recommendation.verdict)


def _of_error(uri: str, error: Exception) -> BackfillResult:
    return BackfillResult(uri, tags.of_error(error)[tags.STATUS], reason=describe(error))


def _on_worker(store_uris: StoreUris, job: partial[BackfillResult], uri: str) -> BackfillResult:
    store_uris.use()
    # Use local threads: the other workers are busy with models of their own.
    with parallel_config(backend="threading"):
        return job(uri)


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise ShapAlignError(
            "A Dask cluster needs the extra: pip install 'mlflow-shapalign[dask]'."
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ShapAlignError(
            f"No Dask scheduler answers at {address!r}. Give it as tcp://HOST:PORT.",
            detail=describe(error),
        ) from None
    try:
        with client, parallel_config(backend="dask", client=client):
            yield
    except (KilledWorker, CancelledError, ImportError, OSError) as error:
        raise ShapAlignError(
            f"The cluster at {address} could not finish. Its workers need mlflow-shapalign and "
            "enough memory. Finished models are kept.",
            detail=describe(error),
        ) from error
