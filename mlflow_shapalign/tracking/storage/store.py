"""Write an analysis to MLflow, and read it back."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from hashlib import sha256
from pathlib import Path
from typing import Any

import mlflow
from mlflow import MlflowClient

from mlflow_shapalign.errors import ShapAlignError
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.tracking.compat.transport import best_effort, wrap_store_errors
from mlflow_shapalign.tracking.lookup import paths
from mlflow_shapalign.tracking.lookup.paths import RunFolder
from mlflow_shapalign.tracking.lookup.uris import ModelRef, resolve, run_named_by
from mlflow_shapalign.tracking.storage import artifacts, identity, outcome_tags, run_metrics, tags
from mlflow_shapalign.tracking.storage.tags import TagHolder

_LONGEST_NAME = 200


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
    if model_uri is not None:
        return write(resolve(model_uri, MlflowClient()), analysis).uri
    active = mlflow.active_run()
    with (
        wrap_store_errors("start a run"),
        nullcontext(active) if active else mlflow.start_run() as run,
    ):
        # With no model id, a hash of the content keeps several analyses in one run apart.
        digest = sha256(analysis.importance.to_csv().encode()).hexdigest()[:8]
        run_id = run.info.run_id
        return write(ModelRef(f"runs:/{run_id}", f"analysis-{digest}", run_id=run_id), analysis).uri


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
        client = MlflowClient()
        return artifacts.fetch(client, RunFolder.parse(name) or _folder_named_by(name, client))


def write(ref: ModelRef, analysis: Analysis) -> RunFolder:
    """Store an analysis: files, then metrics, then the tags that say it is complete."""
    client = MlflowClient()
    with (
        wrap_store_errors(f"store the analysis of {ref.uri}"),
        artifacts.staged(analysis, identity.before_comparison(ref, client)) as stage,
    ):
        model = _logged_model(ref, client)
        holders = _holders(ref, model, client)
        run = _run_for(ref, model, holders, client)
        folder = paths.assign_folder(client, run, ref.key, ref.name)
        of_run = None
        if folder.is_root or paths.main_model_key(run) == ref.key:
            holders.append(of_run := TagHolder.run(client, run))
        is_second = any(holder.is_complete for holder in holders)
        compared = {locate(holder.tags) for holder in holders if holder.has_outcome}
        for holder in holders:
            holder.write(tags.UNFINISHED)
        for copy in tags.analysed_in(folder.uri, client) if is_second else ():
            TagHolder.version(client, copy).withdraw_outcome(outcome_tags.ANALYSED_AGAIN)
        # The earlier report stays if it is in another run, or if the upload fails.
        for earlier in filter(None, compared):
            identity.update_report(ref, earlier, client)
        artifacts.upload(client, run, stage, folder)
        # The run's first model may have failed midway, or another thread may still be writing it.
        if not of_run and not locate((run := client.get_run(folder.run_id)).data.tags):
            holders.append(of_run := TagHolder.run(client, run))
        if of_run:
            artifacts.upload_summary(client, folder.run_id, stage)
        run_metrics.log_metrics(
            client, run, analysis, folder, ref.model_id, describes_run=of_run is not None
        )
        for holder in holders:
            named = {tags.MODEL: ref.key} if holder is of_run else {}
            holder.write(_complete(analysis, folder) | named)
    return folder


def update_report(ref: ModelRef, client: MlflowClient) -> None:
    """Bring the model's stored report, if it has one, up to date with its versions and outcomes."""
    if folder := locate(status_of(ref, client)):
        identity.update_report(ref, folder, client)


def share(ref: ModelRef, twin: ModelRef, analysis: Analysis) -> None:
    """Give a model the stored analysis of an identical one."""
    client = MlflowClient()
    folder = _complete_folder(twin.uri, status_of(twin, client))
    if ref.model_id:
        run_metrics.log_summary(client, analysis, folder, ref.model_id)
    for holder in _holders(ref, _logged_model(ref, client), client):
        holder.write(_complete(analysis, folder))


def mark(ref: ModelRef, outcome: Mapping[str, str]) -> None:
    """Tag a model as skipped or failed, unless it has a complete analysis already."""
    client = MlflowClient()
    holders = _holders(ref, _logged_model(ref, client), client)
    if ref.run_id and paths.may_tag_run(run := client.get_run(ref.run_id), ref.key):
        holders.append(TagHolder.run(client, run))
    for holder in holders:
        if not holder.is_complete:
            holder.write(outcome)


