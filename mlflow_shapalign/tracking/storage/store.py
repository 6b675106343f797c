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
from mlflow_shapalign.settings import Settings
from mlflow_shapalign.tracking.compat.internals import autologgers_muted
from mlflow_shapalign.tracking.compat.transport import best_effort, explained
from mlflow_shapalign.tracking.registry.uris import Target, resolve, run_named_by
from mlflow_shapalign.tracking.storage import artifacts, paths, run_metrics, tags
from mlflow_shapalign.tracking.storage.paths import Place
from mlflow_shapalign.tracking.storage.tags import Tagged


def log_analysis(analysis: Analysis, model_uri: str | None = None) -> str:
    """Store an analysis with a logged model, replacing that model's earlier one.

    Without `model_uri` it goes to the active run, or to a new run, and belongs to no model.
    Returns a URI that `load_analysis` reads.

    >>> log_analysis(analyze(model, X_test, y_test), "models:/churn@champion")  # doctest: +SKIP
    """
    if not isinstance(analysis, Analysis):
        raise ShapAlignError(
            f"log_analysis takes the result of analyze(), but got a {type(analysis).__name__}."
        )
    if model_uri is not None:
        return write(resolve(model_uri, MlflowClient()), analysis).uri
    active = mlflow.active_run()
    with explained("start a run"), nullcontext(active) if active else mlflow.start_run() as run:
        # Only its content tells it from another model's analysis in the same run.
        digest = sha256(analysis.importance.to_csv().encode()).hexdigest()[:8]
        run_id = run.info.run_id
        return write(Target(f"runs:/{run_id}", f"analysis-{digest}", run_id=run_id), analysis).uri


def load_analysis(uri: str | os.PathLike[str]) -> Analysis:
    """Read the analysis of a run, a logged model, a version or an alias, or an `analysis.json`.

    >>> load_analysis("models:/churn@champion").recommendation.perturbation  # doctest: +SKIP
    'interventional'
    """
    name = os.fspath(uri)
    with explained(f"read the analysis of {name!r}"):
        if isinstance(uri, os.PathLike) or (name.endswith(".json") and ":/" not in name[2:]):
            return artifacts.read(Path(name), name)
        client = MlflowClient()
        return artifacts.fetch(client, Place.parse(name) or _place_behind(name, client))


def analyze_unseen(
    model: Any, X: Any, y: Any, settings: Settings, background: Any, sample_weight: Any = None
) -> Analysis:
    """Analyse a model out of sight of MLflow's autologgers."""
    # Reading an analysis should not cost the import of numba.
    from mlflow_shapalign.analysis.analyze import analyze

    with autologgers_muted():
        return analyze(
            model, X, y, background=background, sample_weight=sample_weight, **dict(settings)
        )


def write(target: Target, analysis: Analysis) -> Place:
    """Store an analysis: files, then metrics, then the tags that say it is complete."""
    client = MlflowClient()
    with explained(f"store the analysis of {target.uri}"), artifacts.staged(analysis) as stage:
        model = _logged_model(target, client)
        holders = _holders(target, model, client)
        run = _run_for(target, model, holders, client)
        with paths.claim(client, run, target.key, target.name) as place:
            if place.is_first:
                holders.append(Tagged.run(client, run))
            for holder in holders:
                holder.write(tags.UNFINISHED)
            artifacts.upload(client, run, stage, place)
            run_metrics.log_metrics(client, run, analysis, place, target.model_id)
        for holder in holders:
            holder.write(_complete(analysis, place))
    return place


def share(target: Target, twin: Target, analysis: Analysis) -> None:
    """Give a model the stored analysis of an identical one."""
    client = MlflowClient()
    place = _complete_place(twin.uri, status_of(twin, client))
    if target.model_id:
        run_metrics.log_summary(client, analysis, place, target.model_id)
    for holder in _holders(target, _logged_model(target, client), client):
        holder.write(_complete(analysis, place))


def mark(target: Target, outcome: Mapping[str, str]) -> None:
    """Tag a model as skipped or failed. Whole results of an earlier analysis stay `complete`."""
    client = MlflowClient()
    holders = _holders(target, _logged_model(target, client), client)
    if target.run_id and paths.may_tag_run(run := client.get_run(target.run_id), target.key):
        holders.append(Tagged.run(client, run))
    for holder in holders:
        if not holder.is_complete:
            holder.write(outcome)


@contextmanager
def faults_tagged(target: Target) -> Iterator[None]:
    """Say on the model why the work in this block ended, if the store still listens."""
    try:
        yield
    except BaseException as error:
        with best_effort():
            mark(target, tags.of_error(error))
        raise


def status_of(target: Target, client: MlflowClient) -> dict[str, str]:
    """A model's status tags. Empty if it was never analysed."""
    if model := _logged_model(target, client):
        return tags.own(model.tags)
    if found := [version.tags for version in tags.versions_of(target, client) if version.tags]:
        return found[0]
    if not target.run_id:
        return {}
    run = client.get_run(target.run_id)
    place = paths.place_of(run, target.key)
    if place and not place.is_first:
        # It has no tags of its own, but `analysis.json` is the last file to be written.
        return {tags.ANALYSIS: place.uri, tags.STATUS: "complete"}
    return tags.own(run.data.tags) if paths.may_tag_run(run, target.key) else {}


def locate(status: Mapping[str, str]) -> Place | None:
    """Where the analysis with these status tags is, if it is complete."""
    complete = status.get(tags.STATUS) == "complete"
    return Place.parse(status.get(tags.ANALYSIS, "")) if complete else None


def _place_behind(uri: str, client: MlflowClient) -> Place:
    run_id = run_named_by(uri)
    status = tags.own(client.get_run(run_id).data.tags) if run_id else {}
    return _complete_place(uri, status or status_of(resolve(uri, client), client))


def _complete_place(uri: str, status: Mapping[str, str]) -> Place:
    if place := locate(status):
        return place
    if tags.REASON in status:
        raise ShapAlignError(
            f"{uri} has no analysis: its status is {status.get(tags.STATUS)}. {status[tags.REASON]}"
        )
    raise ShapAlignError(
        f"{uri} has no analysis. Make one with: shapalign analyze {uri} --data FILE --target COLUMN"
    )


def _complete(analysis: Analysis, place: Place) -> dict[str, str]:
    return {
        tags.PERTURBATION: analysis.recommendation.perturbation,
        tags.VERDICT: analysis.recommendation.verdict,
        tags.ANALYSIS: place.uri,
        tags.STATUS: "complete",
    }


def _logged_model(target: Target, client: MlflowClient) -> Any:
    return client.get_logged_model(target.model_id) if target.model_id else None


def _holders(target: Target, model: Any, client: MlflowClient) -> list[Tagged]:
    return ([Tagged.model(client, model)] if model else []) + tags.versions_of(target, client)


def _run_for(target: Target, model: Any, holders: list[Tagged], client: MlflowClient) -> Any:
    """The model's run. Metrics and files need one, so a model without gets a finished run."""
    earlier = [place.run_id for holder in holders if (place := locate(holder.tags))]
    for run_id in filter(None, [target.run_id, *earlier]):
        if (run := client.get_run(run_id)).info.lifecycle_stage == "active":
            return run
    experiment_id = model.experiment_id if model else "0"
    run = client.create_run(experiment_id, run_name=f"shapalign-{target.name}"[:250])
    client.set_terminated(run.info.run_id)
    return run
