"""The run, the versions and the outcomes that a stored report shows. They follow the tags."""

import logging
import posixpath
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from mlflow import MlflowClient

from mlflow_shapalign.errors import describe
from mlflow_shapalign.results.identity import GateOutcome, Identity
from mlflow_shapalign.tracking.lookup.paths import RunFolder
from mlflow_shapalign.tracking.lookup.uris import ModelRef
from mlflow_shapalign.tracking.storage import artifacts, outcome_tags, tags
from mlflow_shapalign.tracking.storage.holders import Holders
from mlflow_shapalign.tracking.storage.tags import VersionTags

logger = logging.getLogger("mlflow.shapalign")


def of(
    holders: Holders, run: Any, folder: RunFolder, outcomes: Iterable[Mapping[str, str]]
) -> Identity:
    """What the report in this folder shows, given the tags of its outcomes."""
    ref = holders.ref
    by_page = {gate.page: gate for held in outcomes for gate in _outcome(held, folder)}
    return Identity(
        run_name=run.info.run_name,
        run_id=run.info.run_id,
        logged_name=None if ref.uri == f"runs:/{ref.run_id}" else ref.name,
        logged_id=ref.model_id,
        versions=[_spoken(version.uri) for version in _newest_first(holders)],
        outcomes=list(by_page.values()),
    )


def update_report(ref: ModelRef, folder: RunFolder, client: MlflowClient) -> None:
    """Make the page and the summary picture say what the tags say. The gate does not need them."""
    try:
        run, holders = client.get_run(folder.run_id), Holders.of(ref, client)
        holders.add_versions()
        describes_run = run.data.tags.get(tags.ANALYSIS) == folder.uri
        # A copy of a version comes with its original's outcome, which is not its own.
        outcomes = [
            version.tags
            for version in _newest_first(holders)
            if version.tags.get(outcome_tags.CANDIDATE) == version.uri
        ]
        if holders.model:
            outcomes.append(holders.model.tags)
        elif describes_run:
            outcomes.append(run.data.tags)
        shown = of(holders, run, folder, outcomes)
        artifacts.update_identity(client, folder, shown, describes_run=describes_run)
    except Exception as error:
        logger.warning(
            "Could not update the report of %s, so trust its tags over it. %s",
            ref.uri,
            describe(error),
        )
        logger.debug("Traceback:", exc_info=True)


def _outcome(held: Mapping[str, str], folder: RunFolder) -> Iterator[GateOutcome]:
    """The outcome in these tags, unless there is none or it was withdrawn."""
    uri, start = held.get(outcome_tags.COMPARISON, ""), f"runs:/{folder.run_id}/"
    outcome = outcome_tags.OUTCOME_OF_VALUE.get(held.get(outcome_tags.CHANGED, ""))
    if outcome and uri.startswith(start):
        page = posixpath.join(posixpath.dirname(uri.removeprefix(start)), "comparison.html")
        yield GateOutcome(
            outcome=outcome,
            candidate=_spoken(held.get(outcome_tags.CANDIDATE, "this model")),
            baseline=_spoken(held.get(outcome_tags.BASELINE, "its baseline")),
            summary=held.get(outcome_tags.GATE, ""),
            page=page,
            link=posixpath.relpath(f"/{page}", f"/{folder.path}"),
        )


def _newest_first(holders: Holders) -> list[VersionTags]:
    return sorted(holders.versions, key=lambda version: -version.entity.creation_timestamp)


def _spoken(uri: str) -> str:
    """Such as "churn version 3" for models:/churn/3. Any other URI stays as it is."""
    name, _, version = uri.removeprefix("models:/").rpartition("/")
    return f"{name} version {version}" if uri.startswith("models:/") and name else uri
