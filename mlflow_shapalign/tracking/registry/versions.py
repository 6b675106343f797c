"""Compare two logged models, and keep the outcome with the candidate."""

import logging
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Unpack

from mlflow import MlflowClient

from mlflow_shapalign.comparison.compare import compare, without_baseline
from mlflow_shapalign.data import Dataset
from mlflow_shapalign.errors import SettingsError, storable
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.comparison import Comparison
from mlflow_shapalign.settings import GATE_SETTINGS, Settings, SettingsKeywords, documents_settings
from mlflow_shapalign.tracking.analyze import analyze_logged
from mlflow_shapalign.tracking.compat.transport import best_effort, wrap_store_errors
from mlflow_shapalign.tracking.loading.datasets import from_eval_data
from mlflow_shapalign.tracking.lookup import paths
from mlflow_shapalign.tracking.lookup.search import versions_named
from mlflow_shapalign.tracking.lookup.uris import ModelRef, of_version, resolve, run_named_by
from mlflow_shapalign.tracking.storage import artifacts, outcome_tags, store, tags
from mlflow_shapalign.tracking.storage.tags import TagHolder

if TYPE_CHECKING:
    from mlflow_shapalign.datafile import DataFiles

logger = logging.getLogger("mlflow.shapalign")

NOT_COMPARED = "This version has not been compared. Run: shapalign compare"


@documents_settings
def compare_versions(
    baseline_uri: str,
    candidate_uri: str,
    eval_data: Any = None,
    *,
    background: Any = None,
    log: bool = True,
    **settings: Unpack[SettingsKeywords],
) -> Comparison:
    """Find out whether a logged candidate behaves like a baseline, as `compare` does.

    `score_tolerance` and `accept` always apply, and the other settings only with `eval_data`.

    Parameters
    ----------
    baseline_uri, candidate_uri : str
        A run id, or the `runs:/` or `models:/` URI of a model, a version or an alias.
    eval_data : tuple (X, y) or MLflow dataset with targets, optional
        Load both models and analyse them afresh on these rows, with the same background and
        groups. Without it, their stored analyses are compared and no model is loaded.
    background : table, optional
        Rows for interventional SHAP, usually the training rows. Needs `eval_data`.
    log : bool, default True
        Store the report and the outcome tags with the candidate.
    {settings}

    Returns
    -------
    Comparison

    Examples
    --------
    >>> compare_versions("models:/churn@champion", "models:/churn/7").changed  # doctest: +SKIP
    False
    """
    checked = Settings.of(**settings)
    if eval_data is None and (settings.keys() - set(GATE_SETTINGS) or background is not None):
        raise SettingsError(
            "Settings and a background do not change stored analyses. Give eval_data too."
        )
    dataset = None if eval_data is None else from_eval_data(eval_data, background=background)
    return compare_logged(baseline_uri, candidate_uri, dataset, checked, log=log)


def compare_logged(
    baseline_uri: str,
    candidate_uri: str,
    data: "Dataset | DataFiles | None",
    settings: Settings,
    *,
    log: bool,
) -> Comparison:
    """Analyse both models on `data` and compare them. With None, compare stored analyses."""
    client = MlflowClient()
    candidate = resolve(candidate_uri, client)
    with _undecided_until_done(candidate, client) if log else nullcontext():
        baseline = resolve(baseline_uri, client)
        names = _pinned(baseline_uri, baseline), _pinned(candidate_uri, candidate)
        if data is None:
            old, new = _stored_baseline(names[0]), store.load_analysis(names[1])
        else:
            old, new = analyze_logged([baseline.uri, candidate.uri], data, settings)
        if isinstance(old, str):
            comparison = without_baseline(new, old)
        else:
            comparison = compare(old, new, **settings.of_the_gate)
        basis = "stored" if data is None else "recomputed"
        comparison = comparison.model_copy(
            update={"basis": basis, "baseline_name": names[0], "candidate_name": names[1]}
        )
        if log:
            with _storing(candidate):
                _log(comparison, candidate, new, client)
    return comparison


def compare_new_version(name: str, version: str, settings: Settings) -> None:
    """Compare a version with the one under `compare_to`, or else with the last analysed before."""
    client, uri = MlflowClient(), f"models:/{name}/{version}"
    with wrap_store_errors(f"find the baseline for version {version} of {name!r}"):
        baseline = _baseline_of(name, int(version), settings.compare_to, client)
        if isinstance(baseline, str):
            registered = client.get_model_version(name, version)
            TagHolder.version(client, registered).mark_undecided(baseline)
            store.update_report(of_version(registered, client), client)
            return
    comparison = compare_logged(baseline.uri, uri, None, settings, log=True)
    if comparison.changed:
        verb = "has changed from" if comparison.outcome == "changed" else "is undecided against"
        logger.warning("%s %s %s. %s", uri, verb, baseline.uri, comparison.summary)


