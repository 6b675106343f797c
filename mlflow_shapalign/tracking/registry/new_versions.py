"""What a version gets as it is registered: its model's tags, and a comparison or `unknown`."""

import logging

from mlflow_shapalign.errors import describe
from mlflow_shapalign.results.analysis import Analysis
from mlflow_shapalign.settings import Settings
from mlflow_shapalign.tracking.lookup.paths import RunFolder
from mlflow_shapalign.tracking.lookup.uris import ModelRef, of_version, version_uri
from mlflow_shapalign.tracking.lookup.versions import before
from mlflow_shapalign.tracking.registry.versions import failed, judge, upload
from mlflow_shapalign.tracking.storage import artifacts, identity, outcome_tags, store, tags
from mlflow_shapalign.tracking.storage.holders import Holders
from mlflow_shapalign.tracking.storage.tags import VersionTags

logger = logging.getLogger("mlflow.shapalign")


def tag_and_gate(version: VersionTags, settings: Settings) -> ModelRef:
    """Give a new version its model's status and its own outcome. Gives the model."""
    client = version.client
    # A copy comes with the outcome of its original.
    version.withdraw_outcome("This version has not been compared. Run: shapalign compare")
    ref = of_version(version.entity, client)
    status = store.status_of(ref, client)
    folder, revision = tags.locate(status), tags.revision_in(status)
    if not folder or not revision:
        version.write(status, outcome_tags.undecided(outcome_tags.NOT_ANALYSED))
        return ref
    outcome = gate(version, revision, folder, settings=settings)
    holders = Holders.of(ref, client)
    holders.add_run(status)
    holders.write_version(version, status, outcome)
    holders.write_own({}, outcome)
    identity.update_report(ref, folder, client)
    return ref


def gate(
    version: VersionTags, analysis: Analysis | RunFolder, folder: RunFolder, *, settings: Settings
) -> dict[str, str]:
    """Compare a version with its baseline, and store that below `folder`. Gives the outcome's tags.

    The analysis may be given by its revision. Any fault makes the outcome `unknown`.
    """
    client = version.client
    try:
        if isinstance(baseline := _baseline_of(version, settings.compare_to), str):
            return outcome_tags.undecided(f"There is no baseline: {baseline}")
        uri, revision = baseline
        new = analysis if isinstance(analysis, Analysis) else artifacts.fetch(client, analysis)
        comparison = judge(artifacts.fetch(client, revision), new, (uri, version.uri), settings)
        outcome = upload(comparison, folder, client)
    except Exception as error:  # cloud stores have errors of their own
        logger.warning("Could not compare %s. %s", version.uri, describe(error))
        logger.debug("Traceback:", exc_info=True)
        return failed(error)
    if comparison.changed:
        verb = "has changed from" if comparison.outcome == "changed" else "is undecided against"
        logger.warning("%s %s %s. %s", version.uri, verb, uri, comparison.summary)
    return outcome


def _baseline_of(version: VersionTags, alias: str | None) -> tuple[str, RunFolder] | str:
    """The URI and the revision of the version to compare with, or else why there is none."""
    client, name, number = version.client, version.entity.name, int(version.entity.version)
    if alias is None:
        candidates = before(name, number, client)
        why = "no earlier version with an analysis was found. Review this one yourself."
    else:
        aliased = client.get_registered_model(name).aliases.get(alias := alias.lstrip("@"))
        if not aliased:
            logger.warning(
                "%r has no alias %r, so version %s is not compared.", name, alias, number
            )
        if not aliased or int(aliased) == number:
            return f"no other version has the alias {alias!r}. Give it to one."
        candidates = iter([client.get_model_version(name, str(aliased))])
        why = f"version {aliased} has no analysis. Make one with: shapalign analyze"
    for earlier in candidates:
        if revision := tags.revision_in(store.status_of(of_version(earlier, client), client)):
            return version_uri(earlier), revision
    if alias:
        logger.warning("%s is undecided: %s", version.uri, why)
    return why
