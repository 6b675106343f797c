"""Log and load an analysis, and keep the status of a model that has none."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from hashlib import sha256
from pathlib import Path

import mlflow
from mlflow import MlflowClient

from mlflow_shapalign.errors import ShapAlignError
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.tracking.compat.transport import (
    best_effort,
    unless_missing,
    wrap_store_errors,
)
from mlflow_shapalign.tracking.lookup import paths
from mlflow_shapalign.tracking.lookup.paths import RunFolder
from mlflow_shapalign.tracking.lookup.uris import ModelRef, resolve, run_named_by
from mlflow_shapalign.tracking.storage import artifacts, outcome_tags, run_metrics, tags
from mlflow_shapalign.tracking.storage.holders import Holders
from mlflow_shapalign.tracking.storage.tags import VersionTags
from mlflow_shapalign.tracking.storage.write import write


class NoAnalysisError(ShapAlignError):
    """The model exists, but has no complete analysis."""


def log_analysis(analysis: Analysis, model_uri: str | None = None) -> str:
    """Store an analysis with a logged model, replacing that model's earlier one.

    Parameters
    ----------
    analysis : Analysis
        The result of `analyze`.
    model_uri : str, optional
        A run id, or a `runs:/` or `models:/` URI. Without it, the analysis goes to the active run,
        or to a new one, and belongs to no model.

    Returns
    -------
    str
        The URI of the stored `analysis.json`, which `load_analysis` reads.

    Examples
    --------
    >>> log_analysis(analyze(model, X_test, y_test), "models:/churn@champion")  # doctest: +SKIP
    """
    if not isinstance(analysis, Analysis):
        raise ShapAlignError(
            f"log_analysis takes the result of analyze(), but got a {type(analysis).__name__}."
        )
    client = MlflowClient()
    if model_uri is not None:
        return write(resolve(model_uri, client), analysis, client).uri
    active = mlflow.active_run()
    with (
        wrap_store_errors("start a run"),
        nullcontext(active) if active else mlflow.start_run() as run,
    ):
        # With no model id, a hash of the content keeps several analyses in one run apart.
        digest = sha256(analysis.importance.to_csv().encode()).hexdigest()[:8]
        run_id = run.info.run_id
        ref = ModelRef(f"runs:/{run_id}", f"analysis-{digest}", run_id=run_id)
        return write(ref, analysis, client).uri


def load_analysis(uri: str | os.PathLike[str]) -> Analysis:
    """Read a stored analysis. No model is loaded, and no code runs.

    Parameters
    ----------
    uri : str or path
        A run id, the `runs:/` or `models:/` URI of a model, a version or an alias, or the path or
        URI of an `analysis.json`.

    Returns
    -------
    Analysis

    Examples
    --------
    >>> load_analysis("models:/churn@champion").recommendation.perturbation  # doctest: +SKIP
    'interventional'
    """
    name = os.fspath(uri)
    with wrap_store_errors(f"read the analysis of {name!r}"):
        if isinstance(uri, os.PathLike) or (name.endswith(".json") and ":/" not in name[2:]):
            return artifacts.read(Path(name), name)
        return read(name, MlflowClient())


def read(uri: str, client: MlflowClient) -> Analysis:
    """The analysis of a run or a model, or the one at the URI of an `analysis.json`."""
    if folder := RunFolder.parse(uri):
        return artifacts.fetch(client, folder)
    run_id = run_named_by(uri)
    status = tags.status_tags(client.get_run(run_id).data.tags) if run_id else {}
    status = status or status_of(resolve(uri, client), client)
    if revision := tags.revision_in(status):
        return artifacts.fetch(client, revision)
    if tags.REASON in status:
        raise NoAnalysisError(
            f"{uri} has no analysis: its status is {status.get(tags.STATUS)}. {status[tags.REASON]}"
        )
    raise NoAnalysisError(
        f"{uri} has no analysis. Make one with: shapalign analyze {uri} --data FILE --target COLUMN"
    )


def status_of(ref: ModelRef, client: MlflowClient) -> dict[str, str]:
    """A model's status tags. Empty if it was never analysed."""
    if ref.tags is not None:
        return tags.status_tags(ref.tags)
    if model := Holders.of(ref, client).model:
        return tags.status_tags(model.tags)
    # The logged model was deleted, or MLflow 2 logged it.
    if ref.version:
        version = client.get_model_version(ref.registered_name, ref.version)
        if status := tags.status_tags(version.tags):
            return status
    if not ref.run_id or not (run := unless_missing(client.get_run, ref.run_id)):
        return {}
    if paths.may_tag_run(run, ref.key):
        of_run = tags.status_tags(run.data.tags)
        return {name: value for name, value in of_run.items() if name != tags.MODEL}
    folder = paths.folder_of(run, ref.key, ref.name)
    # Its `analysis.json` exists only if every file was written.
    is_complete = not folder.is_root and artifacts.has_analysis(client, folder)
    return {tags.ANALYSIS: folder.uri, tags.STATUS: "complete"} if is_complete else {}


def share(ref: ModelRef, twin: ModelRef, analysis: Analysis, client: MlflowClient) -> None:
    """Give a model the stored analysis of an identical one."""
    status, holders = status_of(twin, client), Holders.of(ref, client)
    if ref.model_id and (folder := tags.locate(status)):
        run_metrics.log_summary(client, analysis, folder, ref.model_id)
    holders.add_versions()
    holders.write(status, {})


def mark(ref: ModelRef, status: Mapping[str, str], known: Sequence[VersionTags] = ()) -> None:
    """Tag a model as skipped or failed, unless it has a complete analysis already."""
    holders = Holders.of(ref, MlflowClient())
    if tags.locate(holders.model.tags if holders.model else status_of(ref, holders.client)):
        return
    holders.add_run(status)
    holders.write_own(status, {})  # before the registry is asked, which may be what failed
    holders.add_versions(known)
    for version in holders.versions:
        undecided = {} if version.has_outcome else outcome_tags.undecided(outcome_tags.NOT_ANALYSED)
        version.write(status, undecided)


@contextmanager
def tag_failure(ref: ModelRef, known: Sequence[VersionTags] = ()) -> Iterator[None]:
    """If the block raises, record the reason in the model's tags, and raise again."""
    try:
        yield
    except BaseException as error:
        with best_effort(f"tag the model {ref.name!r} as failed"):
            mark(ref, tags.of_error(error), known)
        raise