@contextmanager
def tag_failure(ref: ModelRef) -> Iterator[None]:
    """If the block raises, record the reason in the model's tags, and raise again."""
    try:
        yield
    except BaseException as error:
        with best_effort(f"tag the model {ref.name!r} as failed"):
            mark(ref, tags.of_error(error))
        raise


def status_of(ref: ModelRef, client: MlflowClient) -> dict[str, str]:
    """A model's status tags. Empty if it was never analysed."""
    if model := _logged_model(ref, client):
        return tags.status_tags(model.tags)
    if found := [version.tags for version in tags.versions_of(ref, client) if version.tags]:
        return found[0]
    if not ref.run_id:
        return {}
    run = client.get_run(ref.run_id)
    folder = paths.folder_of(run, ref.key, ref.name)
    if not folder.is_root and artifacts.has_analysis(run, folder):
        # An MLflow 2 model has no tags. Its `analysis.json` exists only if every file was written.
        return {tags.ANALYSIS: folder.uri, tags.STATUS: "complete"}
    return tags.status_tags(run.data.tags) if paths.may_tag_run(run, ref.key) else {}


def locate(status: Mapping[str, str]) -> RunFolder | None:
    """Where the analysis with these status tags is, if it is complete."""
    complete = status.get(tags.STATUS) == "complete"
    return RunFolder.parse(status.get(tags.ANALYSIS, "")) if complete else None


def _folder_named_by(uri: str, client: MlflowClient) -> RunFolder:
    run_id = run_named_by(uri)
    status = tags.status_tags(client.get_run(run_id).data.tags) if run_id else {}
    return _complete_folder(uri, status or status_of(resolve(uri, client), client))


def _complete_folder(uri: str, status: Mapping[str, str]) -> RunFolder:
    if folder := locate(status):
        return folder
    if tags.REASON in status:
        raise NoAnalysisError(
            f"{uri} has no analysis: its status is {status.get(tags.STATUS)}. {status[tags.REASON]}"
        )
    raise NoAnalysisError(
        f"{uri} has no analysis. Make one with: shapalign analyze {uri} --data FILE --target COLUMN"
    )


def _complete(analysis: Analysis, folder: RunFolder) -> dict[str, str]:
    advice, kinds = analysis.recommendation, dict.fromkeys(alert.kind for alert in analysis.alerts)
    return {
        tags.PERTURBATION: advice.perturbation,
        tags.VERDICT: advice.verdict,
        tags.ALERTS: ",".join(kinds) or ("none" if analysis.scope.alerts_checked else "unchecked"),
        **({tags.DOUBT: advice.doubt} if advice.doubt else {}),
        tags.TOP_FEATURE: _top_feature(analysis),
        tags.SCORE_METRIC: analysis.score.metric[:_LONGEST_NAME] if analysis.score else "none",
        tags.ANALYSIS: folder.uri,
        tags.STATUS: "complete",
    }


def _top_feature(analysis: Analysis) -> str:
    importance = analysis.importance[analysis.recommendation.perturbation]
    return importance.index[0][:_LONGEST_NAME] if importance.iloc[0] > 0 else "none"


def _logged_model(ref: ModelRef, client: MlflowClient) -> Any:
    return client.get_logged_model(ref.model_id) if ref.model_id else None


def _holders(ref: ModelRef, model: Any, client: MlflowClient) -> list[TagHolder]:
    return ([TagHolder.model(client, model)] if model else []) + tags.versions_of(ref, client)


def _run_for(ref: ModelRef, model: Any, holders: list[TagHolder], client: MlflowClient) -> Any:
    """The model's run. Metrics and files need one, so a model without gets a finished run."""
    earlier = [folder.run_id for holder in holders if (folder := locate(holder.tags))]
    for run_id in filter(None, [ref.run_id, *earlier]):
        if (run := client.get_run(run_id)).info.lifecycle_stage == "active":
            return run
    experiment_id = model.experiment_id if model else "0"
    run = client.create_run(experiment_id, run_name=f"shapalign-{ref.name}"[:250])
    client.set_terminated(run.info.run_id)
    return run
