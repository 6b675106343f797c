"""Compare two logged models, and keep the outcome with the candidate."""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from hashlib import sha256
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
from mlflow_shapalign.tracking.lookup.paths import ROOT, RunFolder
from mlflow_shapalign.tracking.lookup.uris import ModelRef, resolve, run_named_by
from mlflow_shapalign.tracking.storage import artifacts, identity, outcome_tags, store, tags
from mlflow_shapalign.tracking.storage.holders import Holders
from mlflow_shapalign.tracking.storage.tags import VersionTags
from mlflow_shapalign.tracking.storage.write import write

if TYPE_CHECKING:
    from mlflow_shapalign.datafile import DataFiles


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
        basis = "stored" if data is None else "recomputed"
        comparison = judge(old, new, names, settings).model_copy(update={"basis": basis})
        if log:
            with _storing(candidate):
                _log(comparison, candidate, new, client)
    return comparison


def judge(
    old: Analysis | str, new: Analysis, names: tuple[str, str], settings: Settings
) -> Comparison:
    """Compare two analyses. In place of the baseline, `old` may say why there is none."""
    if isinstance(old, str):
        comparison = without_baseline(new, old)
    else:
        comparison = compare(old, new, **settings.of_the_gate)
    named = {"basis": "stored", "baseline_name": names[0], "candidate_name": names[1]}
    return comparison.model_copy(update=named)


def upload(comparison: Comparison, folder: RunFolder, client: MlflowClient) -> dict[str, str]:
    """Store a comparison below the candidate's folder. Gives the tags of its outcome."""
    # One folder for each pair of models, so that other comparisons do not overwrite it.
    pair = f"{comparison.baseline_name} {comparison.candidate_name} {comparison.basis}"
    baseline = re.sub(r"[^A-Za-z0-9_-]+", "-", comparison.baseline_name.partition(":/")[2])
    digest = sha256(pair.encode()).hexdigest()[:8]
    path = f"{folder.path}/comparisons/with-{baseline[-40:]}-{digest}"
    artifacts.upload_comparison(client, comparison, replace(folder, path=path))
    uri = f"runs:/{folder.run_id}/{path}/{artifacts.COMPARISON_FILE}"
    return outcome_tags.of_comparison(comparison, uri)


def failed(error: Exception) -> dict[str, str]:
    """The tags of a comparison that this error ended."""
    return outcome_tags.undecided(f"The last comparison failed: {storable(error)}")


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
        if earlier and (folder := tags.locate(store.status_of(candidate, client))):
            identity.update_report(candidate, folder, client)
    try:
        yield
    except Exception as error:
        with best_effort(f"tag {candidate.uri} as undecided"):
            for holder in _holders(candidate, client):
                holder.write({}, failed(error))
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
    folder = tags.locate(store.status_of(candidate, client))
    if not folder and not candidate.run_id:  # a model with no run gets one with its analysis
        folder = write(candidate, analysis, client)
    outcome = upload(comparison, folder or RunFolder(candidate.run_id or "", ROOT), client)
    for holder in _holders(candidate, client):
        holder.write({}, outcome)
    if folder:
        identity.update_report(candidate, folder, client)


def _holders(candidate: ModelRef, client: MlflowClient) -> Holders:
    holders = Holders.of(candidate, client)
    holders.add_run(holders.model.tags if holders.model else store.status_of(candidate, client))
    if candidate.version:  # another version of the same model has its own baseline
        version = client.get_model_version(candidate.registered_name, candidate.version)
        holders.versions = [VersionTags(client, version)]
    else:
        holders.add_versions()
    return holders
