"""Store an analysis, so that no fault and no second writer can lose the one before.

1. Its JSON goes to a new folder, the *revision*, which is never written again.
2. One request points the logged model's tags to the revision. Readers follow that pointer.
3. The rest is derived from it: the files at the documented paths, the metrics and the other tags.

A first analysis turns `complete` only at the end of step 3. Two writers may mix their derived
parts, so each reads the pointer again afterwards. If it has moved, the writer derives them anew
from the other's revision. Whoever writes last thus writes the winner's.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from mlflow import MlflowClient

from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.tracking.compat.transport import wrap_store_errors
from mlflow_shapalign.tracking.lookup import paths
from mlflow_shapalign.tracking.lookup.paths import RunFolder
from mlflow_shapalign.tracking.lookup.uris import ModelRef
from mlflow_shapalign.tracking.storage import artifacts, identity, outcome_tags, run_metrics, tags
from mlflow_shapalign.tracking.storage.holders import Holders
from mlflow_shapalign.tracking.storage.tags import ModelTags, RunTags, VersionTags

# Compares a version, given its analysis and that one's folder. Gives the outcome's tags.
Gate = Callable[[VersionTags, Analysis, RunFolder], Mapping[str, str]]


def write(
    ref: ModelRef,
    analysis: Analysis,
    client: MlflowClient,
    *,
    new_versions: Sequence[VersionTags] = (),
    gate: Gate | None = None,
    just_logged: bool = False,
) -> RunFolder:
    """Store an analysis, and the gate's outcome for each new version.

    A model that was `just_logged` has no tags, other versions or other writer to ask about.
    """
    with wrap_store_errors(f"store the analysis of {ref.uri}"):
        stored = artifacts.serialised(analysis)
        if just_logged and ref.model_id:
            holders = Holders(
                ref, client, ModelTags(client, ref.model_id, {}), None, [*new_versions]
            )
        else:
            (holders := Holders.of(ref, client)).add_versions(new_versions)
        run, folder = _place(holders)
        artifacts.upload_revision(client, revision := folder.new_revision(), stored)
        # Comparing first lets the report be drawn and uploaded once, with the outcome on it.
        outcomes = {one: gate(one, analysis, folder) for one in new_versions} if gate else {}
        _publish(holders, run, folder, revision, analysis, outcomes, just_logged=just_logged)
        while not just_logged and (winner := _other_revision(ref, revision, client)):
            (holders := Holders.of(replace(ref, run_id=winner.run_id), client)).add_versions()
            revision, analysis = winner, artifacts.fetch(client, winner)
            _publish(holders, *_place(holders), revision, analysis, {}, just_logged=False)
    return folder


def _place(holders: Holders) -> tuple[Any, RunFolder]:
    """The run and the folder for the model's results. Adds the run to the holders if it is due."""
    ref, run = holders.ref, _run_for(holders)
    folder = paths.assign_folder(holders.client, run, ref.key, ref.name)
    if folder.is_root or paths.main_model_key(run) == ref.key:
        holders.run = RunTags(holders.client, run)
    return run, folder


def _publish(
    holders: Holders,
    run: Any,
    folder: RunFolder,
    revision: RunFolder,
    analysis: Analysis,
    outcomes: Mapping[VersionTags, Mapping[str, str]],
    *,
    just_logged: bool,
) -> None:
    client, status = holders.client, tags.of_analysis(analysis, folder, revision)
    shown = identity.of(holders, run, folder, outcomes.values())
    with artifacts.staged(analysis, shown) as stage:
        if not just_logged:
            _withdraw_outcomes(holders, folder)
            _point(holders, folder, status)
            for holder in holders:
                holder.reload()
            if holders.model and holders.model.tags.get(tags.REVISION) != revision.uri:
                return  # another writer has pointed since
            artifacts.clear_leftovers(client, run, stage, folder)
        artifacts.upload(client, stage, folder)
        # The run's first model may have failed midway, or another thread may still be writing it.
        if not holders.run and not tags.locate((run := client.get_run(folder.run_id)).data.tags):
            holders.run = RunTags(client, run)
        if holders.run:
            artifacts.upload_summary(client, stage, folder)
    model_id = holders.ref.model_id if holders.model else None
    run_metrics.log_metrics(
        client, run, analysis, folder, model_id, describes_run=bool(holders.run)
    )
    holders.write(status, outcomes)


def _point(holders: Holders, folder: RunFolder, status: Mapping[str, str]) -> None:
    if any(tags.locate(holder.tags) == folder for holder in holders):
        holders.write_own(status, {})
    elif holders.model:
        holders.model.update({tags.REVISION: status[tags.REVISION]})


def _withdraw_outcomes(holders: Holders, folder: RunFolder) -> None:
    """No outcome may stand beside a new analysis, nor stay on its report in another run."""
    compared = {tags.locate(holder.tags) for holder in holders if holder.has_outcome}
    for holder in holders:
        holder.withdraw_outcome(outcome_tags.ANALYSED_AGAIN)
    for earlier in filter(None, compared - {folder}):
        run = holders.client.get_run(earlier.run_id)
        if run.info.lifecycle_stage == "active" and run.data.tags.get(tags.ANALYSIS) == earlier.uri:
            RunTags(holders.client, run).withdraw_outcome(outcome_tags.ANALYSED_AGAIN)
        identity.update_report(holders.ref, earlier, holders.client)


def _other_revision(ref: ModelRef, own: RunFolder, client: MlflowClient) -> RunFolder | None:
    """The revision that the model points to, if another writer has replaced this one."""
    model = Holders.of(ref, client).model
    current = RunFolder.parse(model.tags.get(tags.REVISION, "")) if model else None
    return None if current == own else current


def _run_for(holders: Holders) -> Any:
    """The model's run. Metrics and files need one, so a model without gets a finished run."""
    ref, client = holders.ref, holders.client
    earlier = [folder.run_id for holder in holders if (folder := tags.locate(holder.tags))]
    for run_id in dict.fromkeys(filter(None, [ref.run_id, *earlier])):
        if (run := client.get_run(run_id)).info.lifecycle_stage == "active":
            return run
    experiment_id = client.get_logged_model(ref.model_id).experiment_id if holders.model else "0"
    run = client.create_run(experiment_id, run_name=f"shapalign-{ref.name}"[:250])
    client.set_terminated(run.info.run_id)
    return run
