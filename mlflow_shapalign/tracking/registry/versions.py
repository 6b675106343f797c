"""Compare two logged models, and keep the outcome with the candidate."""

import json
import logging
import re
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mlflow import MlflowClient

from mlflow_shapalign.comparison.compare import compare
from mlflow_shapalign.errors import SettingsError, listed
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.results.comparison import Comparison
from mlflow_shapalign.settings import Settings
from mlflow_shapalign.tracking.compat.transport import explained
from mlflow_shapalign.tracking.registry.search import versions_named
from mlflow_shapalign.tracking.registry.uris import Target, of_version, resolve, run_named_by
from mlflow_shapalign.tracking.storage import artifacts, paths, store, tags
from mlflow_shapalign.tracking.storage.tags import Tagged

logger = logging.getLogger("mlflow.shapalign")

BASELINE = "shapalign_baseline"
MOVERS = "shapalign_movers"
COMPARISON = "shapalign_comparison"
CHANGED = "shapalign_changed"

_MOVERS_TAGGED = 10


def compare_versions(
    baseline_uri: str,
    candidate_uri: str,
    eval_data: Any = None,
    *,
    background: Any = None,
    log: bool = True,
    **settings: Any,
) -> Comparison:
    """Find out whether a candidate relies on other features than a baseline, beyond noise.

    Each is a run, a logged model, a version or an alias. Their stored analyses are compared, and
    no model is loaded. With `eval_data=(X, y)` both are analysed afresh, on the same rows,
    background and groups. With `log`, the report and the outcome tags go to the candidate.

    >>> compare_versions("models:/churn@champion", "models:/churn/7").changed  # doctest: +SKIP
    False
    """
    checked = Settings.of(**settings)
    if eval_data is None and (settings or background is not None):
        raise SettingsError(
            "Settings and a background do not change stored analyses. Give eval_data too."
        )
    client = MlflowClient()
    baseline, candidate = resolve(baseline_uri, client), resolve(candidate_uri, client)
    names = _pinned(baseline_uri, baseline), _pinned(candidate_uri, candidate)
    if eval_data is None:
        analyses = [store.load_analysis(name) for name in names]
    else:
        # Stored analyses should not cost the import of numba and the model libraries.
        from mlflow_shapalign.tracking.loading.reanalysis import analyze_alike

        analyses = analyze_alike([baseline.uri, candidate.uri], eval_data, background, checked)
    comparison = compare(*analyses).model_copy(
        update={
            "basis": "stored" if eval_data is None else "recomputed",
            "baseline_name": names[0],
            "candidate_name": names[1],
        }
    )
    if log:
        with explained(f"store the comparison with {names[1]} (log=False or --no-log skips that)"):
            _log(comparison, candidate, analyses[1], client)
    return comparison


def compare_new_version(name: str, version: str, compare_to: str | None) -> None:
    """Compare a version with the one under an alias, or else with the last analysed before it."""
    client = MlflowClient()
    with explained(f"find the baseline for version {version} of {name!r}"):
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


def _baseline_of(name: str, version: int, alias: str | None, client: MlflowClient) -> Target | None:
    if alias is None:
        earlier = [one for one in versions_named(name, client) if int(one.version) < version]
    elif number := client.get_registered_model(name).aliases.get(alias := alias.lstrip("@")):
        earlier = [] if int(number) == version else [client.get_model_version(name, str(number))]
    else:
        logger.warning("%r has no alias %r, so version %s is not compared.", name, alias, version)
        return None
    for one in reversed(earlier):
        target = of_version(one, client)
        if store.locate(store.status_of(target, client)):
            return target
    return None


def _pinned(uri: str, target: Target) -> str:
    """An alias may move later. A run stays, and may hold an analysis that belongs to no model."""
    run_id = run_named_by(uri)
    return f"runs:/{run_id}" if run_id else target.uri


def _log(
    comparison: Comparison, candidate: Target, analysis: Analysis, client: MlflowClient
) -> None:
    place = store.locate(store.status_of(candidate, client))
    # A model with no run gets one when its analysis is stored.
    run_id = place.run_id if place else candidate.run_id or store.write(candidate, analysis).run_id
    folder = f"{place.folder if place else paths.ROOT}/comparisons/{_folder_name(comparison)}"
    with TemporaryDirectory(prefix="shapalign-") as stage:
        artifacts.save(comparison, Path(stage))
        client.log_artifacts(run_id, stage, folder)
    movers = [name[:200] for name in comparison.movers.index[:_MOVERS_TAGGED]]
    outcome = {
        BASELINE: comparison.baseline_name,
        MOVERS: json.dumps(movers, ensure_ascii=False),
        COMPARISON: f"runs:/{run_id}/{folder}/{artifacts.COMPARISON_FILE}",
        CHANGED: str(comparison.changed).lower(),
    }
    for holder in _holders(candidate, client.get_run(run_id), place, client):
        holder.set_tags(outcome)


def _folder_name(comparison: Comparison) -> str:
    """Each pair of models has its own, so a later comparison with another keeps this one."""
    pair = f"{comparison.baseline_name} {comparison.candidate_name} {comparison.basis}"
    baseline = re.sub(r"[^A-Za-z0-9_-]+", "-", comparison.baseline_name.partition(":/")[2])
    return f"with-{baseline[-40:]}-{sha256(pair.encode()).hexdigest()[:8]}"


def _holders(
    candidate: Target, run: Any, place: paths.Place | None, client: MlflowClient
) -> list[Tagged]:
    if candidate.version:  # another version of the same model has its own baseline
        version = client.get_model_version(candidate.registered_name, candidate.version)
        holders = [Tagged.version(client, version)]
    else:
        holders = tags.versions_of(candidate, client)
    if candidate.model_id:
        holders.append(Tagged.model(client, client.get_logged_model(candidate.model_id)))
    if place.is_first if place else paths.may_tag_run(run, candidate.key):
        holders.append(Tagged.run(client, run))
    return holders