def _baseline_of(
    name: str, version: int, alias: str | None, client: MlflowClient
) -> ModelRef | str:
    """The version to compare with, or else why there is none."""
    if alias is None:
        for one in reversed(versions_named(name, client)):
            if int(one.version) < version and store.locate(
                store.status_of(ref := of_version(one, client), client)
            ):
                return ref
        return "There is no baseline: no earlier version has an analysis. Review this one yourself."
    number = client.get_registered_model(name).aliases.get(alias := alias.lstrip("@"))
    if not number:
        logger.warning("%r has no alias %r, so version %s is not compared.", name, alias, version)
    if not number or int(number) == version:
        return f"There is no baseline: no other version has the alias {alias!r}. Give it to one."
    return of_version(client.get_model_version(name, str(number)), client)


def _stored_baseline(uri: str) -> Analysis | str:
    """The analysis, or else why there is none."""
    try:
        return store.load_analysis(uri)
    except store.NoAnalysisError as error:
        return f"There is no baseline: {error.message}"


@contextmanager
def _undecided_until_done(candidate: ModelRef, client: MlflowClient) -> Iterator[None]:
    """An earlier outcome must not stand for a comparison that failed, or was killed."""
    with _storing(candidate):
        earlier = [holder for holder in _holders(candidate, client) if holder.has_outcome]
        for holder in earlier:
            holder.withdraw_outcome("The last comparison did not finish. Compare it again.")
        if earlier:
            store.update_report(candidate, client)
    try:
        yield
    except Exception as error:
        with best_effort(f"tag {candidate.uri} as undecided"):
            for holder in _holders(candidate, client):
                holder.mark_undecided(f"The last comparison failed: {storable(error)}")
        raise


def _storing(candidate: ModelRef) -> AbstractContextManager[None]:
    return wrap_store_errors(
        f"store the comparison with {candidate.uri} (log=False or --no-log skips that)"
    )


def _pinned(uri: str, ref: ModelRef) -> str:
    """A URI whose meaning will not change: an alias becomes its version, and a run stays a run."""
    run_id = run_named_by(uri)
    return f"runs:/{run_id}" if run_id else ref.uri


def _log(
    comparison: Comparison, candidate: ModelRef, analysis: Analysis, client: MlflowClient
) -> None:
    folder = store.locate(store.status_of(candidate, client))
    # A model with no run gets one when its analysis is stored.
    run_id = (
        folder.run_id if folder else candidate.run_id or store.write(candidate, analysis).run_id
    )
    path = f"{folder.path if folder else paths.ROOT}/comparisons/{_folder_name(comparison)}"
    with TemporaryDirectory(prefix="shapalign-") as stage:
        artifacts.save(comparison, Path(stage))
        client.log_artifacts(run_id, stage, path)
    uri = f"runs:/{run_id}/{path}/{artifacts.COMPARISON_FILE}"
    for holder in _holders(candidate, client):
        holder.set_tags(outcome_tags.of_comparison(comparison, uri))
    store.update_report(candidate, client)


def _folder_name(comparison: Comparison) -> str:
    """One folder for each pair of models, so that other comparisons do not overwrite it."""
    pair = f"{comparison.baseline_name} {comparison.candidate_name} {comparison.basis}"
    baseline = re.sub(r"[^A-Za-z0-9_-]+", "-", comparison.baseline_name.partition(":/")[2])
    return f"with-{baseline[-40:]}-{sha256(pair.encode()).hexdigest()[:8]}"


def _holders(candidate: ModelRef, client: MlflowClient) -> list[TagHolder]:
    if candidate.version:  # another version of the same model has its own baseline
        version = client.get_model_version(candidate.registered_name, candidate.version)
        holders = [TagHolder.version(client, version)]
    else:
        holders = tags.versions_of(candidate, client)
    if candidate.model_id:
        holders.append(TagHolder.model(client, client.get_logged_model(candidate.model_id)))
    folder = store.locate(holders[-1].tags if holders else store.status_of(candidate, client))
    if run_id := folder.run_id if folder else candidate.run_id:
        run = client.get_run(run_id)
        if (
            run.data.tags.get(tags.ANALYSIS) == folder.uri
            if folder
            else paths.may_tag_run(run, candidate.key)
        ):
            holders.append(TagHolder.run(client, run))
    return holders
