"""Compare two logged models, and keep the outcome with the candidate."""

import json
import logging
import re
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Unpack

from mlflow import MlflowClient

from mlflow_shapalign.comparison.compare import compare
from mlflow_shapalign.data import Dataset
from mlflow_shapalign.errors import SettingsError, listed
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.comparison import Comparison
from mlflow_shapalign.settings import Settings, SettingsKeywords, documents_settings
from mlflow_shapalign.tracking.analyze import analyze_logged
from mlflow_shapalign.tracking.compat.transport import wrap_store_errors
from mlflow_shapalign.tracking.loading.datasets import from_eval_data
from mlflow_shapalign.tracking.lookup import paths
from mlflow_shapalign.tracking.lookup.search import versions_named
from mlflow_shapalign.tracking.lookup.uris import ModelRef, of_version, resolve, run_named_by
from mlflow_shapalign.tracking.storage import artifacts, store, tags
from mlflow_shapalign.tracking.storage.tags import TagHolder

if TYPE_CHECKING:
    from mlflow_shapalign.datafile import DataFiles

logger = logging.getLogger("mlflow.shapalign")

BASELINE = "shapalign_baseline"
MOVERS = "shapalign_movers"
COMPARISON = "shapalign_comparison"
CHANGED = "shapalign_changed"

_MOVERS_TAGGED = 10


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
    """Find out whether a candidate relies on other features than a baseline, beyond noise.

    Settings apply only with `eval_data`.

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
    if eval_data is None and (settings or background is not None):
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
    """Compare two logged models afresh on the data, or without any by their stored analyses."""
    client = MlflowClient()
    baseline, candidate = resolve(baseline_uri, client), resolve(candidate_uri, client)
    names = _pinned(baseline_uri, baseline), _pinned(candidate_uri, candidate)
    if data is None:
        analyses = [store.load_analysis(name) for name in names]
    else:
        analyses = analyze_logged([baseline.uri, candidate.uri], data, settings)
    comparison = compare(*analyses).model_copy(
        update={
            "basis": "stored" if data is None else "recomputed",
            "baseline_name": names[0],
            "candidate_name": names[1],
        }
    )
    if log:
        with wrap_store_errors(
            f"store the comparison with {names[1]} (log=False or --no-log skips that)"
        ):
            _log(comparison, candidate, analyses[1], client)
    return comparison


def compare_new_version(name: str, version: str, compare_to: str | None) -> None:
    """Compare a version with the one under an alias, or else with the last analysed before it."""
    client = MlflowClient()
    with wrap_store_errors(f"find the baseline for version {version} of {name!r}"):
        baseline = _baseline_of(name, int(version), compare_to, client)
    if baseline:
        comparison = compare_versions(baseline.uri, f"models:/{name}/{version}")
        if comparison.changed:
            logger.warning(
                "%s has changed from %s in %s.",
                comparison.candidate_name,
                baseline.uri,
                listed(comparison.movers.index),
            )


def _baseline_of(
    name: str, version: int, alias: str | None, client: MlflowClient
) -> ModelRef | None:
    if alias is None:
        earlier = [one for one in versions_named(name, client) if int(one.version) < version]
    elif number := client.get_registered_model(name).aliases.get(alias := alias.lstrip("@")):
        earlier = [] if int(number) == version else [client.get_model_version(name, str(number))]
    else:
        logger.warning("%r has no alias %r, so version %s is not compared.", name, alias, version)
        return None
    for one in reversed(earlier):
        ref = of_version(one, client)
        if store.locate(store.status_of(ref, client)):
            return ref
    return None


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
    movers = [name[:200] for name in comparison.movers.index[:_MOVERS_TAGGED]]
    outcome = {
        BASELINE: comparison.baseline_name,
        MOVERS: json.dumps(movers, ensure_ascii=False),
        COMPARISON: f"runs:/{run_id}/{path}/{artifacts.COMPARISON_FILE}",
        CHANGED: str(comparison.changed).lower(),
    }
    for holder in _holders(candidate, client.get_run(run_id), folder, client):
        holder.set_tags(outcome)


def _folder_name(comparison: Comparison) -> str:
    """One folder for each pair of models, so that other comparisons do not overwrite it."""
    pair = f"{comparison.baseline_name} {comparison.candidate_name} {comparison.basis}"
    baseline = re.sub(r"[^A-Za-z0-9_-]+", "-", comparison.baseline_name.partition(":/")[2])
    return f"with-{baseline[-40:]}-{sha256(pair.encode()).hexdigest()[:8]}"


def _holders(
    candidate: ModelRef, run: Any, folder: paths.RunFolder | None, client: MlflowClient
) -> list[TagHolder]:
    if candidate.version:  # another version of the same model has its own baseline
        version = client.get_model_version(candidate.registered_name, candidate.version)
        holders = [TagHolder.version(client, version)]
    else:
        holders = tags.versions_of(candidate, client)
    if candidate.model_id:
        holders.append(TagHolder.model(client, client.get_logged_model(candidate.model_id)))
    if (
        run.data.tags.get(tags.ANALYSIS) == folder.uri
        if folder
        else paths.may_tag_run(run, candidate.key)
    ):
        holders.append(TagHolder.run(client, run))
    return holders
